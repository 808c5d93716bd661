import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import cdwm
import toy_envs as toys
from cdwm import MCTS, Agent, Root, Step, Sweep, Task, experiments
from cdwm.cli import main
from cdwm.learning.replay import Replay
from cdwm.model.bonus import ConstantBonus, NoveltyBonus, Transitions
from cdwm.model.bonus.comparisons import search_with_bonus
from cdwm.runs.records import find_runs, pack
from tests.worlds import pool_of, quick

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("rule, tensors", [("gumbel", False), ("gumbel", True), ("puct", False)])
def test_search_follows_the_sum_and_reports_its_parts(rule, tensors, rng, monkeypatch):
    """If the bonus and its value are 3 times the reward and its value, so are their returns."""
    monkeypatch.setattr("cdwm.search.mcts._uses_tensors", lambda _: tensors)
    moves, logits = torch.randint(9, (9, 5)), torch.randn(9, 5)
    reward, value, discount = torch.randn(9, 5), torch.randn(9), torch.rand(9, 5)

    def model(scale, bonus):
        def step(state, action):
            edge = state[:, 0].long(), action
            to, paid = moves[edge], reward[edge]
            found = scale * value[to], scale * paid, discount[edge], bonus * paid
            return Step(to[:, None].float(), logits[to], *found)

        return Root(torch.arange(9.0)[:, None], logits, scale * value), step

    search, seeded = MCTS(12, rule, together=True), np.random.default_rng
    plan = search_with_bonus(
        search, *model(1, 3), lambda state: 3 * value[state[:, 0].long()], -0.5, seeded(1)
    )
    summed = search(*model(1 - 0.5 * 3, 0), seeded(1))
    np.testing.assert_array_equal(plan.visits, summed.visits)
    np.testing.assert_allclose(plan.q, summed.q / -0.5, atol=1e-4)
    np.testing.assert_allclose(plan.value, summed.value / -0.5, atol=1e-4)
    np.testing.assert_allclose(plan.bonus_value, 3 * plan.value, atol=1e-4)


class Mine(cdwm.Bonus):
    def of_action(self, state, action, effect):
        return (action == 2).float()


def test_your_own_bonus_steers_exploring_and_leaves_evaluation_alone(rng):
    config = quick(bonus_in_returns=True, bonus_weight=5.0)
    agent, state = Agent(Task((2,), 3, 0), config, bonus=Mine), torch.randn(50, config.latent_size)
    plan = agent.plan(state, explore=True)
    assert (plan.action == 2).mean() > 0.8 and np.abs(plan.value).max() < 1e-4
    assert np.abs(agent.plan(state).policy - 1 / 3).max() < 1e-3


def test_a_constant_bonuss_target_is_the_geometric_sum_up_to_the_end(rng):
    config = quick(bonus="constant", bonus_in_returns=True, td_lambda=1.0, td_steps=4)
    agent = Agent(task := Task((1,), 2, 0), config)
    replay = Replay(task, 500, 1)
    for _ in range(50):
        replay.start(0, np.array([4.0]))
        for left in 3, 2, 1, 0:
            replay.add(0, 1, 0.0, left == 0, np.array([left]))
    pool = pool_of(replay, agent, rng)
    left, place = pool.observation[:, 0], torch.arange(len(pool.acted)) % config.segment_length
    whole = pool.acted & (place + left < config.segment_length)
    wanted = 0.5 * (1 - config.discount**left) / (1 - config.discount)
    torch.testing.assert_close(pool.bonus_value[whole], wanted[whole])
    assert whole.sum() > 20 and pool.value[whole].abs().max() < 1e-6


@pytest.mark.parametrize("times, factor", [(None, 1), (ConstantBonus(), 0.5)])
def test_novelty_is_one_over_the_root_of_the_count(times, factor, rng):
    places, counts = torch.eye(4), torch.tensor([1, 8, 20, 0])
    state = places.repeat_interleave(counts, 0)
    bonus = NoveltyBonus(4, times)
    bonus.observe_transitions(Transitions(state / 4, *[None] * 4, 0.75 * state, *[None] * 3, 3.0))
    torch.testing.assert_close(
        bonus.of_action(places, None, 0 * places), factor / (1 + 3 * counts).sqrt()
    )


def test_only_the_far_corner_pays_and_only_the_near_end_is_noisy():
    world = toys.NoisyScreen(width=4, height=2, sight=2)
    world.reset(seed=0)
    steps = [world.step(action) for action in (1, 3, 2, 2, 2, 2, 4)]
    assert [step[1] for step in steps] == [0] * 6 + [1] and steps[-1][2]
    assert [step[0][6:].any() for step in steps] == [True] * 4 + [False] * 3


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    config = quick(coverage_every=40, bonus="agency_novelty", bonus_in_returns=True)
    cdwm.train("toy_envs:NoisyScreen-v0", config, out=folder / "whole", progress=False)
    return folder / "whole"


def test_visits_count_every_step_and_the_run_resumes_exactly(run, tmp_path):
    whole = cdwm.load_run(run)
    cdwm.train(whole.env, whole.config, out=tmp_path, steps=140, progress=False)
    cdwm.resume(tmp_path, steps=200, progress=False)
    for name in "visits.csv", "agent.safetensors":
        assert (run / name).read_bytes() == (tmp_path / name).read_bytes()
    visits = pd.read_csv(run / "visits.csv")
    assert visits.visits.sum() == 200 and whole.agent.model.bonus_value_head[-1].weight.any()
    states = pd.read_csv(run / "coverage.csv").world_states.iloc[-1]
    assert (visits.visits > 0).sum() == states  # not the noise
    world = cdwm.make_env(whole.env).unwrapped
    assert experiments.visits(run).axes[0].images[0].get_array().shape == (
        world.height,
        world.width,
    )


FIRSTS = {"none": [150, None, 90], "agency": [30, 70, 50]}


@pytest.fixture
def study(run, tmp_path):
    line = json.loads(pack(find_runs(run)[0], ["coverage.csv", "visits.csv"]))
    with (tmp_path / "study.jsonl").open("w") as file:
        for method, seed in itertools.product(FIRSTS, range(3)):
            line["run.json"]["method"], line["run.json"]["config"]["seed"] = method, seed
            line["result.json"] |= {"method": method, "seed": seed}
            first = FIRSTS[method][seed]
            line["episodes.csv"] = "step,score\n10,0\n" + f"{first},1\n190,1\n" * bool(first)
            line["visits.csv"] = f"step,x,y,visits\n9,1,1,{seed + 1}\n" + "9,3,2,6\n" * bool(first)
            print(json.dumps(line), file=file)
    return tmp_path / "study.jsonl"


def test_a_run_with_no_reward_is_shown_as_that(study):
    found = experiments.findings(study, "none").xs("NoisyScreen", level="game")
    wanted = stats.ttest_rel([2, 2, 2], [2, 0, 2]).confidence_interval()
    np.testing.assert_allclose(found.loc[("rewards_found", "agency"), ["low", "high"]], wanted)
    assert found.rewarded["first_reward"].to_dict() == {"agency": 3, "none": 2}
    means = experiments.findings(study).loc["first_reward", "NoisyScreen", "none"]
    wanted = stats.ttest_1samp([150, 90], 0).confidence_interval()
    np.testing.assert_allclose([means.seeds, means.low, means.high], [2, *wanted])


def test_a_map_is_the_mean_over_seeds(study):
    agency, none = (axes.images[0].get_array() for axes in experiments.visits(study).axes[:2])
    assert agency.tolist() == [[2, 0, 0], [0, 0, 6]] and none.tolist() == [[2, 0, 0], [0, 0, 4]]


def test_the_command_prints_the_table(study, tmp_path, capsys):
    command = ["figure", "bonuses", str(study), "--out", f"{tmp_path}/a.png", "--baseline"]
    assert main([*command, "none"]) == 0 and "0.667" in capsys.readouterr().out
    assert main([*command, "nobody"]) == 2 and "nobody" in capsys.readouterr().err


def test_the_pilot_differs_from_the_study_only_in_weights_and_seeds():
    study, pilot = (
        Sweep.from_file(ROOT / f"experiments/{name}.toml").jobs
        for name in ("exploration", "exploration_pilot")
    )
    planned = {(job.env, job.method): job.config for job in study}
    for job in pilot:
        changes = job.config.changes_from(planned[job.env, job.method.rpartition(" ")[0]])
        assert changes.keys() <= {"bonus_weight"}
    assert not {job.config.seed for job in study} & {job.config.seed for job in pilot}
