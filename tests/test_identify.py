"""`fit_dynamics` and `cdwm identify` on a user's own data."""

import json

import numpy as np
import pandas as pd
import pytest

import toy_envs as toys
from cdwm import DualPathDynamics, InputError, fit_dynamics, tables
from cdwm.cli import main
from cdwm.identify.data import as_data

WORDS = np.array(["wait", "right", "down"])
CLEAN = "x,y,action,next_x,next_y\n0.5,-1250.25,wait,1.5,2\n3,4,push,5.125,6e-3\n"


def quick_fit(*data, **options):
    return fit_dynamics(*data, **dict(updates=200, hidden_size=16) | options)


def read(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return as_data(path, **options)


def edit_lines(edit):
    return "".join(edit(number, line) + "\n" for number, line in enumerate(CLEAN.splitlines()))


GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1250", "1.250"),
    "thousands commas": CLEAN.replace("-1250.25", '"\u22121,250.25"'),
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "padding": CLEAN.replace(",", " , "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": ("Mesures d'été\n" + CLEAN).replace("\n", "\r\n").encode("cp1252"),
    "upper case": CLEAN.upper(),
    "spaced names": CLEAN.replace("next_", "Next "),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "title": "Our robot, action by action; May\n\n" + GERMAN,
    "index": edit_lines(lambda number, line: f"{number - 1 if number else ''},{line}"),
    "reward": edit_lines(lambda number, line: f"{line},{number or 'reward'},,"),
    "remarks": edit_lines(lambda number, line: f"{line},{'fine' if number else 'Remarks'}"),
    "repeated header": CLEAN + CLEAN.splitlines()[0],
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(form, tmp_path):
    data = read(tmp_path, SAVED_AS[form])
    assert data.state.tolist() == [[0.5, -1250.25], [3, 4]]
    assert data.next_state.tolist() == [[1.5, 2], [5.125, 0.006]]
    assert [data.labels[index].lower() for index in data.action] == ["wait", "push"]
    assert [name.lower() for name in data.names] == ["x", "y"]
    assert data.find_noop(None) == data.action[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,action,next_x\n", "no rows"),
        (CLEAN.replace("action", "move"), "no column 'action'"),
        (CLEAN.replace("next_", "z"), "no state columns.*--outcome.*--episode"),
        ("x,action,next_x,next_y\n1,0,2,3", "'y' is missing"),
        ("x,x,action,next_x\n1,1,0,2", "Two columns are named 'x'"),
        ("Title\n" + CLEAN.replace("5.125", "NaN"), "Row 4, column 'next_x' holds 'NaN'"),
        (CLEAN.replace("3,4", "3,four"), "Row 3, column 'y' holds 'four'"),
        (CLEAN.replace("3,4", "3,"), "Row 3, column 'y' holds ''"),
        (CLEAN.replace("3,4", "3,1e999"), "Row 3, column 'y'"),
        (CLEAN.replace("push", ""), "Row 3, column 'action'"),
        (CLEAN.replace(".", ","), "Row 2 has 8 cells"),
        (GERMAN.replace("0,5", "0.5"), "mixed"),
        ("x;action;next_x\n1,234;0;2", "decimals or for thousands"),
        ("x;action;next_x\n1.234;0;2", "decimals or for thousands"),
        ("x,action,next_x\n" + "".join(f"1,{i / 7},2\n" for i in range(99)), "continuous"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_spreadsheets_own_file_is_named_as_such(tmp_path):
    with pytest.raises(InputError, match="Save it as CSV"):
        as_data(tmp_path / "table.xlsx")


def test_too_many_rows_are_refused_before_they_are_read(tmp_path):
    with pytest.raises(InputError, match="1,000,000 rows"):
        read(tmp_path, "x,action,next_x\n" + "1,2,3,4\n" * (tables.MAX_ROWS + 1))


def test_names_and_actions_are_matched_as_people_mean_them(tmp_path):
    rows = "".join(f"1,2,{action},3,4,n\n" for action in ("10", "2.0", "2", "-1", "Up", "up "))
    data = read(tmp_path, "v,V,action,next_V,next_v,note\n" + rows, ignore=["Note"])
    assert (data.names, data.next_state[0].tolist()) == (["v", "V"], [4, 3])
    assert (data.labels, data.action.tolist()) == (["-1", "2", "10", "Up"], [2, 1, 1, 0, 3, 3])
    with pytest.raises(InputError, match="Did you mean Up"):
        data.find_noop("upp")


def test_arrays_frames_and_files_give_one_answer_at_any_scale(tmp_path, capsys):
    data = toys.Linear().sample(3_000)
    plain = quick_fit(data.state, WORDS[data.action], data.next_state)
    assert type(plain.dynamics) is DualPathDynamics
    assert list(plain.effects["right"].values()) == pytest.approx([0.5, 0], abs=0.02)

    frame = pd.DataFrame(data.columns()).assign(action=WORDS[data.action])
    frame[["x", "next_x"]] = frame[["x", "next_x"]] * 1e6 + 1e12
    frame[["y", "next_y"]] *= 1e-9
    scaled = quick_fit(frame)
    for action in WORDS:
        found = np.array(list(scaled.effects[action].values())) / [1e6, 1e-9]
        assert found == pytest.approx(list(plain.effects[action].values()), abs=1e-3)

    frame.to_csv(tmp_path / "log.csv", sep=";", decimal=",")
    flags = ["--updates=200", "--hidden-size=16", "--json", f"--plot={tmp_path / 'fit.png'}"]
    assert main(["identify", str(tmp_path / "log.csv"), *flags]) == 0
    assert json.loads(capsys.readouterr().out) == scaled.to_dict()
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_a_small_effect_is_found_beside_a_huge_drift():
    data = toys.Linear().sample(4_000, toys.Policy(confounding=5))
    fit = quick_fit(data.state, data.action, data.next_state + 1e4 * data.state[:, ::-1])
    assert list(fit.effects["1"].values()) == pytest.approx([0.5, 0], abs=0.02)
    low, high = fit.intervals["drift"]["s0"]
    assert high - low == pytest.approx(2 * 1.96 * 1e4 / np.sqrt(3 * 4_000), rel=0.1)


def test_a_frames_bad_cell_is_named_by_its_index():
    frame = pd.DataFrame({"x": [1, None], "action": [0, 1], "next_x": [1, 2]}, index=[70, 71])
    with pytest.raises(InputError, match="Row 71, column 'x'"):
        fit_dynamics(frame)


def test_an_interval_is_as_wide_as_that_of_a_difference_of_means():
    data = toys.OneState(noise=1.0).sample(5_000)
    counts = np.bincount(data.action)
    low, high = quick_fit(data).intervals["effects"]["2"]["s0"]
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(1 / counts[0] + 1 / counts[2]), rel=0.1)


def test_a_single_row_and_constant_columns_give_finite_answers():
    fit = quick_fit([[1.0, 0.0]], [0], [[3.0, 0.0]])
    assert list(fit.drift.values()) == pytest.approx([2, 0], abs=1e-6)
    json.dumps(fit.to_dict(), allow_nan=False)
    assert "few_noop" in dict(fit.warnings)


def never_2_on_the_right(state, hidden, actions):
    return np.where(state[:, :1] > 0.5, [0.5, 0.5, 0], 1 / 3)


@pytest.mark.parametrize(
    ("data", "kinds"),
    [
        (lambda: toys.Linear().sample(4_000), []),
        (lambda: toys.Linear().rollout(80), []),
        (lambda: toys.Sprites().sample(4_000), []),
        (lambda: toys.Linear(shocks=lambda r, n: r.uniform(-3, 3, (n, 2))).sample(4_000), []),
        (lambda: toys.RareNoop(0).sample(4_000), ["no_noop"]),
        (lambda: toys.RareNoop(0.02).sample(4_000), ["few_noop"]),
        (lambda: toys.Linear().sample(4_000, never_2_on_the_right), ["untried"]),
        (
            lambda: toys.ModeSwitch(noise=1.0).rollout(80, toys.fixed(0.9, 0.05, 0.05)),
            ["hidden_mode"],
        ),
    ],
)
def test_warnings_come_when_due_and_only_then(data, kinds):
    fit = quick_fit(data())
    assert [finding.kind for finding in fit.warnings] == kinds
    assert "Hidden confounding cannot be ruled out" in str(fit)
    if kinds == ["untried"]:
        assert "Action '2' was never tried where x > 0.5" in str(fit)


def test_the_users_names_stay_text(tmp_path):
    name, action = "<script>$\\nope$", "<b>\x1b[2J"
    fit = quick_fit({name: [0, 1], f"next_{name}": [1, 3], "action": ["wait", action]})
    assert "&lt;script&gt;" in fit._repr_html_()
    assert "<script>" not in fit._repr_html_()
    assert "\x1b" not in str(fit)
    with pytest.warns(UserWarning, match="Glyph"):  # and no error from parsing it as mathematics
        fit.plot().savefig(tmp_path / "fit.png")
