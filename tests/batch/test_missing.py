"""Nobody whom a sample sheet lists vanishes, and a delivery that ends between people is held."""

import hashlib
from dataclasses import replace

import pandas as pd
import pytest

from pipeline import api
from pipeline.batch.missing import _own_plates
from pipeline.workspace.review import outdated_batches
from tests.command import command, refusal
from tests.genotypes.writers import downloads, ped
from tests.lab import column

pytestmark = pytest.mark.slow

QUICK = {"estimate": {"method": "supervised", "bootstrap": 2}}


def write_sheet(path, ids, **columns):
    pd.DataFrame({"sample_id": ids, **columns}).to_csv(path, index=False)
    return path


def test_a_cut_ped_is_held_and_names_the_missing_until_all_of_it_comes(lab):
    ids, inbox = ["Ann", "Bob", "Cyd", "Dee", "Eve"], lab.home / "inbox"
    inbox.mkdir()
    write_sheet(inbox / "plate.csv", ids)
    ped(lab.people(range(2), ids[:2]), inbox)
    places = {"panel": lab.panel, "workspace": lab.workspace, "inbox": inbox}
    settings = api.NightlySettings(**places, **QUICK, settle_seconds=0)
    where = "--workspace", lab.workspace

    night = api.nightly(settings)
    (first,) = night.batches
    assert (first.samples, first.missing) == ({"held": 2}, ids[2:])
    assert "3 samples missing" in night.subject
    assert "Missing: 3" in night.text
    assert "Dee" not in str(night.summary())  # What is notified may leave the lab.
    assert "Cyd, Dee, Eve" in command("status", first.name, *where).stdout
    assert "Dee" in (first.results / "report.html").read_text()
    assert "no genotypes" in refusal("show", "Dee", *where)

    assert api.forget(lab.workspace, "Eve").source_files == [str(inbox / "plate.csv")]
    lab.workspace.joinpath("ledger.sqlite").unlink()
    api.repair_workspace(lab.workspace)
    without_sheet = lab.submit("again", {"name": "plate"}, **QUICK)
    assert without_sheet.plates["reasons"].tolist() == ["missing_samples"]
    assert without_sheet.missing["sample_id"].tolist() == ["Cyd", "Dee"]
    assert b"Eve\t" not in (first.results / "missing.tsv").read_bytes()

    ped(lab.people(range(5), ids), inbox)
    (whole,) = api.nightly(settings).batches
    assert (whole.samples, whole.missing) == ({"estimated": 4}, [])
    assert api.review_queue(lab.workspace).empty


def test_only_what_looks_cut_is_held_and_its_hold_ends_when_the_rest_comes(lab):
    def plate(name, rows, sheet, writer=ped):
        people = lab.people(rows, [f"S{row}" for row in rows])
        (lab.home / name).mkdir()
        writer(people, lab.home / name)
        return {"name": name, "genotypes": lab.home / name, "samples": sheet}

    def sheet(name, rows, **columns):
        return write_sheet(lab.home / f"{name}.csv", [f"S{row}" for row in rows], **columns)

    shared = sheet("shared", [0, 1])
    bed = lab.plate("bed", lab.people([8], ["S8"])) | {"samples": sheet("dropped", [8, 9])}
    results = lab.submit(
        "night",
        plate("half", [0], shared),
        plate("other half", [1], shared),
        plate("named", [2], sheet("plates", [2, 3], plate=["X", "Y"])),
        plate("no blank", [4], sheet("blank", [4, 5], role=["customer", "pcr_blank"])),
        plate("kits", [6], sheet("customers", [6, 7]), downloads),
        bed,
        **QUICK,
    )
    assert results.plates.query("status == 'held'")["plate"].tolist() == ["kits"]
    assert results.missing["sample_id"].tolist() == ["S5", "S7", "S9"]

    lab.submit("rest", plate("late", [7], None), **QUICK)
    assert outdated_batches(lab.workspace) == ["night"]
    command("resume", "night", "--workspace", lab.workspace)
    assert column(api.batch_results(lab.workspace, "night"), "status")["S6"] == "estimated"
    assert outdated_batches(lab.workspace) == []


def test_a_delivery_is_held_to_its_checksums_and_its_sheet_to_its_samples(lab):
    plates = []
    for row, name in enumerate(["sound", "damaged"]):
        people = lab.people([row, row + 2], [name, f"unlisted-{name}"])
        plates.append(lab.plate(name, replace(people, samples=people.samples.assign(sex=""))))
        plates[-1]["samples"] = write_sheet(lab.home / f"{name}.csv", [name])
    files = [plate["genotypes"] for plate in plates]
    sums = (f"{hashlib.md5(file.read_bytes()).hexdigest()}  ./{file.name}\n" for file in files)
    (lab.home / "md5sums.txt").write_text("".join(sums))
    files[1].write_bytes(files[1].read_bytes()[:-50] + bytes(50))

    sound, damaged = lab.submit("night", *plates, **QUICK).plates.itertuples()

    assert (sound.status, damaged.status) == ("passed", "failed")
    assert "no row for 1 of its samples" in sound.note
    assert "damaged.bed: does not have the checksum that md5sums.txt" in damaged.reasons


@pytest.mark.parametrize(
    ("wells", "genotyped", "expected"),
    [
        ([""] * 288, range(96, 192), range(96, 192)),
        ([""] * 288, range(96, 140), range(96, 192)),
        ([""] * 288, range(0, 288, 3), []),
        ([""] * 288, [row for row in range(288) if row % 3], range(288)),
        (["A1", "A2", "A3"] * 3, [3], range(3, 6)),
    ],
    ids=["a whole plate", "part of a plate", "a list of customers", "most", "wells used again"],
)
def test_a_sheet_that_does_not_name_its_plates_is_divided(wells, genotyped, expected):
    rows = pd.DataFrame({"well": wells, "sample_plate": ""})
    plates = _own_plates(rows.assign(genotyped=rows.index.isin(genotyped)))
    assert [row for plate in plates for row in plate.index] == list(expected)
