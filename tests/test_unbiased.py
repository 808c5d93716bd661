"""Each part that keeps targets and effects unbiased, alone and beside a closed form."""

import numpy as np
import pytest
import torch

import cdwm
import toy_envs as toys
from cdwm import Config
from cdwm.learning.blind import blind_steps
from cdwm.learning.collect import Collector
from cdwm.learning.repeats import Tries, shared_values
from cdwm.learning.replay import Replay, Segments
from cdwm.learning.shrinkage import Shrinkage, predict_with_interaction
from cdwm.learning.targets import kept_trace, value_targets
from cdwm.model.scalars import TwoHot
from cdwm.model.trust import Trust
from tests.worlds import Counter, pool_of, quick


class Pushes(cdwm.Dynamics):
    """Action `a` adds `a * (average + varying * state)`."""

    def __init__(self, average, varying=0.0):
        super().__init__()
        self.average, self.varying = average, varying

    def split(self, state, action):
        return 0 * state, action[:, None] * (self.average + self.varying * state)


def noisy_agent(world, **settings):
    config = quick(**settings)
    agent = cdwm.Agent(cdwm.describe(cdwm.make_env(world, config)), config)
    for parameter in agent.parameters():  # heads start at zero, which would hide their targets
        parameter.data += 0.1 * torch.randn_like(parameter)
    return agent


def test_a_mixture_of_two_hot_numbers_decodes_to_their_mean(rng):
    numbers = torch.tensor(rng.normal(size=(50, 7)) ** 3, dtype=torch.float32).clamp(-100, 100)
    bins = TwoHot(51, 100)
    mixed = bins.decode(bins.encode(numbers).mean(1).log())
    torch.testing.assert_close(mixed, numbers.mean(1), atol=1e-3, rtol=1e-3)


def test_a_return_stops_at_a_bad_action_and_not_at_bad_luck():
    """Every state is worth 1. In the second segment, the second action throws that away."""
    reward, terminal = np.zeros((3, 4)), np.zeros((3, 4), bool)
    reward[0, 2], terminal[:, 2] = 1, True  # the third segment has the first's actions, and no luck
    acted = np.tile([True, True, True, False], (3, 1))
    segments, values, q = Segments(None, None, reward, terminal, acted), *np.ones((2, 3, 4))
    q[1, 1] = 0
    kept = kept_trace(segments, values, q, discount=1, cut=4)
    np.testing.assert_allclose(value_targets(segments, values, 1, 3)[:, 0], [1, 0, 0])
    cut = value_targets(segments, values, 1, 3, kept)
    np.testing.assert_allclose(cut[:, 0], [1, 1, 0], atol=1e-3)


def test_blind_steps_take_the_same_actions_from_the_imagined_and_the_real_state(rng):
    agent = noisy_agent(toys.CalledCoin)
    agent.model.dynamics = Pushes(1.0)
    imagined, real = torch.randn(2, 5, agent.config.latent_size)
    actions = torch.randint(3, (4, 5))
    steps, lasts = blind_steps(agent.model, imagined, real, actions)
    pushed = actions.cumsum(0)[..., None]
    torch.testing.assert_close(steps.wanted, (real + pushed).flatten(0, 1))
    torch.testing.assert_close(steps.state, (imagined + pushed - actions[..., None]).flatten(0, 1))
    assert (lasts[:5] == 1).all() and (lasts.view(4, 5).diff(dim=0) < 0).all()


def test_trust_falls_with_the_mean_news_that_a_state_hides(rng):
    """Seeing a fair coin that decides the action is log(2) nats of news, and a known one none."""
    trust, states = Trust(2, distrust=2), torch.eye(2).repeat_interleave(2, 0)
    imagined = torch.tensor([[0.5, 0.5], [0.5, 0.5], [0.9, 0.1], [0.9, 0.1]])
    real = torch.tensor([[1, 1e-9], [1e-9, 1], [0.9, 0.1], [0.9, 0.1]])
    optimiser = torch.optim.Adam(trust.parameters(), 0.02)
    for _ in range(300):
        optimiser.zero_grad()
        trust.loss(states, imagined.log(), real.log()).mean().backward()
        optimiser.step()
    assert trust(torch.eye(2)).tolist() == pytest.approx([0.25, 1], abs=0.02)


def test_search_without_trust_is_one_step_of_the_model_and_the_value_head(rng):
    agent = noisy_agent(toys.CalledCoin, distrust=1e6, bonus="off", simulations=24)
    state = torch.randn(1, agent.config.latent_size)
    step = agent.imagine(state.repeat(3, 1), torch.arange(3))
    one_step = (step.reward + step.discount * step.value).numpy()
    np.testing.assert_allclose(agent.plan(state).q[0], one_step, atol=1e-5)
    agent.trust = None
    assert not np.allclose(agent.plan(state).q[0], one_step, atol=1e-3)


@pytest.mark.parametrize("true_size", [1.0, 0.5, 0.1])
def test_shrinkage_settles_where_effects_have_their_true_size(true_size, rng):
    """Least squares with this penalty would divide a variation of 1 by `1 + weight`."""
    shrinkage = Shrinkage(most=100)
    for _ in range(150):
        state, (action, other) = torch.randn(4_000, 2), torch.randint(3, (2, 4_000))
        happened = Pushes(2, true_size)(state, action) + 0.1 * torch.randn_like(state)
        model = Pushes(3, 1 / (1 + shrinkage.weight))  # its wrong average must not count
        shrinkage.calibrate(model, state, action, other, happened)
    assert 1 / (1 + shrinkage.weight.item()) == pytest.approx(true_size, rel=0.1)


def test_shrinkage_spares_each_actions_average_effect(rng):
    shrinkage, steps = Shrinkage(most=1), (torch.randn(50, 2), *torch.randint(3, (2, 50)))
    shrinkage.weight += 1
    average, varying = (predict_with_interaction(x, *steps)[1] for x in (Pushes(5), Pushes(0, 1)))
    assert shrinkage(average) < 1e-9 < 0.1 < shrinkage(varying)


def test_the_newest_steps_are_whole_transitions_even_in_a_full_ring(rng):
    envs = [Counter(identity=identity) for identity in range(2)]
    replay = Replay(cdwm.Task((2,), 3), 40, 2)
    collector = Collector(envs, replay, Config(), rng)
    for step in range(103):
        collector.step([step % 5 % 3] * 2)
    observations, actions = replay.newest(6, rng)
    assert sorted(observations[:, 0].tolist()) == [[env, t] for env in (0, 1) for t in (0, 1, 2)]
    assert (observations[:, 1] - observations[:, 0] == [0, 1]).all()
    assert (actions == observations[:, 0, 1]).all()


def test_a_rare_action_is_replayed_as_often_as_a_common_one_and_luck_is_not_favoured(rng):
    settings = dict(repeat_exponent=1.0, pool_size=4_096, blind_weight=0.0)
    agent = noisy_agent(toys.CalledCoin, **settings)
    replay = Replay(agent.task, 4_000, 1)
    collector = Collector([cdwm.make_env(toys.CalledCoin, agent.config)], replay, Config(), rng)
    for _ in range(2_000):
        collector.step(rng.choice(3, 1, p=[0.8, 0.1, 0.1]))
    pool = pool_of(replay, agent, rng)
    share, action = pool.probability * pool.weight, pool.action[pool.starts].numpy()
    assert np.bincount(action, share) == pytest.approx([1 / 3] * 3, abs=0.01)
    assert share @ pool.reward[pool.starts].numpy() == pytest.approx(0, abs=0.01)
    assert len(pool.value.unique()) == len(pool.observation.unique(dim=0))


def test_a_state_seen_often_gets_many_backups_and_a_rare_one_a_single_one():
    """Each step pays 1 and stays where it is, so `n` backups give a geometric sum of `n` terms."""
    states = np.repeat([0, 1], [100, 3])
    values = shared_values(states, np.zeros(103), lambda values: 1 + 0.5 * values)
    assert values == pytest.approx(np.repeat([2, 1], [100, 3]), abs=0.01)


def test_every_action_keeps_being_tried_where_a_state_repeats_and_only_there(rng):
    tries, played = Tries(2, 4, rng), []
    for _ in range(2_500):
        observations = np.array([[1.0], [rng.random()]])
        played.append(tries.apply(observations, [0, 0]))
        tries.count(observations, played[-1])
    repeated, new = np.array(played).T
    assert np.bincount(repeated)[1:] == pytest.approx([2 * 50] * 3, abs=2)
    assert not new.any()


def test_a_run_that_counts_its_tries_resumes_exactly(tmp_path):
    config = quick(least_tries=2.0)
    straight = cdwm.train(toys.TurnedCard, config, out=tmp_path / "straight")
    cdwm.train(toys.TurnedCard, config, steps=131, out=tmp_path / "stopped")
    resumed = cdwm.resume(tmp_path / "stopped", steps=config.steps, env=toys.TurnedCard)
    assert resumed.result["weights_sha256"] == straight.result["weights_sha256"]


def test_a_run_with_the_losses_for_pictures_resumes_exactly(tmp_path):
    config = quick(one_step_weight=6.0, max_shrinkage=100.0, reanalyse_every=5)
    straight = cdwm.train("toy_envs:Catch-v0", config).result
    cdwm.train("toy_envs:Catch-v0", config, steps=140, out=tmp_path)
    assert cdwm.resume(tmp_path, steps=200).result["weights_sha256"] == straight["weights_sha256"]
    assert "one_step_loss,shrinkage_loss" in (tmp_path / "metrics.csv").read_text()
