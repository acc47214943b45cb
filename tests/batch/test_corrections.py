"""Wrong results can be withdrawn, and a corrected plate takes the earlier one's place."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from cli.main import app
from pipeline import api
from pipeline.errors import UsageError
from pipeline.qc.wells import well_names
from tests.lab import column, with_wrong_sex

pytestmark = pytest.mark.slow

IDS = list("ABCDEF")


def command(lab, *words):
    done = CliRunner().invoke(
        app, [*words, "--workspace", str(lab.workspace)], catch_exceptions=False
    )
    return done.stdout


def pages(lab, batch):
    return sorted(path.stem for path in (lab.workspace / "batches" / batch).glob("reports/*"))


def calls_of(lab, plate, sample_id):
    return api.stored_plate(lab.workspace, plate).named([sample_id]).load().calls[:, 0]


def turned(people):
    return replace(people, calls=people.calls[:, ::-1].copy())


def unsexed(people):
    return replace(people, samples=people.samples.assign(sex=""))


@pytest.fixture
def people(lab):
    """Six people, of whom the four outermost face someone of the other sex."""
    sex = lab.people(range(30)).samples["sex"]
    men, women = np.flatnonzero(sex == "male"), np.flatnonzero(sex == "female")
    return lab.people([*men[:4], *women[:2]], IDS)


@pytest.mark.parametrize("by_chip", [False, True], ids=["by ID", "by chip and position"])
def test_a_turned_plate_is_not_cleared_but_corrected(lab, people, by_chip):
    wells = well_names(8, 12)
    sheet = {"sample_id": IDS, "sex": people.samples["sex"], "well": wells[:3] + wells[-3:]}
    scanned = unsexed(turned(people))
    if by_chip:
        places = [f"R0{n}C01" for n in range(1, 7)]
        sheet |= {"SentrixBarcode_A": "204123450001", "SentrixPosition_A": places}
        names = [f"204123450001_{place}" for place in places]
        scanned = replace(scanned, samples=scanned.samples.assign(sample_id=names))
    plate = lab.plate("P", scanned, **sheet)
    results = lab.submit("monday", plate, lab.plate("repeat", people.named(["A"])))
    assert results.plates["reasons"].tolist() == ["sex_mismatch;turned", ""]
    assert results.samples["reasons"].iloc[-1] == "duplicate;identity_conflict"
    folder = lab.workspace / "batches/monday"
    assert "review clear --plate" not in (folder / "report.html").read_text()
    with pytest.raises(UsageError, match=r"wrong people too.*corrected_layout\.tsv"):
        api.decide(lab.workspace, "clear", "looks fine", plate="P")

    for _ in range(2):  # The layout outlasts the results that it supersedes.
        lab.submit("tuesday", plate | {"samples": folder / "corrected_layout.tsv"})
    assert pages(lab, "tuesday") == IDS
    for number, name in enumerate(IDS):
        np.testing.assert_array_equal(calls_of(lab, "P", name), people.calls[:, number])
    assert api.resume(lab.workspace, "monday").plates["reasons"].tolist() == ["superseded", ""]
    assert api.review_queue(lab.workspace).empty


def test_a_passed_plate_can_be_withdrawn(lab, people):
    lab.submit("monday", lab.plate("P1", people), lab.plate("P2", lab.people([40], ["G"])))
    command(lab, "review", "recollect", "--plate", "P1", "--plate", "P2", "--reason", "wrong rack")
    command(lab, "review", "clear", "--plate", "P2", "--reason", "its rack was right")
    shown = command(lab, "show", "A")
    assert "A decision is pending" in shown
    assert "Page:" not in shown
    assert "Page:" in command(lab, "show", "G")
    results = api.resume(lab.workspace, "monday")
    assert results.samples["status"].tolist() == ["recollect"] * 6 + ["estimated"]
    assert pages(lab, "monday") == ["G"]
    assert "pending" not in command(lab, "show", "A")


def test_a_corrected_plate_supersedes_the_earlier_ones_results_and_pages(lab, people):
    wrong = lab.plate("P", unsexed(turned(people)), "wrong")
    lab.submit(
        "monday", wrong, lab.plate("Q", with_wrong_sex(lab.people([40, 41], ["G", "H"]), [1]))
    )
    results = lab.submit("tuesday", lab.plate("P", people))
    assert pages(lab, "tuesday") == IDS
    assert results.relatives.empty
    assert pages(lab, "monday") == ["G"]
    earlier = api.batch_results(lab.workspace, "monday")
    assert earlier.ancestry["sample_id"].values.tolist() == ["G"]
    assert column(earlier, "reasons")["A"] == "superseded"

    api.decide(lab.workspace, "clear", "confirmed", sample="H")
    api.resume(lab.workspace, "monday")
    assert pages(lab, "monday") == ["G", "H"]
    assert api.review_queue(lab.workspace).empty
    assert set(lab.submit("wednesday", wrong).samples["reasons"]) == {"superseded"}
    assert api.sample_result(lab.workspace, "A").batch == "tuesday"


def test_a_sheet_that_shows_a_published_plate_to_be_wrong_withdraws_it(lab, people):
    lab.submit("monday", lab.plate("P", unsexed(turned(people))))
    lab.submit("tuesday", lab.plate("P", unsexed(turned(people)), sex=people.samples["sex"]))
    assert pages(lab, "monday") == pages(lab, "tuesday") == []
    assert api.review_queue(lab.workspace)["batch"].unique().tolist() == ["tuesday"]


def test_neither_a_reused_name_nor_a_second_scan_that_disagrees_is_a_correction(lab, people):
    lab.submit("monday", lab.plate("P", unsexed(people)))
    lab.submit("tuesday", lab.plate("P", lab.people([40, 41], ["G", "H"])))
    rescanned = unsexed(turned(people))
    rescanned.calls[::100] = 1
    results = lab.submit("wednesday", lab.plate("P", rescanned))
    assert set(results.samples["reasons"]) == {"duplicate;identity_conflict"}
    assert pages(lab, "monday") == IDS

    api.decide(lab.workspace, "recollect", "it was the first scan", plate="P", batch="monday")
    api.resume(lab.workspace, "wednesday")
    assert pages(lab, "wednesday") == IDS


def test_one_command_decides_on_several_samples_or_on_none(lab):
    lab.submit("night", lab.plate("P", with_wrong_sex(lab.people(range(3), IDS[:3]), [0, 1])))
    words = "review", "clear", "--reason", "confirmed", "--json", "--sample", "A", "--sample"
    with pytest.raises(UsageError, match="no sample 'C' is flagged"):
        command(lab, *words, "C")
    assert api.review_history(lab.workspace).empty
    assert [row["sample_id"] for row in json.loads(command(lab, *words, "B"))] == ["A", "B"]
    assert api.review_queue(lab.workspace).empty


def test_only_a_growing_folders_new_downloads_are_stored_and_estimated(lab):
    folder, people = lab.home / "inbox/kits", lab.people(range(3), IDS[:3])
    folder.mkdir(parents=True)
    given = {"panel": lab.panel, "workspace": lab.workspace, "inbox": folder.parent}

    def night(*arrivals):
        ref, alt = people.variants["ref"], people.variants["alt"]
        for person in arrivals:
            letters = np.choose(
                people.calls[:, person] + 1, ["--", ref + ref, ref + alt, alt + alt]
            )
            rows = people.variants[["id", "contig", "position"]].assign(genotype=letters)
            path = folder / ("C/AncestryDNA.txt" if IDS[person] == "C" else f"{IDS[person]}.txt")
            path.parent.mkdir(exist_ok=True)
            text = rows.to_csv(sep="\t", header=False, index=False)
            path.write_text(f"# rsid\tchromosome\tposition\tgenotype\n{text}")
        batches = api.nightly(api.NightlySettings(**given, settle_seconds=0)).batches
        return [column(api.batch_results(lab.workspace, batch.name), "status") for batch in batches]

    assert night(0, 1) == [{"A": "estimated", "B": "estimated"}]
    assert night(2) == [{"C": "estimated"}]
    assert api.stored_plate(lab.workspace, "kits").samples["sample_id"].tolist() == ["C"]
    api.forget(lab.workspace, "B")
    assert night() == []
    wrong = with_wrong_sex(people, [0]).samples["sex"][0]
    (folder.parent / "kits.csv").write_text(f"sample_id,sex\nA,{wrong}\n")
    assert night() == [{"A": "review"}]
    assert not list(lab.workspace.glob("batches/*/reports/A.html"))
    assert night() == []
