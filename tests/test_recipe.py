"""Each part of the training recipe is really applied, and each loss is what it should be."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from cdwm import Agent, Bonus, Config, Dynamics, Task, describe, make_env
from cdwm.learning.collect import Collector
from cdwm.learning.learner import Learner
from cdwm.learning.loop import Loop
from cdwm.learning.losses import Batch, unrolled_losses
from cdwm.learning.replay import Replay
from tests.test_learner import agent_and_pool
from tests.worlds import Counter, PictureCounter, quick

LOG = math.log


def loop_on(world, **settings):
    config = quick(**settings)
    envs = [make_env(world, config) for _ in range(config.num_envs)]
    return Loop(Agent(describe(envs[0], config), config), envs)


def advanced(loop):
    while loop.steps < loop.agent.config.steps:
        loop.advance()
    return loop


class Push(Dynamics):
    """Adds the action's number to the first dimension, and has a penalty of 3."""

    def split(self, state, action):
        return torch.zeros_like(state), torch.stack([action, 0 * action], -1).float()

    def penalty(self, state, action):
        return torch.full(action.shape, 3.0)


def constant(*outputs):
    head = nn.Linear(2, len(outputs))
    head.weight.data.zero_(), head.bias.data.copy_(torch.tensor(outputs))
    return head


def by_hand(even_changes=False, **settings):
    """Two unrolls of two steps, with weights 1 and 3. The second ends after its first step."""
    config = Config(latent_size=2, value_bins=1, even_changes=even_changes, **settings)
    model = Agent(Task((2,), 2, 0), config, dynamics=Push()).model
    model.encoder, model.motion_head = nn.Identity(), constant(LOG(4))  # 4/5 that it moves
    model.policy_head, model.value_head = constant(0.0, LOG(3)), constant(1.0)  # 1/4 and 3/4
    model.outcome_head = constant(0.5, LOG(9))  # a reward of 0.5, and 9/10 that play goes on
    start = torch.tensor([[1.0, 0], [1, 1]], requires_grad=True)
    batch = Batch(
        observation=start,
        weight=torch.tensor([1.0, 3]),
        action=torch.tensor([[1, 0], [1, 1]]),
        reward=torch.tensor([[0.0, 2], [1, 9]]),
        terminal=torch.tensor([[False, True], [False, False]]),
        happened=torch.tensor([[True, True], [True, False]]),
        latent=torch.tensor([[[9.0, 9], [9, 9]], [[2, 1], [1, 3]], [[0, 0], [9, 9]]]),
        policy=torch.tensor([[1.0, 0], [0, 1]]).expand(3, 2, 2),
        value=torch.tensor([[2.0, 0], [3, 9], [1, 9]]),
        motion=torch.tensor([[True, False]] * 3)[..., None],
    )
    return unrolled_losses(model, batch, config), start


def test_each_loss_is_the_value_worked_out_by_hand():
    entropy = -LOG(1 / 4) / 4 - 3 * LOG(3 / 4) / 4
    sums = {  # first unroll + 3 * second; then divided by 2 steps times 2 unrolls
        "policy": -3 * LOG(1 / 4) - 3 * LOG(3 / 4),  # nothing is asked of a terminal state
        "value": (1 + 4 + 0) + 3 * 1,
        "reward": (0.25 + 0.25) + 3 * 2.25,
        "ending": -2 * LOG(0.9) - 3 * LOG(0.1),
        "latent": ((1 + 9) + 3 * 4) / 2,  # the states are (2, 0), (3, 0) and (1, 1)
        "entropy": (3 + 3) * entropy,
        "motion": -3 * LOG(0.8) - 3 * 2 * LOG(0.2),
        "anchor": 3 * (2 + 3),
    }
    wanted = {name: total / 4 for name, total in sums.items()} | {"spread": 0.5 * (1 + 3) / 2}
    assert {name: x.item() for name, x in by_hand()[0].items()} == pytest.approx(wanted)
    assert by_hand(latent_loss="squared")[0]["latent"].item() == pytest.approx(22 / 4)
    # The first unroll's one cell always changes, which is a flash. A still frame weighs 10.
    assert by_hand(even_changes=True)[0]["motion"].item() == pytest.approx(-60 * LOG(0.2) / 4)


@pytest.mark.parametrize("share", [0.25, 1.0])
def test_a_later_steps_gradient_is_scaled_on_its_way_back(share):
    losses, start = by_hand(unroll_gradient=share, latent_loss="squared")
    losses["latent"].backward()
    first, second = 2 * np.array([0, -1]) / 4, 2 * np.array([3, 0]) / 4
    assert start.grad[0].tolist() == pytest.approx(first + share * second)


def test_the_entropy_term_makes_the_policy_more_even(rng):
    others = "policy", "value", "reward", "latent", "spread", "motion"
    agent, pool = agent_and_pool(rng, **{f"{name}_weight": 0.0 for name in others})
    agent.model.policy_head[-1].bias.data[0] = 2
    learner, batch = Learner(agent), pool.sample(agent.config, rng)
    before, *_, after = (learner.update(batch)["entropy"] for _ in range(5))
    assert after > before


def test_gradients_are_clipped_to_the_norm_that_is_set(rng):
    agent, pool = agent_and_pool(rng, max_gradient_norm=0.01)
    learner = Learner(agent)
    learner.update(pool.sample(agent.config, rng))
    gradient = torch.cat([parameter.grad.flatten() for parameter in learner.parameters])
    assert gradient.norm().item() == pytest.approx(0.01, rel=1e-3)


@pytest.mark.parametrize(("decay_steps", "share"), [(288, 0.8), (192, 0.6), (48, 0.2)])
def test_the_learning_rate_falls_on_a_cosine(decay_steps, share):
    loop = loop_on(Counter, steps=96, decay_steps=decay_steps, final_rate_share=0.2)
    rates = [group["lr"] for group in advanced(loop).learner.optimiser.param_groups]
    assert rates == pytest.approx([share * 3e-3] * len(rates))


def test_the_bonus_learns_from_each_pools_real_transitions():
    loop = advanced(loop_on(Counter, steps=88, bonus="agency"))
    assert loop.agent.bonus.sums[:, 0].sum() == loop.pool.acted.sum() > 0

    class Spy(Bonus):
        def forward(self, state, effect):
            return state[:, 0]

        def observe(self, state, action, effect, error):
            self.next_state = loop.agent.model.dynamics(state, action) + error

    loop.agent.bonus = Spy()
    pool = loop.refresh_pool()
    torch.testing.assert_close(loop.agent.bonus.next_state, pool.latent[pool.acted.roll(1)])


class Lives(Counter):
    """Loses a life on its third step, and tells the learner that every reward is -1."""

    def step(self, action):
        *rest, _ = super().step(action)
        return *rest, {"life_lost": self.time == 3, "learning_reward": -1.0}


def test_the_learner_sees_lives_and_its_own_rewards_and_the_score_does_not(rng):
    env = make_env(Lives)
    replay = Replay(describe(env), 50, 1)
    (episode,) = Collector([env], replay, Config(), rng).step([0] * 5)
    assert (episode.score, episode.length) == (100, 5)
    assert replay.reward[0, :5].tolist() == [-1] * 5
    assert replay.terminal[0, :5].tolist() == [False, False, True, False, True]


def test_an_unroll_stops_at_a_lost_life():
    loop = advanced(loop_on(lambda: Lives(length=12), steps=88, batch_size=200))
    batch = loop.pool.sample(loop.agent.config, loop.rng)
    time = batch.observation[:, 1]
    assert (time < 3).any()
    assert torch.equal(batch.happened.sum(0)[time < 3], (3 - time[time < 3]).long())


@pytest.mark.parametrize(("max_shift", "edges"), [(0, {8}), (2, {6, 7, 8, 9, 10})])
def test_a_pools_pictures_are_shifted(max_shift, edges):
    settings = dict(steps=88, image_size=16, max_shift=max_shift, pool_size=1024)
    pool = advanced(loop_on(lambda: PictureCounter(5, 200), **settings)).pool
    assert set((pool.observation[:, :, 0, -1] == 200).sum(1).tolist()) == edges


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({"epsilon": 0.0}, [0, 0, 1]),
        ({"epsilon": 0.3}, [0.1, 0.1, 0.8]),
        ({"epsilon": 0.0, "noop_epsilon": 0.25}, [0.25, 0, 0.75]),
    ],
)
def test_random_actions_and_noops_are_mixed_in_when_exploring_only(settings, shares, rng):
    agent = Agent(Task((2,), 3, 0), quick(simulations=1, **{"noop_epsilon": 0.0} | settings))
    agent.model.policy_head[-1].bias.data[2] = 50
    seen = np.zeros((4_000, 2))
    found = np.bincount(agent.act(seen, explore=True, rng=rng), minlength=3) / len(seen)
    assert found == pytest.approx(shares, abs=0.02)
    assert (agent.act(seen, rng=rng) == 2).all()


class Road(Counter):
    """Pays for twelve steps in a row with action 1, which a random walk almost never takes."""

    def __init__(self):
        super().__init__(length=10**6)
        self.run = 0

    def pay(self, action):
        self.run = (self.run + 1) * (action == 1)
        return float(self.run > 0 and self.run % 12 == 0)


def test_held_actions_find_a_distant_reward_and_then_stop():
    def explored(rewards):
        return advanced(loop_on(Road, steps=4_000, warmup_steps=4_000, hold_until_rewards=rewards))

    plain, briefly, always = (explored(rewards).replay for rewards in (0, 5, 10**6))
    assert plain.rewards_held == 0 and 5 <= briefly.rewards_held <= 8 < always.rewards_held
    changes = (np.diff(always.action[:, :500]) != 0).mean(1)
    assert changes[::2] == pytest.approx([2 / 3] * 4, abs=0.07) and (changes[1::2] < 0.1).all()


@pytest.mark.parametrize("capacity", [2_000, 400])  # the smaller ring has wrapped
def test_rare_rewards_are_replayed_in_every_pool_with_the_steps_before_them(capacity, rng):
    world = Counter(length=10**6)
    world.pay = lambda _: 1.0 if world.time == 900 else -1.0 * (world.time % 10 == 5)
    env = make_env(lambda: world)
    replay = Replay(describe(env), capacity, 1)
    Collector([env], replay, Config(), rng).step([0] * 1_000)
    for _ in range(20):
        seen, _, reward, _, acted, _ = replay.sample(rng, 8, 16, 11, rewarded=4)
        (place,) = np.flatnonzero(reward[0] == 1)
        assert 5 <= place < 11 and acted[0, : place + 1].all()
        assert seen[0, : place + 1, 1].tolist() == list(range(900 - place, 901))


def test_overlap_learns_the_same_number_of_updates_one_round_later():
    plain, late = (advanced(loop_on(Counter, steps=104, overlap=flag)) for flag in (False, True))
    assert (plain.updates, late.updates) == (6, 4)
