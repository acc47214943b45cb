"""`forget` erases a person's calls where a mixed-up plate has them under another ID."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from pipeline import api
from pipeline.errors import UsageError
from pipeline.genotypes.store import open_store
from pipeline.qc.wells import well_names
from tests.lab import column
from tests.workspace.traces import PERSON, damage_calls, mentions, plate_folder

pytestmark = pytest.mark.slow


def holders(workspace, calls):
    """The IDs under which any stored plate has these calls."""
    plates = [open_store(store).load() for store in workspace.glob("plates/*/genotypes.zarr")]
    return [
        name
        for plate in plates
        for name, own in zip(plate.samples["sample_id"], plate.calls.T, strict=True)
        if np.array_equal(own, calls)
    ]


@pytest.fixture(scope="module")
def mixed_up(simulated_lab, tmp_path_factory):
    """Plate S is shuffled: each ID has the next one's DNA. Plate T is turned."""
    lab = replace(simulated_lab, home=tmp_path_factory.mktemp("mixed-up"))
    sex = lab.people(range(40)).samples["sex"]
    men, women = np.flatnonzero(sex == "male"), np.flatnonzero(sex == "female")
    alternating = [men[0], *np.column_stack([women[:4], men[1:5]]).ravel()]
    shuffled = lab.people(alternating, [PERSON, *"BCDEFGHI"])
    turned = lab.people([*men[5:7], *women[4:6]], ["Tom", "U", "V", "W"])
    wells = well_names(8, 12)
    plates = [
        lab.plate("S", replace(shuffled, calls=np.roll(shuffled.calls, -1, axis=1))),
        lab.plate("T", replace(turned, calls=turned.calls[:, ::-1]), well=wells[:2] + wells[-2:]),
    ]
    results = lab.submit("monday", *plates)
    assert results.plates["reasons"].tolist() == ["sex_mismatch;shuffled", "sex_mismatch;turned"]
    return lab, plates, shuffled, turned


def test_a_shuffled_plate_is_emptied_and_can_still_be_corrected(lab, mixed_up, command):
    source, (plate, _), people, _ = mixed_up
    lab.copy_workspace(source)
    assert command("forget", PERSON, "--json").json["emptied"] == ["S"]
    assert holders(lab.workspace, people.calls[:, 0]) == mentions(lab.workspace) == []

    resumed = lab.submit("again", plate)
    assert (set(resumed.samples["status"]), resumed.plates["reasons"][0]) == ({"held"}, "shuffled")
    damage_calls(plate_folder(lab, "again"))
    assert command("verify", "--repair").status == 0
    assert holders(lab.workspace, people.calls[:, 0]) == []

    ids = people.samples["sample_id"]
    sheet = people.samples.assign(genotype_id=np.roll(ids, 1))[["sample_id", "genotype_id", "sex"]]
    sheet.to_csv(layout := lab.home / "layout.csv", index=False)
    results = lab.submit("corrected", plate | {"samples": layout})
    assert column(results, "status") == dict.fromkeys(ids[1:], "estimated")
    assert holders(lab.workspace, people.calls[:, 0]) == mentions(lab.workspace) == []


def test_a_turned_plate_that_arrives_with_a_forgotten_id_is_emptied(used):
    api.forget(used.workspace, PERSON)
    sex = used.people(range(5, 40)).samples["sex"]
    men, women = 5 + np.flatnonzero(sex == "male"), 5 + np.flatnonzero(sex == "female")
    people, wells = used.people([*men[:3], *women[:3]], [PERSON, *"VWXYZ"]), well_names(8, 12)
    turned = replace(people, calls=people.calls[:, ::-1])
    results = used.submit("late", used.plate("T", turned, well=wells[:3] + wells[-3:]))
    assert results.plates["reasons"].tolist() == ["sex_mismatch;turned"]
    assert holders(used.workspace, people.calls[:, 0]) == []
    assert list(used.workspace.glob("work/late/*")) == []
    owners = results.corrected_layout.set_index("genotype_id")["sample_id"]
    assert (owners["Z"].startswith("(forgotten"), owners["Y"]) == (True, "V")


def test_an_emptied_plate_whose_sheet_alone_was_wrong_is_read_again(lab, mixed_up):
    source, (plate, _), people, _ = mixed_up
    lab.copy_workspace(source)
    api.forget(lab.workspace, PERSON)
    sheet = people.samples.assign(sex=np.roll(people.samples["sex"], -1))[["sample_id", "sex"]]
    sheet.to_csv(table := lab.home / "sexes.csv", index=False)
    assert set(lab.submit("mended", plate | {"samples": table}).samples["status"]) == {"estimated"}


def test_the_only_copy_of_a_shuffled_plate_is_emptied_once_it_is_rejected(lab, mixed_up):
    source, (plate, _), people, _ = mixed_up
    lab.copy_workspace(source)
    away = shutil.move(plate["genotypes"], lab.home / "away")
    try:
        with pytest.raises(UsageError, match="only copy of the others' calls"):
            api.forget(lab.workspace, PERSON)
        assert holders(lab.workspace, people.calls[:, 0]) == ["I"]
        api.decide(lab.workspace, "recollect", "cannot be put right", plate="S")
        api.forget(lab.workspace, PERSON)
    finally:
        shutil.move(away, plate["genotypes"])
    assert holders(lab.workspace, people.calls[:, 0]) == []


def test_a_turned_plate_loses_the_opposite_well_and_its_layout_does_not_restore_it(lab, mixed_up):
    source, (_, plate), _, people = mixed_up
    lab.copy_workspace(source)
    assert api.forget(lab.workspace, "Tom").emptied == []
    assert [holders(lab.workspace, calls) for calls in people.calls.T[:3]] == [[], ["V"], ["U"]]
    layout = lab.workspace / "batches/monday/corrected_layout.tsv"
    results = lab.submit("corrected", plate | {"samples": layout})
    assert column(results, "status") == dict.fromkeys("UV", "estimated")
    assert holders(lab.workspace, people.calls[:, 0]) == []


@pytest.fixture(scope="module")
def corrected(two_nights, tmp_path_factory):
    """The two nights, and then a sheet by which A and PERSON had each other's wells."""
    lab = replace(two_nights, home=tmp_path_factory.mktemp("corrected"))
    lab.copy_workspace(two_nights)
    shutil.copy(lab.workspace / "ledger.sqlite", lab.home / "before.sqlite")
    sheet = lab.home / "layout.csv"
    sheet.write_text(f"genotype_id,sample_id\n{PERSON},A\nA,{PERSON}\nC,C\n")
    plate = {"name": "P1", "genotypes": two_nights.home / "P1.bed", "samples": sheet}
    lab.submit("corrected", plate, lab.plate("typo", lab.people([0], ["twin"]), role=["custmer"]))
    return lab


@pytest.mark.parametrize("mishap", ["damaged plate", "old ledger"])
def test_calls_that_a_corrected_plate_held_under_another_id_are_erased(lab, corrected, mishap):
    lab.copy_workspace(corrected)
    if mishap == "old ledger":
        shutil.copy(corrected.home / "before.sqlite", lab.workspace / "ledger.sqlite")
    else:
        digest = api.batch_results(lab.workspace, "corrected").provenance["plates"]["P1"]
        damage_calls(lab.workspace / "plates" / digest)
    assert api.forget(lab.workspace, PERSON).duplicates == ["twin"]
    found = [sorted(holders(lab.workspace, calls)) for calls in lab.people(range(3)).calls.T]
    assert found == [["twin"], ["A"], ["C", "C"]]
    assert mentions(lab.workspace) == []
    assert bool(api.verify_workspace(lab.workspace).faults) == (mishap == "old ledger")


def test_a_superseded_file_counts_again_once_its_correction_is_rejected(lab, corrected, two_nights):
    lab.copy_workspace(corrected)
    api.decide(lab.workspace, "recollect", "the first was right", plate="P1", batch="corrected")
    original = {"name": "P1", "genotypes": two_nights.home / "P1.bed"}
    assert set(lab.submit("again", original).samples["status"]) == {"estimated"}
    assert api.sample_result(lab.workspace, "A").batch == "again"


def test_neither_a_lost_ledger_nor_a_restored_plate_hides_a_turned_plate(lab, mixed_up):
    source, _, _, people = mixed_up
    lab.copy_workspace(source)
    (lab.workspace / "ledger.sqlite").write_bytes(b"")
    with pytest.raises(UsageError, match=r"nothing was erased.*--repair"):
        api.forget(lab.workspace, "Tom")
    api.repair_workspace(lab.workspace)
    api.forget(lab.workspace, "Tom")
    shutil.rmtree(lab.workspace / "plates")
    shutil.copytree(source.workspace / "plates", lab.workspace / "plates")
    api.repair_workspace(lab.workspace)
    assert holders(lab.workspace, people.calls[:, 0]) == []
