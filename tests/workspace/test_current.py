import json
import time

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.workspace.history import moves_between
from tests.lab import with_wrong_sex
from tests.workspace.traces import PERSON

pytestmark = pytest.mark.slow


def next_export(lab):
    """The `as_of` of an export made once the clock, which has whole seconds, has moved on."""
    time.sleep(1.02 - time.time() % 1)
    return api.current_results(lab.workspace).as_of


def statuses(lab, since):
    people = api.current_results(lab.workspace, since).people
    return dict(zip(people["sample_id"], people["status"], strict=True))


def test_every_format_has_everyones_result_which_a_failed_repeat_does_not_take_away(used, command):
    later = used.people([5, 6, 0], ["007", "=1+1", "A"])
    later.calls[::2, 2] = -1
    used.submit("odd", used.plate("P3", later))
    people = api.current_results(used.workspace).people
    assert set(people["sample_id"]) == {"007", "=1+1", "A", PERSON, "C", "D", "E"}
    assert people.set_index("sample_id")["batch"]["A"] == "monday"
    own, shown = people.set_index("sample_id").loc["D"], api.sample_result(used.workspace, "D")
    assert own[["batch", "panel", "method"]].tolist() == ["tuesday", shown.panel["name"], "painted"]
    for row in shown.regions.itertuples():
        figures = own[[f"region_{row.region}_{name}" for name in ("estimate", "low", "high")]]
        assert figures.tolist() == pytest.approx([row.estimate, row.low, row.high])

    for ending in ("tsv", "json", "parquet"):
        assert command("export", "results", used.home / f"all.{ending}").status == 0
    pd.testing.assert_frame_equal(pd.read_parquet(used.home / "all.parquet"), people)
    from_json = pd.DataFrame(json.loads((used.home / "all.json").read_text())["people"])
    pd.testing.assert_frame_equal(from_json, people)
    from_tsv = pd.read_csv(used.home / "all.tsv", sep="\t")
    assert "'=1+1" in set(from_tsv["sample_id"])
    np.testing.assert_allclose(from_tsv.filter(like="region_"), people.filter(like="region_"))
    assert command("export", "results", used.home / "x.tsv", "--since", "monday").status == 2
    assert command("export", "results", used.home / "x.tsv", "--since", "2999-01-01").status == 2
    assert command("export", "results", used.home / "x.xlsx").status == 2


def test_changes_tell_of_new_withdrawn_and_erased_people_and_nobody_else(used):
    keys = api.current_results(used.workspace).people.set_index("sample_id")["key"]
    since = next_export(used)
    assert statuses(used, since) == {}

    api.decide(used.workspace, "recollect", "wrong tube", sample="A")
    assert statuses(used, since) == {"A": "recollect"}
    assert api.current_results(used.workspace, since).people.filter(like="region_").empty
    api.resume(used.workspace, "monday")
    used.submit("wednesday", {"name": "P2"}, used.plate("P3", used.people([5], ["F"])))
    api.forget(used.workspace, PERSON)
    assert statuses(used, since) == dict.fromkeys("DEF", "estimated") | {
        "A": "recollect",
        "": "erased",
    }
    (path,) = api.export_results(used.workspace, used.home / "changes.tsv", since).files
    assert PERSON not in path.read_text()
    assert f"{keys[PERSON]}\t\terased" in path.read_text()
    assert sorted(statuses(used, None)) == list("ACDEF")


def test_show_gives_each_result_and_why_it_differs(used, command):
    assert "over time" not in command("show", "A").out
    used.submit("again", {"name": "P1"}, estimate={"method": "supervised"})
    history = command("show", "A", "--json").json["history"]
    assert [(row["batch"], row["method"], row["differs_in"]) for row in history["results"]] == [
        ("monday", "painted", ""),
        ("again", "supervised", "method"),
    ]
    assert "With another method" in command("show", "A").out

    api.decide(used.workspace, "recollect", "wrong tube", sample="A")
    assert api.sample_history(used.workspace, "A").regions.empty
    assert command("show", "A").out.count("No estimate: recollect") == 2


def test_shares_move_to_close_regions_first():
    def shares(**estimates):
        estimate = pd.Series(estimates)
        return pd.DataFrame({"estimate": estimate, "low": estimate - 0.15, "high": estimate + 0.15})

    before, after = shares(GBR=0.5, CEU=0.2, YRI=0.3), shares(GBR=0.37, CEU=0.3, ESN=0.33)
    continent = {"GBR": "EUR", "CEU": "EUR", "YRI": "AFR", "ESN": "AFR"}
    assert list(moves_between(before, after, continent)) == [
        ("YRI", "ESN", 0.3, True, False),
        ("GBR", "CEU", 0.1, True, True),
        ("GBR", "ESN", 0.03, False, False),
    ]


def test_the_queue_has_the_reports_evidence(used, command):
    people = with_wrong_sex(used.people([0, 5, 6, 7], ["copy", "sparse", "wrong", "fine"]), [2])
    people.calls[::2, 1] = -1
    used.submit("flagged", used.plate("P3", people))
    notes = {row["sample_id"]: row["note"] for row in command("review", "list", "--json").json}
    assert "Matches A on P1" in notes["copy"]
    assert "under the limit" in notes["sparse"]
    assert notes["wrong"].startswith(f"Reported {people.samples['sex'][2]}, inferred")


def test_a_dry_run_counts_the_snps_that_a_batch_would_match(used):
    people = used.people([5, 6])
    few = used.plate("few", people.at(np.arange(0, len(people.variants), 10)))
    cut = used.plate("cut", people)
    cut["genotypes"].write_bytes(cut["genotypes"].read_bytes()[:99])
    found = api.dry_run(used.settings("next", {"name": "P1"}, few, cut)).set_index("plate")
    matched = api.batch_results(used.workspace, "monday").alignment["matched"][0]
    assert found.loc["P1"].tolist() == [matched, ""]
    assert found["shared_snps"]["few"] == pytest.approx(matched / 10, rel=0.1)
    assert "too few" in found["warning"]["few"]
    assert "cut.bed" in found["warning"]["cut"]
