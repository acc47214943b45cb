"""Refinement of real people, with planted faults."""

import numpy as np
import pandas as pd
import pytest

from pipeline.ancestry.estimate import fit, leave_one_out, resample
from pipeline.genotypes.align import align
from pipeline.genotypes.packed import unpack
from pipeline.genotypes.read import read_genotypes
from pipeline.panel.loaded import LoadedPanel
from pipeline.panel.panel import open_panel, region_numbers
from pipeline.panel.record import read_record
from tests.panels import build, real_calls, run_plink, source, thousand_genomes

pytestmark = pytest.mark.slow

WRONG_LABELS = {"FIN": "TSI", "JPT": "CDX", "LWK": "YRI", "YRI": "GBR", "CEU": "JPT"}
CLOSE_AND_DISTINCT = ["GBR", "CEU", "FIN", "TSI", "JPT", "CDX", "LWK", "YRI"]


def plant(data, regions, size, faults):
    """Calls and labels of candidates. `fault` names what was planted, and `kin` a relative."""
    genotypes, everyone = thousand_genomes(data)
    references = pd.read_csv(data / "accuracy/panel_samples.tsv", sep="\t")["sample_id"]
    labels = everyone[everyone["region"].isin(regions) & everyone["sample_id"].isin(references)]
    labels = labels.groupby("region").head(size).assign(fault="", kin="")
    calls, labels = genotypes.calls[:, labels.index], labels.reset_index(drop=True)
    rows, rng = labels.groupby("region").indices, np.random.default_rng(0)
    for truth, label in WRONG_LABELS.items():
        continent = labels["continent"][rows[label][-1]]
        labels.loc[rows[truth][:faults], ["region", "continent", "fault"]] = (
            label,
            continent,
            "label",
        )

    def gamete(row):
        return rng.binomial(1, calls[:, row] / 2)

    for region in regions[:: 1 if faults > 1 else 4]:
        parent, child, twin, copy = rows[region][faults : faults + 4]
        calls[:, child], calls[:, copy] = gamete(parent) + gamete(child), calls[:, twin]
        labels.loc[[child, copy], "kin"] = labels["sample_id"][[parent, twin]].to_numpy()
        labels.loc[[parent, child, twin, copy], "fault"] = "relative"
    return calls, labels


def check_planted(labels, samples):
    status = samples.set_index("sample_id")["status"] == "kept"
    kept = labels["sample_id"].map(status)
    assert not kept[labels["fault"] == "label"].any()
    assert not (kept & labels["kin"].map(status).eq(True)).any()
    assert kept[labels["fault"] == "relative"].mean() >= 0.45
    assert kept[labels["fault"] == ""].mean() >= 0.95
    assert (samples["explanation"][samples["status"] == "removed"] != "").all()


@pytest.fixture(scope="module")
def refined(data, tmp_path_factory, lean_builds):
    folder, variants = tmp_path_factory.mktemp("refined"), thousand_genomes(data)[0].variants
    calls, labels = plant(data, CLOSE_AND_DISTINCT, 25, faults=1)
    rows = labels.groupby("region").indices
    special = {"patchy": rows["TSI"][-1], "favoured": rows["YRI"][-1], "swapped": rows["FIN"][5]}
    special["haploid"] = rows["TSI"][-2]
    calls[:, special["haploid"]] &= 2
    calls[::10, special["patchy"]] = -1
    calls[:, special["favoured"]] = real_calls(data, "GIH")[:, 0]
    calls[:, special["swapped"]] = calls[:, rows["LWK"][-1]]
    labels.loc[list(special.values()), "fault"] = list(special)
    calls[100:103, ::5], calls[200:204] = -1, 1
    ids = labels.set_index("fault")["sample_id"]
    build(folder / "panel", source(folder, "all", variants, calls, labels), keep=[ids["favoured"]])
    return labels, open_panel(folder / "panel"), read_record(folder / "panel")


def test_planted_faults_go_and_sound_candidates_stay(refined):
    labels, _, record = refined
    check_planted(labels, record.samples)
    outcome = record.samples.merge(labels[["sample_id", "fault"]]).set_index("fault")
    assert outcome["reasons"]["patchy"] == "call_rate"
    assert outcome["reasons"]["haploid"] == "pseudo_haploid"
    assert outcome["reasons"]["swapped"] == "relative"
    assert outcome["status"]["favoured"] == "kept"
    assert outcome["explanation"]["favoured"].startswith("Kept by the keep list")


def test_failing_snps_go_and_the_steps_add_up(data, refined):
    labels, panel, record = refined
    variants = thousand_genomes(data)[0].variants
    failing = variants.iloc[[100, 101, 102, 200, 201, 202, 203]]
    assert panel.variants.merge(failing).empty
    steps = record.steps.set_index("step")
    assert steps["snps_removed"]["SNP call rate"] == 3
    left = steps[["samples_left", "snps_left"]].to_numpy()
    assert left[0].tolist() == [len(labels), len(variants)]
    assert left[-1].tolist() == [len(panel.samples), len(panel.variants)]


def test_the_record_holds_the_evidence(refined):
    _, panel, record = refined
    reasons = record.samples.groupby("reasons")["sample_id"].agg(set)
    related = record.ibd_pairs[record.ibd_pairs["related"]]
    assert reasons["relative"] <= {*related["sample_id"], *related["other_id"]}
    assert reasons["pca_outlier"] <= set(record.pca["sample_id"][record.pca["outlier"]])
    assert set(record.pca["level"]) == {"global", "continent", "region"}
    after = record.leave_one_out.query("stage == 'after'").groupby("sample_id")["share"].sum()
    assert set(after.index) == set(panel.samples["sample_id"])
    assert after.between(0.99, 1.001).all()
    assert {"CEU", "GBR"} in [
        set(pair) for pair in record.advice[["region", "other_region"]].values
    ]


def test_leave_one_out_alone_removes_wrong_labels_and_equals_rebuilding(data, tmp_path):
    calls, labels = plant(data, CLOSE_AND_DISTINCT, 25, faults=1)
    variants = thousand_genomes(data)[0].variants
    entry = source(tmp_path, "all", variants, calls, labels)
    build(tmp_path / "panel", entry, qc={"pca_deviations": 1e9})
    panel, record = open_panel(tmp_path / "panel"), read_record(tmp_path / "panel")
    check_planted(labels, record.samples)
    shares = record.leave_one_out.pivot_table("share", ["stage", "sample_id"], "estimated_region")
    shares = shares.reindex(columns=panel.regions["region"]).fillna(0)
    assert len(shares.loc["before"]) >= len(shares.loc["after"]) + len(WRONG_LABELS)

    # The most mixed estimate is the most sensitive one.
    person = shares.loc["after"].max(axis=1).idxmin()
    others = (panel.samples["sample_id"] != person).to_numpy()
    thinned = panel.variants.iloc[panel.thinning.usual]
    calls = unpack(panel.thinned_bits, len(thinned))
    rest = labels.merge(panel.samples[others][["sample_id"]])
    build(
        tmp_path / "rebuilt",
        source(tmp_path, "rest", thinned, calls[:, others], rest),
        refine=False,
    )
    expected = estimates(open_panel(tmp_path / "rebuilt"), calls[:, ~others])[0]
    own = calls[:, ~others], panel.sample_region[~others]
    np.testing.assert_allclose(
        leave_one_out(*own, LoadedPanel(panel).thinned)[0], expected, atol=0.005
    )
    # The build fits a region's sources apart, whereas `calibrated` pools them.
    np.testing.assert_allclose(shares.loc["after", person], expected, atol=0.03)


def estimates(panel, calls):
    return resample(
        fit(calls[panel.thinning.usual], LoadedPanel(panel).thinned), 0
    ).regions.estimate


def shared_source(data, name):
    return {"genotypes": data / f"{name}.bed", "samples": data / f"{name}_samples.tsv"}


@pytest.mark.parametrize("name", ["hapmap2_trios", "admixed_families"])
def test_no_real_parent_stays_with_their_child(data, tmp_path, name):
    build(tmp_path / "panel", entry := shared_source(data, f"families/{name}"))
    kept = set(open_panel(tmp_path / "panel").samples["sample_id"])
    table = pd.read_csv(entry["samples"], sep="\t").set_index("sample_id")
    kin = table.filter(["father", "mother", "duplicate_of"])
    assert not kin[kin.index.isin(kept)].isin(kept).any(axis=None)
    assert len(kept) >= 0.85 * (~kin.isin(set(table.index)).any(axis=1)).sum()


def test_regions_of_five_people_make_a_panel(data, tmp_path):
    labels = pd.read_csv(data / "accuracy/panel_samples.tsv", sep="\t").groupby("region").head(5)
    labels.to_csv(tmp_path / "five.csv", index=False)
    entry = {"genotypes": data / "1kg/1kg.bed", "samples": tmp_path / "five.csv"}
    summary = build(tmp_path / "panel", entry)
    assert summary.references >= 100
    assert summary.snps > 15_000


@pytest.fixture(scope="module")
def full_size(data, tmp_path_factory):
    """All 1,989 references of 21 regions, with faults: the labels, and the two panels' folder."""
    folder = tmp_path_factory.mktemp("full")
    regions = pd.read_csv(data / "accuracy/panel_samples.tsv", sep="\t")["region"].unique()
    calls, labels = plant(data, regions, 200, faults=5)
    entry = source(folder, "all", thousand_genomes(data)[0].variants, calls, labels)
    build(folder / "refined", entry, cluster={})
    build(folder / "plain", entry, refine=False)
    return labels, folder


def test_planted_faults_go_at_full_size(full_size):
    labels, folder = full_size
    samples = read_record(folder / "refined").samples
    check_planted(labels, samples)
    sound = samples[(labels["fault"] == "").to_numpy()]
    lost = sound["status"] == "removed"
    close = lost[sound["region"].isin(["GBR", "CEU"])].mean()
    assert close <= 0.05, f"Sound candidates removed: {lost.mean():.1%}; of GBR and CEU {close:.1%}"


def test_refinement_does_not_harm_held_out_accuracy(data, full_size):
    truth = pd.read_csv(data / "accuracy/truth.tsv", sep="\t", index_col="sample_id")

    def error(panel, name):
        people = read_genotypes(data / f"accuracy/{name}.bed")
        found = estimates(panel, align(people, panel.variants).calls)
        true = truth.loc[people.samples["sample_id"], panel.regions["region"]].to_numpy()
        return abs(found - true).sum(axis=1).mean() / 2

    plain, refined = (open_panel(full_size[1] / name) for name in ("plain", "refined"))
    for name in ("single", "mixed"):
        before, after = error(plain, name), error(refined, name)
        assert after <= before, (
            f"Mis-assigned ancestry, {name}: {before:.3f} unrefined, {after:.3f} refined"
        )


def test_less_linkage_is_left_than_plink_leaves(full_size, program, tmp_path):
    plain, refined = (open_panel(full_size[1] / name) for name in ("plain", "refined"))
    people = plain.samples["sample_id"].isin(refined.samples["sample_id"]).to_numpy()
    calls = unpack(plain.bits[people], len(plain.variants))
    region = region_numbers(plain.samples[people], plain.regions)
    run_plink(program("plink2"), tmp_path, plain.variants, calls, "--indep-pairwise", 50, 5, 0.2)
    theirs = calls[np.loadtxt(tmp_path / "out.prune.in", int)]
    ours = unpack(refined.thinned_bits, len(refined.thinning.usual))

    def linkage(members):
        """Mean r-squared with the next ten SNPs, and the share of such pairs above 0.5."""
        varying = members[members.std(axis=1) > 0]
        z = (varying - varying.mean(axis=1, keepdims=True)) / varying.std(axis=1, keepdims=True)
        r_squared = np.concatenate([(z[n:] * z[:-n]).mean(axis=1) ** 2 for n in range(1, 11)])
        return r_squared.mean(), (r_squared > 0.5).mean()

    left = np.array([[linkage(x[:, region == n]) for n in range(21)] for x in (ours, theirs)])
    assert (left[0] <= left[1]).all(), (
        f"Ours, plink2: SNPs {len(ours)}, {len(theirs)}; linkage {left.mean(axis=1).round(4)}"
    )
