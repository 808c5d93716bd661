import numpy as np
import pytest
import torch

from cdwm import AgencyBonus, Agent, Config, DualPathDynamics, InputError, MonolithicDynamics, Task
from cdwm.anchors import ANCHORS
from cdwm.model.networks import ImageEncoder
from cdwm.model.scalars import TwoHot
from cdwm.runs.diagnostics import effective_rank


def weights(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("noop", [0, 3])
def test_the_hard_anchor_holds_exactly(noop, mixed, rng):
    dynamics = DualPathDynamics(16, 5, 32, noop=noop)
    for parameter in dynamics.parameters():
        parameter.data.normal_()
    state, action = 10 * torch.randn(203, 16), torch.randint(5, (203,))
    with torch.autocast("cpu", torch.bfloat16, mixed):
        size = dynamics.f_agent(state, action).abs().sum(-1)
    assert torch.equal(size == 0, action == noop)


def test_centred_effects_sum_to_zero_over_actions(rng):
    dynamics, state = DualPathDynamics(16, 5, anchor="centred", noop=None), torch.randn(7, 16)
    effects = torch.stack([dynamics.f_agent(state, torch.full((7,), a)) for a in range(5)])
    assert effects.sum(0).abs().max() < 1e-5 < effects.abs().mean()


@pytest.mark.parametrize("gru", [False, True])
@pytest.mark.parametrize("anchor", ANCHORS)
def test_f_env_has_no_path_from_this_action_or_an_earlier_one(anchor, gru, rng):
    dynamics, state = DualPathDynamics(16, 3, anchor=anchor, gru=gru), torch.randn(7, 16)
    drifts = [dynamics.split(state, torch.full((7,), a))[0] for a in (0, 1, 2, 0)]
    assert all(torch.equal(drift, drifts[0]) for drift in drifts)
    sum(drifts).sum().backward()
    uses_g = any(parameter.grad is not None for parameter in dynamics.agent_path.parameters())
    assert uses_g == anchor.startswith("shared")


@pytest.mark.parametrize(
    ("anchor", "drift", "effects"),
    [
        ("hard", 1, [0, 2, 4]),
        ("penalty", 1, [0, 2, 4]),
        ("ridge", 4.4, [-1.7, -0.7, 0.3]),
        ("centred", 3, [-2, 0, 2]),
    ],
)
def test_each_anchor_finds_its_closed_form_split(anchor, drift, effects, rng):
    dynamics = DualPathDynamics(1, 3, 16, anchor=anchor)
    action = torch.tensor([0, 1] + [2] * 8)
    state, change = torch.ones(10, 1), 1 + 2.0 * action[:, None]
    optimiser = torch.optim.Adam(dynamics.parameters(), 0.02)
    for _ in range(500):
        penalty = dynamics.penalty(state, action)
        loss = (dynamics(state, action) - state - change).square().mean()
        optimiser.zero_grad()
        (loss if penalty is None else loss + penalty.mean()).backward()
        optimiser.step()
    found = dynamics.split(state[:3], torch.arange(3))
    assert found[0][0].item() == pytest.approx(drift, abs=0.05)
    assert found[1].flatten().tolist() == pytest.approx(effects, abs=0.05)


@pytest.mark.parametrize("gru", [False, True])
def test_the_monolithic_model_matches_in_size_and_splits_by_subtraction(gru, rng):
    monolithic = MonolithicDynamics(128, 18, 192, gru=gru)
    assert weights(monolithic) == pytest.approx(
        weights(DualPathDynamics(128, 18, 192, gru=gru)), 0.01
    )
    state, action = torch.randn(9, 128), torch.arange(9)
    drift, effect = monolithic.split(state, action)
    torch.testing.assert_close(state + drift, monolithic(state, 0 * action))
    torch.testing.assert_close(state + drift + effect, monolithic(state, action))


@pytest.mark.parametrize(("kind", "silent"), [("no_env", 0), ("no_agent", 1)])
def test_an_ablated_path_is_silent(kind, silent, rng):
    agent = Agent(Task((4,), 3, 0), Config(dynamics=kind))
    parts = agent.model.dynamics.split(agent.encode(torch.randn(5, 4)), torch.ones(5, dtype=int))
    assert not parts[silent].any()
    assert parts[1 - silent].any()


def test_a_hard_anchor_without_a_noop_is_refused():
    with pytest.raises(InputError, match="centred"):
        DualPathDynamics(4, 2, noop=None)


def test_the_bonus_is_equation_4(rng):
    bonus, state, effect = AgencyBonus(8, hash_bits=0), torch.randn(500, 8), torch.randn(500, 8)
    bonus.update(state, effect)
    size = np.linalg.norm(effect.numpy(), axis=-1)
    expected = 1 / (1 + np.exp(-(size - size.mean()) / size.std()))
    np.testing.assert_allclose(bonus(state, effect), expected, atol=1e-4)


def test_the_bonus_compares_an_effect_with_those_in_similar_states(rng):
    here = torch.randn(8)
    state = torch.stack([here, -here]).repeat_interleave(2000, 0)
    effect = torch.cat([1 + torch.rand(2000, 1), 5 + torch.rand(2000, 1)])
    bonus = AgencyBonus(8)
    bonus.update(state, effect)
    among_small, among_large = bonus(torch.stack([here, -here]), torch.full((2, 1), 3.0))
    assert among_small > 0.95
    assert among_large < 0.05


@pytest.mark.parametrize(("kind", "spread"), [("agency", True), ("constant", False)])
def test_search_sees_the_bonus_and_never_changes_it(kind, spread, rng):
    agent = Agent(Task((4,), 3, 0), Config(bonus=kind))
    before = {name: value.clone() for name, value in agent.state_dict().items()}
    state = agent.encode(torch.randn(1, 4)).expand(3, -1)
    bonus = agent.imagine(state, torch.arange(3)).bonus
    assert (bonus > 0).all()
    assert bool(bonus.std() > 0) == spread
    agent.act(rng.normal(size=(5, 4)), explore=True)
    assert all(torch.equal(value, before[name]) for name, value in agent.state_dict().items())


def test_two_hot_round_trips(rng):
    scalars = TwoHot(51, 300)
    numbers = torch.cat([torch.tensor([-300.0, 0, 3]), 600 * torch.rand(200) - 300])
    probabilities = scalars.encode(numbers)
    torch.testing.assert_close(probabilities.sum(-1), torch.ones(203))
    torch.testing.assert_close(scalars.decode(probabilities.log()), numbers, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("colours", [1, 3])
def test_frame_differences_are_each_frame_minus_the_next(colours, rng):
    shape, config = (
        (16, 16, 3 * colours),
        Config(image_size=16, channels=(4, 4), even_changes=False),
    )
    differenced = ImageEncoder(shape, 3, config).eval()
    plain = ImageEncoder(shape, 3, config.replace(frame_differences=False)).eval()
    plain.load_state_dict(differenced.state_dict())
    images = torch.randint(256, (5, *shape), dtype=torch.uint8)
    a, b, c = images.float().chunk(3, -1)
    torch.testing.assert_close(differenced(images), plain(torch.cat([a - b, b - c, c / 4], -1)))


def test_effective_rank_counts_directions(rng):
    assert effective_rank(torch.ones(100, 8)) == 0
    basis = torch.linalg.qr(torch.randn(8, 3))[0]
    assert effective_rank(torch.randn(5000, 3) @ basis.T + 7) == pytest.approx(3, abs=0.02)
