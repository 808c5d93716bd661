import gc
import hashlib
import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import cdwm
from cdwm import Agent, Config, Task, evaluate, load_run, train
from cdwm.runs.callbacks.monitor import Monitor
from tests.worlds import Counter, Standstill, Static, Wage, quick

DELAYED, CATCH = "toy_envs:DelayedReward-v0", "toy_envs:Catch-v0"


@pytest.mark.parametrize("seed", range(3))
def test_tiny_solves_a_reward_delayed_by_five_steps(seed):
    assert train(DELAYED, preset="tiny", seed=seed, eval_episodes=50).result["mean_score"] == 1


def test_tiny_learns_catch_from_pixels():
    # One seed is too few: at 6,000 steps they score from 0.66 to 1.
    settings = dict(preset="tiny", steps=8000, decay_steps=8000, eval_episodes=100)
    scores = [train(CATCH, seed=seed, **settings).result["mean_score"] for seed in range(3)]
    assert np.mean(scores) > 0.8


@pytest.mark.parametrize(("ending", "value"), [("terminated", 1), ("truncated", 2)])
def test_the_learned_value_is_the_closed_form(ending, value):
    agent = train(lambda: Standstill(1, ending=ending), quick(steps=1200, discount=0.5)).agent
    found = agent.model.predict(agent.encode(np.zeros((1, 2))))[1]
    assert found.item() == pytest.approx(value, abs=0.1)


def test_every_switch_trains_and_changes_the_result():
    switches = [{}, {"search": "puct"}, {"value_bins": 1}, {"env_gru": True}, {"seed": 1}]
    switches += [{"dynamics": kind} for kind in ("monolithic", "no_env", "no_agent")]
    switches += [{"anchor": kind} for kind in ("penalty", "ridge", "centred", "none")]
    switches += [{"bonus": kind} for kind in ("constant", "off")]
    heads = {
        train(DELAYED, quick(**switch)).agent.model.policy_head[0].weight.detach().numpy().tobytes()
        for switch in switches
    }
    assert len(heads) == len(switches)


@pytest.mark.filterwarnings("ignore:The latent has collapsed")
@pytest.mark.parametrize("preset", ["laptop", "gpu", "paper"])
def test_every_preset_learns_from_pictures(preset):
    small = dict(steps=32, warmup_steps=16, batch_size=4, pool_size=32, eval_episodes=1)
    run = train(CATCH, preset=preset, device="cpu", **small)
    assert run.agent.model.outcome_head[-1].weight.any()  # it starts at zero


def test_the_final_weights_are_stored_and_scored(tmp_path):
    run = train(CATCH, quick(steps=203, eval_episodes=30), out=tmp_path)
    stored = load_run(tmp_path)
    torch.testing.assert_close(stored.agent.state_dict(), run.agent.state_dict(), rtol=0, atol=0)
    assert (stored.result, stored.config) == (run.result, run.config)
    assert evaluate(tmp_path).scores == run.result["scores"]
    digest = hashlib.sha256((tmp_path / "agent.safetensors").read_bytes()).hexdigest()
    assert run.result["weights_sha256"] == digest

    metrics, episodes = (pd.read_csv(tmp_path / f"{n}.csv") for n in ("metrics", "episodes"))
    assert metrics.step.iloc[-1] == 203
    assert metrics.updates.iloc[-1] == int((203 - 80) * run.config.updates_per_step)
    assert metrics.recent_score.iloc[-1] == pytest.approx(episodes.score.tail(10).mean())


def test_a_seed_gives_the_same_weights_again():
    first, second = (train(CATCH, quick()).result["weights_sha256"] for _ in range(2))
    assert first == second


def test_evaluation_does_not_favour_short_games():
    lengths = itertools.cycle([1, 100])
    agent = Agent(Task((2,), 3, 0), quick(simulations=1))
    assert evaluate(agent, lambda: Wage(next(lengths)), episodes=2).mean_score == 50.5
    assert evaluate(agent, lambda: Wage(next(lengths)), episodes=44).mean_score == 50.5


def test_remembering_searches_in_a_long_episode_changes_no_score(monkeypatch):
    class Circle(Counter):
        def observe(self):
            return np.array([self.time % 7, self.time % 3], np.float32)

    agent, searches, act = Agent(Task((2,), 3, 0), quick()), [], Agent.act
    for parameter in agent.parameters():
        parameter.data.normal_(generator=torch.Generator().manual_seed(1))
    searched = evaluate(agent, lambda: Circle(100))
    monkeypatch.setattr("cdwm.runs.evaluation._LONG_PLAY", 10)
    monkeypatch.setattr(Agent, "act", lambda *a, **k: searches.append(1) or act(*a, **k))
    assert evaluate(agent, lambda: Circle(100)) == searched
    assert len(searches) == 10 + 7 * 3


def test_a_gif_shows_the_whole_first_episode(tmp_path):
    evaluate(train(CATCH, quick()), gif=tmp_path / "catch.gif")
    with Image.open(tmp_path / "catch.gif") as gif:
        assert gif.n_frames == 8


def test_memory_is_flat_at_ten_times_the_steps(monkeypatch):
    held, log = {}, Monitor.log

    def log_and_measure(self, loop):
        log(self, loop)
        gc.collect()
        tensors = sum(type(thing) is torch.Tensor for thing in gc.get_objects())
        held[loop.steps] = tracemalloc.get_traced_memory()[0], tensors

    monkeypatch.setattr(Monitor, "log", log_and_measure)
    config = quick(steps=2000, replay_capacity=128, log_every=200, updates_per_step=0.03)
    train(CATCH, quick())  # compiles the search
    tracemalloc.start()
    try:
        train(CATCH, config)
    finally:
        tracemalloc.stop()
    assert held[2000][0] < 1.2 * held[200][0]
    assert held[2000][1] <= held[200][1]


def test_collapse_is_warned_of_and_the_spread_penalty_prevents_it(recwarn):
    config = quick(steps=1000, log_every=200)
    train(Static, config)
    assert not recwarn.list
    with pytest.warns(RuntimeWarning, match="collapsed"):
        train(Static, config, spread_weight=0.0, latent_loss="squared")


def test_a_reward_that_is_no_number_stops_the_run():
    class Broken(Wage):
        def pay(self, action):
            return float("nan")

    with pytest.raises(FloatingPointError, match="finite"):
        train(Broken, quick())


def test_your_own_dynamics_and_bonus_train_and_reload(tmp_path):
    class Table(cdwm.Dynamics):
        def __init__(self):
            super().__init__()
            self.effects = torch.nn.Parameter(torch.zeros(4, 32))

        def split(self, state, action):
            return 0 * state, self.effects[action]

    class Size(cdwm.Bonus):
        def forward(self, state, effect):
            return effect.norm(dim=-1)

    run = train(DELAYED, quick(), dynamics=Table(), bonus=Size(), out=tmp_path)
    assert run.agent.model.dynamics.effects.any()
    assert (
        evaluate(load_run(tmp_path, dynamics=Table(), bonus=Size())).scores == run.result["scores"]
    )
    with pytest.raises(cdwm.InputError, match="your own dynamics"):
        load_run(tmp_path)


def test_the_default_agent_searches_with_the_bonus():
    agent = Agent(Task((4,), 6, 0))
    assert isinstance(agent.bonus, cdwm.AgencyBonus)
    assert agent.config.bonus_weight > 0
    assert agent.plan(agent.encode(np.ones((1, 4)))).visits.sum() == Config().simulations > 6


def test_a_network_that_has_hardly_begun_raises_no_alarm(recwarn):
    small = dict(warmup_steps=64, batch_size=4, pool_size=64, reanalyse_every=8, simulations=2)
    run = train("toy_envs:Catch-v0", steps=120, eval_episodes=1, progress=False, **small)
    assert not recwarn.list
    assert run.agent.encode(run.transitions(latent=False).state).var(0).mean() < 0.01
