"""Counterfactuals, against worlds whose noise is known."""

import json
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import cdwm
import toy_envs as toys
from cdwm import Agent, InputError, describe, explain, make_env
from cdwm.cli import main
from tests.test_audit import oracle
from tests.worlds import Counter, quick

ROOT = Path(__file__).parent.parent


def true_model(name, **faults):
    """The world's own dynamics, with a value of 0. Noise adds to its linear reward."""
    agent, _ = oracle(name, **faults)
    agent.model.outcome = lambda state: (state.sum(-1), torch.ones(len(state)))
    return agent, lambda: getattr(toys, name)(reward=lambda state: state.sum(-1))


@pytest.mark.parametrize("name", ["Linear", "Nonlinear"])
def test_the_true_model_gives_the_true_counterfactual_and_a_rollout_does_not(name):
    agent, env = true_model(name)
    found = explain(agent, env, at=7, instead=[1, 0, 2, 2, 1] * 2, windows=40)
    answer, true = found.answer, np.array(found.answer.true.observations)
    np.testing.assert_allclose(answer.predicted.state[0], true, atol=1e-5)
    np.testing.assert_allclose(answer.predicted.reward[0], answer.true.rewards, atol=1e-4)
    assert found.reward_r2 == pytest.approx([1] * 20, abs=1e-4) and found.windows == 40
    assert found.reach == np.inf
    plain = agent.rollout(found.episode.observations[7:8], [answer.actions]).state[0]
    assert np.abs(plain.numpy() - true).max() > 0.1


def test_a_model_with_no_effects_scores_zero_and_a_backward_one_less():
    blind, backward = (explain(*true_model("Linear", gain=x), windows=30) for x in (0, -1))
    assert blind.reward_r2 == pytest.approx([0] * 20, abs=1e-4) and backward.reward_r2[0] < -0.5


def test_a_reward_that_ends_the_episode_is_lost_by_waiting():
    """As in a trained model, the heads know nothing of the real last state."""
    agent, env = oracle("MisleadingLever")
    mark = torch.tensor([0, 0, 0.5])
    agent.model.encoder.forward = lambda seen: seen + mark * (seen[:, :1] >= 1)

    def outcome(state):
        arrived = ((state[:, 0] >= 1) & (state[:, 2] < 0.1)).float()
        return arrived, 1 - arrived

    agent.model.outcome = outcome
    seen = [[0.5, 0, 0.05], [0.75, 0, 0.05], [1, 0, 0.05]]
    episode = cdwm.Episode(seen, [3, 3], [0, 1], terminated=True)
    found = explain(agent, env, episode=episode, at=0, steps=4, windows=0)
    assert found.answer.rewards()["predicted"] == [0] * 4 and found.credit[1] == pytest.approx(1)


def test_noise_fades_with_the_distance_from_the_real_state():
    agent, env = true_model("Linear")
    found = explain(agent, env, at=0, instead=[1, 1], windows=0)
    real, true = found.episode.observations, np.array(found.answer.true.observations)
    mean = agent.model.dynamics.world.do(true[:1], 1)[0]
    kept = np.exp(-np.square(true[0] - real[1]).mean() / np.square(real).mean() / 2)
    found.reach = 2.0
    predicted = found.what_if(0, [1, 1]).predicted.state[0, 1]
    np.testing.assert_allclose(predicted, mean + kept * (true[1] - mean), atol=1e-5)
    assert kept < 0.99


def test_credit_is_the_reward_that_the_noop_would_have_missed():
    found = explain(*true_model("Linear"), windows=0)
    for at in 0, 11, 49:
        idle = found.what_if(at, 0, 1)
        wanted = idle.happened.rewards[0] - idle.true.rewards[0]
        assert found.credit[at] == pytest.approx(wanted, abs=1e-4)
    assert found.decisive[0] == np.abs(found.credit).argmax()
    assert not found.credit[found.episode.actions == 0].any()


@pytest.mark.parametrize("env", ["CartPole-v1", "toy_envs:Catch-v0", "FrozenLake-v1"])
def test_unchanged_actions_give_back_the_episode_exactly_whatever_the_model(env):
    agent = Agent(describe(make_env(env, config := quick(simulations=1))), config)
    for weight in agent.model.outcome_head.parameters():
        weight.data.normal_(std=0.2)
    found = explain(agent, env, windows=0)
    episode = found.episode
    answer = found.what_if(0, episode.actions)
    assert torch.equal(answer.predicted.state[0], agent.encode(episode.observations)[1:])
    assert answer.predicted.reward[0].tolist() == episode.rewards.tolist() == answer.true.rewards


def test_your_own_episode_gets_the_same_answer_without_a_truth():
    agent, env = true_model("Linear")
    played = explain(agent, env, at=3, windows=0)
    lists = [part.tolist() for part in played.episode[:3]]
    own = explain(agent, env, episode=lists, at=3, windows=5)
    np.testing.assert_allclose(own.credit, played.credit, atol=1e-5)
    assert own.answer.true is None and own.windows == 5 and "not known" in str(own)
    with pytest.raises(InputError, match="50 observations, 50 actions"):
        explain(agent, env, episode=(lists[0][1:], *lists[1:]))


class Locked(Counter):
    def __init__(self):
        super().__init__(length=12)
        self.lock = threading.Lock()


class Unseeded(Counter):
    def observe(self):
        return np.random.default_rng().random(2, np.float32)


@pytest.mark.parametrize("world, cause", [(Locked, "cannot be copied"), (Unseeded, "not behave")])
def test_a_world_that_cannot_be_copied_gets_answers_and_no_check(world, cause):
    found = explain(Agent(describe(make_env(world)), quick()), world, windows=10)
    assert found.reward_r2 == [None] * 20 and cause in str(found)


class Masked(Counter):
    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"action_mask": np.array([self.time != 2, 1, 1])}


def test_a_forbidden_action_has_no_true_answer():
    found = explain(Agent(describe(make_env(Masked)), quick()), Masked, at=3, windows=10)
    assert found.answer.true.rewards == [30, 40] and found.windows == 10
    with pytest.warns(UserWarning, match="forbids action 0 at step 2"):
        assert found.what_if(2).true is None


def test_rewards_are_in_the_environments_units():
    agent, env = true_model("Linear")
    plain = explain(agent, env, windows=0)
    run = cdwm.Run(agent, "", {"reward_scale": 10.0}, None)
    np.testing.assert_allclose(explain(run, env, windows=0).credit, plain.credit / 10, atol=1e-6)


def test_the_command(tmp_path, capsys):
    command = ["explain", str(ROOT / "tests/stored/v1"), "--windows", "8"]
    flags = ["--at", "1", "--instead", "2,1", "--plot", f"{tmp_path}/a.png", "--json"]
    assert main([*command, *flags]) == 0 and (tmp_path / "a.png").exists()
    found = json.loads(capsys.readouterr().out)
    assert len(found["credit"]) == len(found["actions"]) and len(found["reward_r2"]) == 20
    assert found["what_if"]["instead"] == [2, 1]
    for flags, message in {
        "--at 9999": "at must be between",
        "--instead jump": "no action 'jump'",
        "--instead 1,2 --steps 3": "has 2 actions",
        "--steps 0": "steps must be",
        f"--gif {tmp_path}/a.gif": "sees vectors",
    }.items():
        assert main([*command, *flags.split()]) == 2 and message in capsys.readouterr().err


def test_a_film_has_three_futures(tmp_path):
    env = "toy_envs:Catch-v0"
    agent = Agent(describe(make_env(env, config := quick(simulations=1))), config)
    cdwm.imagine(agent, env, updates=2, play_steps=16).save_decoder(tmp_path / "decoder")
    found = explain(agent, env, at=0, steps=3, windows=0)
    found.save_gif(tmp_path / "a.gif", decoder=tmp_path / "decoder")
    with Image.open(tmp_path / "a.gif") as film:
        assert (film.n_frames, film.width // 200) == (4, 3)


def test_a_rollout_takes_lists_arrays_and_tensors():
    agent, _ = true_model("Linear")
    start, actions = [[0.5, -0.5]], [[1, 2, 0]]
    wanted, world = np.array(start), agent.model.dynamics.world
    for action in actions[0]:
        wanted = world.do(wanted, action)
    for kind in list, np.array, torch.tensor:
        np.testing.assert_allclose(
            agent.rollout(kind(start), kind(actions)).state[:, -1], wanted, 1e-5
        )
    assert agent.imagine(agent.encode(start), agent.act(np.float32(start))).reward.shape == (1,)
    for bad in [[9]], [[0.5]], [1, 2], [["left"]]:
        with pytest.raises(InputError, match=r"(?i)actions must"):
            agent.rollout(start, bad)
