"""Writing a run's folder so that a crash at any moment leaves it whole. `loading` reads it."""

import contextlib
import json
import os
import shutil
import uuid
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from cdwm.errors import InputError
from cdwm.runs.files.logs import cell_text, log_text, missing_landmarks, read_log

DESCRIPTION, WEIGHTS, RESULT = "run.json", "agent.safetensors", "result.json"
CHECKPOINT, METRICS, EPISODES = "checkpoint.safetensors", "metrics.csv", "episodes.csv"
COVERAGE, EVALUATIONS, VISITS = "coverage.csv", "evaluations.csv", "visits.csv"
CHECKSUMS = "checksums.txt"
_TABLES = METRICS, EPISODES, COVERAGE, EVALUATIONS
_LOCK, _PARTIAL = ".lock", ".partial"


def snapshot_name(step: int | str) -> str:
    return f"agent-{step}.safetensors"


class Folder:
    """A run's folder. With `path` None, the run stays in memory and every write is skipped."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.on_row: Callable[[str, dict[str, Any]], None] = lambda table, row: None
        self.landmarks: dict[str, list[dict[str, Any]]] = {}  # each table's first and last row

    def create(self, description: dict[str, Any]) -> None:
        """Make the folder with its description already in it, or take over an empty one."""
        if self.path is None:
            return
        draft = Folder(self.path.parent / f".{self.path.name[:50]}-{uuid.uuid4().hex[:8]}")
        assert draft.path is not None
        try:
            if not self.path.exists():
                draft.path.mkdir(parents=True)
                draft.write_json(DESCRIPTION, description)
                with contextlib.suppress(OSError):  # another process was first: see below
                    draft.path.rename(self.path)
                    return
            self._check_empty(self.path)
            with self.locked():
                self._check_empty(self.path)
                self.write_json(DESCRIPTION, description)
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror or error}.") from error
        finally:
            shutil.rmtree(draft.path, ignore_errors=True)

    @staticmethod
    def _check_empty(path: Path) -> None:
        names = {file.name for file in path.iterdir()} - {_LOCK, _PARTIAL}
        if DESCRIPTION in names:
            raise InputError(
                f"{path} already holds a run, which was not touched. "
                "Continue it with `cdwm resume`, or choose another folder."
            )
        if names:
            raise InputError(f"{path} holds other files. Choose a new or empty folder.")

    @contextlib.contextmanager
    def locked(self, wait: float = 0) -> Iterator[None]:
        """Keep other processes out. Where there is `flock`, even a crash frees the lock."""
        with contextlib.ExitStack() as held:
            if self.path is not None:
                try:
                    held.enter_context(filelock.FileLock(self.path / _LOCK, timeout=wait))
                except filelock.Timeout:
                    raise InputError(
                        f"Another process is training in {self.path}. Wait for it, or stop it. "
                        f"If none is, a crash has left its lock: delete {self.path / _LOCK}."
                    ) from None
            yield

    def write(self, name: str, data: bytes) -> None:
        """Replace a file with all of `data`, or leave it as it was."""
        if self.path is not None:
            with self._writing(name):
                with (self.path / _PARTIAL).open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                (self.path / _PARTIAL).replace(self.path / name)

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        self.write(name, (json.dumps(content, indent=2) + "\n").encode())

    def append(self, table: str, row: dict[str, Any]) -> None:
        """Add a row to a CSV file. A name that the file has not had becomes a new column."""
        if self.path is None:
            return
        self.on_row(table, row)
        self.landmarks[table] = [*self.landmarks.get(table, [])[:1], row]
        cells = {name: cell_text(value, digits=7) for name, value in row.items()}
        path = self.path / table
        with self._writing(table), path.open("a+b") as file:
            file.seek(0)
            header = file.readline().decode(errors="replace").removesuffix("\n").split(",")
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            if file.read() == b"\n" and cells.keys() <= set(header):
                file.write(",".join(cells.get(name, "") for name in header).encode() + b"\n")
                return
        # The file is new, gains a column, or was saved again by another program.
        rows = pd.concat([read_log(path).astype(object), pd.DataFrame([cells], dtype=object)])
        self.write(table, log_text(rows.fillna("")).encode())

    def tables_until(self, step: int, end_of_round: int) -> dict[str, str]:
        """Each table without the rows after a checkpoint, which will be written again."""
        assert self.path is not None
        tables = {}
        for name in _TABLES:
            exists = (path := self.path / name).exists()
            log = read_log(path, None if exists else "")
            # A crash may have left the first digits of a row, and nothing else.
            log = log[(log != "").sum(axis=1) > 1]
            if missing_landmarks(log, self.landmarks.get(name, []), path):
                lost = "has lost its last rows" if exists else "is missing"
                warnings.warn(f"{path} {lost}, so its curves will have a gap.", stacklevel=2)
                del self.landmarks[name]
            if exists:
                last = end_of_round if name == COVERAGE else step  # it counts before a round
                tables[name] = log_text(log[log.step <= last])
        return tables

    def discard(self) -> None:
        """Remove what a run that learned nothing has written, so that it can be started again."""
        if self.path is not None:
            for name in DESCRIPTION, WEIGHTS, CHECKSUMS, CHECKPOINT, VISITS, *_TABLES:
                (self.path / name).unlink(missing_ok=True)
            for snapshot in self.path.glob(snapshot_name("*")):
                snapshot.unlink()
            shutil.rmtree(self.path / "tensorboard", ignore_errors=True)

    @contextlib.contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        assert self.path is not None
        try:
            yield
        except OSError as error:
            with contextlib.suppress(OSError):
                (self.path / _PARTIAL).unlink()
            raise OSError(
                f"Cannot write {self.path / name}: {error.strerror}. What was saved before is "
                "whole; once there is room to write, `cdwm resume` continues from it."
            ) from error
