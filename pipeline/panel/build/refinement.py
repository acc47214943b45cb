"""What the steps of refinement have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pipeline.ancestry.frequencies import AlleleCounts
from pipeline.execution.stages import Stages
from pipeline.panel.bits import BitFiles
from pipeline.panel.boundaries import Advice
from pipeline.panel.decisions import Decisions
from pipeline.panel.panel import count_packed
from pipeline.panel.pool import Pool
from pipeline.panel.thresholds import PanelThresholds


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
