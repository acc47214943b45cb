from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pipeline.genotypes.align import TWO_PEOPLE, align, overlap_floor, usable_variants
from pipeline.genotypes.read import read_genotypes
from tests.genotypes import writers
from tests.genotypes.people import (
    ambiguous,
    at_rows,
    edited,
    flipped,
    make_people,
    swapped,
    without_ambiguous,
)
from tests.reference import alignment

FATES = ("matched", "strand_ambiguous", "allele_mismatch", "absent")


@settings(max_examples=6)
@given(st.integers(0, 2**32), st.sampled_from([0, 0.0005, 0.003, 0.5, 1]))
def test_agrees_with_the_obvious_twin(seed, flips):
    rng, truth = np.random.default_rng(seed), make_people(2000, ("a", "b", "c"), seed)
    plate = at_rows(truth, np.r_[rng.permutation(2000)[:1800], rng.integers(0, 2000, 300)])
    plate = swapped(flipped(plate, rng.random(2100) < flips), rng.random(2100) < 0.5)
    plate.calls[1800:] = rng.integers(-2, 3, (300, 3))
    odd = rng.choice(["", "AT", "A", "C"], 2100, p=[0.8, 0.19, 0.005, 0.005])
    alt = plate.variants["alt"].mask((rng.random(2100) < 0.1) & (odd != plate.variants["ref"]), odd)
    plate = edited(plate, alt=alt)

    aligned = align(plate, truth.variants)

    assert_array_equal(aligned.calls, alignment.align(plate, truth.variants))
    assert sum(aligned.counts[fate] for fate in FATES) == 2000


@pytest.mark.parametrize(
    ("unambiguous", "flips", "used"), [(1000, 1, True), (1000, 2, False), (999, 0, False)]
)
def test_ambiguous_snps_need_an_established_strand(people, unambiguous, flips, used):
    either = ambiguous(people.variants)
    plate = at_rows(people, np.r_[np.flatnonzero(~either)[:unambiguous], np.flatnonzero(either)])
    counts = align(flipped(plate, np.arange(len(plate.calls)) < flips), people.variants).counts
    assert counts["flipped"] == flips
    assert counts["strand_ambiguous"] == (0 if used else either.sum())
    assert counts["matched"] == unambiguous + used * either.sum()


def test_letters_that_fit_neither_strand_drop_the_snp(people):
    target = people.variants[1:4].assign(ref="A", alt="G")
    plate = edited(at_rows(people, [1, 2, 3]), ref="A", alt=["G", "C", "AG"])
    aligned = align(plate, target)
    assert_array_equal(aligned.calls, [people.calls[1], [-1] * 7, [-1] * 7])
    assert aligned.counts["allele_mismatch"] == 2


def spelled_places(variants):
    return variants["contig"] + ":" + variants["position"].astype(str) + ":" + variants["ref"]


@pytest.mark.parametrize(
    "columns",
    [
        lambda v: {"id": ""},
        lambda v: {"contig": "0", "position": 0},
        lambda v: {"id": spelled_places(v)},
        lambda v: {"id": "chr" + spelled_places(v), "contig": "0", "position": 0},
        lambda v: {"id": "GSA-" + v["id"] + "_ilmndup1", "position": 0},
        lambda v: {"id": v["id"].where(v.index % 2 == 0, "rs99" + v["id"].str[2:])},
        lambda v: {"position": v["position"] + 12_345},
    ],
    ids=["no IDs", "no places", "place IDs", "only place IDs", "probes", "renamed", "other build"],
)
def test_ids_or_positions_suffice(people, columns):
    plate = edited(people, **columns(people.variants))
    assert_array_equal(align(plate, people.variants).calls, people.calls)
    assert_array_equal(align(people, plate.variants).calls, people.calls)


def test_positions_never_match_across_builds(people):
    """On this other build, each SNP lies where its neighbour does in the target."""
    variants = people.variants
    named = np.arange(len(variants)) % 2 == 0
    plate = edited(
        people, id=variants["id"].where(named, ""), position=np.roll(variants["position"], 1)
    )
    calls = align(plate, variants).calls
    assert (calls[~named] == -1).all()
    assert_array_equal(
        calls[named & ~ambiguous(variants)], people.calls[named & ~ambiguous(variants)]
    )


@pytest.mark.parametrize("names", ["kept", "dropped"])
def test_a_target_that_knows_two_builds_takes_each_file_on_either(people, names, tmp_path):
    positions = people.variants["position"]
    target = people.variants.assign(other_position=positions + 1234)
    target.loc[::2, "id"] = ""
    nameless = edited(people, id="") if names == "dropped" else people
    for person, shift in enumerate((0, 1234, 77)):
        own = edited(nameless.select(slice(person, person + 1)), position=positions + shift)
        writers.vcf(own, tmp_path, f"{person}.vcf")

    calls = align(read_genotypes(tmp_path, sites=target), target).calls

    assert_array_equal(calls[:, :2], people.calls[:, :2])
    # On a third build only names can match.
    assert (calls[:: 2 if names == "kept" else 1, 2] < 0).all()


def test_builds_that_coincide_along_one_stretch_are_still_different(people):
    variants = people.variants
    moved = variants["position"] + 77 * ~variants["contig"].isin(["1", "2", "3"])
    assert align(edited(people, id="", position=moved), variants).counts["matched"] == 0


def test_dense_files_need_fitting_letters_to_share_a_build(people, monkeypatch):
    monkeypatch.setattr("pipeline.genotypes.matching._GENOME_LENGTH", 1e4)
    unnamed = edited(people, id="")
    by_chance = edited(unnamed, **{c: np.roll(people.variants[c], 3) for c in ("ref", "alt")})
    assert align(unnamed, people.variants).counts["matched"] == 1500
    assert align(by_chance, people.variants).counts["matched"] == 0


def test_a_person_aligns_the_same_alone(people):
    plate = flipped(people, np.arange(1500) % 3 == 0)
    alone = align(plate.select(np.array([4])), people.variants).calls
    assert_array_equal(alone, without_ambiguous(people)[:, [4]])


def test_array_codes_match_only_array_codes(people):
    coded = edited(people, ref="A", alt=np.where(np.arange(1500) % 2, "B", ""))
    aligned = align(coded, people.variants)
    assert aligned.counts["matched"] == 0
    assert "manifest" in aligned.refusals["S1"]
    assert align(coded, people.variants.assign(ref="B", alt="A")).counts["matched"] == 1500


def test_a_vcf_of_variants_only_is_refused_for_that_person(people, tmp_path):
    """Calls of 0/0 away from the panel, as some callers write, do not hide it."""
    calls = people.calls.copy()
    calls[:1000, 2][calls[:1000, 2] == 0] = -1
    plate = read_genotypes(writers.vcf(replace(people, calls=calls), tmp_path))
    refusals = align(plate, people.variants[:1000]).refusals
    assert list(refusals) == ["S3"]
    assert "only this person's non-reference calls" in refusals["S3"]


def test_nothing_shared(people):
    aligned = align(edited(people, id="", contig="0"), people.variants)
    assert (aligned.calls == -1).all()
    assert (aligned.counts["absent"], aligned.counts["unplaced"]) == (1500, 1500)
    assert align(people, people.variants[:0]).calls.shape == (0, 7)


@pytest.mark.parametrize(("snps", "floor"), [(700_000, 10_000), (20_000, 10_000), (8_001, 4_001)])
def test_overlap_floor(snps, floor):
    assert overlap_floor(snps) == floor


def test_usable_variants():
    rows = [
        ("rs1", "10", 5, "A", "G"),
        ("rs2", "2", 9, "A", "T"),
        ("again", "2", 9, "T", "A"),
        ("rs3", "X", 1, "A", "G"),
        ("rs4", "1", 1, "A", ""),
        ("rs5", "1", 2, "A", "AT"),
        ("rs6", "1", 3, "A", "C"),
        ("rs6", "1", 3, "A", "G"),
        ("", "1", 4, "C", "T"),
        ("", "1", 7, "C", "T"),
        ("rs1", "11", 6, "A", "G"),
        ("rs7", "0", 0, "A", "G"),
    ]
    variants = pd.DataFrame(rows, columns=["id", "contig", "position", "ref", "alt"])
    assert usable_variants(variants).tolist() == [8, 9, 1, 0]


def test_real_people_agree_across_builds(data):
    old, new = (
        read_genotypes(data / "builds" / name) for name in ("hapmap3_ncbi36", "1kg_phase1_grch37")
    )
    both = sorted(set(old.samples["sample_id"]) & set(new.samples["sample_id"]))
    old, new = (
        g.select(pd.Index(g.samples["sample_id"]).get_indexer(both[:96])).load() for g in (old, new)
    )
    calls = align(old, new.variants).calls
    assert (calls >= 0).mean() > 0.99
    assert (calls == new.calls)[calls >= 0].mean() > 0.99
    assert align(edited(old, id=""), new.variants).counts["matched"] == 0


@pytest.mark.parametrize(("name", "snps"), [("hapmap2_trios", 8722), ("admixed_families", 20_000)])
def test_real_families_are_their_own_panel(data, name, snps):
    plate = read_genotypes(data / "families" / name).select(slice(0, 20)).load()
    rows = usable_variants(plate.variants)
    aligned = align(plate, plate.variants.iloc[rows])
    assert aligned.counts["matched"] == len(rows) == snps
    assert (aligned.calls != plate.calls[rows]).any(axis=1).sum() <= aligned.counts["repeated"]


@pytest.mark.parametrize(("shared", "merged"), [(1, False), (0.2, False), (1, True)])
def test_two_peoples_rows_under_one_id_are_refused(people, shared, merged):
    """Both samples have some SNPs twice. For the first they are its own, but for 1% of errors."""
    count = len(people.calls)
    twice = at_rows(people, np.r_[:count, : int(shared * count)])
    calls = twice.calls[:, :2].copy()
    calls[count::100, 0] = 1
    calls[count:, 1] = twice.calls[count:, 2]
    plate = replace(twice, samples=people.samples[:2], calls=calls, merged=merged)
    assert align(plate, people.variants).refusals == {plate.samples["sample_id"][1]: TWO_PEOPLE}
