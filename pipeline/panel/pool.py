"""The candidates and SNPs that are still in the running."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pipeline.arrays import Flags, Integers
from pipeline.panel.bits import BitFiles
from pipeline.panel.panel import region_numbers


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
