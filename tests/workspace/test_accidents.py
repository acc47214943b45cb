"""After a restore, damage or a withdrawal, the workspace gives no answer that no longer holds."""

import shutil

import pytest

from pipeline import api
from pipeline.workspace.review import outdated_batches
from tests.command import refusal
from tests.workspace.traces import PERSON

pytestmark = pytest.mark.slow


def test_an_old_ledger_gives_no_results_until_it_is_repaired(used, two_nights):
    shutil.copy(two_nights.home / "monday.sqlite", used.workspace / "ledger.sqlite")
    for words in ("show", "A"), ("export", "results", used.home / "all.tsv"):
        assert "verify --repair" in refusal(*words, "--workspace", used.workspace)


def test_a_backup_does_not_show_someone_who_was_forgotten(used, two_nights):
    copy = shutil.copy(used.workspace / "ledger.sqlite", used.workspace / "ledger.bak")
    (used.workspace / "notes.txt").write_text("nobody")
    assert api.forget(used.workspace, PERSON).added_files == [str(copy)]
    shutil.copytree(
        two_nights.workspace / "batches", used.workspace / "batches", dirs_exist_ok=True
    )
    shutil.copy(copy, used.workspace / "ledger.sqlite")
    for verb in ("show", "relatives"):
        assert "check the ID" in refusal(verb, PERSON, "--workspace", used.workspace)


def test_a_damaged_plate_that_is_only_named_is_read_again_from_its_source(used):
    for chunk in used.workspace.glob("plates/*/genotypes.zarr/call_genotype/0.0.0"):
        chunk.write_bytes(b"damaged")
    results = used.submit("again", {"name": "P2"}, estimate={"method": "supervised"})
    assert results.samples["status"].tolist() == ["estimated"] * 2


def test_pairs_with_a_withdrawn_or_corrected_plate_leave_later_batches(lab):
    def relatives_elsewhere():
        return api.batch_results(lab.workspace, "children").relatives_elsewhere

    quick = {"estimate": {"method": "supervised", "bootstrap": 2}}
    father, mother = (lab.people(slice(row, row + 1), [f"P{row}"]) for row in (1, 2))
    lab.submit("parents", lab.plate("F", father), lab.plate("M", mother), **quick)
    lab.submit("children", lab.plate("C", lab.people(slice(3, 4))), **quick)
    assert relatives_elsewhere() == {"P1", "P2"}

    api.decide(lab.workspace, "recollect", "A mix-up", plate="F")
    assert outdated_batches(lab.workspace) == ["parents", "children"]
    api.resume(lab.workspace, "children")
    assert relatives_elsewhere() == {"P2"}

    lab.submit("corrected", lab.plate("M", mother, role=["control"]), **quick)
    assert "children" in outdated_batches(lab.workspace)
    api.resume(lab.workspace, "children")
    assert relatives_elsewhere() == set()
