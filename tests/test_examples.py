"""Every fenced block of the manual is run, loaded as settings, or listed here with the reason."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import typer

from cli.main import app
from pipeline import api
from pipeline.settings import load_settings
from tests.manual import PAGES, blocks

BLOCKS = [block for page in PAGES for block in blocks(page)]

# Pages that start from the demo, and some of what their examples must print.
AFTER_THE_DEMO = {
    "ancestry.md": "references.10.Q_se",
    "ancient-dna.md": '"gamma_low"',
    "cohort.md": "cohort.anc.vcf.gz",
    "evaluation.md": "report.html are in known",
    "python.md": "Bog bodies",
    "relatives.md": "parent_child",
}
RUN = {*AFTER_THE_DEMO, "lab.md"}

# By page and first words. Their `pipeline` and benchmark commands are still parsed.
NOT_RUN = {
    "README.md: uv run pipeline estimate": "starts these tests; the pages' examples run the demo",
    "README.md: uv tool install": "changes the user's PATH; test_install.py installs a wheel",
    "architecture.md: uv run pytest": "starts these tests",
    "clusters.md: dask scheduler": "needs a standing cluster; tests/deploy starts one",
    "clusters.md: docker build": "needs Docker",
    "clusters.md: deploy/certificates.sh": "needs Kubernetes",
    "estimate.md: pipeline estimate": "needs the reader's file; test_estimate.py runs both",
}
# What a block of YAML is added to, if it is only a section of batch.yaml.
BATCH = "name: night\npanel: panel\nplates: [{name: P1}]\n"


def is_excused(block):
    is_benchmark = block.code.startswith("uv run python -m benchmarks")
    return is_benchmark or str(block).startswith(tuple(NOT_RUN))


def is_run(block):
    return block.page in RUN and block.language in ("sh", "python") and not is_excused(block)


def examples(page, language):
    return "".join(b.code for b in BLOCKS if is_run(b) and (b.page, b.language) == (page, language))


def commands(pattern):
    """The words of each shell command from where `pattern` ends, in blocks that are not run."""
    shell = "".join(b.code for b in BLOCKS if b.language == "sh" and not is_run(b))
    lines = re.findall(f"{pattern}(.+)", shell.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def run(folder, *command):
    """A command's output, with this environment's `pipeline` on the path."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    environment.pop("PIPELINE_WORKSPACE", None)
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_shell(script, folder):
    return run(folder, "bash", "-euxo", "pipefail", "-c", script)


def run_page(page, folder):
    shell, python = examples(page, "sh"), examples(page, "python")
    return run_shell(shell, folder) + run(folder, sys.executable, "-c", python)


def test_every_block_is_run_or_loaded_or_has_a_reason():
    checked = [b for b in BLOCKS if is_run(b) or b.language == "yaml" or is_excused(b)]
    assert [str(block) for block in BLOCKS if block not in checked] == []
    assert [start for start in NOT_RUN if not any(str(b).startswith(start) for b in BLOCKS)] == []
    assert {block.page for block in BLOCKS if is_run(block)} == RUN


@pytest.mark.parametrize("block", [b for b in BLOCKS if b.language == "yaml"], ids=str)
def test_settings_load(block, tmp_path):
    whole = block.code.startswith("name:")
    (tmp_path / "batch.yaml").write_text(block.code if whole else BATCH + block.code)
    settings = load_settings(tmp_path / "batch.yaml", api.BatchSettings)
    if block.page == "quality-control.md":  # It claims to list the defaults.
        assert settings.qc == api.Thresholds()
        assert settings.qc.model_fields_set == set(api.Thresholds.model_fields)


# The image's entry point is the command.
@pytest.mark.parametrize("words", commands(r"^(?:uv run |docker run .* )?pipeline "), ids=" ".join)
def test_commands_that_are_not_run_parse(words):
    command, context, rest = typer.main.get_command(app), None, words
    while hasattr(command, "commands"):
        context = command.make_context(command.name, rest[:1], parent=context)
        command, rest = command.commands[rest[0]], rest[1:]
    assert command.make_context(command.name, rest, parent=context).args == []


@pytest.mark.parametrize("words", commands(r"^uv run python -m "), ids=" ".join)
def test_benchmarks_take_the_options_shown(words, monkeypatch):
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        parse(parser, words[1:])
        parser.exit(0)

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    with pytest.raises(SystemExit, match=r"^0$"):
        import_module(words[0]).main()


@pytest.fixture(scope="module")
def _demo_and_its_copy(tmp_path_factory):
    home = tmp_path_factory.mktemp("examples")
    (home / "reader").mkdir()
    run_shell("pipeline demo", home / "reader")
    return home / "reader", shutil.copytree(home / "reader", home / "copy")


@pytest.fixture
def after_the_demo(_demo_and_its_copy):
    """The folder as the demo left it, and where it left it, since a workspace records paths."""
    folder, copy = _demo_and_its_copy
    shutil.rmtree(folder)
    return shutil.copytree(copy, folder)


@pytest.mark.slow
@pytest.mark.parametrize("page", AFTER_THE_DEMO)
def test_examples_run_after_the_demo(page, after_the_demo):
    assert AFTER_THE_DEMO[page] in run_page(page, after_the_demo)


@pytest.mark.slow
def test_the_labs_examples_do_what_the_page_says(after_the_demo):
    printed = run_page("lab.md", after_the_demo)

    workspace = after_the_demo / "demo/workspace"
    assert printed.count("No new plates.") == 1
    cleared = api.sample_result(workspace, "C00103")
    assert (cleared.batch, cleared.sample["status"]) == ("on-world-2", "estimated")
    first = api.batch_results(workspace, "simulated")
    assert first.provenance["panel"]["version"] == "1"
    assert "C00007" not in set(first.samples["sample_id"])
    assert "Panels that still hold them" in printed
    assert (after_the_demo / "comparison/report.html").exists()
