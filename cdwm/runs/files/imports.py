"""Which of the modules that a run names may be imported. Importing a module runs its code.

A run from elsewhere can name a module that arrived with it. Nothing in its folder can prove
otherwise, so we keep a list, outside any run, of the files that this user has trained with.
"""

import contextlib
import hashlib
import importlib.metadata
import importlib.util
import os
import re
import site
import sys
from collections.abc import Iterable
from importlib import resources
from importlib.machinery import PathFinder
from pathlib import Path

import platformdirs

from cdwm.errors import InputError


def note_own(names: Iterable[str]) -> None:
    """The user has asked to train with these. A name may be `module:Id` or `module:Class`."""
    for module in _modules(names):
        if (place := _find(module)) is not None:
            _make_importable(place)
            with contextlib.suppress(OSError):  # then opening the run needs `trust`
                (entry := _entry(module, place)).parent.mkdir(parents=True, exist_ok=True)
                entry.touch()


def check_trusted(names: Iterable[str], trust: bool) -> None:
    """Call before importing what a run names. Without `trust`, it refuses a stranger's module."""
    for module in _modules(names):
        if module in sys.modules or (place := _find(module)) is None:
            continue  # nothing would run
        if not (trust or os.path.exists(_entry(module, place)) or _is_environment(module, place)):
            raise InputError(
                f"This run needs the module {module}, and importing it would run the code in "
                f"{place}. If you trust that code, give --trust, or trust=True in Python."
            )
        _make_importable(place)


def import_trusted(names: list[str]) -> None:
    """From then on, `check_trusted` lets these through."""
    check_trusted(names, trust=True)
    for module in filter(_find, _modules(names)):
        importlib.import_module(module)


def _modules(names: Iterable[str]) -> list[str]:
    return [module for name in names if (module := name.rpartition(":")[0])]


def _find(module: str) -> Path | None:
    """The file or the folder of its top package, on the path or else in the current folder."""
    top = module.partition(".")[0]
    with contextlib.suppress(ValueError):  # as for `__main__`, which no other process can import
        spec = importlib.util.find_spec(top) or PathFinder.find_spec(top, [os.getcwd()])
        if spec is not None:
            return Path(
                next(iter(spec.submodule_search_locations or [str(spec.origin)]))
            ).absolute()
    return None


def _make_importable(place: Path) -> None:
    # Not sooner: libraries try optional imports, which a received file could answer.
    if place.parent == Path.cwd() and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def _entry(module: str, place: Path) -> Path:
    name = hashlib.sha256(os.fsencode(f"{module} {place.resolve()}")).hexdigest()
    return platformdirs.user_state_path("cdwm") / "own-modules" / name


def _is_environment(module: str, place: Path) -> bool:
    """Whether it is of our toy worlds, or of an installed package that is built on Gymnasium."""
    if "__main__" in module:
        return False
    if place == Path(str(resources.files("cdwm"))).with_name("toy_envs"):
        return True
    if str(place.parent) not in (*site.getsitepackages(), site.getusersitepackages()):
        return False
    packages = importlib.metadata.packages_distributions().get(module.partition(".")[0], ())
    needs = (need for name in packages for need in importlib.metadata.requires(name) or ())
    return any(re.match(r"(?i)gym(nasium)?\b", need) for need in needs)
