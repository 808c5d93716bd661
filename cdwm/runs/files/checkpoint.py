"""Nested dictionaries and lists of arrays and plain values, as one safetensors file.

The structure is JSON. Each array is compressed by zlib, which shrinks Atari frames many times
over and adds a checksum. Weights do not shrink, so they only get the checksum.
Loading never executes anything.
"""

import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from cdwm.devices.arrays import Array
from cdwm.errors import InputError

_LAYOUT = {"format_version": "1"}  # of these files alone; it is part of `weights_sha256`
_OTHERS = "(extra state)"
_TAGGED: dict[str, Callable[[list[Any]], Any]] = {  # how each tagged type is rebuilt
    "bfloat16": lambda items: items[0].bfloat16(),
    "scalar": lambda items: items[0][()],
    "tuple": tuple,
    "set": set,
    "counter": lambda items: Counter(dict(items)),
    "defaultdict of int": lambda items: defaultdict(int, items),
    "defaultdict of float": lambda items: defaultdict(float, items),
    "dict": dict,
}


def pack(state: dict[str, Any]) -> bytes:
    blobs: dict[str, Array] = {}

    def store(value: Array | torch.Tensor) -> dict[str, Any]:
        is_tensor = isinstance(value, torch.Tensor)
        array = value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value
        name = str(len(blobs))
        blobs[name] = _compress(array, level=0 if is_tensor and array.dtype.kind == "f" else 1)
        return {"blob": name, "dtype": array.dtype.str, "shape": array.shape, "tensor": is_tensor}

    def plain(value: Any) -> Any:
        """JSON would turn tuples into lists and keys into text, so such types are tagged."""

        def tagged(tag: str, items: Iterable[Any]) -> dict[str, Any]:
            return {"tagged": tag, "items": [plain(item) for item in items]}

        match value:
            case torch.Tensor(dtype=torch.bfloat16):
                return tagged("bfloat16", [value.float()])
            case np.ndarray() | torch.Tensor():
                return store(value)
            case np.generic():
                return tagged("scalar", [np.asarray(value)])
            case int() | float() | str() | None:
                return value
            case list():
                return [plain(item) for item in value]
            case tuple() if not hasattr(value, "_fields"):
                return tagged("tuple", value)
            case set():
                return tagged("set", sorted(value, key=repr))
            case Counter():
                return tagged("counter", value.items())
            case defaultdict(default_factory=factory) if factory in (int, float):
                return tagged(f"defaultdict of {factory.__name__}", value.items())
            case dict() if not isinstance(value, defaultdict):
                if all(isinstance(key, str) for key in value):
                    return {key: plain(item) for key, item in value.items()}
                return tagged("dict", value.items())
        raise InputError(
            f"A checkpoint cannot hold this {type(value).__name__}. "
            "Use numbers, text, arrays, lists and dicts."
        )

    structure = json.dumps(plain(state))
    blobs["structure"] = _compress(np.frombuffer(structure.encode(), np.uint8))
    return safetensors.numpy.save(blobs, _LAYOUT)


def _compress(array: Array, level: int = 1) -> Array:
    compressor = zlib.compressobj(level)
    parts = array if array.ndim > 2 else [array]  # never a second copy of a whole replay
    chunks = [compressor.compress(part.tobytes()) for part in parts]
    return np.frombuffer(b"".join([*chunks, compressor.flush()]), np.uint8)


def _restore(blob: Callable[[str], Any]) -> dict[str, Any]:
    def restore(node: dict[str, Any]) -> Any:
        if node.keys() == {"tagged", "items"}:
            return _TAGGED[node["tagged"]](node["items"])
        if node.keys() != {"blob", "dtype", "shape", "tensor"}:
            return node
        size = int(np.prod(node["shape"])) * np.dtype(node["dtype"]).itemsize
        data = zlib.decompress(blob(node["blob"]), bufsize=size + 1)
        array = np.frombuffer(data, node["dtype"]).reshape(node["shape"])
        if node["tensor"]:
            return torch.from_numpy(array.copy())
        is_replay = size > 2**26 and array.ndim > 2  # too large to copy, and only ever read
        return array if is_replay else array.copy()

    return json.loads(zlib.decompress(blob("structure")), object_hook=restore)


def pack_weights(module: torch.nn.Module) -> bytes:
    """The contents of `agent.safetensors`. Any `get_extra_state` is packed into one tensor."""
    state = module.state_dict()
    others = {name: state.pop(name) for name in list(state) if not torch.is_tensor(state[name])}
    # Copies, because the format refuses tied weights.
    tensors = {name: value.cpu().contiguous().clone() for name, value in state.items()}
    if others:
        tensors[_OTHERS] = torch.frombuffer(bytearray(pack(others)), dtype=torch.uint8)
    return safetensors.torch.save(tensors, _LAYOUT)


def unpack_weights(data: bytes) -> dict[str, Any]:
    state = safetensors.torch.load(data)
    if _OTHERS in state:
        state |= _restore(safetensors.numpy.load(state.pop(_OTHERS).numpy().tobytes()).__getitem__)
    return state


def unpack(path: Path, arrays: bool = True) -> dict[str, Any]:
    """Without `arrays`, it reads only the plain values, which is quick."""
    try:
        with safe_open(path, "numpy") as file:
            if file.metadata() != _LAYOUT:
                raise InputError(f"{path} has another format. If a newer cdwm wrote it, upgrade.")
            if not arrays:
                return json.loads(zlib.decompress(file.get_tensor("structure")))
            return _restore(file.get_tensor)
    except (SafetensorError, zlib.error, OSError) as error:
        raise InputError(
            f"{path} is damaged or cut short ({error}). Restore it from a copy, or train this "
            "run again in a new folder."
        ) from error
