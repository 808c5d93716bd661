"""What a result records of where it came from: the hardware, the peak memory and the commit."""

import contextlib
import json
import platform
import re
import subprocess
import sys
from importlib import metadata, resources
from pathlib import Path

import psutil
import torch

from cdwm.devices.choice import has_bfloat16


def peak_rss_mb() -> float:
    """The most memory that this process has held."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 2**20
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def hardware(device: torch.device, threads: int) -> str:
    """One line on the processor, for `result.json`."""
    cpu = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            cpu = found[1]
    gpu = f"{torch.cuda.get_device_name(device)}, " if device.type == "cuda" else ""
    bfloat16 = "with" if has_bfloat16(device) else "without"
    return f"{gpu}{cpu}, {bfloat16} bfloat16, {threads} thread(s), torch {torch.__version__}"


def commit() -> str:
    """The commit of this code: a checkout's, or the one that pip installed from a git URL."""
    root = Path(str(resources.files("cdwm"))).parent
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        if (root / ".git").exists():
            head = _git(root, "rev-parse", "--short=10", "HEAD")
            edits = _git(root, "status", "--porcelain", "cdwm")
            return head.strip() + ("-dirty" if edits else "")
    with contextlib.suppress(metadata.PackageNotFoundError, KeyError):
        origin = json.loads(metadata.distribution("cdwm").read_text("direct_url.json") or "{}")
        return origin["vcs_info"]["commit_id"][:10]
    return "unknown"


def _git(root: Path, *arguments: str) -> str:
    # On Windows, git can wait for ever on a stdin that is a pipe, as a sweep's is.
    return subprocess.check_output(
        ["git", *arguments], stdin=subprocess.DEVNULL, cwd=root, text=True
    )
