"""Array performance over a workspace."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.genotypes.dataset import AUTOSOMES
from pipeline.panel.panel import open_panel
from pipeline.settings import load_settings

pytestmark = pytest.mark.slow

QUICK = {"estimate": {"method": "calibrated", "bootstrap": 0}}


def test_planted_faults_are_measured_and_a_panel_excludes_them(lab):
    first = lab.people(range(12))
    variants, ids = first.variants, list(first.samples["sample_id"])
    usable = variants["id"].isin(open_panel(lab.panel).variants["id"])
    usable &= (first.calls >= 0).all(axis=1) & (variants["ref"] + variants["alt"] == "AG")
    dead, erratic = np.flatnonzero(usable)[:2]
    first.calls[dead, :8] = -1
    # Four replicates, an ID on the wrong genome, a genome under a new ID, and an empty well.
    again = lab.people([0, 1, 2, 3, 20, 5, 6], [*ids[:5], "twin", ids[6]])
    on_autosomes = variants["contig"].isin(AUTOSOMES).to_numpy()
    # A second assay would not repeat the first one's gaps.
    again.calls[on_autosomes] = again.calls[on_autosomes].clip(0)
    again.calls[erratic] = (again.calls[erratic] + 1) % 3
    again.calls[:, 6] = -1
    swapped = replace(
        again,
        variants=variants.assign(ref=variants["alt"], alt=variants["ref"]),
        calls=np.where(again.calls < 0, again.calls, 2 - again.calls),
    )
    lab.submit("one", lab.plate("P1", first), **QUICK)
    lab.submit("two", lab.plate("P2", swapped), **QUICK)
    lab.submit("stored", {"name": "P1"}, **QUICK)

    result = api.evaluate_replicates(lab.workspace, output=lab.home / "out")
    assert result.pairs[["sample_id", "plate", "other_plate"]].to_numpy().tolist() == [
        [name, "P2", "P1"] for name in ids[:4]
    ]
    assert dict(result.poor_snps[["id", "reasons"]].to_numpy()) == {
        variants["id"][dead]: "call_rate",
        variants["id"][erratic]: "concordance",
    }
    autosomal = np.hstack([first.calls, again.calls[:, :6]])[on_autosomes]
    overall = result.summary.iloc[0]
    assert overall["snps"] == len(autosomal)
    assert overall["call_rate"] == pytest.approx((autosomal >= 0).mean())
    assert overall["concordance"] == pytest.approx(1 - 1 / overall["snps_compared"])
    assert result.estimates["pairs"].tolist() == [4, 4]
    one, two = (
        api.batch_results(lab.workspace, name).ancestry["estimate"].to_numpy()[:4]
        for name in ("one", "two")
    )
    largest = np.abs(one - two).sum(axis=1).max() / 2
    assert 0 < result.estimates["largest_difference"][0] == pytest.approx(largest)

    pairs = api.evaluate_replicates(lab.workspace, duplicates=True).pairs
    assert dict(pairs[["sample_id", "other_id"]].to_numpy()) == {
        **dict(zip(ids[:4], ids, strict=False)),
        "twin": ids[5],
    }

    settings = load_settings(lab.folder / "panel.yaml", api.PanelSettings)
    changes = {"output": lab.home / "next", "exclude_snps": str(lab.home / "out/poor_snps.txt")}
    labels = pd.read_csv(lab.folder / "references/samples.tsv", sep="\t")
    labels.groupby("region").head(3).to_csv(lab.home / "few.csv", index=False)
    few = settings.sources[0].model_copy(update={"samples": str(lab.home / "few.csv")})
    api.build_panel(settings.model_copy(update=changes | {"sources": (few,)}))
    old, new = (set(open_panel(path).variants["id"]) for path in (lab.panel, lab.home / "next"))
    assert old - new == set(result.poor_snps["id"])


def test_without_replicates_there_is_still_a_call_rate(night, tmp_path):
    result = api.evaluate_replicates(night.workspace, output=tmp_path)
    assert result.pairs.empty
    assert result.summary["call_rate"].min() > 0.98
    assert result.summary["concordance"].isna().all()
    assert len(pd.read_csv(tmp_path / "snps.tsv", sep="\t")) == 6_000


def test_a_mislabelled_plate_spoils_no_figure_before_or_after_its_correction(lab):
    people = lab.people(range(24))
    lab.submit("turned", lab.plate("P1", people, sex="male"), **QUICK)
    assert (people.samples["sex"] == "female").sum() > 5
    result = api.evaluate_replicates(lab.workspace)
    assert result.summary.set_index("contigs")["call_rate"]["Y"] > 0.98
    assert result.poor_snps.empty

    people.calls[:10] = -1  # Exported again, so it is another stored plate.
    lab.submit("corrected", lab.plate("P1", people), **QUICK)
    result = api.evaluate_replicates(lab.workspace)
    assert result.pairs.empty
    assert result.snps["assays"].max() == 24


def test_a_control_on_every_plate_pairs_with_its_last_assay(lab):
    people = lab.people(range(30))
    control = int(np.flatnonzero(people.samples["sex"] == "male")[0])
    others = [row for row in range(30) if row != control]
    plates = [lab.plate(f"P{n}", lab.people([control, others[n]])) for n in range(10)]
    lab.submit("many", *plates, **QUICK)
    result = api.evaluate_replicates(lab.workspace)
    assert len(result.pairs) == result.pairs["other_plate"].nunique() == 9
    assert set(result.snps["pairs"]) == {0, 9}
    assert result.snps["assays"].max() == 20
    assert result.summary["concordance"].tolist() == [1, 1, 1]
