"""`cdwm imagine`: its scores against arithmetic, and its decoder against pictures we know."""

import copy
import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import cdwm
from cdwm.cli import main
from cdwm.course import play_in
from cdwm.dreams.decoder import fit_decoder, read_decoder
from cdwm.dreams.play import Play, record_play
from cdwm.dreams.vectors import Readout
from tests.test_audit import oracle
from tests.worlds import PictureCounter, quick

ROOT, CATCH = Path(__file__).parent.parent, "toy_envs:Catch-v0"
BRIEF = dict(steps=3, updates=5, play_steps=80)


def untrained(env, **settings):
    config = quick(**settings)
    return cdwm.Agent(cdwm.describe(cdwm.make_env(env, config), config), config)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    config = quick(steps=96)
    return cdwm.train(CATCH, config, out=tmp_path_factory.mktemp("run"), progress=False)


@pytest.fixture(scope="module")
def dream(run):
    return cdwm.imagine(run, **BRIEF)


def test_the_command_prints_json_saves_a_film_and_leaves_the_run(run, dream, tmp_path, capsys):
    before = {file: file.read_bytes() for file in run.path.iterdir()}
    gif, kept = tmp_path / "dream.gif", tmp_path / "decoder"
    command = ["imagine", str(run.path), "--steps=3", "--play-steps=80", "--json"]
    for flags in ["--updates=5", f"--gif={gif}", f"--save-decoder={kept}"], [f"--decoder={kept}"]:
        assert main([*command, *flags]) == 0
        assert json.loads(capsys.readouterr().out) == dream.to_dict()
    assert before == {file: file.read_bytes() for file in run.path.iterdir()}
    with Image.open(gif) as film:
        assert film.n_frames > 10 and film.width > 3 * film.height
    assert "a still frame" in str(dream)


def test_the_agent_and_the_global_generator_are_left_alone(run):
    weights, own = copy.deepcopy(run.agent.state_dict()), run.agent.rng.bit_generator.state
    shared = torch.get_rng_state()
    cdwm.imagine(run, **BRIEF)
    torch.testing.assert_close(run.agent.state_dict(), weights, rtol=0, atol=0)
    assert own == run.agent.rng.bit_generator.state and torch.equal(shared, torch.get_rng_state())


def test_play_keeps_each_episode_together_and_cuts_a_long_one(rng, monkeypatch):
    agent = untrained(PictureCounter, image_size=16)
    for longest, last in (400, 5), (3, 3):
        monkeypatch.setattr("cdwm.dreams.play._LONGEST", longest)
        play = record_play(agent, PictureCounter, 96, rng, search=False, progress=False)
        time = play.frame[:, -1, 0, 0].long()
        assert time.tolist() == list(range(last + 1)) * (96 // (last + 1))
        assert torch.equal(play.follows, last - time)


def test_the_scores_are_those_of_arithmetic_and_never_cross_an_episodes_end(dream):
    class Numbers(cdwm.Dream):  # a picture is one number; the game adds 1 and the model 0.5
        def step(self, state, *_):
            return state + 0.5

        def draw(self, state):
            return state.view(-1, 1, 1, 1)

    time = torch.arange(3).repeat(4)
    play = Play(time.view(-1, 1, 1, 1).byte(), time[:, None].float(), 0 * time, 2 - time)
    found = Numbers(dream.agent, dream.decoder, play, [], 3).to_dict()
    # The median is 1. One step on, the truths are 1 and 2; two steps on, only 2; three, none.
    assert found == {"pixel_r2": [0.5, 0, None], "still_r2": [-1, -3, None], "decoder_r2": 1}


def test_a_rollout_is_the_models_own_and_either_path_can_be_silenced(dream):
    rows, dynamics = torch.tensor([0, 20]), dream.agent.model.dynamics
    for f_env, f_agent in (True, True), (True, False), (False, True):
        silenced, state = copy.deepcopy(dynamics), dream.play.latent[rows]
        silenced.use_env, silenced.use_agent = f_env, f_agent
        for k in range(3):
            state = silenced(state, dream.play.action[rows + k])
        torch.testing.assert_close(dream.rollout(rows, 3, f_env, f_agent)[-1], state)


def test_the_decoder_finds_a_coloured_dot_that_is_darker_than_its_background(rng):
    down, along = torch.randint(6, (600,)), torch.randint(10, (600,))
    frame = torch.full((600, 6, 10, 3), 200, dtype=torch.uint8)
    frame[torch.arange(600), down, along] = torch.tensor([200, 40, 120], dtype=torch.uint8)
    latent = torch.cat([torch.eye(6)[down], torch.eye(10)[along]], 1)
    decoder = fit_decoder(Play(frame, latent, down, down), 300, rng, progress=False)
    assert (decoder(latent) - frame).square().sum() < 0.15 * (frame - 200.0).square().sum()


@pytest.mark.parametrize("settings", [{"dynamics": "monolithic"}, {"frame_stack": 1}])
def test_other_agents_dream_too(settings, tmp_path):
    dream = cdwm.imagine(untrained(CATCH, **settings), CATCH, steps=9, updates=1, play_steps=80)
    scores = dream.to_dict()["pixel_r2"]
    assert np.isfinite(scores[:7]).all() and scores[7:] == [None, None]  # Catch lasts seven steps
    dream.save_gif(tmp_path / "dream.gif")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--steps=0", "steps must be between 1 and 100"),
        ("--seed=-1", "seed must be between"),
        ("--updates=0", "updates must be between"),
        ("--play-steps=1", "play_steps must be between"),
        ("--gif=absent/dream.gif", "a folder that exists"),
        ("--save-decoder=.", "a folder that exists"),
        ("--decoder=absent", "Cannot read the decoder"),
        ("--decoder={run}/run.json", "not a decoder"),
        ("--decoder={run}/agent.safetensors", "not a decoder"),
        ("--decoder={root}/notebooks/pong-decoder.safetensors", "fitted to another agent"),
    ],
)
def test_bad_input_gets_one_line(flag, message, run, capsys):
    assert main(["imagine", str(run.path), flag.format(run=run.path, root=ROOT)]) == 2
    out, err = capsys.readouterr()
    assert not out and message in err and err.count("\n") == 1


def test_a_true_model_of_vectors_dreams_their_true_features():
    agent, env = oracle("MisleadingLever")
    dream = cdwm.imagine(agent, env, steps=3, play_steps=160)
    found = dream.to_dict()
    assert min(found["feature_r2"]) > 0.9 and max(found["still_r2"]) < 0.9


def test_an_agent_that_sees_vectors_gets_a_plot_and_no_film(tmp_path, capsys):
    command = ["imagine", str(ROOT / "tests/stored/v1"), "--play-steps", "80"]
    assert main([*command, "--gif", f"{tmp_path}/a.gif"]) == 2
    assert "Give --plot" in capsys.readouterr().err
    assert main([*command, "--plot", f"{tmp_path}/a.png"]) == 0 and (tmp_path / "a.png").exists()


def test_the_courses_decoder_belongs_to_the_shipped_agent_and_to_no_other():
    """If the agent is replaced, CONTRIBUTING.md has the command that makes a new one."""
    agent, file = cdwm.load_run(ROOT / "results/agents/Pong").agent, "pong-decoder.safetensors"
    read_decoder(agent, ROOT / "notebooks" / file)
    agent.model.encoder.to_latent.bias.data[0] += 1e-3
    with pytest.raises(cdwm.InputError, match="another agent"):
        read_decoder(agent, ROOT / "notebooks" / file)


def test_the_shipped_agent_dreams_five_steps_on_with_a_ball_to_follow():
    kept = ROOT / "notebooks/pong-decoder.safetensors"
    dream = cdwm.imagine(ROOT / "results/agents/Pong", steps=5, play_steps=1_200, decoder=kept)
    found = dream.to_dict()
    assert found["pixel_r2"][4] >= 0.6 and found["still_r2"][4] < 0.2
    rows = torch.nonzero(dream.play.follows >= 5)[:, 0]
    real, dreamt = (
        (frames - dream.decoder.background)[:, 11:59, 10:54].flatten(1).max(1)  # between paddles
        for frames in (dream.play.frame[rows + 5], dream.draw(dream.rollout(rows, 5)[-1]))
    )
    down, along = dreamt.indices // 44 - real.indices // 44, dreamt.indices % 44 - real.indices % 44
    followed = (down.abs() <= 3) & (along.abs() <= 3) & (dreamt.values > real.values / 4)
    assert followed[real.values > 20].float().mean() > 0.7


def test_buttons_step_the_dream_and_boxes_silence_its_paths(dream, monkeypatch):
    shown, drawn = [], []
    monkeypatch.setattr("cdwm.course.playing.show_live", lambda widget, *_: shown.append(widget))

    class Watched(cdwm.Dream):
        def draw(self, state):
            drawn.append(state[-1:])
            return super().draw(state)

    play_in(Watched(*(getattr(dream, x.name) for x in dataclasses.fields(dream))), row=2)
    actions, others, screen = shown[0].children
    f_env, f_agent, again, elsewhere = others.children
    start, first, dynamics = dream.play.latent[2:3], screen.value, dream.agent.model.dynamics
    wanted = dynamics(start, torch.tensor([1]))
    actions.children[1].click()
    f_agent.value = False
    actions.children[2].click()
    wanted = wanted + dynamics.f_env(wanted)
    f_env.value, f_agent.value = False, True
    actions.children[2].click()
    torch.testing.assert_close(drawn[-1], wanted + dynamics.f_agent(wanted, torch.tensor([2])))
    assert screen.value != first
    again.click()
    assert torch.equal(drawn[-1], start)
    elsewhere.click()
    assert not torch.equal(drawn[-1], start)


def test_the_readout_undoes_an_encoder_that_folds_the_world():
    features = 4 * torch.rand(2_000, 2, generator=torch.Generator().manual_seed(0)) - 2
    latent = torch.cat([(1.5 * features).sin(), (1.5 * features).cos()], 1)
    assert (
        np.abs(Readout(latent[200:], features[200:])(latent[:200]) - features[:200].numpy()).mean()
        < 0.1
    )
