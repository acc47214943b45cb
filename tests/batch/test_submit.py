import json
import stat
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from pipeline import api
from pipeline.errors import UsageError
from pipeline.execution.checkpoint import CODE_DIGEST
from tests.lab import column

AWKWARD_IDS = ["001", "1", "NA", "null", "1E5", "Zoë", "a/b", "=1+1", "na"]


@pytest.fixture(scope="module")
def whole(simulated_lab, tmp_path_factory):
    """The whole simulated batch, in a lab of its own."""
    lab = replace(simulated_lab, home=tmp_path_factory.mktemp("whole"))
    plates = [
        {"name": name, "genotypes": stem.with_suffix(".bed"), "samples": stem.with_suffix(".tsv")}
        for name in ("P001", "ANCIENT")
        for stem in [lab.folder / "plates" / name]
    ]
    return lab, lab.submit("whole", *plates, studies=lab.folder / "studies.csv")


def test_estimates_recover_the_true_continents(whole):
    lab, results = whole
    ancestry = results.ancestry.swap_dims(sample="sample_id")
    truth = pd.read_csv(lab.folder / "truth.tsv", sep="\t", index_col=0)
    truth = truth.T.groupby(ancestry["region_continent"].to_series()).sum().T
    estimate = ancestry["continent_estimate"].to_pandas()
    assert len(estimate) == 96 + 3
    assert (estimate - truth).dropna().abs().sum(axis=1).mean() / 2 < 0.05


def test_result_files_agree_with_each_other(whole):
    folder = whole[0].workspace / "batches/whole"
    table = pd.read_csv(folder / "ancestry.tsv", sep="\t")
    stored = xr.open_zarr(folder / "ancestry.zarr")
    np.testing.assert_allclose(table["estimate"], stored["estimate"].values.ravel(), atol=1e-6)
    np.testing.assert_allclose(
        table["bootstrap_sd"],
        stored["bootstrap"].std("replicate", ddof=1).values.ravel(),
        atol=1e-5,
    )
    assert stored.sizes["replicate"] == 40
    assert ((table["low"] <= table["estimate"]) & (table["estimate"] <= table["high"])).all()
    provenance = json.loads((folder / "provenance.json").read_text())
    assert provenance["code_digest"] == CODE_DIGEST
    assert len(provenance["input_checksums"]) == 2 * 4 + 1
    assert {"ingest", "sample-qc", "kinship", "paint", "bootstrap"} <= provenance[
        "stage_seconds"
    ].keys()


def test_close_relatives_are_found_and_kept_apart(whole):
    lab, results = whole
    truth = pd.read_csv(lab.folder / "truth_relatives.tsv", sep="\t")
    close = truth[truth["relationship"].isin(["parent_child", "full_siblings"])]
    found = {frozenset(pair) for pair in results.relatives[["sample_id", "other_id"]].to_numpy()}
    assert len(close) > 3
    assert {frozenset(pair) for pair in close[["sample_id", "other_id"]].to_numpy()} <= found
    run = column(results, "run")
    in_batch = results.relatives[results.relatives["other_source"] == "batch"]
    assert all(run[a] != run[b] for a, b in in_batch[["sample_id", "other_id"]].to_numpy())


@pytest.mark.slow
def test_a_customer_in_the_panel_is_estimated_as_if_they_were_not(lab):
    member = lab.people(slice(0, 1), ["customer"], source="references/references.bed")
    plate = lab.plate("P", member)
    labels = pd.read_csv(lab.folder / "references/samples.tsv", sep="\t")
    labels[1:].to_csv(lab.home / "labels.tsv", sep="\t", index=False)
    source = {
        "genotypes": lab.folder / "references/references.bed",
        "samples": lab.home / "labels.tsv",
    }
    smaller = {"name": "smaller", "version": "1", "output": lab.home / "smaller", "refine": False}
    regions = lab.folder / "references/regions.tsv"
    api.build_panel(api.PanelSettings(sources=[source], regions=regions, **smaller))

    within = lab.submit("within", plate)
    outside = lab.submit("outside", {"name": "P"}, panel=lab.home / "smaller")
    assert column(within, "excluded_references") == {"customer": labels["sample_id"][0]}
    assert column(outside, "excluded_references") == {"customer": ""}
    # Painting's weights and the references' phase are learnt with everyone, so only `calibrated`
    # gives the very same ranges.
    np.testing.assert_allclose(
        within.ancestry["estimate"], outside.ancestry["estimate"], atol=0.001
    )
    within, outside = (
        lab.submit(panel.name, {"name": "P"}, panel=panel, estimate={"method": "calibrated"})
        for panel in (lab.panel, lab.home / "smaller")
    )
    xr.testing.assert_allclose(within.ancestry, outside.ancestry, atol=0.001)


def test_a_workspace_is_its_owners_alone(whole):
    modes = [path.stat().st_mode for path in (whole[0].workspace, *whole[0].workspace.rglob("*"))]
    assert not any(mode & (stat.S_IRWXG | stat.S_IRWXO) for mode in modes)


@pytest.mark.slow
def test_awkward_ids_stay_as_typed(lab):
    people = lab.people(range(len(AWKWARD_IDS)), AWKWARD_IDS)
    results = lab.submit("ids", lab.plate("=P", people, role="Customer"))
    assert results.samples["sample_id"].tolist() == AWKWARD_IDS
    assert results.ancestry["sample_id"].values.tolist() == AWKWARD_IDS
    assert len({page.casefold() for page in results.samples["page"]}) == len(AWKWARD_IDS)
    assert "\n'=1+1\t'=P\t" in (lab.workspace / "batches/ids/ancestry.tsv").read_text()
    assert api.sample_result(lab.workspace, "NA").regions["estimate"].sum() == pytest.approx(
        1, abs=1e-4
    )


@pytest.mark.slow
def test_a_failed_plate_spares_the_others_and_may_be_corrected(lab):
    good, bad = lab.plate("good", lab.people([0, 1])), lab.plate("bad", lab.people([2, 3]))
    whole_file = bad["genotypes"].read_bytes()
    bad["genotypes"].write_bytes(whole_file[:-10])
    plates = lab.submit("night", good, bad, good | {"name": "copy"}).plates.set_index("plate")
    assert plates["status"].to_dict() == {"good": "passed", "bad": "failed", "copy": "failed"}
    assert "bad.bed" in plates["reasons"]["bad"]
    assert api.batch_status(lab.workspace, "night").state == "partial"
    assert len(list((lab.workspace / "plates").iterdir())) == 1

    bad["genotypes"].write_bytes(whole_file)
    results = lab.submit("night", good, bad, lab.plate("copy", lab.people([4])))
    assert results.ancestry["plate"].values.tolist() == ["good", "good", "bad", "bad", "copy"]
    assert api.batch_status(lab.workspace, "night").state == "done"


def test_a_reader_that_raises_unforeseen_fails_only_its_plate(lab, monkeypatch):
    def read(source, manifest, **_):
        return {"good": api.read_genotypes}[source.stem](source)

    monkeypatch.setattr("pipeline.batch.ingest.read_genotypes", read)
    good, bad = lab.plate("good", lab.people([0, 1])), lab.plate("bad", lab.people([2, 3]))
    plates = lab.submit("night", good, bad).plates.set_index("plate")
    assert plates["status"].to_dict() == {"good": "passed", "bad": "failed"}
    assert "bad.bed: could not be read (KeyError" in plates["reasons"]["bad"]


def test_a_name_stands_for_its_inputs(lab):
    plate = lab.plate("P", lab.people([0, 1]))
    lab.submit("night", plate)
    written = (lab.workspace / "batches/night").stat().st_ino
    lab.submit("night", plate)
    for name, changed in [
        ("night", {"estimate": {"seed": 1}}),
        ("night", {"plates": [lab.plate("Q", lab.people([2])) | {"name": "P"}]}),
        ("NIGHT", {}),
    ]:
        with pytest.raises(UsageError, match="exists with other inputs"):
            lab.submit(name, plate, **changed)
    assert (lab.workspace / "batches/night").stat().st_ino == written


def test_a_missing_file_starts_nothing(lab):
    with pytest.raises(UsageError, match=r"absent\.bed"):
        lab.submit("night", {"name": "P", "genotypes": lab.home / "absent.bed"})
    assert not lab.workspace.exists()


def test_a_sample_that_did_not_converge_is_not_published(lab, monkeypatch):
    from pipeline.batch import fit as estimate

    def first_fails(*arguments, resample=estimate.resample):
        estimates = resample(*arguments)
        return replace(estimates, converged=np.arange(len(estimates.converged)) > 0)

    monkeypatch.setattr(estimate, "resample", first_fails)
    plate = lab.plate("P", lab.people([0, 1], ["A", "B"]))
    results = lab.submit("night", plate, estimate={"method": "calibrated"})
    assert column(results, "reasons") == {"A": "not_converged", "B": ""}
    assert results.ancestry["sample_id"].values.tolist() == ["B"]


@pytest.mark.parametrize("method", ["calibrated", "supervised"])
def test_a_batch_may_do_without_resamples(lab, method):
    settings = api.EstimateSettings(method=method, bootstrap=0)
    table = api.shares_table(api.estimate(lab.people([0, 1]), lab.panel, settings).ancestry)
    assert table["estimate"].sum() == pytest.approx(2, abs=1e-4)
    assert table["bootstrap_mean"].isna().all()


def test_a_sheets_plates_are_judged_apart(lab):
    people = lab.people(range(8))
    wrong = people.samples["sex"].map({"male": "F", "female": "M"})
    sheet = {"Sample_Plate": ["A"] * 4 + ["B"] * 4, "Gender": [*wrong[:3], *[""] * 5]}
    results = lab.submit("night", lab.plate("file", people, **sheet))
    assert results.plates[["plate", "status"]].to_numpy().tolist() == [
        ["A", "held"],
        ["B", "passed"],
    ]
    assert results.samples["status"].tolist() == ["review"] * 3 + ["held"] + ["estimated"] * 4


def test_a_batch_that_names_no_method_resumes_with_its_own(lab):
    plate = lab.plate("P1", lab.people([0, 1]))
    lab.submit("night", plate, estimate={"method": "calibrated"})
    assert set(lab.submit("night", plate).samples["method"]) == {"calibrated"}
    with pytest.raises(UsageError, match="other inputs or settings"):
        lab.submit("night", plate, estimate={"method": "painted"})
