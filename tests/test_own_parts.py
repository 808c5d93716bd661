"""A user's own parts, callbacks and settings, from the first seed to the report."""

import json
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import cdwm
import toy_envs as toys
from cdwm import InputError, load_run, make_env, report, resume, train
from cdwm.audits.branches import Brancher
from cdwm.cli import main
from cdwm.envs.atari import Atari
from cdwm.runs.files import checkpoint
from tests import own
from tests.worlds import QUICK_FLAGS, Counter, PictureCounter, quick

DELAYED, ROOT = "toy_envs:DelayedReward-v0", Path(__file__).parent.parent
PARTS = [
    {"bonus": own.SelfTrained},
    {"bonus": "tests.own:Counting"},
    {"bonus": own.Distilled},
    {"dynamics": own.Tied, "encoder": own.Flat, "loss": own.FirstIsOne},
]


def weights(run):
    return run.result["weights_sha256"]


@pytest.mark.parametrize("parts", PARTS, ids=lambda parts: str(*list(parts.values())[:1]))
def test_a_class_is_seeded_recorded_and_resumed_exactly(parts, tmp_path):
    config = quick(reanalyse_every=4, steps=160)
    straight = train(DELAYED, config, **parts)
    train(DELAYED, config, steps=124, out=tmp_path, **parts)
    assert weights(resume(tmp_path, steps=160)) == weights(straight)
    loaded = load_run(tmp_path)
    assert cdwm.evaluate(loaded).scores == straight.result["scores"]
    assert "tests.own:" in next(iter(report(tmp_path).methods))
    for name in parts:
        assert type(loaded.agent.parts[name]).__module__ == "tests.own"
    assert getattr(loaded.agent.bonus, "counts", 0) == getattr(straight.agent.bonus, "counts", 0)


def test_a_class_that_cannot_be_imported_trains_and_is_audited_and_asked_for(tmp_path):
    class Local(own.Tied):
        pass

    run = train(DELAYED, quick(steps=96), dynamics=Local, out=tmp_path)
    assert "untrained" in cdwm.audit(run, states=3, horizon=1).models
    with pytest.raises(InputError, match="pass the class as `dynamics`"):
        load_run(tmp_path)
    assert resume(tmp_path, steps=104, dynamics=Local).result["steps"] == 104
    with pytest.raises(InputError, match="workers cannot import"):
        cdwm.Sweep(DELAYED, preset="tiny", dynamics=Local)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tests.own:NotAPart", "not a subclass of cdwm.Bonus"),
        ("tests.own:Tied", "not a subclass of cdwm.Bonus"),
        ("tests.own:Absent", "Cannot import"),
        ("absent:Bonus", "Cannot import"),
    ],
)
def test_a_wrong_class_is_refused_before_anything_is_written(name, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(DELAYED, quick(), bonus=name, out=tmp_path / "run")
    with pytest.raises(InputError, match=message):
        cdwm.Sweep(DELAYED, preset="tiny", bonus=name, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_object_is_copied_and_cannot_be_exchanged_on_resuming(tmp_path):
    class Other(own.Distilled):
        pass

    bonus, config = own.Distilled(None, quick()), quick(steps=96)
    before = bonus.net.weight.clone()
    run = train(DELAYED, config, bonus=bonus, out=tmp_path / "a")
    assert torch.equal(bonus.net.weight, before) and not torch.equal(
        run.agent.bonus.net.weight, before
    )
    with pytest.raises(InputError, match="is Distilled, not Other"):
        resume(run.path, steps=104, bonus=Other(None, config))
    train(DELAYED, config, bonus="constant", out=tmp_path / "b")
    with pytest.raises(InputError, match="is constant, not Bonus"):
        resume(tmp_path / "b", steps=104, bonus=cdwm.Bonus())


def test_objects_that_refer_to_each_other_still_do():
    dynamics, bonus = own.Tied(cdwm.Task((1,), 4), quick()), own.Distilled(None, quick())
    bonus.watched = [dynamics]
    agent = train(DELAYED, quick(steps=88), dynamics=dynamics, bonus=bonus).agent
    assert agent.bonus.watched[0] is agent.model.dynamics is not dynamics


def test_a_checkpoint_gives_back_the_types_that_it_was_given(tmp_path):
    state = {"a": (1, {2}), "b": {(1, 2): 3}, "c": defaultdict(int, {1: 2}), "d": np.float32(0.1)}
    state |= {"e": torch.ones(2).bfloat16()}
    (tmp_path / "c").write_bytes(checkpoint.pack(state))
    assert repr(checkpoint.unpack(tmp_path / "c")) == repr(state)
    with pytest.raises(InputError, match="cannot hold this defaultdict"):
        checkpoint.pack({"a": defaultdict(list)})


def test_a_bonus_may_call_backward_or_change_a_weight_in_place():
    class InPlace(own.Distilled):
        def update(self, state, effect):
            with torch.no_grad():
                self.net.bias.fill_(7)

    class ByHand(own.Distilled):
        def __init__(self, task, config):
            super().__init__(task, config)
            self.calls = 0

        def update(self, state, effect):
            self.calls += 1
            self.net.zero_grad()
            self(state, effect).mean().backward()
            self.net.bias.data = 7 * self.calls * self.net.bias.grad

    for kind in InPlace, ByHand:
        bias = train(DELAYED, quick(steps=88), bonus=kind).agent.bonus.net.bias
        assert bias.item() == pytest.approx(7, abs=0.02)


def test_a_run_that_fails_before_learning_can_be_tried_again(tmp_path):
    class Broken(own.Distilled):
        def update(self, state, effect):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        train(DELAYED, quick(), bonus=Broken, out=tmp_path)
    assert train(DELAYED, quick(steps=88), out=tmp_path).result["steps"] == 88


def test_a_bonus_sees_whole_transitions():
    class Checking(cdwm.Bonus):
        def forward(self, state, effect):
            return state[:, 0]

        def observe_transitions(self, steps):
            time, later = steps.observation[:, 1], steps.next_observation[:, 1]
            self.right = torch.equal(later, time + 1) and torch.equal(steps.terminal, later == 5)
            self.right &= torch.equal(steps.reward, 10 * time + steps.action)

    assert train(Counter, quick(steps=88, value_limit=1e3), bonus=Checking).agent.bonus.right


def test_own_losses_are_optimised_and_logged_and_reach_the_encoder(tmp_path):
    run = train(DELAYED, quick(steps=400), bonus=own.Distilled, loss=own.FirstIsOne, out=tmp_path)
    metrics = pd.read_csv(tmp_path / "metrics.csv")
    for name in "bonus_loss", "first_loss":
        logged = metrics[name].dropna()
        assert len(logged) == 8 and logged.iloc[-1] < logged.iloc[0] / 3
    assert run.transitions(latent=True).state[:, 0].mean() == pytest.approx(1, abs=0.25)


def test_watching_a_run_changes_nothing_and_a_callback_can_stop_it(tmp_path):
    def watch(status):
        torch.rand(1)
        status.stop = status.step == 136
        if status.logging and status.step > 40:
            status.metrics = {"twice": 2 * status.step}

    config = quick(bonus=own.SelfTrained, reanalyse_every=4)
    run = train(DELAYED, config, out=tmp_path, callbacks=[watch], eval_every=50, tensorboard=True)
    assert run.result["steps"] == 136
    assert weights(resume(tmp_path)) == weights(train(DELAYED, config))
    assert pd.read_csv(tmp_path / "metrics.csv").twice.dropna().tolist() == [160, 240]
    evaluations = pd.read_csv(tmp_path / "evaluations.csv")
    assert evaluations.step.tolist() == [56, 104, 152, 200]
    assert evaluations.score.iloc[-1] == load_run(tmp_path).result["mean_score"]

    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [(e.step, e.value) for e in events.Scalars("metrics/twice")] == [(80, 160), (120, 240)]


def test_resuming_keeps_the_rows_of_tables_with_windows_line_ends(tmp_path):
    train(DELAYED, quick(steps=120), out=tmp_path)
    file = tmp_path / "episodes.csv"
    before = pd.read_csv(file)
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    resume(tmp_path, steps=160)
    pd.testing.assert_frame_equal(pd.read_csv(file).head(len(before)), before)


def test_a_config_file_is_overridden_by_flags(tmp_path, capsys):
    (file := tmp_path / "c.toml").write_text("\ufeffdiscount = 0.5\r\ntd-steps = 2\r\n", "utf-8")
    command = ["train", DELAYED, *QUICK_FLAGS, "--steps=88", "--td-steps=3", "--config"]
    assert main([*command, str(file), f"--out={tmp_path}/a"]) == 0
    assert main([*command, f"{tmp_path}/a/run.json", f"--out={tmp_path}/b"]) == 0
    assert load_run(tmp_path / "b").config == quick(steps=88, discount=0.5, td_steps=3)
    file.write_text("discont = 0.5")
    assert main([*command, str(file)]) == 2
    assert "c.toml does not give valid settings" in capsys.readouterr().err


def test_transitions_are_the_steps_that_were_played(tmp_path):
    config = quick(steps=400, warmup_steps=392, replay_capacity=128, value_limit=1e3)
    for out in None, tmp_path / "pictures":
        run = train(lambda: PictureCounter(7), config, out=out)
        state, action, after, reward, terminal, _ = run.transitions(latent=False)
        time = state[:, -1, 0, -1].astype(int)
        assert len(time) > 100 and (after[:, -1, 0, -1] == time + 1).all()
        assert (reward == 10 * time + action).all() and (terminal == (time == 6)).all()
    assert run.transitions().state.shape == (len(time), config.latent_size)

    steps = train("toy_envs:Linear-v0", quick(steps=2_000, warmup_steps=1_992)).transitions()
    steps.to_frame().to_csv(tmp_path / "steps.csv")
    fits = [cdwm.fit_dynamics(data, updates=100) for data in (steps, tmp_path / "steps.csv")]
    truth = toys.Linear().effect(steps.state, 1).mean(0)
    for fit in fits:
        assert list(fit.effects["1"].values()) == pytest.approx(truth, abs=0.03)


def test_sticky_actions_repeat_at_their_rate_and_follow_a_copy(rng):
    config = cdwm.Config(sticky_actions=0.25)
    env, repeats = make_env("Pong", config), []
    env.reset(seed=0)
    for _ in range(2_000):
        last = env.unwrapped._last_action
        env.unwrapped._frame((last + 1) % 6)
        repeats.append(env.unwrapped._last_action == last)
    assert np.mean(repeats) == pytest.approx(0.25, abs=0.03)
    branch = Brancher(make_env("Pong", config), 6, 0, 1)
    for action in rng.integers(6, size=25):
        np.testing.assert_array_equal(branch(env).observations[action, 0], env.step(action)[0])
    with pytest.raises(InputError, match="for Atari"):
        make_env(DELAYED, config)


def test_evaluation_uses_each_start_once_before_any_twice(monkeypatch):
    frames, reset = [], Atari.reset

    def counted(self, **options):
        found = reset(self, **options)
        frames.append(self.ale.getEpisodeFrameNumber())
        return found

    monkeypatch.setattr(Atari, "reset", counted)
    monkeypatch.setattr("cdwm.envs.atari.MAX_EVALUATION_STEPS", 1)
    monkeypatch.setattr("cdwm.runs.evaluation._SIDE_BY_SIDE", 2)
    agent = cdwm.Agent(cdwm.describe(make_env("Pong", quick())), quick())
    cdwm.evaluate(agent, "Pong", episodes=35)
    assert sorted(frames[:30]) == list(range(0, 120, 4)) and len(set(frames[30:])) == 5


@pytest.mark.skipif(sys.platform == "win32", reason="kills a process")
def test_a_sweep_of_a_users_file_survives_a_kill_and_the_report_pairs_its_seeds(tmp_path):
    shutil.copy(own.__file__, tmp_path / "mine.py")
    command = [sys.executable, "-m", "cdwm", "sweep", "toy_envs:Catch-v0", *QUICK_FLAGS]
    command += [
        "--eval-episodes=9",
        "--seeds=0-1",
        "--variant=CDWM",
        "--variant=bonus=mine:SelfTrained",
    ]
    with subprocess.Popen(command, cwd=tmp_path) as sweep:
        while not list(tmp_path.glob("runs/sweep/*mine*/*/seed0/metrics.csv")):
            assert sweep.poll() is None
            time.sleep(0.01)
        sweep.kill()
    subprocess.run(command, cwd=tmp_path, check=True)
    default, mine = report(tmp_path / "runs").methods.values()
    (gap,) = mine["differences"].values()
    wanted = np.subtract(*(method["scores"]["toy_envs:Catch-v0"] for method in (mine, default)))
    assert (gap["baseline"], gap["pairs"], gap["value"]) == (
        "CDWM",
        2,
        pytest.approx(wanted.mean()),
    )
    (result,) = tmp_path.glob("runs/sweep/*mine*/*/seed0/result.json")
    unbroken = train("toy_envs:Catch-v0", quick(), bonus=own.SelfTrained)
    assert json.loads(result.read_text())["weights_sha256"] == weights(unbroken)


def frame(method, seeds, scores, game="Mine-v0", **more):
    return pd.DataFrame(dict(method=method, game=game, seed=seeds, score=scores, **more))


def test_a_reports_intervals_are_scipys(rng):
    a, b, c = rng.normal(size=(3, 5))
    frames = [
        frame("a", range(5), a),
        frame("b", range(4, -1, -1), b[::-1]),
        frame("c", range(5, 10), c),
    ]
    found = report(frames, baseline="a")
    paired, unpaired = (found.methods[name]["differences"]["Mine-v0"] for name in "bc")
    assert paired["interval"] == pytest.approx(stats.ttest_rel(b, a).confidence_interval())
    assert unpaired["interval"] == pytest.approx(
        stats.ttest_ind(c, a, equal_var=False).confidence_interval()
    )
    own_interval = found.methods["a"]["score_intervals"]["Mine-v0"]
    assert own_interval == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    assert "paired on 5 seeds" in found.format() and "not paired" in found.format()
    with pytest.raises(InputError, match="No method is named"):
        report(frames, baseline="d")


def test_arrays_are_read_as_rliable_reads_them(rng):
    for games in 26, 3:
        scores = rng.random((4, games))
        found = report({"mine": scores}).methods["mine"]
        assert found["iqm"] == pytest.approx(stats.trim_mean(scores.ravel(), 0.25))
    raw = {"mine": [[14.6, 12.1], [14.6, 12.1]]}  # a human's scores
    assert report(raw, games=["Pong", "Boxing"], normalised=False).methods["mine"][
        "mean"
    ] == pytest.approx(1)
    for bad, message in (raw, "look raw"), ({"mine": [1, 2]}, r"\[runs, games\]"), (3, "a int"):
        with pytest.raises(InputError, match=message):
            report(bad)


def test_a_short_run_or_another_recipe_is_never_averaged_into_the_recorded_ones(tmp_path):
    recorded = ROOT / "results/atari100k.csv"
    pong = report(recorded).methods["CDWM"]["scores"]["Pong"]
    found = report(recorded, frame("CDWM", [9], [-21], "Pong", steps=2_200))
    assert found.methods["CDWM"]["scores"]["Pong"] == pong
    assert found.methods["CDWM (2,200 steps, today's default)"]["scores"] == {"Pong": [-21]}

    folder = shutil.copytree(ROOT / "results/agents/Pong", tmp_path / "run")
    stored = json.loads((folder / "run.json").read_text())
    stored["config"]["discount"] = 0.9
    (folder / "run.json").write_text(json.dumps(stored))
    assert len({curve.method for curve in report(recorded.with_suffix(""), folder).curves}) == 2
    no_length = report(frame("CDWM", [0], [20], "Pong"), frame("CDWM", [1], [0], "Boxing", steps=9))
    assert "CDWM (9 steps)" in no_length.format()
    found = report(recorded, folder)
    assert found.methods["CDWM"]["scores"]["Pong"] == pong and len(found.methods) == 2


@pytest.mark.parametrize(
    "wrong", [lambda x: x[:, :1], lambda x: x.sum(), lambda x: x[:, 0].numpy()]
)
def test_a_bonus_of_the_wrong_shape_is_named(wrong):
    class Misshapen(cdwm.Bonus):
        def forward(self, state, effect):
            return wrong(effect)

    with pytest.raises(InputError, match=r"Misshapen must return a tensor of shape \[\d+\]"):
        train(DELAYED, quick(steps=96), bonus=Misshapen)
