"""Files that hold different SNPs of the same people, such as one per chromosome, as one dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.arrays import Calls, Integers
from pipeline.genotypes.dataset import ABSENT, CallSource, Genotypes
from pipeline.genotypes.normalise import everyone


def stack(parts: Sequence[Genotypes]) -> Genotypes:
    """The parts' variants in turn, lazily. People are matched by ID, and `ABSENT` where lacking."""
    if len(parts) == 1:
        return parts[0]
    samples = everyone([part.samples for part in parts]).drop_duplicates(
        "sample_id", ignore_index=True
    )
    columns = [
        pd.Index(part.samples["sample_id"]).get_indexer(samples["sample_id"]) for part in parts
    ]
    variants = pd.concat((part.variants for part in parts), ignore_index=True)
    calls = _Stacked([part.calls for part in parts], columns, (len(variants), len(samples)))
    return Genotypes(variants, samples, calls, merged=any(part.merged for part in parts))


@dataclass(frozen=True)
class _Stacked:
    """`columns` has, for each source, every person's column in it, or -1."""

    sources: Sequence[CallSource]
    columns: Sequence[Integers]
    shape: tuple[int, int]

    def __getitem__(self, key: tuple[slice, slice], /) -> Calls:
        rows = np.arange(*key[0].indices(self.shape[0]))
        calls = np.full((len(rows), len(range(self.shape[1])[key[1]])), ABSENT, np.int8)
        start = 0
        for source, columns in zip(self.sources, self.columns, strict=True):
            within = np.flatnonzero((rows >= start) & (rows < start + source.shape[0]))
            present = np.flatnonzero(columns[key[1]] >= 0)
            if len(within) and len(present):
                own, people = rows[within] - start, columns[key[1]][present]
                block = source[own.min() : own.max() + 1, people.min() : people.max() + 1]
                block = block[own - own.min()].take(people - people.min(), axis=1)
                calls[within.min() : within.max() + 1, present] = block
            start += source.shape[0]
        return calls
