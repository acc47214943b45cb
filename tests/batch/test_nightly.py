import json
import threading
from pathlib import Path

import pytest

from pipeline import api
from pipeline.batch.inbox import scan_inbox
from pipeline.errors import UsageError
from pipeline.execution.progress import unwatched
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.settings import load_settings
from pipeline.workspace.layout import Workspace, lock
from tests.genotypes.people import make_people
from tests.genotypes.writers import manifest
from tests.lab import with_wrong_sex

pytestmark = pytest.mark.slow


def run_night(lab, progress=unwatched, **more):
    given = {"panel": lab.panel, "workspace": lab.workspace, "inbox": lab.home / "inbox"}
    notify = ["dd", "status=none", f"of={lab.home / 'notice.json'}"]
    return api.nightly(
        api.NightlySettings(**given | {"settle_seconds": 0, "notify": notify} | more), progress
    )


def notice(lab):
    return json.loads((lab.home / "notice.json").read_text())


def test_each_plate_is_processed_once_by_content(lab):
    lab.plate("P1", lab.people([0, 1]), "inbox", well=["A1", "A2"])
    broken = lab.plate("P2", lab.people([2]), "inbox")["genotypes"]
    broken.write_bytes(broken.read_bytes()[:-1])
    night = run_night(lab)
    assert night.new_plates == ["P1", "P2"]
    assert not notice(lab)["succeeded"]
    assert "P2.bed" in notice(lab)["batches"][0]["message"]
    samples = api.batch_results(lab.workspace, night.batches[0].name).samples
    first, well = samples.loc[0, ["sample_id", "well"]]
    assert well == "A1"

    for path in (lab.home / "inbox").glob("P1.*"):
        path.rename(path.with_stem("renamed"))
    assert run_night(lab).batches == []
    assert notice(lab)["succeeded"]

    lab.plate("P2", lab.people([2]), "inbox")
    lab.plate("renamed", lab.people([0, 1]), "inbox", well=["B1", "B2"])
    night = run_night(lab)
    assert night.new_plates == ["P2", "renamed"]
    assert night.batches[0].samples == {"estimated": 3}

    api.decide(lab.workspace, "recollect", "swapped", sample=first, plate="renamed")
    assert run_night(lab).succeeded
    assert f"batch {night.batches[0].name} has" in notice(lab)["batches"][0]["message"]


def test_a_failed_plate_is_reported_every_night_until_it_is_mended_or_dismissed(lab):
    for number in 1, 2:
        broken = lab.plate(f"P{number}", lab.people([number]), "inbox")["genotypes"]
        broken.write_bytes(broken.read_bytes()[:-1])
    run_night(lab)
    assert notice(lab)["subject"].startswith("Nightly run FAILED: 2 new plates, 2 failed plates")
    run_night(lab)
    assert list(notice(lab)["failed_plates"]) == ["P1", "P2"]
    assert "Plate P2 failed: " in notice(lab)["text"]
    with pytest.raises(UsageError):
        run_night(lab, inbox=lab.home / "unmounted")
    assert list(notice(lab)["failed_plates"]) == ["P1", "P2"]
    lab.plate("P1", lab.people([1]), "inbox")
    assert list(run_night(lab).failed_plates) == ["P2"]
    api.decide(lab.workspace, "clear", "it will not be sent again", plate="P2")
    assert run_night(lab).failed_plates == {}


def test_a_correction_can_be_undone_but_one_made_by_hand_stands(lab):
    people = lab.people([0], ["A"])
    for role, status in (
        ("customer", "estimated"),
        ("pcr_blank", "review"),
        ("customer", "estimated"),
    ):
        lab.plate("P1", people, "inbox", role=role)
        assert run_night(lab).new_plates == ["P1"]
        assert api.sample_result(lab.workspace, "A").sample["status"] == status
    lab.submit("by-hand", lab.plate("P1", people, role="control"))
    assert run_night(lab).batches == []


def test_a_studies_table_is_analysed_whenever_it_changes(lab):
    (lab.home / "inbox").mkdir()
    table = lab.home / "studies.csv"
    header = "study,samples,sample_positives,extraction_blanks,extraction_blank_positives"
    batches = []
    for positives in 5, 5, 6, 5:
        table.write_text(f"{header}\ncave,10,{positives},10,0\n")
        batches.append(len(run_night(lab, studies=table).batches))
    assert batches == [1, 0, 1, 1]


def test_cleared_samples_and_interrupted_nights_are_picked_up(lab):
    lab.plate("P1", with_wrong_sex(lab.people([0, 1], ["A", "B"]), [0]), "inbox")

    def interrupt(stage, done, total):
        if stage == "kinship":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_night(lab, interrupt)
    assert "interrupted" in notice(lab)["errors"][0]
    assert [batch.state for batch in api.list_batches(lab.workspace)] == ["interrupted"]
    assert run_night(lab).awaiting_review == 1
    api.decide(lab.workspace, "clear", "confirmed", sample="A")
    night = run_night(lab)
    assert (night.new_plates, night.batches[0].samples) == ([], {"estimated": 2})


def test_plates_that_are_still_arriving_wait(lab):
    plates = [lab.plate(f"P{n}", lab.people([n]), "inbox")["genotypes"] for n in range(4)]
    (lab.home / "inbox/p0_SampleSheet.csv").write_text("Sample_ID\n")
    plates[1].with_suffix(".fam").unlink()
    threading.Timer(0.3, plates[2].touch).start()
    with plates[3].open("ab"):
        inbox = scan_inbox(lab.home / "inbox", None, settle_seconds=1)
    assert [(plate.name, plate.samples.name) for plate in inbox.ready] == [
        ("P0", "p0_SampleSheet.csv")
    ]
    assert "P1.fam" in inbox.waiting.pop("P1")
    assert inbox.waiting == dict.fromkeys(["P2", "P3"], "still being copied")


@pytest.mark.parametrize(
    ("copy", "waits"),
    [
        ("P1/chr2.vcf.gz.part", "P1"),
        ("P1/more/.chr2.vcf.gz.Xy3aB9", "P1"),
        ("P2.csv.filepart", "P2"),
        ("SampleSheet_P2.xlsx.crdownload", "P2"),
        ("P3.vcf.PART", "P3.vcf.PART"),
    ],
)
def test_a_plate_waits_for_an_unfinished_copy(lab, copy, waits):
    inbox = lab.home / "inbox"
    lab.plate("P2", lab.people([1]), "inbox")
    lab.plate("chr1", lab.people([0]), "inbox/P1")
    (inbox / copy).parent.mkdir(exist_ok=True)
    for name in copy, "P1/.DS_Store", "._P2.bed":
        (inbox / name).touch()
    found = scan_inbox(inbox, None, settle_seconds=0)
    assert list(found.waiting) == [waits]
    assert Path(copy).name in f"{waits}: {found.waiting[waits]}"
    assert {plate.name for plate in found.ready} == {"P1", "P2"} - {waits}


def test_a_copy_that_stalls_between_rows_publishes_nothing_until_it_ends(lab):
    (inbox := lab.home / "inbox").mkdir()
    write_vcf(lab.people([0, 1]), inbox / "P1.vcf")
    rows = (inbox / "P1.vcf").read_text().splitlines(keepends=True)
    (inbox / "P1.vcf").write_text("".join(rows[: len(rows) * 4 // 5]))
    night = run_night(lab)
    assert (night.batches[0].samples, night.awaiting_review) == ({"held": 2}, 1)
    (inbox / "P1.vcf").write_text("".join(rows))
    night = run_night(lab)
    assert (night.batches[0].samples, night.awaiting_review) == ({"estimated": 2}, 0)


def test_a_copy_that_has_its_length_but_not_its_content_waits(lab):
    calls = lab.plate("P1", lab.people(slice(None)), "inbox")["genotypes"]
    whole = calls.read_bytes()
    calls.write_bytes(whole[: len(whole) // 3].ljust(len(whole), b"\0"))
    assert "stalled copy" in run_night(lab).waiting["P1"]
    assert notice(lab)["subject"] == "Nightly run: 1 plate not ready"
    calls.write_bytes(whole)
    assert scan_inbox(calls.parent, None, settle_seconds=0).waiting == {}


def test_a_manifest_makes_no_plate_new_and_fails_none_that_has_no_need_of_it(lab):
    other_array = lab.home / "array.csv"
    manifest(make_people(5).variants, other_array)
    lab.plate("P1", lab.people([0]), "inbox")
    run_night(lab)
    lab.plate("P2", lab.people([1], ["B"]), "inbox")
    night = run_night(lab, manifest=other_array)
    assert (night.new_plates, night.succeeded) == (["P2"], True)
    assert str(other_array) not in api.forget(lab.workspace, "B").source_files
    manifest(make_people(6).variants, other_array)
    assert run_night(lab, manifest=other_array).batches == run_night(lab).batches == []


def test_a_sheet_in_a_delivery_is_used_and_a_stray_one_is_named(lab):
    inbox = lab.home / "inbox"
    inbox.mkdir()
    lab.plate("calls", lab.people([0]), "inbox/P1")
    for name in ("P1/SampleSheet.csv", "P1/Sample_Map.txt", "layout.csv", "README.txt"):
        (inbox / name).write_text("Sample_ID,Sample_Well\n")
    found = scan_inbox(inbox, None, settle_seconds=0)
    assert [plate.samples for plate in found.ready] == [inbox / "P1/SampleSheet.csv"]
    assert found.unused == [inbox / "layout.csv"]


def test_an_overlapping_run_leaves_the_work_to_the_first(lab):
    lab.plate("P1", lab.people([0]), "inbox")
    with lock(Workspace.create(lab.workspace), "nightly"):
        assert run_night(lab).batches == []
    assert "still at work" in notice(lab)["subject"]


def test_a_night_that_cannot_start_still_notifies(lab):
    with pytest.raises(UsageError):
        run_night(lab)
    assert "inbox" in notice(lab)["errors"][0]


def test_a_failed_notification_is_an_error(lab):
    (lab.home / "inbox").mkdir()
    assert "notify" in run_night(lab, notify="false").errors[0]


@pytest.mark.parametrize(
    ("name", "model"), [("batch.yaml", api.BatchSettings), ("nightly.yaml", api.NightlySettings)]
)
def test_the_examples_show_the_defaults(name, model):
    settings = load_settings(Path(__file__).parents[2] / "conf" / name, model)
    for section in ("estimate", "qc", "authenticity", "cluster"):
        assert getattr(settings, section) == type(getattr(settings, section))()
