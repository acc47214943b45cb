"""The state that the steps of a build share: the remaining candidates, and the findings so far."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from pipeline.ancestry.frequencies import AlleleCounts
from pipeline.ancestry.reference import prepare_reference
from pipeline.arrays import Flags, Integers, spans
from pipeline.execution.stages import Stages
from pipeline.genotypes.packed import pack, take_calls
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES
from pipeline.panel.advice import Advice
from pipeline.panel.bits import BitFiles, sample_blocks, save_bits
from pipeline.panel.panel import continent_numbers, count_packed, region_numbers
from pipeline.panel.record import Removal, RemovalLog
from pipeline.panel.settings import PanelThresholds


@dataclass(frozen=True)
class Candidates:
    """The samples and SNPs that no step has removed yet.

    Attributes:
        variants, regions: As in `Panel`.
        samples: A row per sample, with `sample_id`, `region`, `population`, `continent`, `source`,
            and `cluster` once `find_sources` has run.
        bits: Their packed calls, on disk.
        phase: If any source is phased, each call's first allele, packed as a homozygote would be.
    """

    variants: pd.DataFrame
    samples: pd.DataFrame
    regions: pd.DataFrame
    bits: BitFiles
    phase: BitFiles | None = None

    @property
    def ids(self) -> pd.Series:
        return self.samples["sample_id"]

    @property
    def sample_region(self) -> Integers:
        """Each sample's row in `regions`."""
        return region_numbers(self.samples, self.regions)

    @property
    def populations(self) -> list[Integers]:
        """The rows of each population. One that spans several regions counts once in each."""
        return self.groups("region", "population")

    def groups(self, *columns: str) -> list[Integers]:
        """Return the rows of each group of samples with equal `columns`, sorted by group."""
        return list(self.samples.groupby(list(columns)).indices.values())

    @property
    def sample_source(self) -> Integers:
        """Each sample's source: their region and `cluster` within it, numbered in that order."""
        clusters = self.samples.get("cluster", np.zeros(len(self.samples), int))
        pairs = np.column_stack([self.sample_region, clusters])
        return np.asarray(np.unique(pairs, axis=0, return_inverse=True)[1])

    @property
    def source_region(self) -> Integers:
        """Each source's row in `regions`."""
        return self.sample_region[np.unique(self.sample_source, return_index=True)[1]]

    def select(self, rows: Integers | Flags) -> Self:
        """Return the candidates in these rows."""
        rows = np.arange(len(self.samples))[rows]
        samples = self.samples.iloc[rows].reset_index(drop=True)
        phase = self.phase and self.phase.select(rows)
        return replace(self, samples=samples, bits=self.bits.select(rows), phase=phase)

    def without(self, sample_ids: Collection[str]) -> Self:
        """Return the candidates other than these."""
        return self.select(~self.ids.isin(list(sample_ids)).to_numpy())


CALLS_PER_TASK = 2**27
"""Bounds the memory of a task that rewrites calls. Alignment holds about five bytes for each."""
# Samples unpacked at once when selecting SNPs: few, so that they stay in the processor's cache.
_CACHED_SAMPLES = 8


def keep_snps(stages: Stages, candidates: Candidates, wanted: Flags) -> Candidates:
    """Return the candidates at the `wanted` SNPs alone, with their calls in new files."""
    if wanted.all():
        return candidates
    return replace(
        candidates,
        variants=candidates.variants[wanted].reset_index(drop=True),
        bits=_keep_bits(stages, candidates.bits, wanted, "calls"),
        phase=candidates.phase and _keep_bits(stages, candidates.phase, wanted, "phase"),
    )


def _keep_bits(stages: Stages, bits: BitFiles, wanted: Flags, name: str) -> BitFiles:
    snps = int(wanted.sum())
    parts = list(spans(bits.shape[0], max(CHUNK_SAMPLES, CALLS_PER_TASK // bits.snps)))
    paths = [bits.paths[0].with_name(f"{name}-{snps}-{rows.start}.npy") for rows in parts]
    jobs = [(bits.select(rows), path) for rows, path in zip(parts, paths, strict=True)]
    stages.map("select-snps", _select_snps, jobs, wanted)
    return BitFiles.of(paths, [rows.stop - rows.start for rows in parts], snps)


def _select_snps(job: tuple[BitFiles, Path], wanted: Flags) -> None:
    bits, path = job
    rows = np.flatnonzero(wanted)
    blocks = sample_blocks(bits, _CACHED_SAMPLES)
    save_bits(np.concatenate([pack(take_calls(block, rows)) for _, block in blocks]), path)


@dataclass
class Refinement:
    """A refinement in progress. Each step narrows `candidates` and records its evidence.

    Attributes:
        tables: The fields of the `BuildRecord` that are filled so far, by name.
    """

    stages: Stages
    thresholds: PanelThresholds
    removals: RemovalLog
    candidates: Candidates
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    advice: list[Advice] = field(default_factory=list)

    def remove(
        self, step: str, reason: Removal, rule: str, explanations: Mapping[str, str]
    ) -> None:
        """Log a step with `RemovalLog.remove_samples`, and drop the samples that it removes."""
        self.candidates = self.candidates.without(
            self.removals.remove_samples(step, reason, rule, explanations)
        )

    def count_alleles(self) -> AlleleCounts:
        """Count the remaining candidates' alleles by region."""
        return count_groups(self.stages, self.candidates.bits, self.candidates.sample_region)

    def map_with_reference[T](
        self, stage: str, function: Callable[..., T], jobs: Sequence[Any], by_source: bool = False
    ) -> list[T]:
        """Run `function(job, reference)` for every job, on a `Reference` of regions or sources."""
        if not jobs:
            return []
        candidates = self.candidates
        variants, continents = candidates.variants, continent_numbers(candidates.regions)
        group = candidates.sample_source if by_source else candidates.sample_region
        continents = continents[candidates.source_region] if by_source else continents
        counts = count_groups(self.stages, candidates.bits, group)
        reference = self.stages.submit(stage, prepare_reference, counts, variants, continents)
        return self.stages.map(stage, function, jobs, reference)


def count_groups(stages: Stages, bits: BitFiles, group: Integers) -> AlleleCounts:
    """Count alleles by each sample's `group`, numbered from 0, in one task for each."""
    jobs = [bits.select(np.flatnonzero(group == number)) for number in range(group.max() + 1)]
    counts = stages.map("count-alleles", count_as_one_group, jobs)
    return AlleleCounts(
        np.vstack([part.alternate.T for part in counts]).T,
        np.vstack([part.called.T for part in counts]).T,
    )


def count_as_one_group(bits: BitFiles) -> AlleleCounts:
    """Return the allele counts of these samples together, shaped (variants, 1)."""
    return count_packed(bits, bits.snps, np.zeros(bits.shape[0], int), 1)
