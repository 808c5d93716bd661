"""Appendix B.1: an action that switches how the world drifts."""

from typing import Any

import numpy as np

from toy_envs._drawing import Array
from toy_envs.additive import coin_in_state
from toy_envs.scm import SCM, Hidden

VARIANTS = ("appendix", "set", "toggle", "confounded", "observed")
_DIRECT_EFFECT = 0.5


class ModeSwitch(SCM):
    """A mode of -1 or +1 is the drift. Action 1 adds 0.5 and switches it first (Eq. 6 and 7).

    - `appendix`: the mode is hidden and persists. Action 1 sets it to +1. Action 2 sets it to -1
      and adds -0.5, which keeps both modes equally common in whole episodes too.

    In the other variants the mode is a fair coin at each step:

    - `set`: hidden; action 1 sets it to +1.
    - `toggle`: hidden; action 1 reverses it.
    - `confounded`: as `set`, and the policy acts 90% of the time at -1 and 10% at +1.
    - `observed`: as `set`, with the mode in the state.
    """

    def __init__(self, variant: str = "appendix", **options: Any) -> None:
        if variant not in VARIANTS:
            raise ValueError(f"variant must be one of {', '.join(VARIANTS)}, not {variant!r}.")
        if variant == "observed":
            super().__init__(
                lambda state: state[:, 1:] * [1, -1],
                lambda state, action: (
                    action[:, None] * (_DIRECT_EFFECT + 1 - state[:, 1:]) * [1, 0]
                ),
                **coin_in_state("mode", (-1, 1), dict(num_actions=2) | options),
            )
            return

        def switch(mode: Array, action: Array) -> Array:
            return np.choose(action, [mode, -mode if variant == "toggle" else 1, -1])

        defaults: dict[str, Any] = dict(
            dimensions=1,
            names=["x"],
            num_actions=3 if variant == "appendix" else 2,
            hidden=Hidden((-1, 1), lambda mode: mode, switch, persists=variant == "appendix"),
            policy=_acts_against_the_mode if variant == "confounded" else None,
        )
        pushes = _DIRECT_EFFECT * np.array([0, 1, -1])
        super().__init__(
            lambda state: 0, lambda state, action: pushes[action], **defaults | options
        )


def _acts_against_the_mode(state: Array, mode: Array, num_actions: int) -> Array:
    return 0.5 + 0.4 * np.stack([mode, -mode], -1)
