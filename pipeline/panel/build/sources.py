"""Opening a panel's sources, so that tasks can read them a part at a time."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.execution.stages import Stages
from pipeline.files import atomic
from pipeline.genotypes.align import usable_variants
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.sources import source_files
from pipeline.genotypes.store import open_store, write_store
from pipeline.panel.build.inputs import GenotypeFiles, Inputs

_READ_IN_PLACE = {".bed", ".pgen"}


@dataclass(frozen=True)
class OpenedSource:
    """A source from which any task can cheaply read some people.

    Attributes:
        store: A copy, made if the format has to be parsed whole.
        usable: A file of the variants that are fit for a panel.
    """

    files: GenotypeFiles
    store: Path | None
    sample_ids: list[str]
    variants: int
    usable: Path

    def genotypes(self) -> Genotypes:
        if self.store:
            return open_store(self.store)
        return read_genotypes(self.files.genotypes, self.files.manifest)


def open_sources(stages: Stages, inputs: Inputs, scratch: Path) -> list[OpenedSource]:
    jobs = [(files, scratch / f"source-{n}") for n, files in enumerate(inputs.sources)]
    return stages.map("read", _open_source, jobs)


def _open_source(job: tuple[GenotypeFiles, Path]) -> OpenedSource:
    files, stem = job
    genotypes = read_genotypes(files.genotypes, files.manifest)
    usable = genotypes.variants.iloc[usable_variants(genotypes.variants)]
    usable.reset_index(drop=True).to_feather(stem.with_suffix(".feather"))
    store = None
    endings = {path.suffix for path in source_files(files.genotypes)}
    if isinstance(genotypes.calls, np.ndarray) or not endings & _READ_IN_PLACE:
        with atomic(store := stem.with_suffix(".zarr")) as draft:
            write_store(genotypes, draft)
    ids = list(genotypes.samples["sample_id"])
    return OpenedSource(files, store, ids, len(genotypes.variants), stem.with_suffix(".feather"))
