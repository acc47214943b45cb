"""How many SNPs each plate of a plan shares with its panel, found without storing anything."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from pipeline.batch.plan import Plan, PlannedPlate
from pipeline.errors import PipelineError
from pipeline.genotypes.align import align, overlap_floor
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.store import open_store
from pipeline.panel.panel import open_panel
from pipeline.qc.delivery import overlap_cause
from pipeline.workspace.layout import Workspace


@dataclass(frozen=True)
class Overlap:
    """A plate's `matched` of alignment.tsv, or None if it cannot be read; and any warning."""

    plate: PlannedPlate
    shared_snps: int | None
    warning: str = ""


def plate_overlaps(plan: Plan) -> Iterator[Overlap]:
    """Read and align each plate in turn."""
    if not (plan.plates and plan.settings.panel):
        return
    target = open_panel(plan.settings.panel).variants
    for plate in plan.plates:
        try:
            yield (
                Overlap(plate, 0)
                if plate.forgotten
                else _overlap(plate, _open(plan, plate), target)
            )
        except PipelineError as error:
            yield Overlap(plate, None, str(error))


def _open(plan: Plan, plate: PlannedPlate) -> Genotypes:
    if not plate.genotypes:
        return open_store(Workspace(plan.settings.workspace).store(plate.digest))
    only = {file.path for file in plate.files} if plate.only_new else None
    return read_genotypes(plate.genotypes, plate.manifest, hashcheck=plate.hashcheck, only=only)


def _overlap(plate: PlannedPlate, genotypes: Genotypes, target: pd.DataFrame) -> Overlap:
    # The people of one file have the same SNPs.
    aligned = align(genotypes if genotypes.merged else genotypes.select(slice(1)), target)
    shared = aligned.counts["matched"]
    if len(aligned.refusals) == aligned.calls.shape[1] > 0:
        return Overlap(plate, shared, next(iter(aligned.refusals.values())))
    if shared < overlap_floor(len(target)):
        cause = overlap_cause(genotypes.variants, target, aligned.counts)
        return Overlap(plate, shared, ": ".join(filter(None, ("that may be too few", cause))))
    return Overlap(plate, shared)
