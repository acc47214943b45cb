"""The one dataset that every reader yields."""

from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from pipeline.arrays import Calls

MISSING = -1
"""The probe was assayed and gave no call."""

ABSENT = -2
"""The probe is not in this person's file, so it does not count against their call rate."""

AUTOSOMES = tuple(str(number) for number in range(1, 23))


class CallSource(Protocol):
    """Calls that are read a block at a time. A numpy array is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, variants_and_samples: tuple[slice, slice], /) -> Calls: ...


@dataclass(frozen=True)
class Genotypes:
    """Some people's calls at some biallelic SNPs.

    Attributes:
        variants: A row per SNP. `id` is empty if it has none. `contig` is one of `AUTOSOMES`, `X`,
            `Y`, `XY` or `MT`, or `0` if unplaced. `position` is 0 if unknown. `ref` and `alt` are
            letters, or empty if never observed; in a .bim they are columns 6 and 5.
        samples: A row per person: `sample_id`, and `sex` as `male`, `female` or empty.
        calls: Copies of `alt`, shaped (variants, samples), or `MISSING` or `ABSENT`. A haploid
            call counts as a homozygote.
    """

    variants: pd.DataFrame
    samples: pd.DataFrame
    calls: CallSource
