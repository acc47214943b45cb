"""Simulated people, as mosaics of founder haplotypes. `assay.genotype` gives them calls."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pipeline.arrays import Flags, Floats
from pipeline.simulation.world import (
    AUTOSOMAL_TRACTS,
    MORGANS_PER_TRACT,
    TRACT_CONTIG,
    TRACTS,
    X_TRACTS,
    Y_TRACT,
    World,
    apportion,
)

_MATERNAL, _PATERNAL = 0, 1
_CHROMOSOME_START = np.diff(TRACT_CONTIG, prepend=-1) > 0


@dataclass(frozen=True)
class People:
    """People's founder haplotypes and local ancestry. Index it to pick or repeat people.

    Attributes:
        founder: The haplotype that each tract is a copy of, shaped (people, 2, tracts), the
            mother's side first. Equal values are identical by descent. A male's X and Y fill both
            sides.
        region: The region of that haplotype, in the same shape.
        male: Each person's sex.
    """

    founder: NDArray[np.uint64]
    region: NDArray[np.int16]
    male: Flags

    def __len__(self) -> int:
        return len(self.male)

    def __getitem__(self, rows: slice | ArrayLike) -> "People":
        chosen = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        return People(self.founder[chosen], self.region[chosen], self.male[chosen])

    def __setitem__(self, row: int, person: "People") -> None:
        self.founder[row], self.region[row] = person.founder[0], person.region[0]
        self.male[row] = person.male[0]

    @property
    def sex(self) -> NDArray[np.str_]:
        return np.where(self.male, "male", "female")

    def shares(self, regions: int) -> Floats:
        """Return each region's true share of the autosomes, shaped (people, regions)."""
        tracts = self.region[:, :, :AUTOSOMAL_TRACTS]
        counts = [np.bincount(person.ravel(), minlength=regions) for person in tracts]
        return np.reshape(counts, (len(self), regions)) / (2 * AUTOSOMAL_TRACTS)


def sharing(first: People, second: People) -> tuple[Floats, Floats]:
    """Return the true IBD1 and IBD2 shares of the autosomes, for people paired row by row."""
    one, other = first.founder[:, :, :AUTOSOMAL_TRACTS], second.founder[:, :, :AUTOSOMAL_TRACTS]
    alleles = np.maximum((one == other).sum(axis=1), (one == other[:, ::-1]).sum(axis=1))
    return (alleles == 1).mean(axis=1), (alleles == 2).mean(axis=1)


def true_segments(world: World, people: People, sample_ids: ArrayLike) -> pd.DataFrame:
    """Return the people's local ancestry on the autosomes, in the layout of truth_segments.tsv.

    Side 1 is the mother's. A segment runs from its first SNP on the array to its last.
    """
    snps = world.variants.groupby(world.tract).agg(
        chromosome=("contig", "first"), start=("position", "first"), end=("position", "last")
    )
    snps = snps[snps.index < AUTOSOMAL_TRACTS]
    region = people.region[:, :, snps.index]
    new_chromosome = np.diff(TRACT_CONTIG[snps.index], prepend=-1) > 0
    opens = new_chromosome | (np.diff(region, prepend=-1) != 0)
    person, side, first = np.nonzero(opens)
    last = np.nonzero(np.roll(opens, -1, axis=2))[2]
    columns = {
        "sample_id": np.asarray(sample_ids)[person],
        "side": side + 1,
        "chromosome": snps["chromosome"].to_numpy()[first],
        "start": snps["start"].to_numpy()[first],
        "end": snps["end"].to_numpy()[last],
        "region": world.regions["region"].to_numpy()[region[opens]],
    }
    return pd.DataFrame(columns)


def together(groups: Sequence[People]) -> People:
    """Concatenate groups of people."""
    return People(
        np.concatenate([group.founder for group in groups]),
        np.concatenate([group.region for group in groups]),
        np.concatenate([group.male for group in groups]),
    )


def unmixed(regions: ArrayLike, rng: np.random.Generator, male: ArrayLike | None = None) -> People:
    """Simulate unrelated people, one from each of `regions`. Sex is random unless given."""
    origin = np.atleast_1d(regions).astype(np.int16)
    return _founders(np.tile(origin[:, None, None], (1, 2, TRACTS)), rng, male)


def admixed(
    shares: ArrayLike, rng: np.random.Generator, male: ArrayLike | None = None, generations: int = 6
) -> People:
    """Simulate unrelated admixed people.

    Args:
        shares: Their ancestry, shaped (people, regions). It is met to within 0.0005.
        rng: The source of randomness.
        male: Their sexes; random by default.
        generations: Ancestry segments are as long as this many meioses would leave them.
    """
    wanted = np.atleast_2d(shares)
    region = np.empty((len(wanted), 2, TRACTS), np.int16)
    for person, row in zip(region, wanted, strict=True):
        for part in (slice(AUTOSOMAL_TRACTS), slice(AUTOSOMAL_TRACTS, None)):
            size = person[:, part].size
            segment = np.cumsum(rng.random(size) < generations * MORGANS_PER_TRACT)
            shuffled = np.argsort(rng.permutation(segment[-1] + 1)[segment], kind="stable")
            dealt = np.empty(size, np.int16)
            dealt[shuffled] = np.repeat(np.arange(len(row)), apportion(row, size))
            person[:, part] = dealt.reshape(2, -1)
    return _founders(region, rng, male)


def children(
    mothers: People, fathers: People, rng: np.random.Generator, male: ArrayLike | None = None
) -> People:
    """Simulate one child of each couple. For siblings, call it again or repeat the parents."""
    if mothers.male.any() or not fathers.male.all():
        raise ValueError("mothers must be female and fathers male")
    founder, region = np.empty_like(mothers.founder), np.empty_like(mothers.region)
    for side, parents in ((_MATERNAL, mothers), (_PATERNAL, fathers)):
        switch_probability = np.where(_CHROMOSOME_START, 0.5, MORGANS_PER_TRACT)
        copied = np.cumsum(rng.random((len(parents), 1, TRACTS)) < switch_probability, axis=2) % 2
        founder[:, side] = np.take_along_axis(parents.founder, copied, axis=1)[:, 0]
        region[:, side] = np.take_along_axis(parents.region, copied, axis=1)[:, 0]
    return _with_sex(founder, region, rng, male)


def _founders(
    region: NDArray[np.int16], rng: np.random.Generator, male: ArrayLike | None
) -> People:
    haplotypes = rng.integers(2**64, size=(len(region), 2, 1), dtype=np.uint64)
    return _with_sex(haplotypes.repeat(TRACTS, axis=2), region, rng, male)


def _with_sex(
    founder: NDArray[np.uint64],
    region: NDArray[np.int16],
    rng: np.random.Generator,
    male: ArrayLike | None,
) -> People:
    males = rng.random(len(region)) < 0.5 if male is None else np.full(len(region), male, bool)
    for tracts in (founder, region):
        tracts[males, _PATERNAL, X_TRACTS] = tracts[males, _MATERNAL, X_TRACTS]
        tracts[:, _MATERNAL, Y_TRACT] = tracts[:, _PATERNAL, Y_TRACT]
    return People(founder, region, males)
