"""Which samples of some plates are one genome, and which IDs stand for two."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from functools import lru_cache
from itertools import product

import numpy as np
import pandas as pd

from pipeline.arrays import Flags
from pipeline.relatedness.fingerprints import Fingerprints
from pipeline.relatedness.identity import APART, CLOSE, UNCHECKED, judge, sift
from pipeline.relatedness.sharing import Sharing, count_sharing

ARRAYS_IN_MEMORY = 256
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
            for a verdict. Other people's failed wells do not count against a good sample.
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
            states = sift(moved, theirs)
            for pair in _same_ids(moved, theirs):
                states[pair] = APART if other is ours else CLOSE
            failed = moved.sound[:, None] & ~theirs.sound
            too_few[number] += ((states == UNCHECKED) & ~failed).sum(axis=1)
            close.extend(_describe(moved, theirs, states == CLOSE, other.name))
    pairs, undecided = _judge(close)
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


def _judge(close: list[tuple[object, ...]]) -> tuple[pd.DataFrame, list[str]]:
    """`Matches.pairs`, and the `sample_id` of each pair that was left open."""
    table = pd.DataFrame(close, columns=list(_CLOSE_COLUMNS)).astype(_CLOSE_COLUMNS)
    sharing = Sharing(*(table[field.name].to_numpy() for field in fields(Sharing)))
    sound, other_sound = table[["sound", "other_sound"]].to_numpy().T
    verdicts = judge(sharing, table["haploids"].to_numpy(), sound & other_sound)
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
    return pairs[reported].reset_index(drop=True), table["sample_id"][left_open].tolist()
