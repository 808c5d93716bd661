"""An audit as text and as a figure."""

from typing import Any

import numpy as np

from cdwm.audits.evidence import Example
from cdwm.devices.arrays import Array
from cdwm.errors import InputError
from cdwm.style import EFFECT_COLOUR, aligned, new_figure, plotting_style

_IDLE_COLOUR = "0.65"
_ROUNDING = 0.01  # a smaller `noop_effect` is not remarked on
_COLUMNS = ("effect_r2", "agency_auroc"), ("drift_r2", "drift_leak", "latent_rank")
_NEEDS = {
    "effect_r2": "no action changed what is seen.",
    "agency_auroc": "it needs some actions that changed what is seen, and some that did not.",
    "drift_r2": "nothing changed by itself.",
    "drift_leak": "it needs an action that did nothing, while the world moved by itself.",
}


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.2f}" if abs(value) < 100 else f"{value:.2g}"


def as_text(found: dict[str, Any]) -> str:
    notes = [f"{key} is left out: {why}" for key, why in _NEEDS.items() if found[key] is None]
    headline, others = ([key for key in keys if found[key] is not None] for keys in _COLUMNS)
    table = [["", *headline, *others]]
    for name, row in ({"agent": found} | found["controls"]).items():
        cells = [_number(row[key]) for key in (*headline, *others)]
        for index, key in enumerate(headline):
            if interval := row["intervals"][key]:
                cells[index] += f" [{', '.join(map(_number, interval))}]"
        table.append([name + " *" * row["own_encoder"], *cells])
    by_step = found["by_step"] | {"changed_share": found["changed_share"]}
    later = [["steps after the action", *(str(1 + i) for i in range(len(found["changed_share"])))]]
    known = {name: values for name, values in by_step.items() if set(values) != {None}}
    later += [[name, *map(_number, values)] for name, values in known.items()]
    if found["agency_auroc"] is not None:
        lookup = _number(found["action_only_auroc"])
        notes.append(
            f"A lookup that knows the action and not the state has an agency_auroc of {lookup}."
        )
    if found["controls"] and "shuffled actions" not in found["controls"]:
        notes.append("Shuffled actions are left out: there is only one action besides the no-op.")
    if found["noop"] is None:
        notes.append("This world has no no-op, so effects are measured from the mean over actions.")
    if (found["noop_effect"] or 0) > _ROUNDING:
        notes.append(
            f"f_agent is not zero for the no-op, action {found['noop']}: it is "
            f"{found['noop_effect']:.0%} of the longest action's. Without that anchor, the split "
            "means little. If the dynamics is your own, measure its effects from task.noop."
        )
    if any(row["own_encoder"] for row in found["controls"].values()):
        notes.append("* has another encoder, so only its AUROC can be compared with the others'.")
    title = f"{found['states']} held-out states, with 95% intervals over trajectories"
    return "\n\n".join([title, aligned(table), aligned(later), *notes])


def plot(
    examples: list[Example],
    changed: Array,
    bonus: Array,
    actions: list[str],
    noop: int | None,
    count: int,
) -> Any:
    """The first examples in which some action does something, however the model did on them.

    `changed` and `bonus` are `[states, actions]`.
    """
    examples = sorted(examples, key=lambda example: not changed[example.row].any())[: max(1, count)]
    if not examples:
        raise InputError("This environment draws no pictures, so the audit has none to show.")
    after = f"after {actions[0] if noop is None else 'the no-op'}"
    noop = noop or 0
    with plotting_style():
        from matplotlib.colors import to_rgb
        from matplotlib.patches import Patch

        widths = [1, 1, 2.6]
        figure, grid = new_figure(len(examples), 3, (10, 2.9 * len(examples)), width_ratios=widths)
        for (index, pictures), (frame, pixels, bars) in zip(examples, grid, strict=True):
            differs = (pictures != pictures[noop]).any(-1)
            action = int(differs.sum((1, 2)).argmax())
            marked = 0.6 + 0.4 * pictures[noop].mean(-1, keepdims=True).repeat(3, -1) / 255
            marked[differs[action]] = to_rgb(EFFECT_COLOUR)
            titles = after, f"changed by {actions[action]}"
            for axes, picture, title in zip(
                (frame, pixels), (pictures[noop], marked), titles, strict=True
            ):
                axes.imshow(picture, interpolation="nearest")
                axes.set_title(title, fontsize="medium")
                axes.set_axis_off()
            colours = np.where(changed[index], EFFECT_COLOUR, _IDLE_COLOUR)
            bars.bar(actions, bonus[index], color=colours)
            bars.set(ylabel="agency bonus", ylim=(0, 1))
            if len(actions) > 7:
                bars.set_xticks(range(len(actions)), actions, rotation=45, ha="right")
        legend = {"truly changed what the agent sees": EFFECT_COLOUR, "did not": _IDLE_COLOUR}
        handles = [Patch(color=colour, label=label) for label, colour in legend.items()]
        figure.legend(handles=handles, loc="outside upper right", ncols=2, frameon=False)
    return figure
