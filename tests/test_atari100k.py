"""The summaries across games, on the recorded runs and on copies with known answers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cdwm.experiments import atari100k
from cdwm.experiments.atari100k_figures import audit_figure, cost_figure
from cdwm.reports.references import published_hours, published_scores, random_and_human

STUDY = Path(__file__).parent.parent / "results" / "atari100k.jsonl"
TABLE = pd.read_csv(STUDY.with_suffix(".csv"))


@pytest.fixture(scope="module")
def games():
    return atari100k.by_game(STUDY)


def test_the_share_of_sprs_runs_beaten_is_mann_and_whitneys(games):
    spr = pd.DataFrame(published_scores("SPR")).groupby("game").value
    for game, ours in TABLE.groupby("game").score:
        pairs_won = stats.mannwhitneyu(ours, spr.get_group(game)).statistic
        assert games.above_spr[game] == pytest.approx(pairs_won / (100 * len(ours)))


@pytest.mark.parametrize(
    ("intervals", "verdict"),
    [
        ([[0.3, 0.5], [0.25, 0.3]], "better"),
        ([[0.3, 0.5], [0.1, 0.3]], "level"),
        ([[0.3, 0.5], [0.0, 0.1]], "level"),
        ([[-2.0, 0.1]], "worse"),
        ([None], "level"),
    ],
)
def test_every_seed_must_agree_to_part_a_game_from_the_lookup(intervals, verdict):
    runs = [dict(game="Pong", lookup_r2=0.2, intervals={"effect_r2": own}) for own in intervals]
    assert atari100k.against_lookup(pd.DataFrame(runs)).to_dict() == {"Pong": verdict}


def test_correlations_are_spearmans_with_fishers_interval():
    rng = np.random.default_rng(0)
    made = pd.DataFrame({name: rng.integers(9, size=26) for name in atari100k.SUSPECTS})
    made["effect_r2"] = made.actions + rng.normal(size=26)
    made.loc[3, "changed_share"] = np.nan
    found = atari100k.correlations(made)
    for name, label in atari100k.SUSPECTS.items():
        rho = stats.spearmanr(made.effect_r2, made[name], nan_policy="omit").statistic
        half = 1.96 / np.sqrt(made[name].count() - 3)
        wanted = np.tanh(np.arctanh(rho) + np.array([0, -half, half]))
        assert found.loc[label].tolist() == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(
    ("no_env", "no_agent", "missed"),
    [
        ([1, 2, 3], [11, 12, 13], "f_env"),
        ([11, 12, 13], [1, 2, 3], "f_agent"),
        ([1, 5, 9], [3, 7, 11], "neither"),
        ([1, 5, 9] * 20, [3, 7, 11] * 20, "neither"),  # playing a game again is no new evidence
        ([5, 5, 5], [11, 12, 13], "f_env"),
        ([5, 5, 5], [5, 5, 5], "neither"),
        ([5, 5, 5], [0, 0, 0], "f_agent"),
    ],
)
def test_a_path_is_missed_only_beyond_the_noise(tmp_path, no_env, no_agent, missed):
    run = next(
        run for run in map(json.loads, STUDY.read_text().splitlines()) if "without.json" in run
    )
    run["without.json"] = json.dumps({"found": {"f_env": no_env, "f_agent": no_agent}})
    (tmp_path / STUDY.name).write_text(json.dumps(run))
    assert atari100k.paths_missed(tmp_path / STUDY.name).missed.tolist() == [missed]


def test_the_cost_figure_compares_agents_on_the_same_games():
    everything = TABLE.groupby("game").mean(numeric_only=True)
    held_out = everything.drop(list(atari100k.DEVELOPMENT_GAMES))
    dreamer = pd.DataFrame(published_scores("DreamerV3")).set_index("game").value
    for axes, ours in zip(cost_figure(STUDY).axes, (everything, held_out), strict=True):
        random, human = np.array([random_and_human()[game] for game in ours.index]).T
        points = np.vstack([dots.get_offsets() for dots in axes.collections])
        assert len(points) == 1 + len(published_hours())
        for hours, scores in (ours.cpu_seconds.mean() / 3600, ours.score), (12, dreamer):
            score = np.mean((scores[ours.index] - random) / (human - random))
            assert np.isclose(points, (hours, score), atol=1e-4).all(1).sum() == 1


def test_the_audit_figure_has_each_game_in_order_of_its_audit(games):
    (line,) = (x for x in audit_figure(STUDY).axes[0].lines if x.get_label() == "f_agent")
    drawn = dict(zip(line.get_ydata(), line.get_xdata(), strict=True))
    assert drawn == games.effect_r2.to_dict()
    assert list(drawn.values()) == sorted(drawn.values())
