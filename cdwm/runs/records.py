"""Finding runs and reading their tables, for reports, figures and estimates.

Runs lie in folders, or are packed into one study file, `NAME.jsonl`. That has a line of JSON for
each run, with its `run.json`, its `result.json` and its tables, and without its weights.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cdwm.devices.arrays import Array
from cdwm.errors import InputError
from cdwm.runs.files.checkpoint import unpack
from cdwm.runs.files.description import Description, checked_result, read_result
from cdwm.runs.files.folder import CHECKPOINT, DESCRIPTION, METRICS, RESULT
from cdwm.runs.files.logs import log_text, read_log
from cdwm.tables import read_text

STUDY_SUFFIX = ".jsonl"


class Record(NamedTuple):
    """What is known of a run without loading its agent."""

    path: Path  # its folder, or its study file
    description: Description
    result: dict[str, Any] | None  # None until it has finished
    packed: dict[str, Any] | None = None  # its line of a study file

    @classmethod
    def read(cls, folder: Path) -> "Record":
        return cls(folder, Description.read(folder), read_result(folder))

    @property
    def steps_done(self) -> int:
        """While a run is going, as of its last checkpoint or row of metrics."""
        if self.result is not None:
            return self.result["steps"]
        steps = self.columns(METRICS, "step")["step"].tolist()
        if (file := self.path / CHECKPOINT).is_file():
            steps.append(unpack(file, arrays=False)["loop"]["collector"]["steps"])
        return int(max(steps, default=0))

    def text(self, name: str) -> str:
        """One of the run's CSV or JSON files, or "" if it has none."""
        if self.packed is not None:
            return str(self.packed.get(name, ""))
        return read_text(file) if (file := self.path / name).is_file() else ""

    def log(self, table: str) -> pd.DataFrame:
        log = read_log(self.path / table, self.text(table))
        # While a run is going, its last row may be half written.
        return log[:-1] if len(log) and not self.result and log.iloc[-1, -1] == "" else log

    def columns(self, table: str, *names: str) -> dict[str, Array]:
        """Those columns of a table such as `metrics.csv`. They are empty if it has no rows."""
        log = self.log(table)
        try:
            return {name: np.array(log[name] if len(log) else [], float) for name in names}
        except (ValueError, KeyError) as error:
            cause = f"it has no column {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{self.path / table} is not as its run wrote it: {cause}.") from error


def study_file(path: Path) -> Path | None:
    """The study file that `path` names, with or without its suffix. None if it names none."""
    if not path.exists() and (study := Path(f"{path}{STUDY_SUFFIX}")).is_file():
        return study
    return path if path.suffix.lower() == STUDY_SUFFIX and not path.is_dir() else None


def find_runs(path: str | Path) -> list[Record]:
    """The runs under a folder, at any depth, or those of a study file, whose suffix is optional."""
    path = Path(path).expanduser()
    if study := study_file(path):
        path, records = study, _unpack(study)
    else:
        folders = (file.parent for file in sorted(path.rglob(DESCRIPTION)))
        # A folder whose name starts with a dot is a run that is still being created.
        records = [Record.read(run) for run in folders if run == path or run.name[0] != "."]
    if not records:
        raise InputError(f"There are no runs in {path}. To report on a table, name its file.")
    return records


def pack(record: Record, tables: Iterable[str]) -> str:
    """A finished run as one line of a study file."""
    texts = {x: log_text(record.log(x)) if x.endswith(".csv") else record.text(x) for x in tables}
    line = record.packed or {
        DESCRIPTION: json.loads((record.path / DESCRIPTION).read_bytes()),
        RESULT: record.result,
        **{table: text for table, text in texts.items() if text},
    }
    return json.dumps(line, separators=(",", ":")) + "\n"


def _unpack(path: Path) -> list[Record]:
    records = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if not line.strip():
            continue
        try:
            packed = json.loads(line)
            run, result = dict(packed[DESCRIPTION]), dict(packed[RESULT])
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"Line {number} of {path} is not a packed run: {error!r}.") from error
        description = Description.from_json(run, path)
        records.append(Record(path, description, checked_result(result, description, path), packed))
    return records
