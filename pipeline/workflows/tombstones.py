"""What keeps a forgotten person out when their old files are submitted again."""

import logging
from collections.abc import Collection

import numpy as np

from pipeline.checksums import digest
from pipeline.genotypes.dataset import Genotypes
from pipeline.workflows.ledger import Ledger

log = logging.getLogger(__name__)


def tombstone(sample_id: str) -> str:
    """What the ledger keeps in place of the ID."""
    return digest("forgotten", sample_id)


def read_tombstones(ledger: Ledger) -> frozenset[str]:
    return frozenset(ledger.column("SELECT id_digest FROM tombstones"))


def without(genotypes: Genotypes, tombstones: Collection[str]) -> Genotypes:
    """The genotypes of those who have not been forgotten."""
    kept = [tombstone(name) not in tombstones for name in genotypes.samples["sample_id"]]
    if all(kept):
        return genotypes
    log.warning(
        "left out %d of a plate's %d samples, whose IDs were forgotten; someone new needs a new ID",
        kept.count(False),
        len(kept),
    )
    return genotypes.select(np.flatnonzero(kept))
