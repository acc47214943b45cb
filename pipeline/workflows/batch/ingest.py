"""The `ingest` task: a plate's files become a sealed folder of genotypes and fingerprints."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pipeline.checksums import faults
from pipeline.errors import PipelineError, StorageError
from pipeline.files import atomic
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.store import open_store
from pipeline.workflows.batch.plan import PlannedPlate
from pipeline.workflows.storage.inputs import require_unchanged
from pipeline.workflows.storage.locks import lock
from pipeline.workflows.storage.plates import write_plate
from pipeline.workflows.storage.tombstones import without
from pipeline.workflows.storage.workspace import Workspace


@dataclass(frozen=True)
class StoredPlate:
    """What the later stages need to know of a stored plate without opening it.

    Attributes:
        left_out: How many of the file's samples were not stored, because their IDs were forgotten.
    """

    samples: pd.DataFrame
    from_downloads: bool
    left_out: int


def ingest(
    plate: PlannedPlate, workspace: Workspace, scratch: Path, tombstones: Collection[str]
) -> StoredPlate | PipelineError:
    """Store a plate, unless it is stored and sound.

    One plate's failure must not stop the others, so it is returned and not raised.
    """
    try:
        with lock(workspace, f"plate-{plate.digest}"):
            if damage := faults(workspace.plates / plate.digest):
                if plate.genotypes is None:
                    raise StorageError(f"{damage[0]}; submit the plate's genotypes again")
                with atomic(workspace.plates / plate.digest, scratch) as draft:
                    require_unchanged(plate.files)
                    offered = read_genotypes(plate.genotypes, plate.manifest)
                    genotypes = without(offered, tombstones)
                    write_plate(genotypes, draft, workspace)
                    require_unchanged(plate.files)
            else:
                genotypes = offered = open_store(workspace.store(plate.digest))
        left_out = len(offered.samples) - len(genotypes.samples)
        return StoredPlate(genotypes.samples, genotypes.from_downloads, left_out)
    except PipelineError as error:
        return error
