"""Poor calls, ancient DNA and low coverage, through the command, on real people."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from pipeline import api
from pipeline.ancestry.assays import transitions
from pipeline.results import read_results
from tests.ancestry.degraded import miscalled, one_read, sequenced
from tests.batch.test_real_data import lab_with_panel
from tests.command import command
from tests.lab import Lab, column
from tests.relatedness.libraries import family

pytestmark = pytest.mark.slow

PEOPLE = 4


@pytest.fixture(scope="module")
def real(data, tmp_path_factory):
    """A lab with a panel of six regions, and people of those regions who are not in it."""
    home = tmp_path_factory.mktemp("ancient")
    labels = pd.read_csv(data / "accuracy/panel_samples.tsv", sep="\t")
    labels = labels[labels["region"].isin(["GBR", "TSI", "YRI", "LWK", "CHB", "JPT"])]
    labels.to_csv(home / "labels.tsv", sep="\t", index=False)
    lab = lab_with_panel(home, data / "1kg/1kg.bed", home / "labels.tsv")
    people = api.read_genotypes(data / "accuracy/single.bed").load()
    region = pd.read_csv(data / "1kg/samples.tsv", sep="\t", index_col=0)["region"]
    region = people.samples["sample_id"].map(region)
    return lab, {name: people.select(np.flatnonzero(region == name)) for name in labels["region"]}


def named(people, calls, ids):
    return replace(people, calls=calls, samples=pd.DataFrame({"sample_id": list(ids), "sex": ""}))


def sequencing_plate(path, people, ids, cells, keys):
    sites = people.variants[["contig", "position", "id", "ref", "alt"]].astype(str).to_numpy()
    header = "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *ids])
    rows = (
        "\t".join([*site, ".", ".", ".", keys, *own])
        for site, own in zip(sites, cells, strict=True)
    )
    path.write_text("\n".join(["##fileformat=VCFv4.3", header, *rows, ""]))
    return {"name": path.stem, "genotypes": path}


def joined(values):
    """Three values a call as VCF cells."""
    first, second, third = np.moveaxis(values.astype(str).astype(object), 2, 0)
    return first + "," + second + "," + third


def submit(lab, name, *plates, **more):
    settings = {"name": name, "panel": lab.panel, "workspace": lab.workspace, "plates": plates}
    (path := lab.home / f"{name}.yaml").write_text(json.dumps(settings | more, default=str))
    command("submit", path)
    return read_results(lab.workspace / "batches" / name)


@pytest.mark.parametrize("method", ["painted", "calibrated"])
def test_poor_calls_give_the_persons_own_continent(real, tmp_path, method):
    lab, regions = Lab(real[0].folder, tmp_path), real[1]
    rng, people = np.random.default_rng(0), regions["GBR"]
    variants = people.variants

    def three(nth):
        """Each case has people of its own, so that none is a duplicate."""
        names = ("GBR", "YRI", "CHB") if nth < PEOPLE else ("TSI", "LWK", "JPT")
        return np.column_stack([regions[name].calls[:, nth % PEOPLE] for name in names])

    def ids(case):
        return [f"{case}-{continent}" for continent in ("EUR", "AFR", "EAS")]

    def ancient(case, calls):
        return lab.plate(case, named(people, calls, ids(case)), role="ancient")

    no_reads = rng.random((len(variants), 3)) < 0.25
    called = np.array(["0/0", "0/1", "1/1"], object)[three(4)] + ":30:99"
    plates = [
        lab.plate("errors", named(people, miscalled(three(0), 0.01, rng), ids("errors"))),
        ancient("damaged", one_read(three(1), variants, rng, 0.3, 0.05)),
        ancient("sparse", one_read(three(2), variants, rng, 0.95, 0.1)),
        sequencing_plate(
            tmp_path / "reads.vcf",
            people,
            ids("reads"),
            joined(sequenced(three(3), variants, rng, 0.5)),
            "PL",
        ),
        sequencing_plate(
            tmp_path / "depth.vcf",
            people,
            ids("depth"),
            np.where(no_reads, "0/0:0:0", called),
            "GT:DP:GQ",
        ),
        ancient("trace", one_read(three(5), variants, rng, 0.995)),
        ancient(
            "noise",
            np.where(
                rng.random((len(variants), 3)) < 0.02,
                2 * rng.integers(2, size=(len(variants), 3)),
                -1,
            ).astype(np.int8),
        ),
    ]
    results = submit(lab, "night", *plates, estimate={"method": method})

    samples = results.samples.set_index("plate")
    assert set(samples["reasons"]["trace"]) == {"too_few_snps"}
    assert set(samples["reasons"]["noise"]) == {"poor_fit"}
    assert (samples.drop(["trace", "noise"])["status"] == "estimated").all()
    assert samples["error_rate"]["errors"].between(0.004, 0.015).all()
    assert samples["damage"]["damaged"].between(0.04, 0.06).all()
    assert set(samples.index[samples["low_coverage"]]) == {"reads"}
    assert samples["call_rate"]["reads"].between(0.38, 0.41).all()

    ancestry = results.ancestry.swap_dims(sample="sample_id")
    for name in ancestry["sample_id"].to_numpy():
        own = ancestry.sel(sample_id=name, continent=name[-3:])
        assert own["continent_estimate"] > (0.85 if name.startswith("sparse") else 0.96), name
        assert own["continent_high"] > 0.99, name
    widths = (ancestry["continent_high"] - ancestry["continent_low"]).max("continent")
    by_case = widths.groupby("plate").mean()
    assert by_case.sel(plate="sparse") > 1.5 * by_case.sel(plate="damaged")


def test_the_prior_is_taken_out_of_imputed_genotypes(real, tmp_path):
    lab, regions = Lab(real[0].folder, tmp_path), real[1]
    rng, people = np.random.default_rng(0), regions["YRI"]
    everyone = np.hstack([group.calls for group in regions.values()])
    prior = ((everyone.sum(axis=1) + 0.5) / (2 * everyone.shape[1] + 1))[:, None, None]
    prior = binom.pmf(np.arange(3), 2, prior)

    def posterior(person, depth, prior=prior):
        phred = sequenced(people.calls[:, [person]], people.variants, rng, depth)
        chances = 10 ** (phred / -10) * prior
        return chances / chances.sum(axis=2, keepdims=True)

    cells = {
        "probabilities": (joined(posterior(0, 3).round(3)), "GP"),
        "dosages": ((posterior(1, 4) @ np.arange(3)).round(3).astype(str), "DS"),
        "flat": (joined(posterior(2, 1, prior=1).round(3)), "GP"),
        "guessed": ((posterior(3, 0.3) @ np.arange(3)).round(3).astype(str), "DS"),
    }
    plates = [
        sequencing_plate(tmp_path / f"{n}.vcf", people, [n], *own) for n, own in cells.items()
    ]
    results = submit(lab, "night", *plates, estimate={"method": "calibrated"})
    samples = results.samples.set_index("sample_id")
    assert samples["status"].tolist() == ["estimated"] * 3 + ["review"]
    assert "imputation's allele frequencies" in samples["note"]["guessed"]
    assert samples["imputation_r2"].notna().tolist() == [True, True, False, True]
    assert (results.ancestry["continent_estimate"].sel(continent="AFR") > 0.96).all()


def test_genotypes_called_from_few_reads_are_libraries_too(real, tmp_path):
    lab, regions = Lab(real[0].folder, tmp_path), real[1]
    rng, people = np.random.default_rng(0), regions["GBR"]

    def plate(name, ids, who, depth, **sheet):
        phred = sequenced(people.calls[:, who], people.variants, rng, depth, 0.03)
        calls = np.where(phred.any(axis=2), phred.argmin(axis=2), -1).astype(np.int8)
        return lab.plate(name, named(people, calls, ids), **sheet)

    cave, quick = {"role": "ancient", "study": "cave"}, {"estimate": {"method": "calibrated"}}
    submit(lab, "first", plate("A", ["tooth", "skull"], [0, 1], 0.5, **cave), **quick)
    second = plate("B", ["petrous"], [0], 1.5, **cave), plate("C", ["living"], [2], 1.5)
    results = submit(lab, "second", *second, **quick)
    assert column(results, "pseudo_haploid") == {"petrous": True, "living": False}
    assert column(results, "panel_fit")["petrous"] == "inside"
    assert column(results, "status") == {"petrous": "estimated", "living": "recollect"}
    pairs = results.relatives[["sample_id", "other_id", "relationship"]]
    assert pairs.to_numpy().tolist() == [["petrous", "tooth", "duplicate"]]


def test_contamination_is_told_from_damage_noise_and_ancestry(real, tmp_path):
    lab, regions = Lab(real[0].folder, tmp_path), real[1]
    rng, people = np.random.default_rng(0), regions["CHB"]
    variants, (own, other, third, fourth) = people.variants, people.calls[:, :PEOPLE].T
    intact = (transitions(variants) != 0) & (own == 1 - transitions(variants))
    few = rng.random(len(variants)) < 0.03
    african, european = regions["YRI"].calls[:, 0], regions["GBR"].calls[:, 0]
    with_european = np.where(rng.random(len(variants)) < 0.25, european, african)
    wells = {
        "damaged": np.where(intact & (rng.random(len(own)) < 0.3), 1, own),
        "two": np.where((other != third) & (rng.random(len(own)) < 0.5), 1, other),
        "mixed": one_read(with_european[:, None], variants, rng, 0.3)[:, 0],
        "human": one_read(fourth[:, None], variants, rng, 0.97)[:, 0],
        "noise": np.where(few, 2 * rng.integers(2, size=len(few)), -1),
    }
    calls = np.column_stack([*wells.values()]).astype(np.int8)
    roles = ["ancient"] * 3 + ["extraction_blank"] * 2
    plate = lab.plate("A", named(people, calls, wells), role=roles, study="cave")
    results = submit(lab, "night", plate, estimate={"method": "calibrated"})
    assert column(results, "reasons") == {
        "damaged": "",
        "two": "heterozygosity",
        "mixed": "",
        "human": "human_blank",
        "noise": "",
    }
    assert results.authenticity["extraction_blank_positives"].tolist() == [1]
    mixed = results.ancestry.swap_dims(sample="sample_id").sel(sample_id="mixed")
    assert not mixed["continent_low"].any()
    assert mixed["continent_high"].sel(continent="AFR") == 1


def test_contaminated_reads_are_not_a_child_of_two_continents(real, tmp_path):
    lab, regions = Lab(real[0].folder, tmp_path), real[1]
    rng, people = np.random.default_rng(0), regions["CHB"]
    asian, african = people.calls[:, :2], regions["YRI"].calls[:, :2]
    child = sum(rng.binomial(1, parent[:, 0].clip(0) / 2) for parent in (asian, african))
    calls = np.column_stack([child, 0.8 * asian[:, 1] + 0.2 * african[:, 1]])
    cells = joined(sequenced(calls, people.variants, rng, 4))
    plate = sequencing_plate(tmp_path / "reads.vcf", people, ["child", "two"], cells, "PL")
    results = submit(lab, "night", plate, estimate={"method": "calibrated"})
    assert column(results, "status") == {"child": "estimated", "two": "recollect"}


def test_libraries_are_linked_across_plates_and_nights(real, tmp_path):
    lab, regions = Lab(real[0].folder, tmp_path), real[1]
    rng, people = np.random.default_rng(0), regions["GBR"]
    mother, father, son, *_ = family(people.calls[:, :3], people.variants, rng).T
    stranger, other = regions["TSI"].calls[:, :2].T

    def plate(name, study, **genomes):
        reads = one_read(np.column_stack([*genomes.values()]), people.variants, rng, 0.5, 0.04)
        return lab.plate(
            name, named(people, reads, genomes), role="ancient", study=study, positive="yes"
        )

    submit(lab, "first", plate("A", "cave", tooth=mother, skull=father, rib=stranger))
    phred = sequenced(mother[:, None], people.variants, rng, 1)
    results = submit(
        lab,
        "second",
        plate("B", "cave", petrous=mother, child=son, rib=other),
        plate("C", "cave", molar=son),
        sequencing_plate(tmp_path / "D.vcf", people, ["visitor"], joined(phred), "PL"),
    )
    pairs = results.relatives.set_index(["sample_id", "other_id", "other_source"])["relationship"]
    assert set(pairs.index[pairs == "duplicate"]) == {
        ("petrous", "tooth", "earlier"),
        ("child", "molar", "batch"),
        ("petrous", "visitor", "batch"),
        ("visitor", "tooth", "earlier"),
    }
    assert (
        pairs["child", "skull", "earlier"] == pairs["petrous", "child", "batch"] == "first_degree"
    )
    assert "rib" not in {*results.relatives["sample_id"], *results.relatives["other_id"]}
    # One study's libraries of one person are expected. A match outside it is not.
    assert column(results, "reasons") == {
        "petrous": "duplicate",
        "child": "",
        "rib": "identity_conflict",
        "molar": "",
        "visitor": "duplicate",
    }
    assert set(results.samples["duplicate_check"]) == {"checked"}
