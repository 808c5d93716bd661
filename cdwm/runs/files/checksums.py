"""Telling a run's own weights from damaged ones and from another run's."""

import hashlib
import itertools
from pathlib import Path

from cdwm.errors import InputError
from cdwm.runs.files.folder import CHECKSUMS, Folder


def write_weights(folder: Folder, name: str, data: bytes) -> None:
    """List the hash and then write the file, so that after a crash the old one is listed too."""
    if folder.path is not None:
        line = f"{hashlib.sha256(data).hexdigest()}  {name}\n"
        folder.write(CHECKSUMS, _listed(folder.path) + line.encode())
        folder.write(name, data)


def is_own(file: Path, sha256: str) -> bool:
    """Whether the run wrote a file of that name and hash. True if none of that name is listed."""
    words = _listed(file.parent).decode(errors="replace").split()
    return file.name not in words or (sha256, file.name) in itertools.pairwise(words)


def check_weights(file: Path, data: bytes) -> None:
    if not is_own(file, hashlib.sha256(data).hexdigest()):
        raise InputError(
            f"{file} is damaged, or is another run's: its hash is not in {CHECKSUMS}. "
            "Restore it from a copy."
        )


def _listed(folder: Path) -> bytes:
    return (folder / CHECKSUMS).read_bytes() if (folder / CHECKSUMS).is_file() else b""
