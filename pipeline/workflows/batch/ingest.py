"""The `ingest` task: a plate's files become a sealed folder of genotypes and fingerprints."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pipeline.checksums import faults
from pipeline.errors import InputError, PipelineError, StorageError
from pipeline.files import atomic
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.store import open_store
from pipeline.workflows.batch.plan import PlannedPlate
from pipeline.workflows.storage.inputs import require_unchanged
from pipeline.workflows.storage.locks import lock
from pipeline.workflows.storage.plates import count_left_out, write_plate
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
    folder = workspace.plates / plate.digest
    try:
        with lock(workspace, f"plate-{plate.digest}"):
            if damage := faults(folder):
                if plate.genotypes is None:
                    raise StorageError(f"{damage[0]}; submit the plate's genotypes again")
                with atomic(folder, scratch) as draft:
                    require_unchanged(plate.files)
                    offered = read_genotypes(plate.genotypes, plate.manifest)
                    genotypes = without(offered, tombstones)
                    left_out = len(offered.samples) - len(genotypes.samples)
                    write_plate(genotypes, draft, workspace, left_out)
                    require_unchanged(plate.files)
            else:
                genotypes = open_store(workspace.store(plate.digest))
            return StoredPlate(genotypes.samples, genotypes.from_downloads, count_left_out(folder))
    except PipelineError as error:
        return error
    except (OSError, MemoryError):
        raise  # The machine's trouble, which `resume` may get past.
    except Exception as error:  # A library has met damage that no reader foresaw.
        return InputError(f"{plate.genotypes}: could not be read ({error!r:.200}); check the file")
