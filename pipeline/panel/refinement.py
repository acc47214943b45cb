"""What the steps of refinement have in common."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from pipeline.ancestry.frequencies import AlleleCounts
from pipeline.arrays import Flags, Integers, spans
from pipeline.execution.stages import Stages
from pipeline.genotypes.packed import pack, unpack
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES
from pipeline.panel.advice import Advice
from pipeline.panel.bits import BitFiles, by_people, save_bits
from pipeline.panel.panel import count_packed, region_numbers
from pipeline.panel.record import Decisions
from pipeline.panel.settings import PanelThresholds


@dataclass(frozen=True)
class Pool:
    """A panel in the making.

    Attributes:
        variants, regions: As in `Panel`.
        samples: `sample_id`, `region`, `population`, `continent` and `source`, a row per person.
        bits: Their calls, on disk.
    """

    variants: pd.DataFrame
    samples: pd.DataFrame
    regions: pd.DataFrame
    bits: BitFiles

    @property
    def ids(self) -> pd.Series:
        return self.samples["sample_id"]

    @property
    def sample_region(self) -> Integers:
        return region_numbers(self.samples, self.regions)

    @property
    def populations(self) -> list[Integers]:
        """The rows of each population. One that spans several regions counts once in each."""
        return self.groups("region", "population")

    def groups(self, *columns: str) -> list[Integers]:
        """The rows that share their values in `columns`, in the order of those values."""
        return list(self.samples.groupby(list(columns)).indices.values())

    def select(self, people: Integers | Flags) -> Self:
        rows = np.arange(len(self.samples))[people]
        samples = self.samples.iloc[rows].reset_index(drop=True)
        return replace(self, samples=samples, bits=self.bits.select(rows))

    def without(self, sample_ids: Collection[str]) -> Self:
        return self.select(~self.ids.isin(list(sample_ids)).to_numpy())


_PART_CALLS = 2**27
_CACHED_PEOPLE = 8


def keep_snps(stages: Stages, pool: Pool, wanted: Flags) -> Pool:
    """The pool at the wanted SNPs alone, in new files."""
    if wanted.all():
        return pool
    snps, bits = int(wanted.sum()), pool.bits
    parts = list(spans(len(pool.samples), max(CHUNK_SAMPLES, _PART_CALLS // bits.snps)))
    paths = [bits.paths[0].with_name(f"snps-{snps}-{rows.start}.npy") for rows in parts]
    jobs = [(bits.select(rows), path) for rows, path in zip(parts, paths, strict=True)]
    stages.map("select-snps", _select_snps, jobs, wanted)
    selected = BitFiles.of(paths, [rows.stop - rows.start for rows in parts], snps)
    return replace(pool, variants=pool.variants[wanted].reset_index(drop=True), bits=selected)


def _select_snps(job: tuple[BitFiles, Path], wanted: Flags) -> None:
    bits, path = job
    rows = np.flatnonzero(wanted)
    blocks = (unpack(block, bits.snps).T for _, block in by_people(bits, _CACHED_PEOPLE))
    save_bits(np.concatenate([pack(calls.take(rows, axis=1).T) for calls in blocks]), path)


@dataclass
class Refinement:
    """One refinement in progress. Each step narrows `pool`, and leaves its evidence.

    Attributes:
        tables: Fields of the `BuildRecord`, by name.
    """

    stages: Stages
    thresholds: PanelThresholds
    decisions: Decisions
    pool: Pool
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    advice: list[Advice] = field(default_factory=list)

    def remove(self, step: str, reason: str, rule: str, why: Mapping[str, str]) -> None:
        """Remove the samples that `why` explains, by ID, unless the keep list overrules it."""
        self.pool = self.pool.without(self.decisions.remove_samples(step, reason, rule, why))

    def count_alleles(self) -> AlleleCounts:
        pool = self.pool
        regions = range(len(pool.regions))
        jobs = [pool.bits.select(np.flatnonzero(pool.sample_region == row)) for row in regions]
        counts = self.stages.map("count-alleles", count_together, jobs)
        return AlleleCounts(
            np.vstack([region.alternate.T for region in counts]).T,
            np.vstack([region.called.T for region in counts]).T,
        )


def count_together(bits: BitFiles) -> AlleleCounts:
    """The allele counts of some people as one region."""
    return count_packed(bits, bits.snps, np.zeros(bits.shape[0], int), 1)
