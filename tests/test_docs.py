import re
from pathlib import Path

import pytest

from cdwm import Config

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_every_departure_from_the_paper_is_listed_with_its_values():
    laptop, paper = Config(), Config.from_preset("paper")
    rows = re.findall(
        r"(?m)^\| `(\w+)` \| (.*?) \| (.*?) \|", (ROOT / "docs/departures.md").read_text()
    )
    assert {name: values for name, *values in rows} == {
        name: [str(getattr(paper, name)), str(value)]
        for name, value in laptop.changes_from(paper).items()
        if name != "preset"
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", ["training.md", "identify.md", "toy-worlds.md", "reports.md"])
def test_python_samples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / name).read_text())
    assert samples
    exec("\n".join(samples), {})
