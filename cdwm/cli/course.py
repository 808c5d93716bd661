"""Laying the course out in a student's folder, and opening it."""

import os
import re
import shlex
import sys
import sysconfig
import warnings
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from cdwm.cli.parser import Parser
from cdwm.errors import InputError, printable

_PACKAGES = Path(__file__).parent.parent.parent
_IN_WHEEL = _PACKAGES / "cdwm/course/material"  # see pyproject.toml
_MATERIAL = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGES  # or else this is a checkout
_PAGES = "README.md", "CHANGELOG.md", "CONTRIBUTING.md"
_COURSE = "notebooks", "results", "docs", "experiments", *_PAGES
# The pages link to these. They go under source/, where Python will not import them by mistake.
_SOURCE = {"cdwm": _PACKAGES, "toy_envs": _PACKAGES}
_SOURCE |= {"benchmarks": _MATERIAL, "pyproject.toml": _MATERIAL}
_LINK_TO_SOURCE = re.compile(rf"(\]\((?:\.\./)?)(?=(?:{'|'.join(_SOURCE)})[/)#])".encode())
_LEFT_OUT = re.compile(
    r"(^|/)(\.|__pycache__/)|^(notebooks/runs|docs/assets/frames|cdwm/course/material)/"
)
_NEEDED = {name: name for name in ("ipywidgets", "matplotlib", "seaborn")}
_NEEDED |= {"sklearn": "scikit-learn"}


def course(arguments: Sequence[str]) -> None:
    parser = Parser("course", "Copy the course into a folder, and open it in JupyterLab.")
    doc = "default: the course that you are in, or else cdwm-course; no file is overwritten"
    parser.add_argument("path", nargs="?", default=_own_course(), metavar="DIR", help=doc)
    parser.add_argument("--no-open", action="store_true", default=False, help="only copy it")
    options = parser.parse(arguments)
    folder, opens = Path(options["path"]).expanduser(), not options["no_open"]
    needed = _NEEDED | ({"jupyterlab": "jupyterlab"} if opens else {})
    if missing := [package for module, package in needed.items() if find_spec(module) is None]:
        install = shlex.join([sys.executable, "-m", "pip", "install", *missing])
        advice = f"The course needs cdwm's extra `course`. Install what is missing: {install}"
        if opens:
            raise InputError(advice)
        warnings.warn(advice, stacklevel=1)
    added, kept = lay_out(folder)
    print(f"The course is in {printable(str(folder))}. Files added: {added}.")
    if kept:
        print("These differ from this release's, and were kept. Rename one to get a fresh copy.")
        print(*(f"  {name}" for name in kept), sep="\n", flush=True)
    if opens:
        _open(folder.resolve())


def _own_course() -> str:
    """The folder of a course that was laid out around here, or else a new one's name."""
    for folder in Path.cwd(), *Path.cwd().parents:
        if (folder / "notebooks").is_dir() and (folder / "source/cdwm").is_dir():
            return str(folder)
    return "cdwm-course"


def lay_out(folder: Path) -> tuple[int, list[str]]:
    """Add what `folder` lacks. Returns how many files that was, and those there that differ."""
    added, kept = 0, []
    for name, content in _files():
        target = folder / name
        if os.path.lexists(target):
            if not target.is_file() or target.read_bytes() != content:
                kept.append(name)
            continue
        partial = target.with_name(f".{target.name}.partial")  # half a file would be kept for ever
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(content)
            partial.rename(target)
        except OSError as error:
            raise InputError(
                f"Cannot write {target} ({error.strerror}). Give another folder as DIR."
            ) from error
        added += 1
    return added, kept


def _files() -> Iterator[tuple[str, bytes]]:
    """Each file's place in the student's folder, and its content."""
    for part, root in (dict.fromkeys(_COURSE, _MATERIAL) | _SOURCE).items():
        for file in [root / part, *sorted(root.glob(f"{part}/**/*"))]:
            name = file.relative_to(root).as_posix()
            if not file.is_file() or _LEFT_OUT.search(name):
                continue
            if part in _SOURCE:
                yield f"source/{name}", file.read_bytes()
            elif file.suffix in (".md", ".ipynb"):
                yield name, _LINK_TO_SOURCE.sub(rb"\1source/", file.read_bytes())
            else:
                yield name, file.read_bytes()


def _open(folder: Path) -> None:
    from jupyterlab.labapp import LabApp

    # So that JupyterLab's terminals find this installation's `cdwm`.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    first = min(_MATERIAL.glob("notebooks/*.ipynb")).name
    os.chdir(folder)
    # In a container, root is often the only user.
    LabApp.launch_instance(
        [str(folder), f"--LabApp.default_url=/lab/tree/notebooks/{first}", "--allow-root"]
    )
