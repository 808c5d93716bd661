"""An executed notebook as Markdown."""

import base64
import html
import re
from pathlib import Path

import nbformat

_DIAL_NOTE = '<p class="dial-note">Open the notebook to move the controls.</p>'


def to_markdown(path: Path) -> tuple[str, dict[str, bytes]]:
    """The page, and its pictures by file name."""
    parts: list[str] = []
    pictures: dict[str, bytes] = {}
    for cell in nbformat.read(path, 4).cells:
        if cell.cell_type == "markdown":
            parts.append(cell.source.replace("<details>", '<details markdown="1">'))
            continue
        parts.append(f"```python\n{cell.source}\n```")
        for output in cell.outputs:
            data = output.get("data", {})
            text = html.escape(output.get("text") or data.get("text/plain", ""))
            if kind := next((kind for kind in ("png", "gif") if f"image/{kind}" in data), None):
                name = f"{path.stem}-{len(pictures)}.{kind}"
                pictures[name] = base64.b64decode(data[f"image/{kind}"])
                label = "The figure drawn by the code above" if "Axes" in text else text
                note = _DIAL_NOTE if "controls" in text else ""
                shown = f'<img src="{name}" alt="{label}">{note}'
            elif "text/html" in data:
                shown = re.sub(r"(?s)<style.*?</style>|\n", "", data["text/html"])
            else:
                shown = f"<pre>{text.rstrip()}</pre>"
            parts.append(f'<div class="output">{shown}</div>')
    return "\n\n".join(parts) + "\n", pictures
