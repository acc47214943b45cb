"""Mistakes that any command could meet, and that none may pass over in silence."""

import json
from pathlib import Path

import pytest
from typer.core import TyperGroup, TyperOption
from typer.main import get_command

from cli.main import app
from pipeline import api
from pipeline.errors import UsageError
from tests.command import refusal


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PIPELINE_WORKSPACE", raising=False)


def single_valued_options(command, words=()):
    if isinstance(command, TyperGroup):
        for name, inner in command.commands.items():
            yield from single_valued_options(inner, (*words, name))
    for option in command.params:
        if isinstance(option, TyperOption) and not (option.is_flag or option.multiple):
            yield words, option


def test_no_command_drops_a_repeated_option():
    options = list(single_valued_options(get_command(app)))
    assert len(options) > 50
    for words, option in options:
        name = option.opts[0]
        twice = name, *"1" * option.nargs, name, *"2" * option.nargs
        assert "is given 2 times" in refusal(*words, *twice)
    assert "-s is given twice" in refusal("admixture", "a.bed", "3", "-P", "-s", "1", "--seed=2")
    assert "not a workspace" in refusal("status", "--json", "--json")


@pytest.mark.parametrize(
    "line",
    [
        "demo s3://bucket/ws",
        "simulate s3://bucket/ws",
        "status --workspace s3://bucket/ws",
        "submit batch.yaml --workspace=s3://bucket/ws",
        "export ancestry night s3://bucket/ws",
        "evaluate leave-one-out panel --output s3://bucket/ws",
    ],
)
def test_a_url_is_not_taken_for_a_path(line):
    assert refusal(*line.split()).startswith("Error: s3://bucket/ws is a URL")
    assert not list(Path().iterdir())


def test_nor_in_settings_the_environment_or_python(monkeypatch):
    Path("batch.yaml").write_text("name: night\nstudies: studies.csv\nworkspace: gs://bucket/ws")
    assert "line 3: gs://bucket/ws is a URL" in refusal("submit", "batch.yaml")
    with pytest.raises(UsageError, match="is a URL"):
        api.simulate(Path("s3://bucket/lab"), api.Scenario())
    Path("batch.yaml").write_text("name: night\nstudies: studies.csv")
    monkeypatch.setenv("PIPELINE_WORKSPACE", "az://bucket/ws")
    assert "is a URL" in refusal("submit", "batch.yaml")
    assert "is a URL" in refusal("status")
    assert [path.name for path in Path().iterdir()] == ["batch.yaml"]


NOTIFY = "notify: [dd, status=none, of=notice.json]\n"
NIGHTLY = f"panel: panel\n{NOTIFY}inbox: inbox\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (NIGHTLY.replace("inbox:", "inbx:"), "unknown key 'inbx'"),
        (NIGHTLY + "settle_seconds: soon", "settle_seconds is 'soon'"),
        (NIGHTLY + "panel: other", "also on line 1"),
        (NIGHTLY + "workspace: s3://bucket/ws", "is a URL"),
        (NIGHTLY + "notify_input: prose", "notify_input is 'prose'"),
        (NIGHTLY.replace("notify:", "notfiy:"), "unknown key 'notfiy'"),
        (NIGHTLY.replace("panel: panel", "panel: [panel"), "not YAML"),
        (NIGHTLY.replace("inbox:", "\tinbox:"), "not YAML"),
        ("panel: 'panel\nnotify:\n- dd\n- status=none\n- of=notice.json\n", "not YAML"),
        (NIGHTLY + "# caf\xe9", "not UTF-8"),
    ],
)
def test_a_mistake_in_nightly_yaml_is_notified(text, cause):
    Path("lab").mkdir()
    Path("lab/nightly.yaml").write_text(text, encoding="latin-1")
    assert cause in refusal("nightly", "lab/nightly.yaml")
    notice = json.loads(Path("lab/notice.json").read_text())
    assert (notice["succeeded"], notice["batches"]) == (False, [])
    assert cause in notice["errors"][0]
    assert notice["subject"].startswith("Nightly run FAILED")


def test_notify_can_have_a_subject_and_a_text():
    Path("nightly.yaml").write_text(
        """notify: [sh, -c, 'echo "$0" > subject; cat > body', "Lab 7 {subject}"]\n"""
        "notify_input: text\npanel: panel\n"
    )
    refusal("nightly", "nightly.yaml")
    assert Path("subject").read_text() == "Lab 7 Nightly run FAILED: see the errors\n"
    assert "\nError: nightly.yaml, line 1: inbox is missing" in Path("body").read_text()


@pytest.mark.parametrize("source", ["P1", "P1/chr*.vcf"])
def test_a_delivery_with_an_unfinished_copy_is_not_read(source):
    Path("P1").mkdir()
    for name in "chr1.vcf", "chr2.vcf.part":
        Path("P1", name).write_text("##fileformat=VCFv4.2\n")
    with pytest.raises(UsageError, match=r"chr2\.vcf\.part: an unfinished copy"):
        api.read_genotypes(source)
