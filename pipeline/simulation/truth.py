"""A simulated file, and what is true of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from pipeline.genotypes.dataset import Genotypes
from pipeline.simulation.people import People, sharing

MISSING_RATE = 0.004
ERROR_RATE = 0.0005
"""A good assay's failures, near those of the white paper's Table 2.1."""


class Fault(NamedTuple):
    """Something planted. `other` is the sample whose DNA is there, or the true region."""

    sample_id: str
    fault: str
    other: str = ""


class Relatives(NamedTuple):
    """Two people's relationship in the pedigree, and how much they happen to share."""

    sample_id: str
    other_id: str
    relationship: str
    kinship: float
    ibd1: float
    ibd2: float


@dataclass(frozen=True)
class Simulated:
    """A plate or a set of references.

    Attributes:
        genotypes: What the array read, faults included.
        table: The lab's sample table, which knows nothing of the faults.
        people: Who each row of `table` was meant to be.
    """

    genotypes: Genotypes
    table: pd.DataFrame
    people: People
    relatives: Sequence[Relatives] = ()
    faults: Sequence[Fault] = ()


def relatives(ids: tuple[str, str], relationship: str, first: People, second: People) -> Relatives:
    """The truth about one pair of people."""
    ibd1, ibd2 = (float(share[0]) for share in sharing(first, second))
    return Relatives(*ids, relationship, ibd1 / 4 + ibd2 / 2, ibd1, ibd2)
