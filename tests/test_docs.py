"""Whatever the manual names exists. test_examples.py runs its examples."""

import doctest
import inspect
import re
from importlib import import_module

import pytest

from pipeline import api
from tests.manual import DOCS, PAGES, ROOT, prose


def anchors(page):
    """The headings' anchors, as GitHub spells them."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(page, link)] == []


def test_the_tests_named_for_the_papers_exist():
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", prose(DOCS / "architecture.md"))
    assert named
    for file, name in named:
        assert f"\ndef {name}(" in (ROOT / "tests" / file).read_text(), f"{file}::{name}"


def test_every_function_of_the_api_is_listed():
    table = prose(DOCS / "python.md").partition("## All functions")[2]
    first_column = "".join(re.findall(r"^\|(.*?)\|", table, re.MULTILINE))
    functions = {name for name in api.__all__ if inspect.isfunction(getattr(api, name))}
    assert set(re.findall(r"`(\w+)`", first_column)) == functions


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_benchmarks_and_tests_that_a_page_names_exist(page):
    text = page.read_text()
    named = [f"benchmarks/{name}.py" for name in re.findall(r"\bbenchmarks\.(?!md)(\w+)", text)]
    named += re.findall(r"\btests/[a-z][\w/.]*\w", text)
    assert [path for path in named if not (ROOT / path).exists()] == []


@pytest.mark.parametrize(
    "module",
    [
        ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for path in sorted(ROOT.glob("pipeline/**/*.py"))
        if ">>> " in path.read_text()
    ],
)
def test_examples_in_docstrings_hold(module):
    outcome = doctest.testmod(import_module(module))
    assert outcome.attempted
    assert not outcome.failed
