"""The manual holds together: its links resolve, its commands are run, and it names the whole interface."""

import re
from collections import Counter

import pytest

import phrasebox
from phrasebox.cli.main import app
from tests import test_how_to
from tests.support.how_to import ROOT, lines

DOCS = sorted((ROOT / "docs").glob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *DOCS, *sorted((ROOT / "src").rglob("README.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative one, as its file and its anchor."""
    found = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def test_every_link_and_anchor_resolves():
    broken = [
        (page.name, file.name, anchor)
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_every_page_and_picture_is_linked():
    assert {file for file, _ in links(ROOT / "README.md")} >= set(DOCS)
    assert {file for page in PAGES for file, _ in links(page)} >= set((ROOT / "docs").glob("[!.]*"))


@pytest.mark.parametrize("folder", ["src", "scripts", "benchmarks"])
def test_the_pages_that_the_code_names_exist(folder):
    files = [*(ROOT / folder).rglob("*.py"), *(ROOT / folder).rglob("*.md")]
    named = {name for file in files for name in re.findall(r"docs/[\w-]+\.md", file.read_text(encoding="utf-8"))}
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_each_command_is_given_once_and_on_a_page_that_a_test_runs():
    assert [page.name for page in DOCS if lines(page.stem) and not hasattr(test_how_to, f"test_{page.stem}")] == []
    counts = Counter(line for page in DOCS for line in lines(page.stem))
    assert [line for line, count in counts.items() if count > 1] == []


def test_the_reference_has_every_public_name_and_command():
    named = set(re.findall(r"`(\w+)", prose(ROOT / "docs/reference.md")))
    assert {*phrasebox.__all__, *app.list_commands(None)} - named == set()
