"""The tuning design recovers effects that are known."""

import shlex

import numpy as np
import pandas as pd
import pytest

from benchmarks import design
from cdwm import Config
from cdwm.cli.parser import Parser
from cdwm.reports.references import random_and_human

CHANGES = {
    "shorter": dict(discount=0.9),
    "no bonus": dict(bonus="off"),
    "colour": dict(greyscale=False),
    "slower": dict(learning_rate=0.001, head_learning_rate=0.001),
    "deeper": dict(simulations=32),
    "wider": dict(latent_size=256),
    "plain returns": dict(td_lambda=1.0, trace_cut=0.0),
    "fewer": dict(num_envs=4),
}
ROUNDS = design.Round(1, {}, CHANGES), design.Round(2, dict(batch_size=16), CHANGES)


def name_of(tuning, signs):
    return Config(**tuning.settings(signs)).method_name().removeprefix("CDWM").strip()


def made_up_trials(tuning, true_effects):
    """Gains that multiply, on a scale of each game's own. Settings are named as a run's are."""
    rows, rng = [], np.random.default_rng(0)
    for game, signs in design.pairs():
        scale = 10 ** rng.uniform(0, 4)
        for own in signs, -signs:
            score = random_and_human()[game][0] + scale * np.exp(true_effects @ (own > 0))
            rows.append(dict(game=game, score=score, settings=name_of(tuning, own)))
    return pd.DataFrame(rows).assign(seed=tuning.seed, steps=design.STEPS)


def test_the_other_changes_and_rounds_cancel_out_of_each_effect():
    true_effects = np.random.default_rng(1).uniform(-0.15, 0.15, (len(ROUNDS), 8))
    trials = pd.concat(map(made_up_trials, ROUNDS, true_effects))
    found = [tuning.effects(trials).mean() for tuning in ROUNDS]
    assert np.array(found) == pytest.approx(true_effects)


@pytest.mark.parametrize("tuning", ROUNDS)
def test_a_missing_run_is_asked_for_and_its_pair_left_out(tuning):
    trials = made_up_trials(tuning, np.zeros(8))
    lost = trials.loc[0]  # it has every change
    (command,) = tuning.missing(trials.drop(0))
    _, _, game, *flags, _, _ = shlex.split(command)  # cdwm train GAME ... --out FOLDER
    parser = Parser("train", "")
    parser.add_settings()
    given = {f"{name}={x}" for name, x in parser.parse(flags).items()}
    assert game == lost.game
    assert given == {f"seed={lost.seed}", f"steps={lost.steps}", *lost.settings.split()}
    assert lost.game not in tuning.effects(trials.drop(0)).index


def test_a_run_that_is_no_better_than_random_play_has_a_bounded_say():
    random = random_and_human()["BattleZone"][0]
    assert design.log_ratio("BattleZone", random - 500, random + 900) == pytest.approx(-np.log(4))
    assert design.log_ratio("BattleZone", random - 500, random - 1) == 0
