import getpass

import pytest
import xarray as xr

from pipeline import api
from pipeline.batch import paint as stage
from pipeline.errors import UsageError
from pipeline.workspace.review import outdated_batches, review_history
from tests.lab import column, with_wrong_sex

pytestmark = pytest.mark.slow


def test_clearing_a_plate_and_then_a_sample(lab, monkeypatch):
    held = with_wrong_sex(lab.people(range(5), list("ABCDE")), [0, 1, 2])
    before = lab.submit("night", lab.plate("P1", held), lab.plate("P2", lab.people([5], ["F"])))
    queue = api.review_queue(lab.workspace)
    assert queue[["sample_id", "status"]].to_numpy().tolist() == [
        ["", "held"],
        *([sample, "review"] for sample in "ABC"),
    ]

    fitted, paint = [], stage.paint
    monkeypatch.setattr(stage, "paint", lambda c, *rest: fitted.append(len(c)) or paint(c, *rest))
    api.decide(lab.workspace, "clear", "the sheet was mistyped", plate="P1")
    results = api.resume(lab.workspace, "night")
    assert results.samples["status"].tolist() == ["review"] * 3 + ["estimated"] * 3
    api.decide(lab.workspace, "clear", "confirmed by phone", sample="A")
    api.decide(lab.workspace, "recollect", "cannot be confirmed", sample="B")
    results = api.resume(lab.workspace, "night")

    assert results.samples["status"][:3].tolist() == ["estimated", "recollect", "review"]
    assert column(results, "cleared")["A"] == "sex_mismatch"
    assert fitted == [2, 1]
    xr.testing.assert_identical(results.ancestry.isel(sample=[3]), before.ancestry)
    assert api.review_queue(lab.workspace)["sample_id"].tolist() == ["C"]
    history = review_history(lab.workspace)
    assert [row["reason"] for row in history][:2] == [
        "the sheet was mistyped",
        "confirmed by phone",
    ]
    assert {row["user"] for row in history} == {getpass.getuser()}

    again = lab.submit("again", {"name": "P1"})
    assert again.samples["status"].tolist() == results.samples["status"][:5].tolist()


def test_rejecting_a_plate_settles_its_samples_and_their_alarms(lab):
    turned = with_wrong_sex(lab.people(range(4), list("ABCD")), [0, 1, 2])
    results = lab.submit("night", lab.plate("P1", turned), lab.plate("P2", lab.people([0], ["E"])))
    assert column(results, "reasons")["E"] == "duplicate"
    api.decide(lab.workspace, "recollect", "turned on the bench", plate="P1")
    results = api.resume(lab.workspace, "night")
    assert results.samples["status"].tolist() == ["recollect"] * 4 + ["estimated"]
    assert api.review_queue(lab.workspace).empty


def test_decisions_that_make_no_sense_are_refused(lab):
    people = with_wrong_sex(lab.people(range(3), ["empty", "twice", "fine"]), [1])
    people.calls[:, 0] = -1
    again = with_wrong_sex(lab.people([1], ["twice"]), [0])
    lab.submit("night", lab.plate("P1", people), lab.plate("P2", again))
    for subject, message in [
        ({"sample": "empty"}, "no estimate to release"),
        ({"sample": "fine"}, "no sample 'fine' is flagged"),
        ({"sample": "twice"}, "choose with --plate"),
        ({"plate": "P1"}, "no plate named 'P1' is held"),
        ({}, "--sample ID or --plate NAME"),
    ]:
        with pytest.raises(UsageError, match=message):
            api.decide(lab.workspace, "clear", "because", **subject)
    assert api.decide(lab.workspace, "clear", "because", sample="twice", plate="P2") == "night"


def test_batches_that_overlap_find_each_others_relatives(lab):
    family = lab.people(slice(0, 6))
    parent, child = (lab.plate(name, family.select([n])) for name, n in (("P", 2), ("C", 3)))
    waiting = [child]

    def run_the_other(stage, *_):
        if stage == "report" and waiting:
            lab.submit("quick", waiting.pop())

    results = api.submit(lab.settings("slow", parent), run_the_other)
    assert api.batch_results(lab.workspace, "quick").relatives_elsewhere == set()
    earlier = results.relatives.query("other_source == 'earlier'")
    assert earlier["relationship"].tolist() == ["parent_child"]
    assert outdated_batches(lab.workspace) == []
