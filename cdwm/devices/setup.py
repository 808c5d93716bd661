"""Setting torch up for a block of work: its precision, its seeds and its threads."""

import contextlib
import ctypes
import platform
import random
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import torch

from cdwm.devices.choice import has_bfloat16

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's mallopt parameters


def mixed_precision(device: torch.device, precision: str) -> torch.autocast:
    """A block in which large products run in the config's `precision`. States stay float32."""
    enabled = has_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, enabled)


def random_state(device: torch.device) -> dict[str, Any]:
    """The global generators. Our own code draws from none of them, but a user's modules may."""
    return {
        "torch_rng": torch.get_rng_state(),
        "cuda_rng": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        "other_rngs": (np.random.get_state(), random.getstate()),  # noqa: NPY002
    }


def set_random_state(state: dict[str, Any], device: torch.device) -> None:
    torch.set_rng_state(state["torch_rng"])
    if state["cuda_rng"] is not None and device.type == "cuda":
        torch.cuda.set_rng_state(state["cuda_rng"], device)
    np.random.set_state(state["other_rngs"][0])  # noqa: NPY002
    random.setstate(state["other_rngs"][1])


@contextlib.contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Make a block repeatable on this device, and then put the global generators back."""
    cudnn, before = torch.backends.cudnn, random_state(device)
    with contextlib.ExitStack() as stack:
        stack.callback(set_random_state, before, device)
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        random.seed(seed)
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
            stack.enter_context(
                cudnn.flags(cudnn.enabled, deterministic=True, allow_tf32=cudnn.allow_tf32)
            )
            torch.cuda.manual_seed(seed)
        yield


@contextlib.contextmanager
def using_threads(threads: int) -> Iterator[None]:
    """Use this many threads and skip denormal arithmetic, until the block ends."""
    before = torch.get_num_threads(), cv2.getNumThreads()
    was_flushing = bool(torch.tensor(1e-30) * 1e-10 == 0)  # torch has no way to ask
    torch.set_num_threads(threads)
    cv2.setNumThreads(0)  # frames are too small to be worth sharing out
    torch.set_flush_denormal(True)  # weights that decay to nothing would slow every product
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
        torch.set_num_threads(before[0])
        cv2.setNumThreads(before[1])


def keep_freed_memory() -> None:
    """Ask glibc to reuse large blocks, which it otherwise returns and faults in on each update.

    This lasts as long as the process, so only the command line calls it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
