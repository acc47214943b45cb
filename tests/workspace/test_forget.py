import pytest
import xarray as xr

from pipeline import api
from pipeline.errors import UsageError
from tests.genotypes.writers import downloads
from tests.lab import with_wrong_sex

PERSON = "Zoë-Quist"


def mentions(workspace, text):
    files = [path for path in workspace.rglob("*") if path.is_file()]
    return [path for path in files if text in path.name or text.encode() in path.read_bytes()]


def test_a_forgotten_person_is_gone_and_stays_gone(lab):
    people = with_wrong_sex(lab.people([0, 1, 2], ["A", PERSON, "C"]), [1])
    plate = lab.plate("P1", people, well=["A1", "A2", "A3"])
    lab.submit("monday", plate)
    api.decide(lab.workspace, "clear", f"{PERSON} confirmed it", sample=PERSON)
    before = api.resume(lab.workspace, "monday")
    lab.submit("tuesday", lab.plate("P2", lab.people([1], ["twin"])))
    assert mentions(lab.workspace, "Quist")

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


def test_a_download_named_after_its_owner_leaves_no_trace(lab):
    inbox = lab.home / "inbox"
    (inbox / "uploads").mkdir(parents=True)
    for path, row in [(f"{PERSON}.txt", 0), (f"uploads/{PERSON}.txt", 0), ("uploads/B.txt", 1)]:
        person = lab.people([row])
        snps = person.variants.assign(call=person.calls[:, 0]).query("call >= 0")
        letters = snps["ref"] * (2 - snps["call"]) + snps["alt"] * snps["call"]
        rows = snps[["id", "contig", "position"]].assign(genotype=letters)
        header = ["# rsid", "chromosome", "position", "genotype"]
        rows.to_csv(inbox / path, sep="\t", index=False, header=header)
    night = {"panel": lab.panel, "workspace": lab.workspace, "inbox": inbox, "settle_seconds": 0}
    assert api.nightly(api.NightlySettings(**night)).batches[0].samples == {"estimated": 3}

    gone = api.forget(lab.workspace, PERSON)
    assert gone.source_files == [str(inbox / f"{PERSON}.txt"), str(inbox / f"uploads/{PERSON}.txt")]
    assert api.nightly(api.NightlySettings(**night)).batches == []
    assert mentions(lab.workspace, "Quist") == []
    results = lab.submit("again", {"name": "uploads", "genotypes": inbox / "uploads"})
    assert results.samples["sample_id"].tolist() == ["B"]
    assert mentions(lab.workspace, "Quist") == []


def test_a_panel_that_holds_the_person_under_another_id_is_named(lab):
    members = lab.people(slice(0, 2), ["1", "2"], source="references/references.bed")
    lab.submit("night", lab.plate("P1", members))
    assert api.forget(lab.workspace, "1").panels == [str(lab.panel)]
    assert api.sample_result(lab.workspace, "2").sample["plate"] == "P1"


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
def test_an_id_that_is_also_a_name_takes_nothing_from_others(lab, caplog):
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
    for told in (caplog.text, later.plates["note"][0], again.plates["note"][0]):
        assert "Left out 1 of the file's samples for a forgotten ID" in told
