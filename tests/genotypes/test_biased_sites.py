"""Files whose letters all match the panel, and whose A/T SNPs or choice of sites still mislead."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.genotypes.align import align
from pipeline.genotypes.variant_sites import without_own_sites
from pipeline.panel.panel import open_panel
from tests.ancestry.degraded import one_read, sequenced
from tests.panels import build, source, thousand_genomes


def repaired_by_letter(genotypes, share, people=slice(None)):
    """Turn a share of some people's A/T and C/G SNPs. Also flags all the SNPs of those kinds."""
    variants, calls = genotypes.variants, np.array(genotypes.calls)
    ambiguous = (variants["ref"] + variants["alt"]).isin(["AT", "TA", "CG", "GC"]).to_numpy()
    turned = ambiguous & (np.random.default_rng(0).random(len(calls)) < share)
    own = calls[turned, people]
    calls[turned, people] = np.where(own >= 0, 2 - own, own)
    return replace(genotypes, calls=calls), ambiguous


def variant_sites(genotypes):
    return genotypes.at(np.flatnonzero((genotypes.calls[:, :] > 0).any(axis=1)))


def common_sites(genotypes):
    """As `plink --maf 0.05` leaves them."""
    return genotypes.at(np.flatnonzero(abs(genotypes.calls[:, :].mean(axis=1) - 1) <= 0.9))


@pytest.mark.parametrize("share", [0.05, 0.5, 1])
def test_only_whoever_has_turned_snps_loses_the_ambiguous_ones(data, share):
    everyone = thousand_genomes(data)[0]
    frequencies, people = everyone.calls.mean(axis=1) / 2, everyone.select(slice(0, None, 125))
    file, ambiguous = repaired_by_letter(people, share, slice(7))
    aligned, clean = align(file, everyone.variants, frequencies), align(people, everyone.variants)
    assert (aligned.calls[ambiguous, :7] < 0).all()
    np.testing.assert_equal(aligned.calls[~ambiguous], clean.calls[~ambiguous])
    np.testing.assert_equal(aligned.calls[:, 7:], clean.calls[:, 7:])
    assert aligned.counts["strand_ambiguous"] == pytest.approx(ambiguous.sum() / 3, abs=5)


def test_a_panel_leaves_out_the_ambiguous_snps_of_such_a_source(data, tmp_path):
    everyone, labels = thousand_genomes(data)
    sources = []
    for region, share in (("GBR", 0), ("TSI", 0.5)):
        rows = np.flatnonzero(labels["region"] == region)[:12]
        people, ambiguous = repaired_by_letter(everyone.select(rows).at(np.arange(4000)), share)
        sources.append(source(tmp_path, region, people.variants, people.calls, labels.iloc[rows]))
    build(tmp_path / "panel", *sources, refine=False)
    kept = open_panel(tmp_path / "panel").variants
    assert len(kept) == pytest.approx(np.count_nonzero(~ambiguous), abs=20)


@pytest.mark.parametrize("people", [2, 8, 96])
def test_a_complete_file_is_left_alone(data, people):
    genotypes = thousand_genomes(data)[0].select(np.arange(people) * 26).load()
    same, alone = without_own_sites(genotypes)
    assert same is genotypes
    assert not alone.any()


@pytest.mark.parametrize(
    ("chosen", "people", "bias"), [(variant_sites, 8, 0.25), (common_sites, 20, 0.2)]
)
def test_nobody_has_too_many_rare_alleles_at_sites_chosen_on_them(data, chosen, people, bias):
    everyone, labels = thousand_genomes(data)
    home = np.flatnonzero(labels["region"] == "YRI")
    file = chosen(everyone.select(home[:people]).load())
    halves = home[people::2], home[people + 1 :: 2]
    choosing, expected = (everyone.calls[:, half].mean(axis=1, keepdims=True) for half in halves)
    mended, alone = without_own_sites(file)

    def excess(genotypes):
        calls = align(genotypes, everyone.variants).calls
        rare = (calls >= 0) & (choosing < 0.2)
        return (calls * rare).sum() / (expected * rare).sum() - 1

    assert excess(file) > bias
    assert abs(excess(mended)) < 0.08
    assert not alone.any()


def test_relatives_do_not_vouch_for_a_site(data):
    people = thousand_genomes(data)[0].select(np.array([0, 1, 2, 3, 4, 5, 5, 5])).load()
    assert without_own_sites(variant_sites(people))[1].tolist() == [False] * 5 + [True] * 3


def read_thinly(people, kind):
    """The people with single reads or likelihoods, and each site's reads of its rarer allele."""
    calls, rng = np.asarray(people.calls), np.random.default_rng(0)
    if kind == "single reads":
        calls = one_read(calls, people.variants, rng, 0.3)
        return replace(people, calls=calls), np.minimum(*((calls == g).sum(axis=1) for g in (0, 2)))
    phred = sequenced(calls, people.variants, rng, 2)
    reads = phred[:, :, ::2].sum(axis=1).min(axis=1) / 23
    return replace(people, calls=np.full_like(calls, -1), likelihoods=phred), reads


@pytest.mark.parametrize("kind", ["single reads", "likelihoods"])
@pytest.mark.parametrize("people", [3, 12, 96])
def test_a_complete_file_of_reads_is_left_alone(data, kind, people):
    file, _ = read_thinly(thousand_genomes(data)[0].select(np.arange(people) * 26).load(), kind)
    assert without_own_sites(file, np.ones(people, bool))[0] is file


@pytest.mark.parametrize(("kind", "least"), [("single reads", 1), ("likelihoods", 2.5)])
def test_sites_chosen_on_reads_give_nobody_too_many_rare_alleles(data, kind, least):
    everyone, labels = thousand_genomes(data)
    home = np.flatnonzero(labels["region"] == "YRI")
    people = everyone.select(home[:12]).load()
    whole, reads = read_thinly(people, kind)
    rows = np.flatnonzero(reads >= least)
    choosing, expected = (
        everyone.calls[rows][:, home[start::2]].mean(axis=1, keepdims=True) for start in (12, 13)
    )
    mended, alone = without_own_sites(file := whole.at(rows), np.ones(12, bool))

    def excess(genotypes):
        stated = genotypes.calls >= 0 if kind == "single reads" else genotypes.likelihoods.any(2)
        rare = stated & (choosing < 0.2)
        return (people.calls[rows] * rare).sum() / (expected * rare).sum() - 1

    assert excess(file) > 0.25
    assert abs(excess(mended)) < 0.1
    assert not alone.any()


@pytest.mark.parametrize("people", [4, 6, 16, 96])
@pytest.mark.parametrize("layout", ["major allele second", "common SNPs", "reads at common SNPs"])
def test_neither_allele_order_nor_a_list_of_common_snps_is_a_filter(data, layout, people):
    everyone = thousand_genomes(data)[0]
    file = everyone.select(1 + np.arange(people) * 26).load()
    if layout == "major allele second":
        minor = (file.calls.mean(axis=1, keepdims=True) < 1) & (file.calls >= 0)
        file = replace(file, calls=np.where(minor, 2 - file.calls, file.calls))
    else:
        file = file.at(np.flatnonzero(abs(everyone.calls[:, ::2].mean(axis=1) - 1) < 0.6))
    if reads := layout.startswith("reads"):
        file, _ = read_thinly(file, "single reads")
    assert without_own_sites(file, np.full(people, reads))[0] is file
