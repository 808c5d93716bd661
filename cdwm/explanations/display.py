"""An explanation as text, as a figure and as a film."""

from pathlib import Path
from typing import Any

import numpy as np

from cdwm.devices.arrays import Array
from cdwm.dreams.display import save_film
from cdwm.dreams.vectors import liveliest
from cdwm.style import DRIFT_COLOUR, EFFECT_COLOUR, aligned, new_figure, plotting_style

_FUTURES = {  # each one's label, colour and line
    "happened": ("what happened", "black", "o-"),
    "predicted": ("the model's answer", EFFECT_COLOUR, ".-"),
    "true": ("the true answer", DRIFT_COLOUR, "x--"),
}
_COLUMNS = 3  # panels in a row


def as_text(found: dict[str, Any]) -> str:
    names, question = found["action_names"], found["what_if"]
    title = (
        f"An episode of {len(found['credit'])} steps, with a reward of {sum(found['rewards']):g}."
    )
    moments = [["decisive step", "action", "its effect on the return"]]
    moments += [
        [str(step), names[found["actions"][step]], f"{found['credit'][step]:+.3g}"]
        for step in found["decisive"]
    ]
    instead = [names[action] for action in question["instead"]]
    said = f"always {instead[0]}" if len(set(instead)) == 1 else ", ".join(instead)
    asked = f"What if the {len(instead)} actions from step {question['at']} had been {said}?"
    answers = [["", "the reward of those steps"]] + [
        [label, "not known" if question[key] is None else f"{sum(question[key]):z.3g}"]
        for key, (label, _, _) in _FUTURES.items()
    ]
    lengths = sorted({1, 5, 10, 15, 20, min(len(instead), 20)})
    shares = [found["reward_r2"][length - 1] for length in lengths]
    trust = [
        ["steps replaced", *map(str, lengths)],
        ["reward_r2", *("n/a" if share is None else f"{share:z.2f}" for share in shares)],
        ["times that it changed", *(str(found["changed_windows"][n - 1]) for n in lengths)],
    ]
    meaning = (
        f"In {found['windows']} such questions, the model explained this share of the true change "
        "in reward.\n1 is exact, 0 is as good as saying that nothing would change, and n/a means "
        "that nothing did."
    )
    checked = [f"{meaning}\n\n{aligned(trust)}"] if found["windows"] else []
    blocks = title, aligned(moments), asked, aligned(answers), *checked, *found["notes"]
    return "\n\n".join(blocks)


def plot(found: dict[str, Any], futures: dict[str, Any], lasts: int) -> Any:
    """`futures` has the features of each. The model's episode goes on for `lasts` steps."""
    question, at = found["what_if"], found["what_if"]["at"]
    rewards = {key: np.cumsum(question[key]) for key in _FUTURES if question[key] is not None}
    panels = {"reward so far": rewards}
    if futures:
        width = futures["predicted"].shape[1]
        futures = {key: np.array(x)[:, -width:] for key, x in futures.items()}
        futures["predicted"] = futures["predicted"][:lasts]
        for index in liveliest(np.concatenate(list(futures.values()))):
            panels[f"feature {index}"] = {key: x[:, index] for key, x in futures.items()}
    rows, columns = 1 + -(-len(panels) // _COLUMNS), min(len(panels), _COLUMNS)
    with plotting_style():
        figure, grid = new_figure(rows, columns, (10, 2.4 * rows))
        for axes in (*grid[0], *grid[1:].flat[len(panels) :]):
            axes.remove()
        _draw_credit(figure.add_subplot(grid[0, 0].get_gridspec()[0, :]), found, at)
        for axes, (title, lines) in zip(grid[1:].flat, panels.items(), strict=False):
            for key, values in lines.items():
                label, colour, style = _FUTURES[key]
                axes.plot(at + np.arange(len(values)), values, style, color=colour, label=label)
            axes.set(title=title, xlabel="step")
            axes.locator_params(axis="x", integer=True)
        figure.legend(*grid[1, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _draw_credit(axes: Any, found: dict[str, Any], at: int) -> None:
    credit, rewards = np.array(found["credit"]), np.array(found["rewards"])
    axes.vlines(range(len(credit)), 0, credit, EFFECT_COLOUR, label="the action's effect")
    axes.plot(np.flatnonzero(rewards), rewards[rewards != 0], ".", color="black", label="reward")
    axes.axvline(at, color="0.5", linestyle=":", label="the question below")
    axes.set(title="Which actions mattered?", xlabel="step")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def film(futures: dict[str, Array], at: int, actions: list[str], path: str | Path) -> None:
    """Each future is `[1 + steps, height, width, 3]`. One that ends early stands still."""
    captions = [f"step {at}", *(f"step {at + k}: {x} instead" for k, x in enumerate(actions))]
    scenes = (
        ([frames[min(k, len(frames) - 1)] for frames in futures.values()], caption)
        for k, caption in enumerate(captions)
    )
    save_film(scenes, path, dict(_FUTURES[key][:2] for key in futures))
