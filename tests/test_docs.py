"""The manual's examples run, and whatever it names exists."""

import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pipeline import api

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(text, language):
    return [code for kind, code in FENCED.findall(text) if kind == language]


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """The headings' anchors, as GitHub spells them."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def run(folder, *command):
    """A command's output, with this environment's `pipeline` on the path."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    environment.pop("PIPELINE_WORKSPACE", None)
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_shell(text, folder):
    return run(folder, "bash", "-euxo", "pipefail", "-c", "".join(blocks(text, "sh")))


def run_python(page, folder):
    examples = blocks((DOCS / page).read_text(), "python")
    assert examples
    return run(folder, sys.executable, "-c", "".join(examples))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(page, link)] == []


def test_the_tests_named_for_the_papers_exist():
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", prose(DOCS / "papers.md"))
    assert named
    for file, name in named:
        assert f"\ndef {name}(" in (ROOT / "tests" / file).read_text(), f"{file}::{name}"


def test_every_function_of_the_api_is_listed():
    table = prose(DOCS / "python.md").partition("## All functions")[2]
    first_column = "".join(re.findall(r"^\|(.*?)\|", table, re.MULTILINE))
    functions = {name for name in api.__all__ if inspect.isfunction(getattr(api, name))}
    assert set(re.findall(r"`(\w+)`", first_column)) == functions


@pytest.mark.slow
def test_the_tutorial_and_the_python_examples_run(tmp_path):
    tutorial = (DOCS / "tutorial.md").read_text().partition("## Your own data")[0]
    printed = run_shell(tutorial, tmp_path)

    # What the text says of the outcome.
    workspace = tmp_path / "demo/workspace"
    assert printed.count("No new plates.") == 1
    cleared = api.sample_result(workspace, "C00103")
    assert (cleared.batch, cleared.sample["status"]) == ("on-world-2", "estimated")
    first = api.batch_results(workspace, "simulated")
    assert first.provenance["panel"]["version"] == "1"
    assert "C00007" not in set(first.samples["sample_id"])
    assert "Panels that still hold them" in printed
    assert (tmp_path / "comparison/report.html").exists()

    assert "Bog bodies" in run_python("python.md", tmp_path)


@pytest.mark.slow
def test_the_tutorial_starts_a_lab_from_ones_own_files(simulated_lab, tmp_path):
    for given, name in ("references/references", "references"), ("plates/P001", "P1"):
        for file in simulated_lab.folder.glob(f"{given}.*"):
            shutil.copy(file, tmp_path / f"{name}{file.suffix}")
    shutil.copy(simulated_lab.folder / "references/samples.tsv", tmp_path / "labels.tsv")
    run_shell((DOCS / "tutorial.md").read_text().partition("## Your own data")[2], tmp_path)
    assert api.batch_status(tmp_path / "workspace", "first").samples == {"estimated": 96}


@pytest.mark.slow
@pytest.mark.parametrize("page", ["authenticity.md", "simulation.md"])
def test_examples_that_need_only_the_checkout_run(page, tmp_path):
    shutil.copytree(ROOT / "conf", tmp_path / "conf")
    run_python(page, tmp_path)
