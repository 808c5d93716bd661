"""Outcomes, trajectories, covariates and words: what `identify` makes of other people's tables."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from cdwm import InputError
from cdwm.identify.data import as_data
from tests.test_identify import read


def words_of(data):
    """All that the user is told about how the table was read."""
    return " ".join(data.layout.notes + [message for _, message in data.layout.doubts])


def table(**columns):
    return {"x": [1, 2, 3, 4], "action": [0, 1, 0, 1], "next_x": [2, 4, 4, 6]} | columns


@pytest.mark.parametrize("name", ["T", "t", "time", "step", "index", "id", "episode", "colour"])
def test_a_measurement_is_a_covariate_whatever_its_name(name):
    data = as_data(table(**{name: [0.5, 9.25, 3, 3]}))
    assert data.inputs.tolist() == [[1, 0.5], [2, 9.25], [3, 3], [4, 3]]
    assert data.names == ["x"] and repr(name) in words_of(data)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, [0, 1, 0, 0]) for name in ("reward", "Done", "next_action", "episode")),
        *((name, [2.5, 4, 4, 6]) for name in ("x_next", "new x", "x'", "nextX")),
        *((name, [1, 2, 3, 4]) for name in ("id", "No.", "#", "patient_id")),
        ("name", ["a", "b", "c", "d"]),
        ("notes", ["", "", None, ""]),
        ("time", [0.1, "", 0.3, 0.4]),
    ],
)
def test_a_column_that_is_left_out_is_named(name, cells):
    data = as_data(table(**{name: cells}))
    assert data.input_names == ["x"]
    assert f"Column {name!r} was not used" in dict(data.layout.doubts)["unused_column"]


def test_a_column_that_never_varies_changes_nothing():
    data = as_data(table(remark=["checked"] * 4))
    assert data.input_names == ["x"] and "'remark' never varies" in words_of(data)


def test_with_an_outcome_every_other_column_is_a_covariate():
    columns = {"y": [5, 6, 7, 8], "reward": [1, 0, 0, 2], "arm": list("abab"), "z": [0, 1, 1, 0]}
    data = as_data(columns | {"site_id": [7, 7, 8, 9]}, "Arm", outcome=["y", "z"])
    assert (data.names, data.input_names) == (["y", "z"], ["reward", "site_id"])
    assert (data.next_state - data.state).tolist() == [[5, 0], [6, 1], [7, 1], [8, 0]]
    assert "'site_id' was read as a quantity" in words_of(data)


def test_words_booleans_and_dates_become_numbers():
    data = as_data(
        table(
            mode=["hot", "cold", "Hot", "hot"],
            next_mode=["cold", "cold", "hot", "hot"],
            smoker=["TRUE", "false", "True", "FALSE"],
            insured=["yes", "", "yes", "NA"],
            born=["1970-01-03", "1970-01-01", "1970-02-01", "1970/01/01 13:00+01:00"],
        )
    )
    assert dict(zip(data.input_names, data.inputs.T.tolist(), strict=True)) == {
        "x": [1, 2, 3, 4],
        "mode=cold": [0, 1, 0, 0],
        "mode=hot": [1, 0, 1, 1],
        "smoker": [1, 0, 1, 0],
        "insured=yes": [1, 0, 1, 0],
        "insured=(missing)": [0, 1, 0, 1],
        "born": [2, 0, 31, 0.5],
    }
    assert data.next_state[:, 2].tolist() == [0, 0, 1, 1]
    assert all(repr(name) in words_of(data) for name in ("mode", "smoker", "born", "Hot"))


@pytest.mark.parametrize(
    "pair",
    [(False, True), ("No", "Yes"), ("N", "Y"), ("control", "arm A"), ("Placebo", "Drug"), (0, -1)],
)
def test_the_usual_names_for_no_treatment(pair):
    data = as_data(table(action=pair * 2))
    assert data.labels[data.find_noop(None)] == str(pair[0])


@pytest.mark.parametrize(
    "gap", [None, np.nan, pd.NA, "", " ", "N/A", "#N/A", "#DIV/0!", "?", "-", ".", "NULL", "None"]
)
def test_a_missing_action_is_never_an_action(gap):
    with pytest.raises(InputError, match="Row 2, column 'action'"):
        as_data(table(action=np.array([0, 1, gap, 1], object)))


WALKS = pd.DataFrame(
    {
        "run": list("aaabbb"),
        "step": [0, 1, 2, 0, 1, 2],
        "x": [1, 2, 4, 10, 20, 40],
        "wind": [5, 5, 5, 7, 7, 7],
        "action": ["wait", "go", "", "go", "go", ""],
    }
)


def transitions(data):
    actions = [data.labels[index] for index in data.action]
    return sorted(zip(data.state[:, 0], actions, data.next_state[:, 0], strict=True))


def test_trajectories_in_any_order_give_their_own_steps(rng):
    steps = [(1, "wait", 2), (2, "go", 4), (10, "go", 20), (20, "go", 40)]
    for _ in range(20):
        data = as_data(WALKS.iloc[rng.permutation(6)], episode="run")
        assert transitions(data) == steps
        assert (data.names, data.input_names) == (["x"], ["x", "step", "wind"])
    data = as_data(WALKS.drop(columns="step").iloc[[0, 3, 1, 4, 2, 5]], episode="run")
    assert transitions(data) == steps and "split_episode" in dict(data.layout.doubts)


def test_a_skipped_step_is_no_transition():
    data = as_data(WALKS.assign(step=[0, 1, 2, 0, 5, 6]), episode="run")
    assert transitions(data) == [(1, "wait", 2), (2, "go", 4), (20, "go", 40)]
    assert "missing_steps" in dict(data.layout.doubts)


YEAR = {"run": [0] * 12, "month": np.roll(range(1, 13), 6), "x": range(12), "action": [0] * 12}
RUN = {"episode": "run"}


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (WALKS.assign(run="a"), RUN, "Row 3, column 'step'.*earlier"),
        (YEAR, RUN, "Row 6, column 'month'.*earlier"),
        (WALKS.assign(run=["a", "", "", "b", "", ""]), RUN, "Row 1.*not an episode"),
        (WALKS, {"episode": "x"}, "No state column changes"),
        (WALKS, {"episode": "rnu"}, "Did you mean run.*--episode"),
        (WALKS, {"action": "x", "outcome": "x"}, "for another flag too"),
        (table(age=[30, 41, None, 52]), {}, "Row 2, column 'age'"),
        (table(age=["30", "41", "old", "52"]), {}, "Row 2, column 'age' holds 'old'"),
        (table(born=["01.02.2020", "03.02.2020"] * 2), {}, "Row 0.*written as 2020-01-31"),
        (table(y=["yes", "no", "", "no"]), {"outcome": "y"}, "Row 2, column 'y'"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(columns, options, message):
    with pytest.raises(InputError, match=message):
        as_data(columns, **options)


@pytest.mark.parametrize(
    ("prefixes", "options", "message"),
    [
        (["", "next_"], {}, "1,000 state columns"),
        ([""], RUN, "1,000 state columns"),
        ([""], {"outcome": "run"}, "1,000 covariates"),
    ],
)
def test_a_wide_file_is_refused_before_its_rows_are_read(prefixes, options, message, tmp_path):
    header = ["action", "run", *(f"{prefix}s{i}" for prefix in prefixes for i in range(1_000))]
    with pytest.raises(InputError, match=f"{message}; the limit is 128"):
        read(tmp_path, ",".join(header) + "\n" + "1," * 5_000, **options)  # a row that is refused


def random_table(rng):
    """Its columns, the options that read it, and the inputs, actions and targets that it means."""
    scales, places = 10.0 ** rng.integers(5, size=(3, 1)), rng.integers(4)
    x, y, z = (rng.normal(size=(3, 12)) * scales).round(places)
    site, flag = rng.permutation(["north", "sud-été"] * 6), rng.permutation([True, False] * 6)
    action = rng.permutation([["wait", "go, fast"], ["0", "2"]][rng.integers(2)] * 6)
    columns = {"x": x, "z": z, "site": site, "flag": flag, "dose": action}
    inputs, options = np.c_[x, z, site == "north", site != "north", flag], {"action": "dose"}
    if (layout := rng.integers(3)) == 0:
        return columns | {"next_x": y}, options, (inputs, action, y[:, None])
    if layout == 1:
        return columns | {"y": y}, options | {"outcome": "y"}, (inputs, action, y[:, None])
    x += np.arange(12) * 1e6  # so that it changes, however it was rounded
    columns = {"x": x, "dose": action, "run": np.repeat(["a", "b"], 6)}
    now = np.r_[0:5, 6:11]
    return columns, options | RUN, (x[now, None], action[now], x[now + 1, None])


def saved(columns, rng):
    """The table's bytes, with a random mix of the habits of people and spreadsheets."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    style = pick("", "", ",", ".12e", ",.3f")
    marks = str.maketrans(".,-", pick(".,-", ",.-", ", -", ".'-", ",\u00a0-", ".,\u2212"))
    truth = pick(("False", "True"), ("FALSE", "TRUE"), ("no", "yes"), ("0", "1"))
    case, pad, spacer = pick(str, str.upper, str.title), pick("", " "), pick("_", " ", "-")

    def written(cell):
        if isinstance(cell, float):
            return format(cell, style).translate(marks)
        return truth[int(cell)] if isinstance(cell, np.bool_) else str(cell) + pad

    rows = [[case(name).replace("_", spacer) + pad for name in columns]]
    rows += [list(map(written, row)) for row in zip(*columns.values(), strict=True)]
    if index := pick(None, None, [""], ["Unnamed: 0"], ["No."]):
        rows = [index + rows[0], *([str(i), *row] for i, row in enumerate(rows[1:]))]
    rows = [[*row, ""] for row in rows] if pick(0, 0, 1) else rows
    for extra in [], [""] * len(rows[0]), rows[0]:
        if pick(0, 0, 1):
            rows.insert(rng.integers(1, len(rows) + 1), extra)
    rows = pick([], [], [["Our trial; May, 2020"], []], [["sep=;"]]) + rows
    text, ending = io.StringIO(), pick("\n", "\r\n", "\r")
    quoting = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    csv.writer(text, delimiter=pick(*",;\t|"), lineterminator=ending, quoting=quoting).writerows(
        rows
    )
    encodings = ["utf-8", "utf-8-sig", "utf-16"] + ["cp1252"] * ("\u2212" not in text.getvalue())
    return text.getvalue().encode(pick(*encodings))


def assert_means(data, inputs, actions, targets):
    np.testing.assert_allclose(data.inputs, inputs, rtol=1e-11)
    np.testing.assert_allclose(data.next_state, targets, rtol=1e-11)
    assert [data.labels[index] for index in data.action] == list(actions)


def test_any_saved_form_gives_the_clean_answer_or_names_its_doubt(rng, tmp_path):
    refused = 0
    for _ in range(400):
        columns, options, meant = random_table(rng)
        try:
            assert_means(read(tmp_path, saved(columns, rng), **options), *meant)
        except InputError as error:
            assert "for decimals or for thousands" in str(error)
            refused += 1
    assert refused < 40


def test_a_spoiled_number_is_refused_by_its_row_and_column(rng, tmp_path):
    for _ in range(200):
        columns, options, _ = random_table(rng)
        name = rng.choice([name for name in columns if columns[name].dtype == float])
        columns[name] = list(columns[name])
        junk = "", "NaN", "inf", "#REF!", "12 kg", "<5", "1.2.3", "O.5", "--", "1e999", "(3)", "5%"
        columns[name][rng.integers(12)] = rng.choice(junk)
        with pytest.raises(InputError, match=rf"(?i)Row \d+, column '{name.replace('_', '.')}'"):
            read(tmp_path, saved(columns, rng), **options)


def test_damaged_bytes_raise_nothing_but_an_input_error(rng, tmp_path):
    outcomes = set()
    for _ in range(400):
        columns, options, _ = random_table(rng)
        content = bytearray(saved(columns, rng))
        for place in rng.integers(len(content), size=rng.integers(1, 4)):
            content[place] = rng.choice(list(b'",;\n\0\xff e.-'))
        try:
            data = read(tmp_path, bytes(content[: rng.integers(2 * len(content))]), **options)
            outcomes.add(bool(np.isfinite(np.c_[data.inputs, data.next_state]).all()))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize("delimiter", ",\t; ")
def test_dotted_thousands_are_never_taken_for_decimals(delimiter, tmp_path):
    text = "action y\n1 1.304\n0 802\n1 1.074\n1 1.116".replace(" ", delimiter)
    with pytest.raises(InputError, match="--decimal"):
        read(tmp_path, text, outcome="y")
    found = read(tmp_path, text, outcome="y", decimal="comma").next_state
    assert found.ravel().tolist() == [1304, 802, 1074, 1116]


@pytest.mark.parametrize("name", ["weight", "sample_weight", "IPW", "count", "w"])
def test_the_rows_weights_are_no_covariate_unless_the_user_says_so(name):
    columns = table(**{name: [0.2, 0.3, 0.5, 3]})
    with pytest.raises(InputError, match=f"weigh the rows.*--covariate '{name}'"):
        as_data(columns)
    assert as_data(columns, covariate=name).input_names == ["x", name]
