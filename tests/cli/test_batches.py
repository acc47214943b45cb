"""The commands of a lab's day."""

import subprocess
import sys

import pytest
import yaml

from tests.command import command
from tests.lab import with_wrong_sex


def run(lab, *words, status=0):
    return command(*words, status=status, cwd=lab.home)


def write_batch(lab, **more):
    settings = {"name": "night", "panel": str(lab.panel)} | more
    settings.setdefault("plates", [{"name": "P1", "genotypes": "P1.bed"}])
    (lab.home / "batch.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))


@pytest.fixture(autouse=True)
def _default_workspace(monkeypatch):
    monkeypatch.delenv("PIPELINE_WORKSPACE", raising=False)


def test_submit_review_resume_show(lab):
    lab.plate("P1", with_wrong_sex(lab.people([0, 1], ["A", "B"]), [0]))
    write_batch(lab)
    assert "plate P1" in run(lab, "submit", "batch.yaml", "--dry-run").stdout
    assert not lab.workspace.exists()

    done = run(lab, "submit", "batch.yaml")
    assert "1 estimated, 1 review" in done.stdout
    assert "pipeline review list" in done.stdout
    assert "Dashboard: http://127.0.0.1:" in done.stderr
    assert "sample-qc: 1/1" in run(lab, "logs", "night").stdout
    (waiting,) = run(lab, "review", "list", "--json").json
    assert (waiting["sample_id"], waiting["reasons"]) == ("A", "sex_mismatch")
    cleared = run(lab, "review", "clear", "--sample", "A", "--reason", "confirmed", "--json")
    assert cleared.json["batch"] == "night"
    assert run(lab, "resume", "night", "--json").json["samples"] == {"estimated": 2}
    assert "█" in run(lab, "show", "A").stdout
    assert "nothing to cancel" in run(lab, "cancel", "night", status=2).stderr


@pytest.mark.slow
def test_a_detached_batch_can_be_cancelled_and_resumed(lab):
    lab.plate("P1", lab.people([0, 1]))
    write_batch(lab)
    assert "running" in run(lab, "submit", "batch.yaml", "--detach").stdout
    assert "cancelled" in run(lab, "cancel", "night").stdout
    assert not (lab.workspace / "batches/night").exists()
    run(lab, "submit", "batch.yaml", "--detach")
    (batch,) = run(lab, "status", "--watch", "--json").json
    assert (batch["state"], batch["samples"]) == ("done", {"estimated": 2})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimat": {}}, "batch.yaml, line 3: unknown key 'estimat'; the nearest valid key is"),
        ({"name": "../up"}, "batch.yaml, line 1: '../up' cannot name the results' folder"),
        ({}, "P1.bed: no such file"),
    ],
)
def test_a_mistake_is_one_line_and_starts_nothing(lab, settings, message):
    write_batch(lab, **settings)
    (line,) = run(lab, "submit", "batch.yaml", status=2).stderr.splitlines()
    assert message in line
    assert not lab.workspace.exists()


def test_a_dry_run_finds_a_fault_in_a_sample_sheet(lab):
    lab.plate("P1", lab.people([0, 1]), sex=["male", "mael"])
    write_batch(lab, plates=[{"name": "P1", "genotypes": "P1.bed", "samples": "P1.csv"}])
    assert (
        "P1.csv, line 3: sex is" in run(lab, "submit", "batch.yaml", "--dry-run", status=2).stderr
    )


def test_a_dry_run_passes_over_other_plates_rows(lab):
    lab.plate("P1", lab.people([0], ["A"]))
    (lab.home / "all.csv").write_text("sample_id,sex\nA,\nelsewhere,mael\n")
    write_batch(lab, plates=[{"name": "P1", "genotypes": "P1.bed", "samples": "all.csv"}])
    assert "would run" in run(lab, "submit", "batch.yaml", "--dry-run").stdout


def test_a_truncated_plate_exits_with_1(lab):
    bed = lab.plate("P1", lab.people([0, 1]))["genotypes"]
    bed.write_bytes(bed.read_bytes()[:100])
    write_batch(lab)
    done = run(lab, "submit", "batch.yaml", status=1)
    assert "Error: plate P1 failed: " in done.stderr
    assert "submit the same YAML file again" in done.stdout
    assert list((lab.workspace / "plates").iterdir()) == []


@pytest.mark.parametrize(
    ("module", "spared"),
    [
        ("cli.main", {"numpy", "pandas", "pydantic", "dask", "numba"}),
        ("pipeline.workspace.lookup", {"distributed", "numba"}),
        ("pipeline.batch.submit", {"distributed", "matplotlib"}),
    ],
)
def test_quick_commands_load_no_library_that_they_do_without(module, spared):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not spared & set(loaded)
