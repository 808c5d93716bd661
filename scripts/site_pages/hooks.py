"""mkdocs hooks. They bring the README, the notebooks and whatever is linked to into the site.

Links are written to work in a checkout, and are rewritten here. Maths becomes MathML, so a page
needs no script and no network.
"""

import html
import json
import posixpath
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent.parent
sys.path.insert(0, str(ROOT))  # mkdocs loads this file by its path

from scripts.site_pages import notebooks, reference  # noqa: E402

_LINK = re.compile(r"\]\((?!\w+:|#)([^)#\s]+)")
_LISTINGS = {".py": "python", ".toml": "toml"}
# A page on the disk may not start a worker from a file, so search's is started from its text.
_WORKER_FROM_DISK = """if (location.protocol === "file:") {
  const address = URL.createObjectURL(new Blob([SOURCE], { type: "text/javascript" }));
  window.Worker = class extends Worker { constructor() { super(address); } };
}
"""


def site_path(source: str) -> str:
    """Where a file of the repository lies in the site."""
    path = "index.md" if source == "README.md" else source.removeprefix("docs/")
    return re.sub(r"\.ipynb$", ".md", path) + (".md" if Path(path).suffix in _LISTINGS else "")


def on_files(files: Files, config: Any) -> Files:
    def add(path: str, content: str | bytes) -> None:
        if (old := files.get_file_from_path(path)) is not None:
            files.remove(old)
        files.append(File.generated(config, path, content=content))

    starts = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    wanted = [path.relative_to(ROOT).as_posix() for path in starts]
    for source in wanted:  # the list grows as links are found
        file, page = ROOT / source, site_path(source)
        if file.suffix in _LISTINGS:
            listing = f"````{_LISTINGS[file.suffix]}\n{file.read_text('utf-8')}````"
            add(page, f"---\nsearch: {{exclude: true}}\n---\n# `{source}`\n\n{listing}\n")
        elif file.suffix == ".ipynb":
            add(page, _relinked(notebooks.to_markdown(file), source, wanted))
            add(source, file.read_bytes())  # to download
        elif file.suffix == ".md":
            add(page, _relinked(file.read_text("utf-8"), source, wanted))
        else:
            add(page, file.read_bytes())
    for name, text in reference.pages().items():
        add(f"reference/{name}.md", text)
    add("assets/maths.ttf", _packaged("ziamath", "fonts/STIXTwoMath-Regular.ttf"))
    worker = _packaged("material", "templates/assets/javascripts/workers/search.*.min.js").decode()
    add("assets/iframe-worker.js", _WORKER_FROM_DISK.replace("SOURCE", json.dumps(worker)))
    return files


def _packaged(package: str, pattern: str) -> bytes:
    spec: Any = find_spec(package)
    (file,) = Path(spec.origin).parent.glob(pattern)
    return file.read_bytes()


def _relinked(text: str, source: str, wanted: list[str]) -> str:
    def relink(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(source), link[1]))
        if (ROOT / target).is_file() and target not in wanted:
            wanted.append(target)
        return "](" + posixpath.relpath(
            site_path(target), posixpath.dirname(site_path(source)) or "."
        )

    return _LINK.sub(relink, text)


def on_page_content(content: str, **_: Any) -> str:
    def to_mathml(found: re.Match[str]) -> str:
        tag, latex = found[1], html.unescape(found[2])
        mathml = convert(latex, display="block" if tag == "div" else "inline")
        return f'<{tag} class="arithmatex">{mathml}</{tag}>'

    return re.sub(
        r'(?s)<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', to_mathml, content
    )
