"""Relatives across nights, through whole batches."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.genetic_map import centimorgans
from pipeline.genotypes.packed import unpack
from pipeline.relatedness.segments import Genome
from tests.command import command
from tests.lab import column
from tests.relatedness.pedigrees import breed, unlinked_haplotypes

pytestmark = pytest.mark.slow

NAMES = ["Gran", "Grandad", "Ann", "Bob", "Ann2", "Bob2", "Ann3", "Bob3", "Ann4", "Bob4"]
# The family's SNPs beyond the panel's are of no population, which QC must not hold against them.
LENIENT = {"qc": {"heterozygosity_excess": 1}}


@pytest.fixture(scope="module")
def family(simulated_lab):
    """A family on a dense array that includes the panel's SNPs, and its true segments."""
    rng = np.random.default_rng(0)
    founders = simulated_lab.people(range(10))
    founders = founders.at(np.flatnonzero(founders.variants["contig"].str.isdigit()))
    more = founders.variants.loc[founders.variants.index.repeat(24)]
    more = more.assign(position=more["position"] + rng.integers(1, 500_000, len(more)), id="")
    variants = pd.concat([founders.variants, more.assign(ref="A", alt="G")], ignore_index=True)
    calls = founders.calls.clip(0).T
    first = np.where(calls == 1, rng.integers(2, size=calls.shape), calls // 2)
    others = unlinked_haplotypes(rng.uniform(0.1, 0.9, len(more)), 20, rng)
    haplotypes = np.hstack([np.vstack([first, calls - first]).astype(np.int8), others])
    order = np.lexsort((variants["position"], variants["contig"].astype(int)))
    variants = variants.iloc[order].reset_index(drop=True)
    genome = Genome(variants["contig"].astype(int).to_numpy(), centimorgans(variants))
    bred = breed(haplotypes[:, order], genome, rng)
    samples = pd.DataFrame({"sample_id": NAMES, "sex": ""})
    return Genotypes(variants, samples, unpack(bred.bits, len(variants))), bred


def night(lab, family, name, names, **sheet):
    return lab.submit(name, lab.plate(name, family[0].named(names), **sheet), **LENIENT)


def test_a_family_over_two_nights_and_two_arrays(lab, family):
    genotypes, bred = family
    night(lab, family, "first", NAMES[::2])
    # Another array: most of the SNPs, on the other strand and with the alleles exchanged.
    later = genotypes.named(NAMES[1::2]).at(np.flatnonzero(np.arange(len(genotypes.variants)) % 9))
    other_strand = {"A": "T", "C": "G", "G": "C", "T": "A"}
    alleles = {a: later.variants[b].map(other_strand) for a, b in [("ref", "alt"), ("alt", "ref")]}
    calls = np.where(later.calls < 0, -1, 2 - later.calls).astype(np.int8)
    later = replace(later, variants=later.variants.assign(**alleles), calls=calls)
    results = lab.submit("second", lab.plate("second", later), **LENIENT)

    pairs = results.relatives.set_index(["sample_id", "other_id"])
    for one, other, name in [(3, 0, "parent_child"), (3, 2, "full_siblings"), (7, 6, "")]:
        pair = pairs.loc[NAMES[one], NAMES[other]]
        true = np.diff(bred.true_segments(one, other)[:, 1:]).sum()
        assert pair["shared_cm"] == pytest.approx(true, rel=0.02, abs=30)
        assert (pair["other_source"], pair["other_plate"]) == ("earlier", "first")
        assert pair["relationship"].startswith(name)
    assert ("Grandad", "Gran") not in pairs.index
    segments = results.shared_segments.groupby(["sample_id", "other_id"])
    np.testing.assert_allclose(segments["cm"].sum()[pairs.index], pairs["shared_cm"], rtol=1e-4)
    whole = segments.get_group(("Bob", "Gran")).query("chromosome == '1'")
    ends = later.variants.query("contig == '1'")["position"].agg(["min", "max"])
    np.testing.assert_allclose([whole["start"].min(), whole["end"].max()], ends, atol=1e6)
    assert "A family of" in (lab.workspace / "batches/second/report.html").read_text()

    printed = command("relatives", "Ann", "--workspace", lab.workspace, "--json")
    listed = pd.DataFrame(printed.json["relatives"])
    sources = dict(zip(listed["other_id"], listed["other_source"], strict=True))
    assert (sources["Gran"], sources["Bob"]) == ("batch", "later")
    page = lab.workspace / "batches/second" / column(results, "page")["Bob"]
    assert "Gran" not in page.read_text()

    api.decide(lab.workspace, "recollect", "Wrong tube", sample="Bob")
    api.forget(lab.workspace, "Bob2")
    assert not {"Bob", "Bob2"} & {*api.sample_relatives(lab.workspace, "Ann").relatives["other_id"]}
    assert not any(b"Bob2" in p.read_bytes() for p in lab.workspace.rglob("*") if p.is_file())


def test_a_missing_or_damaged_index_is_made_again_and_withdrawn_assays_take_no_part(lab, family):
    night(lab, family, "first", ["Gran", "Grandad"])
    api.decide(lab.workspace, "recollect", "Wrong tube", sample="Grandad")
    (index,) = lab.workspace.glob("plates/*/segments.bin")
    for name, damage in [("Ann", index.unlink), ("Bob", lambda: index.write_bytes(b"FPRT"))]:
        damage()
        found = set(night(lab, family, name, [name]).relatives["other_id"])
        assert ("Gran" in found, "Grandad" in found) == (True, False)
        assert not api.verify_workspace(lab.workspace).faults


def test_a_reported_parent_who_is_not_one_goes_to_review(lab, family):
    night(lab, family, "first", ["Gran", "Ann3"], mother=["", "Bob2"])
    names = ["Ann", "Bob", "Ann2", "Bob2", "Ann4"]
    results = night(lab, family, "second", names, Mother=["Gran", "Nobody", "Gran", "", "Ann3"])
    assert column(results, "reasons") == dict.fromkeys(names, "") | dict.fromkeys(
        ["Ann2", "Bob2"], "parent_mismatch"
    )
    api.decide(lab.workspace, "clear", "Adopted", sample="Ann2")
    assert column(api.resume(lab.workspace, "second"), "status")["Ann2"] == "estimated"


def test_many_copies_of_a_control_give_few_rows(lab):
    copies = lab.people([0] * 40, ids=[f"CONTROL-{n}" for n in range(40)])
    pairs = lab.submit("night", lab.plate("P", copies, role="control")).relatives
    assert len(pairs) <= 3 * 40
    assert {*pairs["sample_id"], *pairs["other_id"]} == set(copies.samples["sample_id"])
