"""What a reader can move and watch."""

import atexit
import base64
import html
import inspect
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ipywidgets
from IPython.display import display

# Jupyter's own way to name a live widget, which is the same in ipywidgets 7 and 8.
_WIDGET = "application/vnd.jupyter.widget-view+json"
WAKE = "To wake the controls of this picture, run the cells above and then this one."
# JupyterLab saves a widget's name but not its contents, and shows an error for it once the kernel
# has gone. These rules show the widget while it is alive, and otherwise the picture in its place.
# An untrusted notebook loses the rules, and shows the widget's plain text instead of the <p>.
_STILL = """<style>
.still-{name} p {{ display: block !important }}
body:has({alive}) .still-{name},
.jp-OutputArea-child:has(+ * .still-{name}):not(:has({alive})) {{ display: none }}
</style><div class="still-{name}"><p style="display: none">{wake}</p>
<img src="data:image/png;base64,{png}" alt="{label}"></div>"""


def dial(draw: Callable[..., Any], **choices: Sequence[Any]) -> None:
    """Show `draw`'s figure under a control for each argument, starting from its defaults.

    Numbers get a slider, and anything else buttons. Readers without a kernel see the first figure
    as a plain picture.
    """
    controls, parameters = {}, inspect.signature(draw).parameters
    for name, options in choices.items():
        start = parameters[name].default
        numbers = not isinstance(start, str | bool)
        kind = ipywidgets.SelectionSlider if numbers else ipywidgets.ToggleButtons
        # Buttons have a fixed width by default, which cuts off a long label.
        widths = {} if numbers else {"button_width": "auto"}
        controls[name] = kind(
            options=[(str(option), option) for option in options],
            value=start,
            description=name.replace("_", " "),
            style={"description_width": "initial", **widths},
            layout={"width": "480px" if numbers else "auto"},
            **({"continuous_update": False} if numbers else {}),
        )
    picture = ipywidgets.Image(
        format="png", layout={"max_width": "100%", "align_self": "flex-start"}
    )

    def redraw(_: Any = None) -> None:
        file = io.BytesIO()
        draw(**{name: control.value for name, control in controls.items()}).savefig(file)
        picture.value = file.getvalue()

    for control in controls.values():
        control.observe(redraw, "value")
    redraw()
    box = ipywidgets.VBox([*controls.values(), picture])
    show_live(box, picture.value, f"A figure with controls for {', '.join(controls)}")


def show_live(widget: ipywidgets.DOMWidget, png: bytes, label: str) -> None:
    """Show `widget`. Without its kernel, show `png` and a line that says how to wake it."""
    name, picture = widget.model_id, _encoded(png)
    widget.add_class(f"live-{name}")
    atexit.register(widget.close)  # JupyterLab leaves a widget up when its kernel is shut down
    view = {"version_major": 2, "version_minor": 0, "model_id": name}
    display({_WIDGET: view, "text/plain": WAKE}, raw=True)
    alive = f".live-{name}:not(.jupyter-widgets-disconnected)"
    still = _STILL.format(name=name, alive=alive, wake=WAKE, png=picture, label=html.escape(label))
    display({"text/html": still, "image/png": picture, "text/plain": label}, raw=True)


def show_gif(path: str | Path, label: str) -> None:
    display({"image/gif": _encoded(Path(path).read_bytes()), "text/plain": label}, raw=True)


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()
