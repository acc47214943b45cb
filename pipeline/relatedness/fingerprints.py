"""Fingerprints: a person's calls at a few thousand SNPs, chosen without any panel.

Every array orders its SNPs by the same scrambling of their rsIDs, and of their positions, and takes
the first few thousand. So two arrays choose the same SNPs wherever they can, and the choice depends
on no call, letter or frequency.

Alleles are recorded as A/T against C/G, which no change of strand or order alters, and which one
letter is enough to tell. Illumina's A and B alleles mean the same.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.arrays import Bits, Calls, Flags, Integers, spans
from pipeline.genotypes.align import variants_only
from pipeline.genotypes.dataset import ABSENT, AUTOSOMES, MISSING, Genotypes
from pipeline.genotypes.matching import (
    NOWHERE,
    place_contigs,
    rs_numbers,
    snp_places,
    unpack_places,
)
from pipeline.genotypes.packed import HAS_ALT, WORD, pack, unpack
from pipeline.genotypes.strings import as_text
from pipeline.genotypes.variant_sites import site_floors
from pipeline.qc.low_coverage import as_pseudo_haploid, is_low_coverage
from pipeline.qc.metrics import HAPLOID_HETEROZYGOSITY

SNPS = 6144
_SNPS_BY_NAME = 4096
MAX_INDEX_SNPS = 2**20
"""Of a sequenced genome, the index keeps so many SNPs, chosen as for a fingerprint."""
_PEOPLE_AT_ONCE = 96

# Variants numbered below this were found in small samples. So they are mostly common, and they are
# the ones that arrays share.
_EARLY_RSIDS = 20_000_000

# PLINK's digits stand for A, C, G and T, or for Illumina's A and B.
_WEAK = ("A", "T", "1", "4")
_STRONG = ("C", "G", "B", "2", "3")

_SOUND_CALL_RATE = 0.8
_MAX_HETEROZYGOSITY = 0.65
_MIN_ALTERNATE = 0.005


@dataclass(frozen=True, eq=False)
class SnpList:
    """The SNPs of an array's fingerprints.

    Attributes:
        keys: int64, shaped (2, SNPs): each one's rs number and its place, or `NOWHERE`. A SNP with
            neither has a hash of its name as its number.
    """

    keys: Integers

    @cached_property
    def digest(self) -> str:
        """The name of this list: the SHA-256 of its keys."""
        return hashlib.sha256(self.keys.tobytes()).hexdigest()

    @cached_property
    def variants(self) -> pd.DataFrame:
        """Each SNP's `contig` and `position`, as in a dataset."""
        return unpack_places(self.keys[1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SnpList) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __len__(self) -> int:
        return int(self.keys.shape[1])

    def rows_in(self, other: "SnpList") -> Integers:
        """Each SNP's row in `other`, or `NOWHERE`: by name if both have one, or else by place.

        Places on different builds coincide too seldom to matter.
        """
        by_name, by_place = map(_find, self.keys, other.keys)
        there_unnamed = np.append(other.keys[0], NOWHERE)[by_place] == NOWHERE
        by_place[(self.keys[0] != NOWHERE) & ~there_unnamed] = NOWHERE
        return np.where(by_name == NOWHERE, by_place, by_name)


@dataclass(frozen=True)
class Fingerprints:
    """The fingerprints of some people who were typed on one array.

    Attributes:
        sample_ids: Whose they are.
        snps: The array's list.
        bits: Their copies of the C/G allele, padded with no calls to at least `SNPS`.
        haploid: Who is pseudo-haploid.
        sound: Whose calls are good enough for a disagreement to mean another person.
    """

    sample_ids: list[str]
    snps: SnpList
    bits: Bits
    haploid: Flags
    sound: Flags

    def __getitem__(self, people: Flags) -> Self:
        ids = list(compress(self.sample_ids, people))
        return type(self)(
            ids, self.snps, self.bits[people], self.haploid[people], self.sound[people]
        )

    def at(self, snps: SnpList) -> Self:
        """The same people at another array's SNPs, with no call at those that this one lacks."""
        if snps == self.snps:
            return self
        rows = snps.rows_in(self.snps)
        shared = np.flatnonzero(rows != NOWHERE)
        calls = np.full((len(snps), len(self.bits)), MISSING, np.int8, order="F")
        calls[shared] = unpack(self.bits, len(self.snps))[rows[shared]]
        return replace(self, snps=snps, bits=_pack(calls))


def take_fingerprints(genotypes: Genotypes) -> list[tuple[Fingerprints, bool]]:
    """Fingerprint everyone, in one group per array.

    With each group comes whether its list of SNPs is itself personal data, as it is when a file
    holds only the sites at which its few people differ from the reference.
    """
    return [_take(*group) for group in _by_array(genotypes)]


def take_index(genotypes: Genotypes) -> list[tuple[Fingerprints, bool]]:
    """The index for shared segments: fingerprints of all an array's SNPs, in genome order.

    It is grouped as by `take_fingerprints`, less any array on which nobody has a usable genome.
    """
    groups = []
    for people, keys, usable in _by_array(genotypes):
        fingerprints, personal = _take(people, keys, usable)
        if not fingerprints.bits.any() or not len(rows := _index_rows(keys, usable)):
            continue
        parts = [people.select(some) for some in spans(len(people.samples), _PEOPLE_AT_ONCE)]
        bits = np.concatenate([_pack(part.calls_at(rows)) for part in parts])
        bits = _count_strong(bits, people.variants[["ref", "alt"]].iloc[rows])
        bits[~fingerprints.bits.any(axis=(1, 2))] = 0
        snps = SnpList(np.ascontiguousarray(keys[:, rows]))
        groups.append((replace(fingerprints, snps=snps, bits=bits), personal))
    return groups


def _by_array(genotypes: Genotypes) -> Iterator[tuple[Genotypes, Integers, Flags]]:
    """The people of each array, with every variant's keys, and which are that array's autosomal."""
    if not len(genotypes.samples):
        return
    keys = _keys(genotypes.variants)
    usable = genotypes.variants["contig"].isin([*AUTOSOMES, "0"]).to_numpy()
    if not genotypes.merged:
        yield genotypes, keys, usable
        return
    genotypes = genotypes.load()
    arrays: dict[bytes, list[int]] = {}
    for person in range(len(genotypes.samples)):
        present = genotypes.calls[:, person : person + 1] != ABSENT
        arrays.setdefault(np.packbits(present).tobytes(), []).append(person)
    for people in arrays.values():
        present = genotypes.calls[:, people[0] : people[0] + 1][:, 0] != ABSENT
        yield genotypes.select(np.array(people)), keys, usable & present


def _index_rows(keys: Integers, usable: Flags) -> Integers:
    """One row for each place, in order; or, if most have no place, one for each name."""
    placed = usable & (keys[1] != NOWHERE) & (place_contigs(keys[1]) < len(AUTOSOMES))
    key, kept = (keys[1], placed) if 2 * placed.sum() > usable.sum() else (keys[0], usable)
    rows = np.flatnonzero(kept & (key != NOWHERE))
    if len(rows) > MAX_INDEX_SNPS:
        named = keys[0, rows] != NOWHERE
        late = (~named | (keys[0, rows] >= _EARLY_RSIDS)).astype(np.int64) << 62
        rows = rows[_lowest(_scramble(np.where(named, *keys[:, rows])) | late, MAX_INDEX_SNPS)]
    return rows[np.unique(key[rows], return_index=True)[1]]


def _take(genotypes: Genotypes, keys: Integers, usable: Flags) -> tuple[Fingerprints, bool]:
    rows = _choose(keys, usable)
    calls, variants = genotypes.calls_at(rows), genotypes.variants.iloc[rows]
    if genotypes.likelihoods is not None:
        chosen = genotypes.at(rows)
        calls = np.asarray(as_pseudo_haploid(chosen, is_low_coverage(chosen)).calls)

    called = (calls >= 0).sum(axis=0)
    heterozygous = (calls == 1).sum(axis=0)
    # Calls that are all alike are no genome, and would match others of their kind.
    void = (heterozygous > _MAX_HETEROZYGOSITY * called) | _lack_an_allele(calls, variants)
    sound = ~void & (called >= _SOUND_CALL_RATE * (calls != ABSENT).sum(axis=0))
    # With its reference calls left out, a genome looks much like a sibling's.
    void |= variants_only(genotypes.samples, calls)
    fingerprints = Fingerprints(
        sample_ids=genotypes.samples["sample_id"].tolist(),
        snps=SnpList(np.ascontiguousarray(keys[:, rows])),
        bits=_count_strong(_pack(np.where(void, MISSING, calls)), variants),
        haploid=heterozygous <= HAPLOID_HETEROZYGOSITY * called,
        sound=sound,
    )
    # On an array, many SNPs that one person carries go with many that nobody does.
    nobody, one_person = np.bincount((calls > 0).sum(axis=1), minlength=2)[:2]
    sampled = Genotypes(variants, genotypes.samples, calls)
    filtered = any(site_floors(sampled, fingerprints.haploid))
    return fingerprints, filtered or bool(one_person > max(10 * nobody, len(rows) // 50))


def packed_words(snps: int) -> int:
    """The last axis of `Fingerprints.bits`, for a list of so many SNPs."""
    return -(-max(snps, SNPS) // WORD)


def _pack(calls: Calls) -> Bits:
    bits = pack(calls)
    return np.pad(bits, ((0, 0), (0, 0), (0, packed_words(len(calls)) - bits.shape[2])))


def _lack_an_allele(calls: Calls, variants: pd.DataFrame) -> Flags:
    """Who is the same homozygote throughout, at the SNPs where both letters are known."""
    both = calls[((variants["ref"] != "") & (variants["alt"] != "")).to_numpy()]
    called = (both >= 0).sum(axis=0)
    others = called - np.maximum((both == 0).sum(axis=0), (both == 2).sum(axis=0))
    return np.asarray(others < _MIN_ALTERNATE * called)


def _count_strong(bits: Bits, variants: pd.DataFrame) -> Bits:
    """Recode calls as copies of the C/G allele, with no call at indels and A/T and C/G SNPs."""

    def are(column: str, letters: tuple[str, ...]) -> Flags:
        return np.asarray(variants[column].isin([*letters, ""]))

    kept = are("ref", _WEAK) & are("alt", _STRONG)
    swapped = are("ref", _STRONG) & are("alt", _WEAK)
    keep, swap = _pack(np.array([kept & ~swapped, swapped & ~kept], np.int8).T)[:, HAS_ALT]
    return np.asarray(bits & keep | bits[:, ::-1] & swap)


def _keys(variants: pd.DataFrame) -> Integers:
    """`SnpList.keys` for every variant."""
    ids = as_text(variants["id"])
    keys = np.stack([rs_numbers(ids), snp_places(variants)])
    rows = np.flatnonzero((keys == NOWHERE).all(axis=0))
    keys[0, rows] = [_name_key(name) for name in ids.take(rows).to_pylist()]
    return keys


def _name_key(name: str) -> int:
    digest = hashlib.blake2b(name.encode(), digest_size=7).digest()
    return int.from_bytes(digest) | 1 << 62 if name else NOWHERE


def _choose(keys: Integers, usable: Flags) -> Integers:
    """The rows that come first by name, then those of the rest that come first by place."""
    names, places = keys
    rows = np.flatnonzero(usable & (names != NOWHERE))
    late = (names[rows] >= _EARLY_RSIDS).astype(np.int64) << 62
    count = _SNPS_BY_NAME if (usable & (places != NOWHERE)).any() else SNPS
    by_name = rows[_lowest(_scramble(names[rows]) | late, count)]

    rows = np.flatnonzero(usable & (places != NOWHERE))
    first = rows[_lowest(_scramble(places[rows]), SNPS)]
    by_place = first[~np.isin(places[first], places[by_name])]
    return np.concatenate([by_name, by_place])[:SNPS]


def _scramble(keys: Integers) -> Integers:
    """A fixed, random-looking 62-bit rank for each key. Stored fingerprints depend on it."""
    mixed = keys.astype(np.uint64)
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
        mixed ^= mixed >> np.uint64(32)
    return (mixed >> np.uint64(2)).view(np.int64)


def _lowest(ranks: Integers, count: int) -> Integers:
    """The positions of the `count` lowest ranks, in order; of a repeated rank, the first."""
    # Twice as many leaves room for repeated probes.
    limit = np.partition(ranks, 2 * count)[2 * count] if len(ranks) > 2 * count else 2**63 - 1
    near = np.flatnonzero(ranks <= limit)
    return near[np.unique(ranks[near], return_index=True)[1][:count]]


def _find(keys: Integers, among: Integers) -> Integers:
    found = pc.index_in(pa.array(keys), pa.array(among, mask=among == NOWHERE))
    return np.array(found.fill_null(NOWHERE))
