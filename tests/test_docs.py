import re
import shlex
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pytest

from cdwm import Config
from cdwm.cli.commands import COMMANDS
from cdwm.cli.parser import Parser

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def samples(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


def test_every_departure_from_the_paper_is_listed_with_its_values():
    laptop, paper, gpu = map(Config.from_preset, ("laptop", "paper", "gpu"))
    of_laptop, of_gpu = (ROOT / "docs/departures.md").read_text().split("## The `gpu` preset")
    only_gpu = gpu.changes_from(laptop).keys() & gpu.changes_from(paper).keys()
    for text, names, configs in (
        (of_laptop, laptop.changes_from(paper), (paper, laptop)),
        (of_gpu, only_gpu, (laptop, gpu)),
    ):
        rows = re.findall(r"(?m)^\| `(\w+)` \| (.*?) \| (.*?) \|", text)
        assert {name: values for name, *values in rows} == {
            name: [str(getattr(config, name)) for config in configs]
            for name in names
            if name != "preset"
        }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_map_of_equations_names_code_that_exists():
    links = re.findall(
        r"\[`([\w.]+)`\]\(\.\./([\w/]+)\.py\)",
        (ROOT / "docs/architecture.md").read_text().partition("## From paper to code")[2],
    )
    assert len(links) > 20
    for name, module in links:
        assert attrgetter(name)(import_module(module.replace("/", ".")))


def assert_parses(lines, monkeypatch):
    class Parsed(Exception):
        pass

    def parse_only(parser, arguments, parse=Parser.parse):
        parse(parser, arguments)
        raise Parsed

    monkeypatch.setattr(Parser, "parse", parse_only)
    for line in lines:
        command, *arguments = shlex.split(line, comments=True)
        with pytest.raises(Parsed):
            COMMANDS[command](arguments)
        ours = [
            word for word in arguments if word.startswith(("results/", "experiments/", "cdwm/"))
        ]
        assert all((ROOT / word).exists() for word in ours)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_sample_commands_use_flags_and_files_that_exist(page, monkeypatch):
    text = "\n".join(samples(page, "sh"))
    assert_parses(re.findall(r"(?m)^(?:scripts/)?cdwm (\w+ .*)", text), monkeypatch)


@pytest.mark.parametrize("page", [p for p in PAGES if samples(p, "python")], ids=lambda p: p.name)
def test_python_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results").symlink_to(ROOT / "results")
    exec("\n".join(samples(page, "python")), {})
