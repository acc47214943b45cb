"""Duplicate detection by fingerprint: one genome under two IDs, and one ID with two genomes.

Plain concordance cannot tell: on an array of rare SNPs strangers agree at 97% of them. So diploid
people are compared where either is heterozygous. There they disagree at

| Pair                              | Share of those SNPs |
|-----------------------------------|---------------------|
| One genome, with errors           | under 0.2           |
| Full siblings                     | about 0.55          |
| Parent and child                  | 2/3                 |
| Strangers                         | 3/4 and more        |

whatever the allele frequencies. A pseudo-haploid call is tested against the other's homozygous
calls: a stranger contradicts them at half as many SNPs as the other is heterozygous at, a
first-degree relative at a quarter as many, and the person themselves never.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from functools import lru_cache
from itertools import product

import numpy as np
import pandas as pd

from pipeline.arrays import Bits, Flags, Integers
from pipeline.compiled import kernel, popcount, read_only
from pipeline.genotypes.packed import HAS_ALT, HAS_REF
from pipeline.relatedness.estimators import MIN_SNPS
from pipeline.relatedness.fingerprints import Fingerprints
from pipeline.relatedness.sharing import Sharing, count_sharing

ARRAYS_IN_MEMORY = 256

APART, UNCHECKED, CLOSE = range(3)
"""What `prescreen` makes of a pair. Only the close ones need `identity_verdicts`."""

_HEAD_WORDS = 8
_MIN_HETEROZYGOUS = 25
_MIN_HETEROZYGOUS_FOR_HAPLOID = 64


@dataclass(frozen=True)
class Verdicts:
    """Flags per pair. A pair may be checked and yet be neither the same nor different.

    Attributes:
        checked: There were enough SNPs to have recognised one genome.
        same: They are one genome.
        different: They are two. Poor calls or contamination cannot explain it.
    """

    checked: Flags
    same: Flags
    different: Flags


def identity_verdicts(sharing: Sharing, haploids: Integers, sound: Flags) -> Verdicts:
    """Classify pairs, given how many of each are pseudo-haploid and whether both are sound.

    Each rule asks for a rate, and for a margin of some standard errors from the nearest other
    explanation, so that few SNPs give no verdict and not a wrong one.
    """
    either = sharing.ibs1 + sharing.both_heterozygous
    root = np.sqrt(either)
    ibs0, ibs1, called = sharing.ibs0, sharing.ibs1, sharing.called

    checked = (called >= MIN_SNPS) & np.choose(
        haploids,
        [
            either >= _MIN_HETEROZYGOUS,
            either >= _MIN_HETEROZYGOUS_FOR_HAPLOID,
            # Two draws from one genome differ half as often as strangers do, which proves nothing
            # without frequencies. Only the very same calls are recognised here.
            (called >= 1000) & (ibs0 <= 0.002 * called),
        ],
    )
    same = checked & np.choose(
        haploids,
        [
            ibs1 <= np.minimum(0.25 * either, 0.5 * either - 2.5 * root),
            # The nearest here is an even mixture, at 0.1 or more: it has few homozygous calls.
            ibs0 <= 0.08 * (either - np.sqrt(_MIN_HETEROZYGOUS_FOR_HAPLOID) * root),
            True,
        ],
    )

    # Contamination adds heterozygous calls and takes none away, so each must have their own.
    fewer = np.minimum(sharing.first_heterozygous, sharing.second_heterozygous)
    own = fewer - sharing.both_heterozygous
    different = np.choose(
        haploids,
        [
            own >= np.maximum(0.28 * fewer, 0.15 * fewer + 1.5 * np.sqrt(fewer) + 1),
            ibs0 >= np.maximum(0.18 * either, 0.12 * either + root),
            False,
        ],
    )
    # No two people are opposite homozygotes this often, but the noise from an empty well is.
    human = ibs0 <= np.where(haploids, 0.9 * either, 0.3 * (either + sharing.both_heterozygous))
    return Verdicts(checked, same, checked & ~same & different & human & sound)


def prescreen(first: Fingerprints, second: Fingerprints) -> Integers:
    """`APART`, `UNCHECKED` or `CLOSE` for each pair, shaped (first, second).

    Both must have the same list of SNPs. Nearly all pairs are apart on the first few hundred.
    """
    states = np.empty((len(first.bits), len(second.bits)), dtype=np.int8)
    _prescreen(
        read_only(first.bits),
        read_only(first.haploid),
        read_only(second.bits),
        read_only(second.haploid),
        states,
    )
    return states


@kernel
def _prescreen(
    first: Bits, first_haploid: Flags, second: Bits, second_haploid: Flags, states: Integers
) -> None:
    # The first words settle nearly every pair, so they are laid out to vectorise across people.
    people = len(second)
    heads = np.empty((_HEAD_WORDS, 2, people), np.uint64)
    for j in range(people):
        for word in range(_HEAD_WORDS):
            heads[word, HAS_ALT, j] = second[j, HAS_ALT, word]
            heads[word, HAS_REF, j] = second[j, HAS_REF, word]
    tallies = np.empty(people, np.int64)
    for i in range(len(first)):
        alt, ref, haploid = first[i, HAS_ALT], first[i, HAS_REF], first_haploid[i]
        for j in range(people):
            tally = 0
            for word in range(_HEAD_WORDS):
                b, s = heads[word, HAS_ALT, j], heads[word, HAS_REF, j]
                tally += _tally(alt[word], ref[word], b, s, haploid | second_haploid[j])
            tallies[j] = tally
        for j in range(people):
            tally, word, by_allele = tallies[j], _HEAD_WORDS, haploid | second_haploid[j]
            while not _apart(tally, by_allele) and word < len(alt):
                b, s = second[j, HAS_ALT, word], second[j, HAS_REF, word]
                tally += _tally(alt[word], ref[word], b, s, by_allele)
                word += 1
            if _apart(tally, by_allele):
                states[i, j] = APART
            elif tally & 0xFFFF >= MIN_SNPS:
                states[i, j] = CLOSE
            else:
                states[i, j] = APART if haploid & second_haploid[j] else UNCHECKED


@kernel
def _tally(a: np.uint64, r: np.uint64, b: np.uint64, s: np.uint64, by_allele: bool) -> int:
    """Three 16-bit counts for one word: SNPs called in both, heterozygous in either, and unlike."""
    both = (a | r) & (b | s)
    either = both & (a & r | b & s)
    unlike = both & ((a ^ b) & (r ^ s) if by_allele else (a & r) ^ (b & s))
    tally: int = popcount(both) + (popcount(either) << 16) + (popcount(unlike) << 32)
    return tally


@kernel
def _apart(tally: int, by_allele: bool) -> bool:
    """Whether a pair is at least seven standard errors from counting as one genome."""
    called, either, unlike = tally & 0xFFFF, tally >> 16 & 0xFFFF, tally >> 32
    return (called >= MIN_SNPS) & (unlike >= (0.24 if by_allele else 0.42) * either + 15)


_CLOSE_COLUMNS = {
    "sample_id": "str",
    "other_digest": "str",
    "other_id": "str",
    "haploids": "int64",
    "sound": "bool",
    "other_sound": "bool",
    **{field.name: "int64" for field in fields(Sharing)},
}


@dataclass(frozen=True)
class Plate:
    """A plate's IDs in order, and its fingerprints, in a group for each array."""

    name: str
    sample_ids: list[str]
    groups: list[Fingerprints]


@dataclass(frozen=True)
class Matches:
    """What a plate's samples have to do with the samples of some plates.

    Attributes:
        pairs: A row for each pair that is one genome, and for each that has one ID and two genomes:
            `sample_id`, `other_digest` (its name), `other_id`, `snps` (called in both),
            `concordance` (the share of those with the same call) and `same_genome`. A pair on the
            plate itself is there both ways round.
        unchecked: For each `sample_id`, in the plate's order, how many others it could not be
            compared with: they share too few SNPs, or they share the ID and the calls are too poor
            for a verdict. Other people's failed wells do not count against a good sample, nor do
            pairs of pseudo-haploid samples, which `mismatch` compares.
    """

    pairs: pd.DataFrame
    unchecked: "pd.Series[int]"


def match_plates(ours: Plate, others: Iterable[Plate]) -> Matches:
    """Compare a plate with others, which may include itself. No assay is compared with itself."""
    groups = ours.groups
    too_few = [np.zeros(len(group.bits), dtype=np.int64) for group in groups]
    # Our few people are moved to each other array, so that the many are used as they are stored.
    movers = [lru_cache(ARRAYS_IN_MEMORY)(group.at) for group in groups]
    close: list[tuple[object, ...]] = []
    for other in others:
        for theirs, number in product(other.groups, range(len(groups))):
            moved = movers[number](theirs.snps)
            states = prescreen(moved, theirs)
            for pair in _same_ids(moved, theirs):
                states[pair] = APART if other is ours else CLOSE
            failed = moved.sound[:, None] & ~theirs.sound
            too_few[number] += ((states == UNCHECKED) & ~failed).sum(axis=1)
            close.extend(_describe(moved, theirs, states == CLOSE, other.name))
    pairs, undecided = _reported_pairs(close)
    unchecked = Counter(undecided)
    for group, counts in zip(groups, too_few, strict=True):
        unchecked.update(dict(zip(group.sample_ids, counts.tolist(), strict=True)))
    index = pd.Index(ours.sample_ids, dtype="str", name="sample_id")
    return Matches(pairs, pd.Series([unchecked[name] for name in index], index, "int64"))


def _same_ids(ours: Fingerprints, theirs: Fingerprints) -> list[tuple[int, int]]:
    shared = set(ours.sample_ids).intersection(theirs.sample_ids)
    if not shared:
        return []
    first, second = ({name: row for row, name in enumerate(g.sample_ids)} for g in (ours, theirs))
    return [(first[name], second[name]) for name in shared]


def _describe(
    ours: Fingerprints, theirs: Fingerprints, close: Flags, plate: str
) -> Iterator[tuple[object, ...]]:
    """A row of `_CLOSE_COLUMNS` for each close pair."""
    for i in np.flatnonzero(close.any(axis=1)):
        others = np.flatnonzero(close[i])
        sharing = count_sharing(ours.bits[i : i + 1], theirs.bits[others])[0]
        for j, *counts in zip(others, *vars(sharing).values(), strict=True):
            haploids = int(ours.haploid[i]) + int(theirs.haploid[j])
            sound = ours.sound[i], theirs.sound[j]
            yield ours.sample_ids[i], plate, theirs.sample_ids[j], haploids, *sound, *counts


def _reported_pairs(close: list[tuple[object, ...]]) -> tuple[pd.DataFrame, list[str]]:
    """`Matches.pairs`, and the `sample_id` of each pair that was left open."""
    table = pd.DataFrame(close, columns=list(_CLOSE_COLUMNS)).astype(_CLOSE_COLUMNS)
    sharing = Sharing(*(table[field.name].to_numpy() for field in fields(Sharing)))
    sound, other_sound = table[["sound", "other_sound"]].to_numpy().T
    verdicts = identity_verdicts(sharing, table["haploids"].to_numpy(), sound & other_sound)
    same_id = (table["sample_id"] == table["other_id"]).to_numpy()
    reported = verdicts.same | (same_id & verdicts.different)
    # One allele agrees with any call that holds it.
    agreeing = sharing.ibs2 + np.where(table["haploids"] == 1, sharing.ibs1, 0)
    pairs = table[["sample_id", "other_digest", "other_id"]].assign(
        snps=sharing.called,
        concordance=agreeing / np.maximum(sharing.called, 1),
        same_genome=verdicts.same,
    )
    left_open = ~reported & (same_id | ~verdicts.checked) & (other_sound | ~sound)
    left_open &= table["haploids"].to_numpy() < 2
    return pairs[reported].reset_index(drop=True), table["sample_id"][left_open].tolist()
