"""What 0.2.0 stores still opens whole: a panel of version 2, and a ledger of version 6."""

import numpy as np
import pytest

from pipeline import api
from pipeline.errors import UsageError
from pipeline.results import TABLES
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import open_ledger
from tests.formats.stored import printed, published, unpacked


@pytest.fixture
def old(tmp_path):
    return unpacked("v2", tmp_path)


def test_the_results_and_plates_open(old):
    assert printed("verify", "--workspace", old.workspace)["faults"] == []
    results = api.batch_results(old.workspace, "simulated")
    for name in TABLES:
        lines = (old.workspace / f"batches/simulated/{name}.tsv").read_text().splitlines()
        assert len(getattr(results, name)) == len(lines) - 1, name
    assert len(results.segments) > len(results.components) == len(published(old))
    np.testing.assert_allclose(results.ancestry["estimate"], published(old), atol=1e-6)
    bed, *_ = api.export_plate(old.workspace, "P001", old.home / "out.bed", include_failed=True)
    assert bed.read_bytes() == (old.folder / "plates/P001.bed").read_bytes()


@pytest.mark.parametrize("lost", ["ledger.sqlite", "decisions-backup.jsonl"])
def test_the_ledger_and_its_backup_each_have_the_labs_records(old, lost):
    (old.workspace / lost).unlink()
    assert printed("verify", "--repair", "--workspace", old.workspace)["faults"] == []
    history = api.review_history(old.workspace)[["user", "action", "sample_id"]]
    assert history.to_numpy().tolist() == [
        ["operator", "clear", "C00010"],
        ["operator", "recollect", "C00014"],
    ]
    assert api.sample_result(old.workspace, "C00014").pending["reason"] == "Swapped"
    with open_ledger(Workspace.open(old.workspace)) as ledger:
        assert ledger.relatives.parentages([], ["C00002"])[0].sample_id == "C00004"
    with pytest.raises(UsageError, match="has been forgotten already"):
        api.forget(old.workspace, "C00030")


def test_the_panel_paints_a_new_assay_which_meets_the_stored_indexes(old):
    assert printed("panel", "show", old.panel)["references"] == 60
    results = old.submit("again", old.plate("P9", old.people(slice(3, 4))))
    assert results.samples[["sample_id", "method"]].to_numpy().tolist() == [["C00004", "painted"]]
    again = api.shares_table(results.ancestry).set_index("region")["estimate"]
    # Room for a better method, but not for calls, haplotypes or weights that are misread.
    before = published(old).loc["P001", "C00004"]
    assert again.to_dict() == pytest.approx(before.to_dict(), abs=0.15)
    assert results.replicates["concordance"].tolist() == [1]
    parents = results.relatives.query("relationship == 'parent_child'")["other_id"]
    assert {"C00002", "C00003"} <= set(parents)
