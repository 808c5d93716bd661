"""The tuning design recovers effects that are known."""

import shlex

import numpy as np
import pandas as pd
import pytest

from benchmarks import design
from cdwm import Config
from cdwm.reports.references import random_and_human


def made_up_trials(tuning, true_effects):
    """Gains that multiply, on a scale of each game's own. Settings are named as a run's are."""
    rows, rng = [], np.random.default_rng(0)
    for game, signs in design.pairs():
        scale = 10 ** rng.uniform(0, 4)
        for own in signs, -signs:
            name = Config(**tuning.settings(own)).method_name().removeprefix("CDWM").strip()
            score = random_and_human()[game][0] + scale * np.exp(true_effects @ (own > 0))
            rows.append(dict(game=game, score=score, settings=name))
    return pd.DataFrame(rows).assign(seed=tuning.seed, steps=design.STEPS)


def test_the_other_changes_and_rounds_cancel_out_of_each_effect():
    true_effects = np.random.default_rng(1).uniform(-0.15, 0.15, (len(design.ROUNDS), 8))
    trials = pd.concat(map(made_up_trials, design.ROUNDS, true_effects))
    found = [tuning.effects(trials).mean() for tuning in design.ROUNDS]
    assert np.array(found) == pytest.approx(true_effects)


@pytest.mark.parametrize("tuning", design.ROUNDS)
def test_a_missing_run_is_asked_for_and_its_pair_left_out(tuning):
    trials = made_up_trials(tuning, np.zeros(8))
    lost = trials.loc[2]
    (command,) = tuning.missing(trials.drop(2))
    words = shlex.split(command)
    flags = {
        f"{k[2:].replace('-', '_')}={x}" for k, x in zip(words[3::2], words[4::2], strict=True)
    }
    assert words[2] == lost.game and flags > {f"seed={lost.seed}", *lost.settings.split()}
    assert lost.game not in tuning.effects(trials.drop(2)).index


def test_a_run_that_is_no_better_than_random_play_has_a_bounded_say():
    random = random_and_human()["BattleZone"][0]
    assert design.log_ratio("BattleZone", random - 500, random + 900) == pytest.approx(-np.log(4))
    assert design.log_ratio("BattleZone", random - 500, random - 1) == 0
