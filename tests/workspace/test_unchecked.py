"""A check that a plate's sheet or its X would have made is waited for, and is not passed."""

from dataclasses import replace

import pytest

from pipeline import api
from pipeline.batch.inbox import awaiting_sheets, scan_inbox
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import open_ledger
from tests.genotypes.writers import downloads


def unsexed(people):
    return replace(people, samples=people.samples.assign(sex=""))


def without(people, *contigs):
    kept = ~people.variants["contig"].isin(contigs).to_numpy()
    variants = people.variants[kept].reset_index(drop=True)
    return replace(people, variants=variants, calls=people.calls[kept])


@pytest.mark.slow
def test_sexes_in_a_fam_are_unchecked_if_anything_shows_that_x_was_lost(used):
    def other_array(row, *lost):
        people = without(used.people([row]), *lost)
        return replace(
            people, variants=people.variants[::2].reset_index(drop=True), calls=people.calls[::2]
        )

    plates = [
        used.plate("array has X", without(used.people([5]), "X", "Y")),
        used.plate("has Y", other_array(6, "X")),
        used.plate("has wells", other_array(7, "X", "Y"), well=["A1"]),
        used.plate("never had X", other_array(8, "X", "Y")),
    ]
    results = used.submit("night", *plates)
    assert results.plates["reasons"].tolist() == ["sex_unchecked"] * 3 + [""]


@pytest.mark.slow
def test_a_plate_waits_for_its_sheet_once_the_lab_has_sent_one(lab):
    def night(**more):
        given = {"panel": lab.panel, "workspace": lab.workspace, "inbox": lab.home / "inbox"}
        quick = {"settle_seconds": 0, "reports": {"figures": False}}
        return api.nightly(api.NightlySettings(**given, **quick, **more))

    first, second = lab.people([0]), lab.people([1])
    lab.plate("P1", unsexed(first), "inbox", sex=first.samples["sex"])
    lab.plate("P2", unsexed(second), "inbox")
    assert list(night(require_sheet=True).waiting) == ["P2"]
    waited = night()
    assert (waited.new_plates, "sheet has not arrived" in waited.waiting["P2"]) == ([], True)
    lab.plate("P2", unsexed(second), "inbox", sex=second.samples["sex"])
    lab.plate("P3", unsexed(lab.people([2])), "inbox")
    assert night(require_sheet=False).new_plates == ["P2", "P3"]


@pytest.mark.parametrize(
    ("sheets", "waiting"),
    [
        ([], []),
        (["SampleSheet.csv"], ["unsexed"]),
        (["SampleSheet_P8.csv", "SampleSheet_P9.csv"], ["sexed", "unsexed"]),
    ],
)
def test_who_waits_depends_on_the_labs_habit(lab, sheets, waiting):
    lab.plate("sexed", lab.people([0]), "inbox")
    lab.plate("unsexed", unsexed(lab.people([1])), "inbox")
    downloads(lab.people([2]), lab.home / "inbox")
    for name in sheets:
        (lab.home / "inbox" / name).write_text("sample_id\n")
    inbox, workspace = scan_inbox(lab.home / "inbox", None, 0), Workspace.create(lab.workspace)
    with open_ledger(workspace) as ledger:
        found = awaiting_sheets(inbox.ready, inbox.unused, workspace, ledger)
    assert [plate.name for plate in found] == waiting
