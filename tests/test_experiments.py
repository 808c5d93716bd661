import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import cdwm
import toy_envs as toys
from cdwm import InputError, Sweep, experiments, make_env
from cdwm.cli import main
from cdwm.envs.inspection import world_state
from cdwm.experiments import measure
from cdwm.model.bonus import CuriosityBonus
from tests.worlds import Counter, quick

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("experiments/*.toml")), ids=lambda file: file.stem
)
def test_each_sweep_file_is_valid_with_its_seeds(file):
    sweep = Sweep.from_file(file, games=["Pong"])
    seeds = {"exploration": range(10), "exploration_pilot": [1000]}.get(file.stem, range(5))
    assert {job.config.seed for job in sweep.jobs} == set(seeds)


def test_coverage_counts_the_states_that_there_are_and_resumes_exactly(tmp_path):
    config = quick(coverage_every=40, snapshot_every=80, bonus="curiosity", value_limit=1e3)
    cdwm.train(lambda: Counter(length=7), config, out=tmp_path / "whole", progress=False)
    cdwm.train(lambda: Counter(length=7), config, out=tmp_path / "parts", steps=100, progress=False)
    cdwm.resume(tmp_path / "parts", steps=200, env=lambda: Counter(length=7), progress=False)
    assert pd.read_csv(tmp_path / "whole/coverage.csv").world_states.tolist() == [5, 7, 7, 7, 7]
    for name in "coverage.csv", "agent-160.safetensors", "agent.safetensors":
        assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "parts" / name).read_bytes()


def test_counting_and_snapshots_do_not_change_what_is_learned(tmp_path):
    plain = cdwm.train("toy_envs:Catch-v0", quick(steps=160), progress=False)
    watched = quick(coverage_every=40, snapshot_every=80)
    cdwm.train("toy_envs:Catch-v0", watched, out=tmp_path, progress=False)
    kept = cdwm.load_run(tmp_path, step=160).agent.state_dict()
    assert all(torch.equal(kept[name], weight) for name, weight in plain.agent.state_dict().items())


def test_ventures_state_is_the_players_place():
    env = make_env("Venture")

    def places(action):
        env.reset(seed=0)
        return {world_state(env, env.step(action)[0], 4).tobytes() for _ in range(100)}

    assert len(places(0)) <= 3 < 10 < len(places(3))  # the monsters move in both


def test_curiosity_prefers_the_loud_screen_and_agency_the_push():
    data = toys.NoisySource().sample(3_000)
    state, action = torch.tensor(data.state).float(), torch.tensor(data.action)
    effect = torch.tensor(data.world.effect(data.state, data.action)).float()
    error = torch.tensor(data.next_state - data.world.do(data.state, data.action)).float()
    for bonus, favourite in (CuriosityBonus(2, 3), 2), (cdwm.AgencyBonus(2), 1):
        bonus.observe(state, action, effect, error)
        paid = pd.Series(bonus.of_action(state, action, effect)).groupby(data.action).mean()
        assert paid.idxmax() == favourite


def test_without_f_agent_search_cannot_tell_actions_apart():
    run = cdwm.load_run(ROOT / "results/agents/Boxing")
    state = run.agent.encode(make_env("Boxing").reset(seed=0)[0][None]).expand(18, -1)

    def outcomes(agent):
        return agent.imagine(state, torch.arange(18)).value.std()

    assert (
        outcomes(cdwm.runs.evaluation._without(run.agent, "f_agent")) < 1e-5 < outcomes(run.agent)
    )
    with pytest.raises(InputError, match="f_env, f_agent"):
        cdwm.evaluate(run, without="env")


def test_without_search_the_agent_plays_the_policy_heads_favourite():
    env = make_env("CartPole-v1")
    agent = cdwm.Agent(cdwm.describe(env), quick())
    agent.model.policy_head[-1].bias.data = torch.tensor([0.0, 0.01])
    noise = torch.Generator().manual_seed(0)  # which search follows
    torch.nn.init.normal_(agent.model.value_head[-1].weight, generator=noise)
    pushes = []

    class Watched(gym.ActionWrapper):
        def action(self, action):
            pushes.append(action)
            return action

    for without in "search", None:
        pushes.clear()
        cdwm.evaluate(agent, lambda: Watched(gym.make("CartPole-v1")), episodes=5, without=without)
        assert all(pushes) == (without == "search")


def test_figure3_shows_the_papers_games_in_its_two_groups():
    titles = [axes.get_title() for axes in experiments.figure3(ROOT / "results/atari100k").axes]
    groups = [title.partition("\n")[2] for title in titles]
    assert groups[:12] == ["(control-dominant)"] * 6 + ["(environment-dominant)"] * 6
    assert not any(groups[12:])


def test_differences_are_the_paired_t_interval():
    folder = ROOT / "results/figure6"
    scores = pd.read_csv(folder.with_suffix(".csv")).groupby("method").score.apply(list)
    row = experiments.differences(folder).loc["Catch", "monolithic"]
    wanted = stats.ttest_rel(scores["monolithic"], scores["CDWM"]).confidence_interval()
    np.testing.assert_allclose([row.low, row.high], wanted)


def unpacked(study, folder):
    """A study's third run, as the folder that it came from."""
    files = json.loads((ROOT / f"results/{study}.jsonl").read_text().splitlines()[2])
    for name, content in files.items():
        (folder / name).write_text(content if name.endswith(".csv") else json.dumps(content))
    return folder


def test_the_exploration_curve_ends_at_the_total_of_all_episodes(tmp_path):
    run = unpacked("exploration", tmp_path)
    (run / "episodes.csv").write_text("step,score\n100,0.5\n900,0\n2500,1\n")
    steps, totals = experiments.exploration(run).axes[1].lines[0].get_data()
    assert steps[-1] == json.loads((run / "result.json").read_text())["steps"]
    assert (np.diff(totals) >= 0).all()
    assert 0 < totals[-1] == pytest.approx(pd.read_csv(run / "episodes.csv").score.sum())


@pytest.mark.parametrize("old, new", [("world_states", "World"), ("400,", "four,")])
def test_an_edited_table_is_refused_by_name(tmp_path, old, new):
    file = unpacked("figure6", tmp_path) / "coverage.csv"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=r"coverage\.csv is not as its run wrote it"):
        experiments.figure6(tmp_path)


def test_a_table_saved_again_with_semicolons_draws_the_same_curves(tmp_path):
    def curves():
        figure = experiments.figure6(tmp_path)
        return [line.get_xydata() for axes in figure.axes for line in axes.lines]

    file, before = unpacked("figure6", tmp_path) / "coverage.csv", curves()
    file.write_text(file.read_text().replace(",", ";"))
    assert before
    np.testing.assert_equal(curves(), before)


def test_a_measurement_is_kept_until_the_weights_change(tmp_path, monkeypatch):
    run = tmp_path / "run"
    cdwm.train("toy_envs:Catch-v0", quick(snapshot_every=200), out=run, progress=False)
    for name in "figure3", "figure4", "as_printed":
        assert main(["figure", name, str(tmp_path), "--out", f"{tmp_path}/{name}.png"]) == 0
    assert [stage["step"] for stage in measure.stages(run)] == [0, 200]

    monkeypatch.setattr(measure, "evaluate", lambda *_, **__: cdwm.Evaluation([7.0], [1]))
    assert len(measure.without_each_part(run)["f_env"]) == 10
    cdwm.resume(run, steps=240, progress=False)
    assert measure.without_each_part(run)["f_env"] == [7]


@pytest.mark.parametrize(
    ("name", "message"),
    [("figure4", "snapshot_every"), ("figure5", "coverage_every"), ("table1", "Atari100k game")],
)
def test_runs_that_lack_what_a_figure_needs_are_named(name, message, tmp_path, capsys):
    assert main(["figure", name, str(ROOT / "tests/stored/v2"), "--out", f"{tmp_path}/a.png"]) == 2
    assert message in capsys.readouterr().err
