"""A run's folder loses nothing, and its files must be one run's."""

import csv
import json
import shutil
from pathlib import Path
from unittest.mock import ANY

import filelock
import pandas as pd
import pytest

from cdwm import InputError, evaluate, load_run, report, resume, train
from cdwm.runs.files.folder import CHECKPOINT, DESCRIPTION, EPISODES, METRICS, RESULT, WEIGHTS
from cdwm.runs.files.logs import read_log
from tests.test_resume import CATCH, contents
from tests.worlds import quick

ROOT = Path(__file__).parent.parent
STORED = ROOT / "tests/stored"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Ours, and two that differ from it in one setting."""
    folder = tmp_path_factory.mktemp("runs")
    for name, settings in {"ours": {}, "seed": {"seed": 1}, "discount": {"discount": 0.5}}.items():
        config = quick(steps=96, snapshot_every=48, coverage_every=8, **settings)
        train(CATCH, config, out=folder / name, method="A", progress=False)
    return folder


@pytest.fixture
def run(runs, tmp_path):
    return shutil.copytree(runs / "ours", tmp_path / "run")


def refused(message, call, folder, **options):
    before = contents(folder)
    with pytest.raises(InputError, match=message):
        call(folder, **options)
    assert contents(folder) == before


def edit(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


def save_again(file, delimiter=",", decimal=".", encoding="utf-8", end="\r\n", **options):
    table = pd.read_csv(file)
    text = table.to_csv(index=False, sep=delimiter, decimal=decimal, lineterminator=end, **options)
    file.write_bytes(text.encode(encoding))


@pytest.mark.parametrize("form", [{}, dict(delimiter=";", decimal=",", encoding="utf-8-sig")])
def test_tables_saved_again_keep_every_row_and_still_report(form, run):
    before, curves = {n: pd.read_csv(run / n) for n in (EPISODES, METRICS)}, report(run).curves
    for name in before:
        save_again(run / name, **form)
    assert report(run).curves == curves
    resume(run, steps=176, progress=False)
    for name, table in before.items():
        after = pd.read_csv(run / name)
        pd.testing.assert_frame_equal(after[: len(table)], table, check_dtype=False)
        assert len(after) > len(table) and after.step.is_unique


def test_any_saved_form_of_a_log_gives_its_rows_or_a_message(tmp_path, rng):
    def pick(*options):
        return options[rng.integers(len(options))]

    file, doubts = tmp_path / EPISODES, 0
    for _ in range(100):
        scores = (rng.normal(size=4) * pick(1, 1e3, 1e-6)).round(pick(0, 3, 9))
        table = pd.DataFrame({"step": rng.integers(1, 9_000, 4).cumsum(), "score": scores})
        table.to_csv(file, index=False)
        save_again(
            file,
            pick(*",;\t"),
            pick(*".,"),
            pick("utf-8", "utf-8-sig", "utf-16"),
            pick("\n", "\r\n", "\r"),
            quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
        )
        try:
            found = pd.DataFrame(read_log(file)).astype(float)
            pd.testing.assert_frame_equal(found, table.astype(float))
        except InputError as error:
            assert "decimals or for thousands" in str(error)
            doubts += 1
    assert doubts < 25


def test_rows_after_the_checkpoint_go_whatever_a_crash_left_of_them(run):
    before = contents(run)
    (run / RESULT).unlink()
    for name, rest in (EPISODES, b"100,1,9\n10"), (METRICS, b"120,3" + bytes(40)):
        (run / name).write_bytes(before[name] + rest)
    resume(run, progress=False)
    assert contents(run) | {RESULT: ""} == before | {RESULT: "", "checksums.txt": ANY}


def test_an_unreadable_log_stops_a_resume_but_not_a_report(run):
    (run / EPISODES).write_text((run / EPISODES).read_text() + "Mean,0.5,9\n")
    refused("episodes.csv .* 'Mean' as its step", resume, run, steps=104)
    found = report(run)
    assert found.methods["A"]["scores"] and "no learning curve" in found.format()


def test_trained_weights_are_not_overwritten_from_step_0(run):
    (run / CHECKPOINT).unlink()
    (run / RESULT).unlink()
    refused("trained weights but no checkpoint", resume, run)


@pytest.mark.parametrize("other", ["seed", "discount"])
def test_another_runs_files_are_refused(other, runs, run):
    def swap(*names):
        shutil.copytree(runs / "ours", run, dirs_exist_ok=True)
        for name in names:
            shutil.copy(runs / other / name, run)

    swap(CHECKPOINT)
    refused(f"is not of the run .* {other}", resume, run, steps=104)
    refused("is not of the run", lambda path: load_run(path).transitions(), run)
    for names in [RESULT], [WEIGHTS], [RESULT, WEIGHTS]:
        swap(*names)
        for call in report, evaluate, resume:
            refused("another run's", call, run)
    swap(RESULT)
    (run / WEIGHTS).unlink()
    refused("another run's", report, run)
    swap("agent-96.safetensors")
    refused("another run's", load_run, run, step=96)


def test_zeroed_weights_are_refused_and_the_advice_mends_them(run):
    good = (run / WEIGHTS).read_bytes()
    (run / WEIGHTS).write_bytes(good[: len(good) // 2].ljust(len(good), b"\0"))
    refused("move result.json away", evaluate, run)
    (run / RESULT).unlink()
    refused("not in checksums.txt", evaluate, run)
    resume(run, progress=False)
    assert (run / WEIGHTS).read_bytes() == good and load_run(run).result["steps"] == 96


def test_a_released_folder_is_checked_too(tmp_path):
    run = shutil.copytree(STORED / "v1-halfway", tmp_path / "halfway")
    edit(run / DESCRIPTION, lambda content: content["config"].update(seed=77))
    refused("another seed than 77", resume, run)
    run = shutil.copytree(STORED / "v1", tmp_path / "finished")
    (run / WEIGHTS).write_bytes((run / WEIGHTS).read_bytes()[:-8] + bytes(range(8)))
    refused("weights_sha256", evaluate, run)
    assert all(load_run(agent).result for agent in (ROOT / "results/agents").iterdir())


def test_a_wrong_type_names_the_file_and_the_key(run):
    for name, part in (
        (RESULT, ""),
        (DESCRIPTION, ""),
        (DESCRIPTION, "task"),
        (DESCRIPTION, "config"),
    ):
        good = (run / name).read_text()
        for key, value in json.loads(good).get(part, json.loads(good)).items():
            for wrong in [["x"]], 7 if isinstance(value, str) else "x":
                content = json.loads(good)
                content.get(part, content)[key] = wrong
                (run / name).write_text(json.dumps(content))
                with pytest.raises(InputError, match=f"(?i){name}.*{key.replace('_', '.')}"):
                    load_run(run)
        (run / name).write_text(good)


def test_a_result_must_agree_with_itself_and_with_the_recipe_beside_it(runs, run):
    shutil.copy(runs / "discount" / DESCRIPTION, run)
    refused("another run's result", report, run)
    shutil.copy(runs / "ours" / DESCRIPTION, run)
    edit(run / RESULT, lambda content: content.update(mean_score=99))
    refused("mean_score, 99, is not that of its scores", report, run)


@pytest.mark.parametrize("name", [METRICS, "coverage.csv"])
def test_resuming_refuses_another_runs_log_and_names_a_missing_one(name, runs, run):
    shutil.copy(runs / "seed" / name, run)
    refused(f"{name} is not this run's", resume, run, steps=104)
    (run / name).unlink()
    with pytest.warns(UserWarning, match=f"{name} is missing"):
        assert resume(run, steps=104).result["steps"] == 104


def test_a_lock_that_a_crash_left_says_how_to_clear_it(run, monkeypatch):
    monkeypatch.setattr(filelock, "FileLock", filelock.SoftFileLock)  # as where there is no flock
    (run / ".lock").write_text("")
    with pytest.raises(InputError, match=r"delete .*\.lock"):
        resume(run, steps=104)
    (run / ".lock").unlink()
    assert resume(run, steps=104).result["steps"] == 104
