"""A batch from start to finish: its stages, in order, named as on the dashboard."""

from dataclasses import replace

import pandas as pd

from pipeline.batch.authenticity import analyse_studies
from pipeline.batch.components import project_samples
from pipeline.batch.duplicates import check_identities
from pipeline.batch.fit import estimate_ancestry
from pipeline.batch.ingest import take_in
from pipeline.batch.kinship import find_kinship
from pipeline.batch.libraries import link_libraries
from pipeline.batch.missing import missing_table
from pipeline.batch.plan import Batch
from pipeline.batch.publish import publish, published_results, record_outcome, tabulate
from pipeline.batch.relatives import find_families
from pipeline.batch.sample_qc import measure_samples
from pipeline.batch.supersede import supersede_earlier
from pipeline.batch.verdicts import reach_verdicts
from pipeline.results import BatchResults
from pipeline.workspace.mislabelled import empty_suspect_plates


def run_batch(batch: Batch) -> None:
    """Do whatever is not yet done, publish the results and enter them in the ledger."""
    _run_stages(batch)
    # Checkpoints make a second pass cheap. If it is overtaken too, the next `resume` makes another.
    if batch.ledger.batches.get(batch.name).overtaken:
        _run_stages(batch)


def _run_stages(batch: Batch) -> None:
    """One pass.

    `samples` has a row for each assay, and gains columns from stage to stage. Its row number is
    how the stages refer to a sample.
    """
    last_decision = batch.ledger.review.last_decision()
    searched = batch.ledger.batches.estimated()
    earlier = published_results(batch)
    results, plates, corrected = BatchResults(), pd.DataFrame(), pd.DataFrame()

    intake = take_in(batch)  # ingest
    qc = measure_samples(batch, intake)  # sample-qc
    samples, missing = qc.samples, missing_table(batch, qc.samples)
    if len(samples):
        links = link_libraries(batch, samples, qc.parts)  # libraries
        identities = check_identities(batch, samples, links)  # duplicates
        identities = replace(identities, reasons=identities.reasons & batch.flag_duplicates)
        samples, kinship = find_kinship(batch, samples, qc.parts, links)  # kinship
        measured = samples
        samples, plates = reach_verdicts(batch, measured, identities, missing, intake.notes)
        # shared-segments: only those who pass take part, and a false pedigree is a further finding
        families = find_families(batch, samples, plates, qc.parts, kinship, identities)
        if families.reasons.any(axis=None):
            identities = replace(identities, reasons=identities.reasons.join(families.reasons))
            samples, plates = reach_verdicts(batch, measured, identities, missing, intake.notes)
        # separate-runs; phase and paint, or fit; bootstrap
        samples, estimated = estimate_ancestry(batch, samples, kinship, qc.parts, earlier)
        components = project_samples(batch, samples, kinship, qc.parts)  # components
        results = tabulate(batch, samples, plates, kinship, families, identities.pairs)
        results = replace(results, missing=missing)
        results = replace(results, alignment=qc.alignment, **vars(estimated), **components)
        corrected = identities.corrected
    results = replace(results, authenticity=analyse_studies(batch, samples))  # authenticity
    results = publish(batch, results, qc.failures, earlier, last_decision)  # report

    supersede_earlier(batch, samples, plates, corrected)
    record_outcome(batch, samples, plates, results, searched)
    empty_suspect_plates(batch.workspace, batch.ledger, batch.name)
