"""Choosing a device, and checking before a run starts that it can do what the config asks."""

import os
import re
import subprocess
import warnings

import torch

from cdwm.errors import InputError, did_you_mean


def find_device(name: str) -> torch.device:
    """The device of that name, if it is present. `auto` is CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cpu" and (trouble := _unusable_card()):
            warnings.warn(f"{trouble} This run uses the CPU.", stacklevel=2)
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d{0,1}))?", name):
        hint = did_you_mean("cuda" if name.lower() == "gpu" else name, ["auto", "cpu", "cuda"])
        raise InputError(f"Unknown device {name!r}.{hint} Use auto, cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"Device {name} is absent: torch sees {torch.cuda.device_count()} CUDA devices here. "
            + (_unusable_card() or "Use the device cpu, or auto.")
        )
    return device


def _unusable_card() -> str:
    """Why torch sees none of the cards that the driver lists; "" if there is nothing to explain."""
    if torch.cuda.is_available() or "CUDA_VISIBLE_DEVICES" in os.environ:
        return ""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listed = subprocess.run(
            query, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True, timeout=20
        )
        card, driver = listed.stdout.splitlines()[0].rsplit(", ", 1)
    except (OSError, subprocess.SubprocessError, IndexError, ValueError):
        return ""
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU only"
    return (
        f"This machine's {card} (driver {driver}) cannot be used by this torch, which was built "
        f"for {build}. Install a build of torch that fits the driver, or update the driver."
    )


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)  # Ampere; a T4 has 7.5
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def check_precision(device: torch.device, precision: str) -> None:
    if precision == "bfloat16" and device.type == "cuda" and not has_bfloat16(device):
        warnings.warn(
            f"{torch.cuda.get_device_name(device)} has to emulate bfloat16, which is slower than "
            "float32. Leave precision at auto.",
            stacklevel=2,
        )


def check_compiler(device: torch.device) -> None:
    """Fail now, and clearly, if `torch.compile` would fail at the first update."""
    try:
        torch.compile(lambda x: x + 1)(torch.ones(2, device=device))
    except Exception as error:  # torch has no one class for these
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"torch.compile does not work here ({cause}). Leave compile off."
        ) from error
