import shutil
from dataclasses import replace

import pytest
import xarray as xr
import yaml

from pipeline import api
from pipeline.errors import UsageError
from pipeline.files import LISTING, changed_files, seal
from tests.genotypes.writers import downloads
from tests.lab import column, with_wrong_sex
from tests.workspace.traces import PERSON, damage_calls, flip_a_bit, mentions, plate_folder


def test_a_forgotten_person_is_gone_and_stays_gone(lab):
    people = with_wrong_sex(lab.people([0, 1, 2], ["A", PERSON, "C"]), [1])
    plate = lab.plate("P1", people, well=["A1", "A2", "A3"])
    lab.submit("monday", plate)
    api.decide(lab.workspace, "clear", f"{PERSON} confirmed it", sample=PERSON)
    before = api.resume(lab.workspace, "monday")
    others = lab.plate("P2", lab.people([1, 7, 8], ["twin", "child", "Papa"]))
    pedigree = f"F twin 0 0 0 -9\nF child Papa {PERSON} 0 -9\nF Papa 0 0 0 -9\n"
    others["genotypes"].with_suffix(".fam").write_text(pedigree)
    lab.submit("tuesday", others)
    assert mentions(lab.workspace, "Quist")
    api.forget(lab.workspace, "Papa")
    assert mentions(lab.workspace, "Papa") == []

    gone = api.forget(lab.workspace, PERSON)
    assert (gone.batches, gone.duplicates) == (["monday", "tuesday"], ["twin"])
    assert {str(plate["genotypes"]), str(plate["samples"])} <= set(gone.source_files)
    assert mentions(lab.workspace, "Quist") == []
    assert api.stored_plate(lab.workspace, "P1").samples["sample_id"].tolist() == ["A", "C"]
    after = api.batch_results(lab.workspace, "monday")
    xr.testing.assert_identical(after.ancestry, before.ancestry.isel(sample=[0, 2]))
    assert api.batch_status(lab.workspace, "monday").samples == {"estimated": 2}
    assert api.verify_workspace(lab.workspace).faults == []

    reordered = lab.plate("P3", people.select(slice(None, None, -1)))
    results = lab.submit("wednesday", plate, reordered)
    assert results.samples["sample_id"].tolist() == ["A", "C", "C", "A"]
    assert mentions(lab.workspace, "Quist") == []
    with pytest.raises(UsageError, match="no sample"):
        api.forget(lab.workspace, PERSON)


@pytest.mark.slow
def test_a_kit_named_after_its_owner_by_file_or_folder_leaves_no_trace(lab):
    inbox, owner = lab.home / "inbox", lab.people([0], [PERSON])
    downloads(owner, inbox)
    downloads(lab.people([0, 1], [PERSON, "B"]), inbox / "uploads")
    for row, name in (0, PERSON), (2, "C"):
        downloads(lab.people([row], ["AncestryDNA"]), inbox / "kits" / name)
    given = {"panel": lab.panel, "workspace": lab.workspace, "reports": {"figures": False}}
    night = api.NightlySettings(**given, inbox=inbox, settle_seconds=0)
    assert api.nightly(night).batches[0].samples == {"estimated": 5}

    theirs = {str(path) for path in inbox.rglob("*.txt") if PERSON in str(path)}
    assert (set(api.forget(lab.workspace, PERSON).source_files), len(theirs)) == (theirs, 3)
    assert api.nightly(night).batches == []
    folders = ({"name": name, "genotypes": inbox / name} for name in ("uploads", "kits"))
    assert lab.submit("again", *folders).samples["sample_id"].tolist() == ["B", "C"]
    assert mentions(lab.workspace) == []


@pytest.mark.slow
def test_several_people_who_sent_downloads_can_be_forgotten(lab):
    inbox = lab.home / "inbox"
    downloads(lab.people([0, 1, 2], ["7", "Ann.Lee", "stays"]), inbox / "uploads")
    downloads(lab.people([3, 4], ["Solo_1", "Solo_2"]), inbox)
    night = api.NightlySettings(
        panel=lab.panel, workspace=lab.workspace, inbox=inbox, settle_seconds=0
    )
    (batch,) = api.nightly(night).batches
    for person in ("7", "Ann.Lee", "Solo_1", "Solo_2"):
        api.forget(lab.workspace, person)
    for trace in ("/7.txt", "Ann.Lee", "Solo_"):
        assert mentions(lab.workspace, trace) == []
    plates = api.batch_results(lab.workspace, batch.name).plates
    assert plates[["plate", "samples"]].to_numpy().tolist() == [["uploads", 1]]

    api.decide(lab.workspace, "recollect", "swapped", sample="stays")
    (batch,) = api.nightly(night).batches
    assert (batch.state, batch.plates) == ("done", {"passed": 1})


@pytest.mark.slow
def test_an_id_that_is_also_a_name_takes_nothing_from_others(lab):
    plate = lab.plate("P001", lab.people([0, 1, 2, 3], ["P001", "digest", "1", "stays"]))
    lab.submit("monday", plate)
    lab.submit("tuesday", lab.plate("1", lab.people([4], ["A1"])))
    assert api.forget(lab.workspace, "P001").kept_names == ["plate P001"]
    assert api.forget(lab.workspace, "1").batches == ["monday"]
    api.forget(lab.workspace, "digest")
    assert api.sample_result(lab.workspace, "stays").sample["plate"] == "P001"
    assert api.sample_result(lab.workspace, "A1").sample["plate"] == "1"
    assert api.stored_plate(lab.workspace, "P001").samples["sample_id"].tolist() == ["stays"]
    assert api.resume(lab.workspace, "monday").samples["sample_id"].tolist() == ["stays"]
    assert "Left out 3 of" in lab.submit("thursday", plate).plates["note"][0]

    later = lab.submit("friday", lab.plate("P3", lab.people([5, 6], ["1", "2"])))
    assert later.samples["sample_id"].tolist() == ["2"]
    again = lab.submit("saturday", {"name": "P3"})
    log = "".join(api.batch_log(lab.workspace, "friday"))
    for told in (log, later.plates["note"][0], again.plates["note"][0]):
        assert "Left out 1 of the file's samples for a forgotten ID" in told


@pytest.mark.slow
def test_a_person_on_a_plate_that_failed_is_forgotten(lab, command):
    people = lab.people([0, 1], ["A", PERSON])
    assert lab.submit("night", lab.plate("P1", people, role=["", "custmer"])).samples.empty
    gone = command("forget", PERSON, "--json").json
    assert (gone["plates"], str(lab.home / "P1.bed") in gone["source_files"]) == (["P1"], True)
    assert mentions(lab.workspace) == []
    assert command("verify").status == 0
    corrected = lab.submit("night", lab.plate("P1", people, role=["", "customer"]))
    assert corrected.samples["sample_id"].tolist() == ["A"]


@pytest.mark.slow
def test_a_damaged_plate_stops_nothing_else_and_is_erased_once_its_source_is_back(lab, command):
    plate = lab.plate("P1", lab.people([0, 1], ["A", PERSON]))
    lab.submit("night", plate)
    damage_calls(folder := plate_folder(lab, "night"))
    away = plate["genotypes"].rename(lab.home / "away")

    gone = command("forget", PERSON)
    assert (gone.status, "NOT ERASED" in gone.out) == (1, True)
    assert {path.parent for path in mentions(lab.workspace)} <= set(folder.glob("**"))
    twin = lab.submit("next", lab.plate("P2", lab.people([1], ["twin"])))
    assert twin.relatives.empty

    away.rename(plate["genotypes"])
    assert command("forget", PERSON).status == command("verify").status == 0
    assert mentions(lab.workspace) == []


def test_damaged_results_are_erased_and_still_count_as_damaged(used, command):
    files = "samples.tsv", "ancestry.zarr/estimate/0.0", "provenance.json", "reports/A.html"
    for file in (*files, LISTING):
        flip_a_bit(used.workspace / "batches/monday" / file)
    assert command("forget", PERSON).status == 0
    assert mentions(used.workspace) == []
    assert "`pipeline resume monday`" in command("verify").out
    assert column(api.resume(used.workspace, "monday"), "status") == dict.fromkeys(
        "AC", "estimated"
    )
    assert command("verify").status == 0


def test_a_lost_listing_neither_keeps_the_person_nor_costs_others_their_results(used):
    (used.workspace / "batches/monday" / LISTING).unlink()
    assert api.forget(used.workspace, PERSON).added_files == []
    assert mentions(used.workspace) == []
    assert "\nC\t" in (used.workspace / "batches/monday/ancestry.tsv").read_text()
    assert "`pipeline resume monday`" in api.verify_workspace(used.workspace).faults[0]


@pytest.mark.parametrize("file", ["samples.tsv", "reports/A.html"])
def test_one_damaged_file_is_dropped_and_the_rest_is_kept(used, file):
    flip_a_bit((folder := used.workspace / "batches/monday") / file)
    api.forget(used.workspace, PERSON)
    assert mentions(used.workspace) == []
    assert set(changed_files(folder)) - {"report.html"} == {file}


def test_any_table_with_sample_ids_is_erased_digit_for_digit(used):
    folder = used.workspace / "batches/monday"
    rows = ["sample_id\tother_id\tend\n", "A\tC\t249250621\n", "C\tA\t\n", f"A\t{PERSON}\t1\n"]
    (folder / "pairs.tsv").write_text("".join(rows))
    seal(folder)
    api.forget(used.workspace, PERSON)
    assert (folder / "pairs.tsv").read_text() == "".join(rows[:3])


@pytest.mark.slow
def test_a_panel_with_them_under_another_id_is_found_after_a_move_or_named_as_unchecked(
    lab, command
):
    old = replace(lab, home=lab.home / "old")
    shutil.copytree(lab.panel, old.home / "panel")
    members = old.people(slice(0, 3), ["1", "2", "3"], source="references/references.bed")
    old.submit("night", old.plate("P1", members), panel=old.home / "panel")
    new = old.home.rename(lab.home / "new")
    gone = api.forget(new / "workspace", "1")
    assert (gone.panels, gone.source_files[0]) == ([str(new / "panel")], str(new / "P1.bed"))
    assert api.sample_result(new / "workspace", "2").sample["plate"] == "P1"
    api.decide(new / "workspace", "recollect", "swapped", sample="3")
    assert column(api.resume(new / "workspace", "night"), "status")["3"] == "recollect"
    shutil.rmtree(new / "panel")
    said = command("forget", "2", workspace=new / "workspace").out
    assert f"could not be opened; check these yourself:\n  {old.home / 'panel'}" in said


def test_an_id_in_any_case_or_of_any_length_leaves_review_reasons(used):
    api.decide(used.workspace, "recollect", f"Swapped with {PERSON.upper()} or d", sample="C")
    api.forget(used.workspace, PERSON)
    api.forget(used.workspace, "D")
    (reason,) = api.review_history(used.workspace)["reason"]
    assert reason == "Swapped with (forgotten-1) or (forgotten-2)"


@pytest.mark.slow
def test_new_files_named_after_a_forgotten_id_are_counted_and_not_recorded(used, command):
    api.forget(used.workspace, PERSON)
    inbox, person = used.home / "inbox", used.people([6], [PERSON])
    downloads(person, inbox)
    downloads(used.people([6, 7], [PERSON, "new"]), inbox / "uploads")
    used.plate(f"{PERSON}_2027", person, "inbox")
    (inbox / f"{PERSON}.ped").write_text("unfinished")
    night = {"panel": str(used.panel), "inbox": "inbox", "settle_seconds": 0}
    file = used.home / "nightly.yaml"
    file.write_text(yaml.safe_dump(night | {"notify": ["sh", "-c", "cat > told"]}))

    (batch,) = command("nightly", file, "--json").json["batches"]
    assert (batch["samples"], batch["left_out"]) == ({"estimated": 1}, 3)
    assert "Left out  3" in command("status", batch["name"]).out
    assert mentions(used.workspace) == []
    told = (used.home / "told").read_text()
    assert ('"left_out": 3' in told, "Quist" in told) == (True, False)
    assert command("nightly", file, "--json").json["batches"] == []


def test_a_later_error_does_not_bring_a_forgotten_id_back(used):
    def fail(*_):
        raise OSError(f"inbox/{PERSON}.txt: is busy")

    api.forget(used.workspace, PERSON)
    with pytest.raises(OSError, match="is busy"):
        api.submit(used.settings("again", {"name": "P2"}), fail)
    assert api.batch_status(used.workspace, "again").message == "inbox/(forgotten).txt: is busy"
    assert mentions(used.workspace) == []


@pytest.mark.slow
def test_someone_elses_id_in_a_reason_is_left_whole(lab):
    lab.submit("night", lab.plate("P1", lab.people([0, 1, 2], ["1", "1-B", "C"])))
    api.decide(lab.workspace, "recollect", "beside 1, or 1-B", sample="C")
    api.forget(lab.workspace, "1")
    assert api.review_history(lab.workspace)["reason"].tolist() == ["beside (forgotten-1), or 1-B"]
