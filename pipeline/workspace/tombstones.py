"""What keeps a forgotten person out when their old files are submitted again."""

from collections.abc import Collection

import numpy as np

from pipeline.files import digest
from pipeline.genotypes.dataset import Genotypes


def tombstone(sample_id: str) -> str:
    """What the ledger keeps in place of the ID."""
    return digest("forgotten", sample_id)


def without(genotypes: Genotypes, tombstones: Collection[str]) -> Genotypes:
    """The genotypes of those who have not been forgotten."""
    kept = [tombstone(name) not in tombstones for name in genotypes.samples["sample_id"]]
    return genotypes if all(kept) else genotypes.select(np.flatnonzero(kept))
