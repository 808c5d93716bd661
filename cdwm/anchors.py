"""Appendix F: the rules that decide which path gets what.

Any function of `s` can move between the paths without changing their sum (Eq. 26). With `h` the
plain MLP and `g` the gated one, an anchor sets

    f_agent(s, a) = g(s, a) - g(s, reference)
    f_env(s) = h(s), plus g(s, reference) if it is shared

Unshared, only no-op steps train `f_env` alone. On other steps `g(s, noop)` can cancel an error in
`f_env`, so drift can end up in `f_agent`. Shared, the step is `h(s) + g(s, a)`: one network read
by subtraction, and every step trains `f_env`.
"""

from typing import Literal, NamedTuple


class Anchor(NamedTuple):
    reference: Literal["noop", "mean"] | None = None  # the no-op, or the mean over actions
    shared: bool = False
    penalised: Literal["noop", "taken"] | None = None  # whose `|f_agent|^2` joins the loss
    without_noop: str | None = None  # its stand-in, if it needs a no-op and the world has none

    @property
    def needs_noop(self) -> bool:
        """Such an anchor holds the no-op's effect at zero: assumption (vi)."""
        return self.without_noop is not None


ANCHORS = {
    "shared": Anchor("noop", shared=True, without_noop="shared_centred"),
    "hard": Anchor("noop", without_noop="centred"),  # assumption (vi-a)
    "penalty": Anchor(penalised="noop", without_noop="centred"),  # assumption (vi-b)
    "ridge": Anchor(penalised="taken"),
    "shared_centred": Anchor("mean", shared=True),
    "centred": Anchor("mean"),
    "none": Anchor(),  # as printed: the optimiser decides
}


def usable_anchor(anchor: str, noop: int | None) -> str:
    """The anchor asked for, or its centred form if it needs a no-op and there is none."""
    return (ANCHORS[anchor].without_noop or anchor) if noop is None else anchor
