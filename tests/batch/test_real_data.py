import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.execution.settings import ClusterSettings
from tests.lab import Lab

pytestmark = pytest.mark.slow


def lab_with_panel(home, genotypes, samples):
    source = {"genotypes": genotypes, "samples": samples}
    panel = {"name": "real", "version": "1", "output": home / "panels/world", "refine": False}
    api.build_panel(api.PanelSettings(sources=[source], **panel))
    return Lab(home, home)


@pytest.fixture(scope="module")
def thousand_genomes(data, tmp_path_factory):
    sources = data / "1kg/1kg.bed", data / "accuracy/panel_samples.tsv"
    lab = lab_with_panel(tmp_path_factory.mktemp("1kg"), *sources)
    return lab, lab.submit("single", {"name": "single", "genotypes": data / "accuracy/single.bed"})


def test_held_out_people_get_their_own_continent(data, thousand_genomes):
    ancestry = thousand_genomes[1].ancestry.swap_dims(sample="sample_id")
    home = pd.read_csv(data / "1kg/samples.tsv", sep="\t", index_col=0)["continent"]
    shares = ancestry["continent_estimate"].to_pandas()
    assert len(shares) == 96
    assert all(shares.loc[person, home[person]] > 0.5 for person in shares.index)


@pytest.mark.parametrize(("run_size", "workers"), [(1, 1), (37, 2)])
def test_a_result_does_not_depend_on_company_position_or_workers(
    data, thousand_genomes, tmp_path, run_size, workers
):
    lab, together = thousand_genomes
    lab = Lab(lab.folder, tmp_path)
    shuffled = np.random.default_rng(1).permutation(96)
    people = api.read_genotypes(data / "accuracy/single.bed").load()
    plates = [
        lab.plate(f"P{n}", people.select(rows))
        for n, rows in enumerate(np.split(shuffled, [1, 40]))
    ]
    settings = {"estimate": {"run_size": run_size}, "cluster": ClusterSettings(workers=workers)}
    apart = lab.submit("apart", *plates, **settings).ancestry
    for name in ("estimate", "low", "high", "continent_low", "continent_high", "bootstrap"):
        np.testing.assert_allclose(apart[name], together.ancestry[name][shuffled], atol=0.001)


@pytest.mark.parametrize("name", ["hapmap2_trios", "admixed_families"])
def test_every_parent_child_pair_and_duplicate_is_found_and_separated(data, tmp_path, name):
    genotypes = data / f"families/{name}.bed"
    people = pd.read_csv(data / f"families/{name}_samples.tsv", sep="\t", dtype=str)
    founders = people[(people["father"] == "0") & (people["mother"] == "0")]
    founders[::2].to_csv(tmp_path / "founders.tsv", sep="\t", index=False)
    lab = lab_with_panel(tmp_path, genotypes, tmp_path / "founders.tsv")
    results = lab.submit("families", {"name": name, "genotypes": genotypes}, qc={"call_rate": 0.8})

    kin = people.melt(
        "sample_id", people.columns.intersection(["father", "mother", "duplicate_of"])
    )
    expected = {
        frozenset(p) for p in kin[kin["value"].isin(people["sample_id"])].to_numpy()[:, ::2]
    }
    in_batch = results.relatives[results.relatives["other_source"] == "batch"]
    found = {frozenset(pair) for pair in in_batch[["sample_id", "other_id"]].to_numpy()}
    assert len(expected) > 60
    assert expected <= found
    run = results.samples.set_index("sample_id")["run"].dropna()
    assert len(run) > 0.8 * len(people)
    assert all(run[list(pair)].is_unique for pair in found if pair <= set(run.index))


def test_people_on_another_build_are_recognised_in_the_panel(data, tmp_path):
    sources = (data / f"builds/1kg_phase1_grch37{ending}" for ending in (".bed", "_samples.tsv"))
    lab = lab_with_panel(tmp_path, *sources)
    plate = {"name": "hapmap3", "genotypes": data / "builds/hapmap3_ncbi36.bed"}
    results = lab.submit("hapmap3", plate, estimate={"method": "calibrated"})
    samples = results.samples.set_index("sample_id")
    people = pd.read_csv(data / "builds/hapmap3_ncbi36_samples.tsv", sep="\t", index_col=0)
    outside = (samples["reasons"] == "outside_panel").groupby(people["region"]).mean()
    # The panel has no South Asians, and the Luhya are its nearest people to the Maasai.
    assert outside["GIH"] > 0.95, outside
    represented = samples[~people["region"].isin(["GIH", "MKK"])]
    assert (represented["status"] == "estimated").mean() > 0.99, outside
    members = samples[people["in_1kg_phase1"] & (samples["status"] == "estimated")]
    assert all(name in left.split(";") for name, left in members["excluded_references"].items())
