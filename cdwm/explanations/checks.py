"""How far the answers can be trusted: the model's, beside the truth, in many windows."""

import math
from typing import NamedTuple

import numpy as np
import torch

from cdwm.audits.scores import explained
from cdwm.devices.arrays import Array
from cdwm.explanations.counterfactual import Evidence
from cdwm.explanations.truth import LONGEST_WINDOW, Window

_REACHES = math.inf, 1.0, 0.3, 0.1, 0.01  # of the noise; among equals the first, which is Eq. 3


class Check(NamedTuple):
    reward_r2: list[float | None]  # item k is for windows of k + 1 steps
    windows: int
    changed_windows: list[int]  # those whose reward truly changed: `reward_r2` rests on them
    reach: float  # the one that erred least


def changes(evidence: Evidence, windows: list[Window]) -> list[Array]:
    """The change in each window's reward so far, `[1 + reaches, steps]`: true, then predicted."""
    if not windows:
        return []
    starts, action, true = (torch.tensor(np.array(x)) for x in zip(*windows, strict=True))
    actions = action[:, None].expand(-1, LONGEST_WINDOW)
    predicted = [evidence.counterfactual(starts, actions, reach).reward for reach in _REACHES]
    real = evidence.real_rewards(starts, LONGEST_WINDOW)[:, None]
    return list((torch.stack([true.float(), *predicted], 1) - real).double().cumsum(-1).numpy())


def check(found: list[Array]) -> Check:
    """Each half of the windows is scored with the reach that the other half would choose."""
    table = np.reshape(found, (-1, 1 + len(_REACHES), LONGEST_WINDOW))
    true, predicted = table[:, :1], table[:, 1:]
    # A window has no truth once a mask has stopped it. A model that overflows is simply wrong.
    errors = np.where(
        np.isnan(true), 0, np.nan_to_num(predicted - true, nan=1e30).clip(-1e30, 1e30) ** 2
    )
    sizes = np.nan_to_num(true[:, 0]) ** 2
    first, second = (half.sum(0) for half in np.array_split(errors, 2))
    error = first[second.sum(1).argmin()] + second[first.sum(1).argmin()]
    shares = list(map(explained, error, sizes.sum(0)))
    reach = _REACHES[(first + second).sum(1).argmin()]
    return Check(shares, len(table), (sizes > 0).sum(0).tolist(), reach)
