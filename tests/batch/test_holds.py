"""Nothing is published that was not checked, and no fault of a file is blamed on the DNA."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.errors import UsageError
from pipeline.genotypes.formats.vcf_export import write_vcf
from tests.lab import column

pytestmark = pytest.mark.slow

OTHER_SEX = {"male": "female", "female": "male"}


def at(people, rows):
    rows = np.asarray(rows)
    variants = people.variants[rows].reset_index(drop=True)
    return replace(people, variants=variants, calls=people.calls[rows])


def autosomes(people):
    """The people as a VCF that was cut before X would have them: with no sex of their own."""
    cut = at(people, people.variants["contig"].str.isdigit())
    return replace(cut, samples=cut.samples.assign(sex=""))


def wrong_sexes(people):
    return people.samples["sex"].map(OTHER_SEX)


def verdicts(results):
    return {row.plate: (row.status, row.reasons) for row in results.plates.itertuples()}


def test_a_plate_of_wrong_people_is_held_in_every_disguise(lab):
    cut, headed, erased, bare = (lab.people(range(n, n + 4)) for n in range(0, 16, 4))
    contig, male = erased.variants["contig"].to_numpy()[:, None], erased.samples["sex"] == "male"
    impossible = np.where(male, contig == "Y", (contig == "X") & (erased.calls == 1))
    erased = replace(
        erased,
        calls=np.where(impossible, -1, erased.calls).astype(np.int8),
        samples=erased.samples.assign(sex=wrong_sexes(erased)),
    )
    plates = [
        lab.plate("cut", autosomes(cut), sex=wrong_sexes(cut)),
        lab.plate("headed", headed, **{"Sex (M/F)": wrong_sexes(headed)}),
        lab.plate("erased", erased),
        lab.plate("never had sexes", autosomes(bare)),
    ]
    results = lab.submit("night", *plates)
    assert results.plates["status"].tolist() == ["held"] * 3 + ["passed"]
    assert verdicts(results)["cut"] == ("held", "sex_unchecked")
    assert set(results.samples.query("plate == 'erased'")["reasons"]) == {"sex_mismatch"}
    assert set(results.ancestry["plate"].values) == {"never had sexes"}
    assert "Sex was not checked" in (lab.workspace / "batches/night/report.html").read_text()

    without_sheet = plates[1] | {"samples": None}
    again = lab.submit("again", plates[0], without_sheet, qc={"require_sex_check": False})
    assert again.plates["status"].tolist() == ["passed", "held"]


def test_missing_stretches_hold_a_plate_or_a_person(lab):
    people, others = lab.people(range(3)), lab.people(range(3, 6), list("ABC"))
    others.calls[others.variants["contig"].isin(["1", "2", "3"]), 0] = -1
    cut = at(people, people.variants["contig"].isin(["1", "2", "3", "4", "X", "Y"]))
    results = lab.submit("night", lab.plate("cut", cut), lab.plate("merged", others))
    assert verdicts(results) == {"cut": ("held", "incomplete"), "merged": ("passed", "")}
    assert "chromosomes 5 to 22" in results.plates["note"][0]
    assert results.samples["status"].tolist() == ["held"] * 3 + ["review"] + ["estimated"] * 2
    assert column(results, "note")["A"].endswith("chromosomes 1 to 3")

    whole = lab.submit("whole", lab.plate("cut", people))
    assert set(whole.samples["status"]) == {"estimated"}
    assert api.review_queue(lab.workspace)["sample_id"].tolist() == ["A"]


def test_faults_of_a_file_send_nobody_for_recollection(lab):
    dead, merged, variants_only, moved = (lab.people(range(n, n + 4)) for n in range(0, 16, 4))
    dead.calls[::10] = -1
    merged.calls[::10, :2] = merged.calls[1::10, 2:] = -1
    variants_only.calls[variants_only.calls == 0] = -1
    write_vcf(variants_only, lab.home / "variants.vcf")
    shifted = moved.variants.assign(id="", position=moved.variants["position"] + 64_621)
    plates = [
        lab.plate("dead", dead),
        lab.plate("merged", merged),
        {"name": "variants", "genotypes": lab.home / "variants.vcf"},
    ]
    results = lab.submit("night", lab.plate("moved", replace(moved, variants=shifted)), *plates)
    assert results.samples["status"].tolist() == ["estimated"] * 8 + ["review"] * 4
    assert set(results.samples["reasons"][8:]) == {"unusable_file"}
    assert results.relatives.empty
    status, cause = verdicts(results)["moved"]
    assert status == "failed"
    assert "genome build" in cause

    results = lab.submit("night", lab.plate("moved", moved), *plates)
    assert results.samples["status"][:4].tolist() == ["estimated"] * 4


def test_a_failed_plate_waits_until_it_is_mended_or_dismissed(lab):
    plates = [lab.plate(name, lab.people([n])) for n, name in enumerate(["P1", "P2"])]
    for plate in plates:
        plate["genotypes"].write_bytes(plate["genotypes"].read_bytes()[:-1])
    lab.submit("monday", *plates)
    queue = api.review_queue(lab.workspace)
    assert queue[["plate", "status"]].to_numpy().tolist() == [["P1", "failed"], ["P2", "failed"]]
    assert "P1.bed" in queue["note"][0]
    lab.submit("tuesday", lab.plate("P1", lab.people([0])))
    assert api.review_queue(lab.workspace)["plate"].tolist() == ["P2"]
    api.decide(lab.workspace, "clear", "a test export", plate="P2")
    assert api.review_queue(lab.workspace).empty


@pytest.mark.parametrize("listed", [False, True], ids=["wells", "studies table"])
def test_a_blank_with_a_human_genotype_needs_a_decision_and_is_positive(lab, listed):
    roles = ["ancient", "extraction_blank", "ancient"]
    people = lab.people(range(3), ["bone", "blank", "tooth"])
    plate = lab.plate("P", people, role=roles, study="cave", positive=["yes", "no", "yes"])
    counts = {"samples": 2, "sample_positives": 2, "extraction_blanks": 1}
    table = pd.DataFrame([{"study": "cave", **counts, "extraction_blank_positives": 0}])
    table.to_csv(studies := lab.home / "studies.csv", index=False)
    results = lab.submit("night", plate, studies=studies if listed else None)
    assert api.review_queue(lab.workspace)["reasons"].tolist() == ["human_blank"]
    assert "Needs a decision" in (lab.workspace / "batches/night/report.html").read_text()
    assert results.authenticity["extraction_blank_positives"].tolist() == [1]

    api.decide(lab.workspace, "clear", "the technician's own DNA", sample="blank")
    results = api.resume(lab.workspace, "night")
    assert column(results, "status")["blank"] == "blank"
    assert results.authenticity["extraction_blank_positives"].tolist() == [1]


def test_a_sheet_that_renames_samples_needs_their_file(lab):
    lab.submit("monday", lab.plate("P", lab.people([0, 1], ["A", "B"])))
    (sheet := lab.home / "swap.csv").write_text("sample_id,genotype_id\nA,B\nB,A\n")
    with pytest.raises(UsageError, match="name the plate's `genotypes`"):
        lab.submit("tuesday", {"name": "P", "samples": sheet})
