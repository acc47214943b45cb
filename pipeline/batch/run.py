"""A batch from start to finish: the order of its stages."""

from contextlib import suppress
from dataclasses import replace

import pandas as pd

from pipeline.batch import publish
from pipeline.batch.authenticity import analyse_studies
from pipeline.batch.duplicates import check_identities
from pipeline.batch.fit import estimate_samples
from pipeline.batch.ingest import take_in
from pipeline.batch.kinship import find_kinship
from pipeline.batch.plan import Batch
from pipeline.batch.publish import provenance
from pipeline.batch.report import write_pages
from pipeline.batch.sample_qc import check_samples, recheck_references
from pipeline.batch.verdicts import judge
from pipeline.codes import BatchState
from pipeline.errors import StorageError
from pipeline.reports.batch import write_batch_page
from pipeline.results import BatchResults, no_ancestry, read_results, write_results
from pipeline.workspace.ledger.database import now
from pipeline.workspace.ledger.review import Hold


def run_batch(batch: Batch) -> None:
    """Do whatever is not yet done, publish the results and enter them in the ledger."""
    last_decision = batch.ledger.review.last_decision()
    before = _published(batch)
    intake = take_in(batch)
    samples, plates, results = intake.samples, pd.DataFrame(), _no_results()
    if len(samples):
        samples, plates, results = _process_samples(batch, samples, before)
        notes = plates["note"] + " " + plates["digest"].map(lambda key: intake.notes.get(key, ""))
        plates["note"] = notes.str.strip()
    results = replace(
        results,
        plates=publish.plates_table(plates, intake.failures),
        authenticity=analyse_studies(batch, samples),
    )
    earlier_seconds = before.provenance.get("stage_seconds", {})
    with batch.workspace.publishing(batch.workspace.results(batch.name), batch.work) as draft:
        write_pages(batch, results, draft)
        results = replace(results, provenance=provenance(batch, earlier_seconds))
        write_results(results, draft)
        write_batch_page(results, batch.workspace.root, draft)
    _record(batch, samples, plates, results, last_decision)
    # Checkpoints spare the work of a later `resume`, so they stay only while one is likely.
    if not intake.failures and not results.samples["status"].isin(["review", "held"]).any():
        batch.workspace.clear_work(batch.name)


def _process_samples(
    batch: Batch, samples: pd.DataFrame, before: BatchResults
) -> tuple[pd.DataFrame, pd.DataFrame, BatchResults]:
    checked = check_samples(batch, samples)
    identities = check_identities(batch, samples)
    kinship = find_kinship(batch, checked.parts)
    samples = samples.join(checked.metrics).assign(duplicate_check=identities.check)
    samples = recheck_references(batch, samples, kinship, checked.parts)
    call_rates = samples[["call_rate", "digest", "sample_id"]].fillna({"call_rate": 0})
    batch.ledger.samples.set_call_rates(batch.id, call_rates.to_numpy())
    samples, plates = judge(batch, samples, identities.reasons)
    samples, ancestry = estimate_samples(batch, samples, kinship, checked.parts, before)
    results = replace(
        _no_results(),
        ancestry=ancestry,
        samples=publish.samples_table(samples, kinship),
        relatives=publish.relatives_table(samples, kinship, identities.pairs),
        replicates=publish.replicates_table(identities.pairs),
        alignment=checked.alignment,
    )
    return samples, plates, results


def _published(batch: Batch) -> BatchResults:
    """The results that this batch has published before, if they are still sound."""
    with suppress(StorageError):
        return read_results(batch.workspace.results(batch.name))
    return _no_results()


def _no_results() -> BatchResults:
    return BatchResults(
        ancestry=no_ancestry(),
        samples=pd.DataFrame(columns=publish.SAMPLE_COLUMNS),
        plates=pd.DataFrame(columns=publish.PLATE_COLUMNS),
        relatives=pd.DataFrame(columns=publish.RELATIVE_COLUMNS),
        replicates=pd.DataFrame(columns=publish.REPLICATE_COLUMNS),
        alignment=pd.DataFrame(columns=["plate"]),
        authenticity=pd.DataFrame(),
        provenance={},
    )


def _record(
    batch: Batch,
    samples: pd.DataFrame,
    plates: pd.DataFrame,
    results: BatchResults,
    last_decision: int,
) -> None:
    ledger = batch.ledger
    failed = results.plates[results.plates["status"] == "failed"]
    message = "\n".join(f"plate {row.plate} failed: {row.reasons}" for row in failed.itertuples())
    held = (row for row in plates.to_dict("records") if row["status"] == "held")
    kept = ("digest", "sheet_plate", "plate", "reasons", "note")
    with ledger.transaction():
        statuses = samples.reindex(columns=["status", "reasons", "digest", "sample_id"])
        ledger.samples.set_statuses(batch.id, statuses.to_numpy())
        ledger.review.set_holds(batch.id, (Hold(*(row[key] for key in kept)) for row in held))
        ledger.batches.update(
            batch.name,
            state=BatchState.PARTIAL if message else BatchState.DONE,
            stage="",
            message=message,
            counts=results.counts,
            last_decision=last_decision,
            finished=now(),
        )
