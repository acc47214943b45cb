import pytest

from pipeline import api
from tests.lab import column


def test_ids_and_genomes_are_checked_against_all_earlier_plates(lab):
    first = lab.plate("P1", lab.people([0, 1, 2, 3], ["A", "B", "C", "D"]))
    lab.submit("monday", first)
    later = lab.people([0, 1, 4, 5, 5], ["A", "copy-of-B", "C", "twin-1", "twin-2"])
    results = lab.submit("tuesday", lab.plate("P2", later))
    assert column(results, "reasons") == {
        "A": "",
        "copy-of-B": "duplicate",
        "C": "identity_conflict",
        "twin-1": "duplicate",
        "twin-2": "duplicate",
    }
    pairs = results.relatives[["sample_id", "other_id", "other_plate", "other_source"]]
    assert sorted(pairs.to_numpy().tolist()) == [
        ["copy-of-B", "B", "P1", "earlier"],
        ["twin-1", "twin-2", "P2", "batch"],
    ]
    assert results.replicates[["sample_id", "concordance"]].to_numpy().tolist() == [["A", 1]]

    first["genotypes"].unlink()
    again = lab.submit("again", {"name": "P1"})
    assert set(again.samples["status"]) == {"estimated"}
    assert again.replicates.empty


@pytest.mark.slow
def test_a_control_on_every_plate_raises_no_alarm(lab):
    plates = [
        lab.plate(f"P{n}", lab.people([0, n], [name, f"S{n}"]), role=["control", ""])
        for n, name in enumerate(["CTRL", "CTRL", "CTRL-3"], start=1)
    ]
    results = lab.submit("night", *plates)
    assert set(results.samples["status"]) == {"estimated"}
    assert set(results.samples["duplicate_check"]) == {"checked"}
    assert results.samples["page"].is_unique
    assert results.replicates[["plate", "other_plate"]].to_numpy().tolist() == [["P2", "P1"]]


@pytest.mark.slow
def test_a_rejected_assay_does_not_condemn_its_replacement(lab):
    lab.submit("monday", lab.plate("P1", lab.people([0, 1], ["A", "B"])))
    for sample in "AB":
        api.decide(lab.workspace, "recollect", "tubes were swapped", sample=sample)
    results = lab.submit("friday", lab.plate("P2", lab.people([1, 0], ["A", "B"])))
    assert set(results.samples["status"]) == {"estimated"}
