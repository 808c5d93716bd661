"""The tables in the README and the manual are those that `results/` gives."""

import pytest

from scripts import doc_tables


@pytest.mark.parametrize("page", doc_tables.TABLES)
def test_generating_a_page_again_changes_nothing(page):
    written = (doc_tables.ROOT / page).read_text("utf-8")
    assert doc_tables.generated(page) == written, "Run python -m scripts.doc_tables"


def test_a_wrong_row_is_replaced_and_the_rest_is_kept(tmp_path, monkeypatch):
    (tmp_path / "page.md").write_text("Before\n\n| a | b |\n|---|---|\n| 1 | 9 |\n\nAfter\n")
    monkeypatch.setattr(doc_tables, "ROOT", tmp_path)
    monkeypatch.setitem(doc_tables.TABLES, "page.md", {"a | b": lambda: [["1", "2"]]})
    assert doc_tables.generated("page.md") == "Before\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\nAfter\n"
