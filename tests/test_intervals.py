"""A 95% interval holds the truth in at least 92% of seeded simulations, from two seeds up."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cdwm import fit_dynamics, report
from cdwm.identify.baselines import regress
from cdwm.identify.data import as_data
from cdwm.reports import intervals, statistics
from cdwm.reports.summaries import improvement

BELL = stats.norm.ppf((np.arange(200) + 0.5) / 200)  # a population whose aggregates are exact


def assert_covers(found):
    """`found` has pairs of an interval and the truth. Most must have an interval."""
    hits = [ends[0] <= truth <= ends[1] for ends, truth in found if ends is not None]
    assert len(hits) > len(found) / 2 and np.mean(hits) >= 0.92


@pytest.mark.parametrize(("games", "seeds"), [(1, 2), (1, 3), (4, 3), (26, 2)])
def test_aggregates_over_runs(games, seeds, rng):
    found = {name: [] for name in statistics.AGGREGATES}
    for _ in range(500):
        means = rng.lognormal(-0.7, 1, games)  # so a few games vary far more than the rest
        population = [mean * (1 + 0.4 * BELL) for mean in means]
        drawn = intervals.over_runs([rng.choice(game, seeds) for game in population], rng, 100)
        for name, truth in statistics.aggregates(population).items():
            found[name].append((drawn[name], truth))
    for pairs in found.values():
        assert_covers(pairs)


def test_with_many_runs_the_interval_is_as_narrow_as_the_normal_one(rng):
    scores = [rng.normal(100 * game, 1, 50) for game in range(4)]
    low, high = intervals.over_runs(scores, rng, 2_000)["mean"]
    error = np.sqrt(sum(game.var(ddof=1) / 50 for game in scores)) / 4
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.07)


@pytest.mark.parametrize("games", [intervals.FEWEST_GAMES, 26])
def test_aggregates_over_games(games, rng):
    population = np.exp(0.8 * BELL - 0.5)[:, None]
    truths = statistics.aggregates(list(population))
    drawn = [
        intervals.over_games(list(rng.choice(population, games)), rng, 400) for _ in range(400)
    ]
    for name, truth in truths.items():
        assert_covers([(each[name], truth) for each in drawn])


@pytest.mark.parametrize(("games", "seeds"), [(1, 2), (4, 3), (26, 2)])
def test_the_probability_of_improvement(games, seeds, rng):
    draws = rng.normal(size=(300, 2, games, seeds))
    found = [improvement(list(ours + 1), list(theirs))[0]["interval"] for ours, theirs in draws]
    assert_covers([(ends, stats.norm.cdf(0.5**0.5)) for ends in found])


def test_a_difference_between_few_wild_runs_and_many_steady_ones(rng):
    pairs = ((pd.Series(rng.normal(0, 3, 2)), pd.Series(rng.normal(size=6))) for _ in range(500))
    assert_covers([(intervals.difference(*pair)["interval"], 0) for pair in pairs])


def test_every_run_counts_in_a_difference_and_tied_runs_give_no_interval():
    def gap(ours, theirs):
        sides = {"CDWM": theirs, "new": ours}.items()
        rows = [(name, "Pong", seed, x) for name, side in sides for seed, x in enumerate(side)]
        found = report(pd.DataFrame(rows, columns=["method", "game", "seed", "score"]))
        return found.methods["new"]["differences"]["Pong"], found

    unmatched, _ = gap([12, 13.1, -5, -8, -3], [10, 11])
    assert (unmatched["value"], unmatched["pairs"]) == (pytest.approx(-8.68), 0)
    tied, found = gap([2, 2], [1, 1])
    assert (tied["value"], tied["interval"]) == (1, None) and "higher" not in found.format()
    assert not any(found.methods["new"]["intervals"].values())
    assert found.methods["new"]["score_intervals"] == {"Pong": None}


def subjects(count, rng, rows=20):
    """Half are treated, and each has a level of its own. The true effect is 1."""
    subject = np.arange(count).repeat(rows)
    level, age = rng.normal(size=(2, count))[:, subject]
    y = subject % 2 + level + 0.5 * age + 0.3 * rng.normal(size=len(subject))
    return {"subject": subject, "age": age, "action": subject % 2, "y": y}


@pytest.mark.parametrize("count", [6, 29])
def test_a_regression_on_subjects_who_were_treated_as_wholes(count, rng):
    tables = (as_data(subjects(count, rng), outcome="y", episode="subject") for _ in range(200))
    assert_covers([(regress(x, x.inputs, 0, x.episode)[1:, 1, 0], 1) for x in tables])


@pytest.mark.parametrize("count", [6, 29])
def test_the_networks_effect_on_such_subjects(count, rng):
    options = dict(outcome="y", episode="subject", updates=25, hidden_size=16)
    fits = (fit_dynamics(subjects(count, rng), **options) for _ in range(60))
    assert_covers([(fit.intervals["effects"]["1"]["y"], 1) for fit in fits])


def test_one_treated_subject_gives_no_interval(rng):
    fit = fit_dynamics(subjects(3, rng), outcome="y", episode="subject", updates=0)
    found = json.loads(json.dumps(fit.to_dict(), allow_nan=False))["intervals"]
    assert found["effects"]["1"] == found["linear"]["1"] == {"y": None}
    assert "nan" not in str(fit)
