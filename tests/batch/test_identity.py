from dataclasses import replace

import numpy as np
import pytest

from pipeline import api
from tests.lab import column

pytestmark = pytest.mark.slow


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


def test_a_rejected_assay_does_not_condemn_its_replacement(lab):
    lab.submit("monday", lab.plate("P1", lab.people([0, 1], ["A", "B"])))
    for sample in "AB":
        api.decide(lab.workspace, "recollect", "tubes were swapped", sample=sample)
    results = lab.submit("friday", lab.plate("P2", lab.people([1, 0], ["A", "B"])))
    assert set(results.samples["status"]) == {"estimated"}


def called_again(genotypes, seed):
    lost = np.random.default_rng(seed).random(genotypes.calls.shape) < 0.002
    return replace(genotypes, calls=np.where(lost, np.int8(-1), genotypes.calls))


def test_calling_a_plate_again_does_not_undo_a_withdrawal(lab):
    people = lab.people([0, 1, 2, 3], list("ABCD"))
    lab.submit("first", lab.plate("P1", people))
    for sample in "AB":
        api.decide(lab.workspace, "recollect", "tubes were swapped", sample=sample)
    api.decide(lab.workspace, "clear", "mistyped", sample="B")
    api.resume(lab.workspace, "first")
    assert api.sample_result(lab.workspace, "B").sample["status"] == "estimated"

    results = lab.submit("second", lab.plate("P1", called_again(people, 1), "second"))
    assert column(results, "reasons") == {"A": "withdrawn", "B": "", "C": "", "D": ""}
    api.decide(lab.workspace, "recollect", "to have the batch run again", sample="D")
    assert column(api.resume(lab.workspace, "second"), "status")["A"] == "review"
    api.decide(lab.workspace, "clear", "a new sample agrees", sample="A")
    api.resume(lab.workspace, "second")
    results = lab.submit("third", lab.plate("P1", called_again(people, 2), "third"))
    assert column(results, "reasons") == {"A": "", "B": "", "C": "", "D": "withdrawn"}


@pytest.mark.parametrize(("ids", "reasons"), [("ABCDEF", "withdrawn"), ("BACDEF", "")])
def test_a_withdrawn_plate_is_held_if_it_comes_back_uncorrected(lab, ids, reasons):
    lab.submit("first", lab.plate("P1", lab.people(range(6), list("ABCDEF"))))
    api.decide(lab.workspace, "recollect", "tubes were swapped", plate="P1")
    again = called_again(lab.people(range(6), list(ids)), 1)
    results = lab.submit("second", lab.plate("P1", again, "second"))
    assert results.plates["reasons"].tolist() == [reasons]
    assert set(results.samples["status"]) == {"held" if reasons else "estimated"}
