"""Parts that a user writes: their base classes, and finding one by its name, `module:Class`.

`Dynamics` and `Bonus`, the paper's own parts, are in their files.
"""

import pkgutil
from typing import Any

from torch import Tensor, nn

from cdwm.config import Config
from cdwm.errors import InputError
from cdwm.part_names import class_of, part_settings
from cdwm.task import Task


class Part(nn.Module):
    """The base of every part. A run seeds the generators, then calls `YourClass(task, config)`."""

    def __init__(self, task: Task | None = None, config: Config | None = None) -> None:
        super().__init__()


class Encoder(Part):
    """Subclass it and write `forward` to use your own h_theta."""

    def forward(self, observation: Tensor) -> Tensor:
        """`[batch, *task.observation_shape]` to `[batch, latent]`. Pictures come as uint8."""
        raise NotImplementedError


class Loss(Part):
    """Further terms for Eq. 5. Subclass it and write `forward`; its own weights are trained too."""

    def forward(self, states: Tensor, batch: Any) -> dict[str, Tensor]:
        """The unrolled states `[K + 1, batch, latent]` and their `Batch`, to scalars by name.

        `states[0]` comes from the encoder and the rest from the dynamics; gradients reach both.
        """
        raise NotImplementedError


def find_class(name: str | type, base: type) -> type:
    """The class that `module:Class` names. Nothing is built unless it is a subclass of `base`."""
    try:
        found = pkgutil.resolve_name(name) if isinstance(name, str) else name
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(
            f"Cannot import {name} ({error}). Its file must be in the current folder or on "
            f"PYTHONPATH. In Python, you can also pass the class as `{base.__name__.lower()}`."
        ) from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{name} is not a subclass of cdwm.{base.__name__}.")
    return found


def build_own(given: Any, base: type, task: Task, config: Config) -> Any:
    """The user's part, from an object, a class or the config's setting. None if there is none."""
    setting = base.__name__.lower()
    given = config.own_parts.get(setting) if given is None else given
    if given is None or isinstance(given, nn.Module):
        return given
    kind = find_class(class_of(given), base)
    settings = part_settings(getattr(config, setting)) | getattr(given, "keywords", {})
    try:
        return kind(task, config, **settings)
    except TypeError as error:
        raise InputError(f"Cannot build {kind.__name__}(task, config): {error}.") from error


def checked_output(part: nn.Module, output: Any, shape: tuple[int, ...]) -> Tensor:
    """A wrong shape would be broadcast in silence, or fail far from its cause."""
    if isinstance(output, Tensor) and output.shape == shape:
        return output
    found = list(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
    raise InputError(
        f"{type(part).__name__} must return a tensor of shape {list(shape)} for a batch of "
        f"{shape[0]}, not {found}."
    )
