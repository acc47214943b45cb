"""Reading what a workspace holds: a batch's results, a person's, a plate's genotypes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.codes import Action, Kind, Reason
from pipeline.errors import UsageError
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.store import open_store
from pipeline.reports.queue import findings
from pipeline.results import BatchResults, groups_table, read_results, shares_table
from pipeline.tables import records
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import open_ledger
from pipeline.workspace.provenance import refuse_stray_batches
from pipeline.workspace.redaction import tombstone
from pipeline.workspace.review import HISTORY_COLUMNS
from pipeline.workspace.status import batch_status

type Row = dict[str, Any]


@dataclass(frozen=True)
class SampleResult:
    """A person's latest result.

    Attributes:
        sample: Their row of samples.tsv.
        regions, continents: Their rows of ancestry.tsv and continents.tsv, if they have any.
        study: Their study's row of authenticity.tsv, if they belong to one.
        pending: A decision on them or their plate that the results do not yet reflect, as a row
            of the review history. If it is to recollect, their ancestry and page are withheld.
        parents: Their rows of parents.tsv, if they were painted.
        groups: Their rows of groups.tsv.
        findings: Why they are flagged, with each failed check's measurement and limit.
    """

    batch: str
    panel: dict[str, object]
    sample: Row
    regions: pd.DataFrame
    continents: pd.DataFrame
    study: Row | None
    page: Path | None
    pending: Row | None = None
    parents: pd.DataFrame = field(default_factory=pd.DataFrame)
    groups: pd.DataFrame = field(default_factory=pd.DataFrame)
    findings: str = ""


def batch_results(workspace: Path | str, name: str) -> BatchResults:
    return read_results(results_folder(workspace, name))


def results_folder(workspace: Path | str, name: str) -> Path:
    """The folder of a batch that has published its results."""
    status = batch_status(workspace, name)
    if status.results is None:
        raise UsageError(f"batch {name} is {status.state} and has no results; resume it")
    return status.results


def sample_result(workspace: Path | str, sample_id: str) -> SampleResult:
    """A person's result in the newest batch that has them. A superseded one is the last resort."""
    opened = Workspace.open(workspace)
    with open_ledger(opened) as ledger:
        refuse_stray_batches(opened, ledger)
        found = [record for record in ledger.samples.with_id(sample_id) if record.status]
        if not found and (listed := ledger.missing.with_id(sample_id)):
            plate = ledger.plates.known()[listed[-1].digest]
            raise UsageError(f"{sample_id!r} is in plate {plate}'s sheet, but has no genotypes")
        # A backup, or an erasure that was interrupted, may still hold someone who was forgotten.
        if not found or tombstone(sample_id) in ledger.erasure.tombstones():
            raise UsageError(
                f"the workspace has no result for a sample {sample_id!r}; check the ID"
            )
        newest = ([record for record in found if record.reasons != Reason.SUPERSEDED] or found)[-1]
        batch, plate = newest.batch, newest.plate
        subjects = (Kind.SAMPLE, sample_id), (Kind.PLATE, newest.sheet_plate)
        waiting = {(d.kind, d.subject): d for d in ledger.review.pending(newest.digest, batch)}
    decisions = [waiting[subject] for subject in subjects if subject in waiting]
    rejections = [decision for decision in decisions if decision.action == Action.RECOLLECT]
    pending = next(iter(rejections or decisions), None)
    results = batch_results(workspace, batch)
    samples, ancestry = results.samples, results.ancestry
    (sample,) = records(samples[(samples["sample_id"] == sample_id) & (samples["plate"] == plate)])
    theirs = (ancestry["sample_id"].values == sample_id) & (ancestry["plate"].values == plate)
    own = ancestry.isel(sample=theirs & (not rejections))
    continent = dict(zip(own["region"].to_numpy(), own["region_continent"].to_numpy(), strict=True))
    studies = records(results.authenticity[results.authenticity["study"] == sample["study"]])
    parents = results.parents
    parents = parents[(parents["sample_id"] == sample_id) & (parents["plate"] == plate)]
    return SampleResult(
        batch=batch,
        panel=results.provenance["panel"],
        sample=sample,
        regions=shares_table(own).assign(continent=lambda table: table["region"].map(continent)),
        continents=shares_table(own, "continent"),
        study=studies[0] if studies else None,
        page=opened.results(batch) / sample["page"] if sample["page"] and not rejections else None,
        pending={key: str(getattr(pending, key)) for key in HISTORY_COLUMNS} if pending else None,
        parents=parents.iloc[: 0 if rejections else None].reset_index(drop=True),
        groups=groups_table(own),
        findings=findings(sample, results.provenance["settings"]["qc"]),
    )


def stored_plate(workspace: Path | str, name: str) -> Genotypes:
    opened = Workspace.open(workspace)
    with open_ledger(opened) as ledger:
        return open_store(opened.store(ledger.plates.newest(name)))
