"""A batch of one plate that leaves nothing on disk."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.errors import InputError
from pipeline.genotypes.interop import as_genotypes
from pipeline.genotypes.store import write_store
from pipeline.results import BatchResults
from pipeline.workflows.batch.settings import BatchSettings, PlateSettings
from pipeline.workflows.batch.submit import submit_batch
from pipeline.workflows.lookup import batch_results
from pipeline.workflows.progress import Progress


def run_transient(
    genotypes: object, manifest: Path | str | None, progress: Progress, **settings: Any
) -> BatchResults:
    """Run a path's genotypes, or any that `as_genotypes` takes, under these batch `settings`.

    Raises:
        InputError: The genotypes cannot be read.
    """
    with TemporaryDirectory() as folder:
        if isinstance(genotypes, Path | str):
            source = Path(genotypes)
        else:
            write_store(as_genotypes(genotypes), source := Path(folder, "genotypes.zarr"))
        plate = PlateSettings(name="plate", genotypes=source, manifest=manifest)
        workspace = Path(folder, "workspace")
        batch = BatchSettings(name="estimate", workspace=workspace, plates=[plate], **settings)
        if (status := submit_batch(batch, progress)).message:
            raise InputError(status.message)
        return batch_results(workspace, batch.name)
