"""Publishing a batch: the stages' findings as tables, their provenance, and the ledger's record."""

import platform
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from pipeline import __version__
from pipeline.batch.fit import NOT_PAINTED
from pipeline.batch.kinship import Kinship
from pipeline.batch.plan import Batch
from pipeline.batch.relatives import Families
from pipeline.batch.report import write_pages
from pipeline.codes import (
    BatchState,
    PlateStatus,
    Reason,
    Status,
)
from pipeline.errors import PipelineError, StorageError
from pipeline.execution.checkpoint import CODE_DIGEST, library_versions
from pipeline.files import file_stem
from pipeline.qc.plates import turned_layout
from pipeline.qc.samples import has_reason
from pipeline.qc.sex import NOT_CHECKED
from pipeline.reports.batch import write_batch_page
from pipeline.results import COLUMNS, BatchResults, read_results, with_labels, write_results
from pipeline.workspace.ledger.database import now
from pipeline.workspace.ledger.plates import FORGOTTEN
from pipeline.workspace.ledger.review import Hold, failure_line
from pipeline.workspace.plates import count_left_out
from pipeline.workspace.publishing import publishing
from pipeline.workspace.sample_sheet import file_names


def published_results(batch: Batch) -> BatchResults:
    """The results that this batch has published before, if they are still sound."""
    with suppress(StorageError):
        return read_results(batch.workspace.results(batch.name))
    return BatchResults()


def tabulate(
    batch: Batch,
    samples: pd.DataFrame,
    plates: pd.DataFrame,
    kinship: Kinship,
    families: Families,
    matches: pd.DataFrame,
) -> BatchResults:
    """The tables of samples, plates and pairs. `matches` is `Identities.pairs`."""
    return BatchResults(
        samples=_samples_table(samples, kinship, batch.plan.settings.reports.personal_pages),
        plates=plates.assign(note=(plates["note"] + " " + families.notice).str.strip())[
            COLUMNS["plates"]
        ],
        relatives=families.relatives,
        shared_segments=families.shared_segments,
        replicates=_replicates_table(matches),
        corrected_layout=_corrected_layout(batch, samples, plates),
    )


def publish(
    batch: Batch,
    results: BatchResults,
    failures: Mapping[str, str],
    earlier: BatchResults,
    last_decision: int,
) -> BatchResults:
    """Write the batch's folder, all at once, in place of the `earlier` results.

    Args:
        last_decision: The number of the newest review decision that the results reflect.

    Returns:
        The `results` with their provenance, and a row for each plate among the `failures`.
    """
    results = with_labels(results)
    failed = [
        {"plate": name, "status": str(PlateStatus.FAILED), "reasons": cause, "samples": 0}
        | {"note": "", "decision": decision}
        for name, cause in failures.items()
        for decision in [batch.ledger.review.dismissal(batch.id, name)]
    ]
    plates = pd.DataFrame([*results.plates.to_dict("records"), *failed], columns=COLUMNS["plates"])
    with publishing(batch.workspace, batch.workspace.results(batch.name), batch.work) as draft:
        write_pages(batch, results, draft)
        provenance = _provenance(batch, results, earlier) | {"last_decision": last_decision}
        results = replace(results, plates=plates, provenance=provenance)
        write_results(results, draft)
        if batch.operator_page:
            write_batch_page(results, batch.workspace.root, draft)
    return results


def record_outcome(
    batch: Batch,
    samples: pd.DataFrame,
    plates: pd.DataFrame,
    results: BatchResults,
    searched: Counter[str],
) -> None:
    """Enter the statuses in the ledger.

    Args:
        searched: `Batches.estimated` from before the search for relatives.
    """
    ledger = batch.ledger
    failed = results.plates[results.plates["status"] == PlateStatus.FAILED]
    message = "\n".join(map(failure_line, failed["plate"], failed["reasons"]))
    held = (row for row in plates.to_dict("records") if row["status"] == PlateStatus.HELD)
    kept = ("digest", "sheet_plate", "plate", "reasons", "note")
    with ledger.transaction():
        ours = set(ledger.samples.digests(batch.id))
        unsearched = [
            name
            for name in ledger.batches.estimated() - searched
            if ours and not ours.issuperset(ledger.samples.digests(ledger.batches.get(name).id))
        ]
        # Libraries are compared only from the plate that arrived later, which may be theirs.
        for name in unsearched if results.samples["pseudo_haploid"].any() else ():
            ledger.batches.update(name, overtaken=True)
        statuses = samples.reindex(columns=["status", "reasons", "digest", "sample_id"])
        ledger.samples.set_statuses(batch.id, statuses.to_numpy())
        ledger.review.set_holds(batch.id, (Hold(*(row[key] for key in kept)) for row in held))
        ledger.relatives.set_named(batch.id, results.relatives_elsewhere)
        ledger.batches.update(
            batch.name,
            state=BatchState.PARTIAL if message else BatchState.DONE,
            stage="",
            message=message,
            counts=results.counts,
            last_decision=results.provenance["last_decision"],
            overtaken=bool(unsearched),
            finished=now(),
        )
    # Checkpoints spare the work of a later `resume`, so they stay only while one is likely.
    undecided = results.samples["status"].isin([Status.REVIEW, Status.HELD]).any()
    if not (message or undecided or unsearched):
        batch.workspace.clear_work(batch.name)


def _samples_table(samples: pd.DataFrame, kinship: Kinship, pages: bool) -> pd.DataFrame:
    excluded = kinship.in_panel.groupby("row")["reference_id"].agg(";".join)
    estimated = samples["status"] == Status.ESTIMATED
    # A control is on every plate, and each of its assays has a page.
    repeated = samples["sample_id"].duplicated(keep=False)
    plate = ("@" + samples["plate"].map(file_stem)).where(repeated, "")
    page = "reports/" + samples["sample_id"].map(file_stem) + plate + ".html"
    return samples.assign(
        excluded_references=excluded.reindex(samples.index).where(estimated).fillna(""),
        page=page.where(estimated & pages, ""),
        label="",
    )[COLUMNS["samples"]]


def _replicates_table(matches: pd.DataFrame) -> pd.DataFrame:
    """Each assay that repeats an ID and its genome, against the one before it."""
    repeats = matches[matches["same_genome"] & (matches["sample_id"] == matches["other_id"])]
    before = repeats[~repeats["in_batch"] | (repeats["other_row"] < repeats["row"])]
    latest = before.sort_values(["row", "other_row"], kind="stable").groupby("row").tail(1)
    return latest[COLUMNS["replicates"]].reset_index(drop=True)


def _corrected_layout(batch: Batch, samples: pd.DataFrame, plates: pd.DataFrame) -> pd.DataFrame:
    """A sample sheet for the files that have a turned plate, giving each well its true owner."""
    turned = plates[has_reason(plates["reasons"], {Reason.TURNED})]
    sheet = samples[samples["digest"].isin(turned["digest"])]
    sheet = sheet.assign(sex=sheet["reported_sex"], sample_plate=sheet["plate"])
    sheet["genotype_id"] = sheet["sample_id"]
    for plate in batch.plan.plates:
        if plate.relabelled and plate.sheet and (own := sheet["digest"] == plate.digest).any():
            with suppress(
                PipelineError
            ):  # If the sheet has gone, the layout's names match nothing.
                names = file_names(sheet["sample_id"][own], plate.sheet.path)
                sheet.loc[own, "genotype_id"] = names
    personal = ["sample_id", "sex", "role", "study", "extraction_id", "positive"]
    for name in turned["plate"]:
        if (wells := sheet[sheet["plate"] == name]).empty:
            continue
        owners = np.append(wells.index, -1)[turned_layout(wells)]
        moved = wells[personal].reindex(owners).set_axis(wells.index)
        unknown = "unknown-" + wells["digest"].str[:8] + "-" + wells.index.astype(str)
        if count_left_out(batch.workspace.plates / wells["digest"].iloc[0]):
            if (wells["well"] == "").all():  # The gap has shifted the order, which was the guide.
                sheet = sheet.drop(sheet.index[sheet["digest"] == wells["digest"].iloc[0]])
                continue
            # A well without an owner may be a forgotten person's, which this mark keeps out.
            unknown = f"{FORGOTTEN} " + unknown + ")"
        sheet.loc[wells.index, personal] = moved.fillna({"sample_id": unknown})
    sheet["positive"] = sheet["positive"].map({True: "yes", False: "no"})
    return sheet[COLUMNS["corrected_layout"]].fillna("").reset_index(drop=True)


def _provenance(batch: Batch, results: BatchResults, earlier: BatchResults) -> dict[str, Any]:
    plan = batch.plan
    tables = filter(None, (plan.studies_file, *(plate.sheet for plate in plan.plates)))
    inputs = {str(table.path): table.sha256 for table in tables}
    for plate in plan.plates:
        inputs |= batch.ledger.plates.sources(plate.digest)
    seconds = Counter[str](earlier.provenance.get("stage_seconds", {}))
    seconds.update(batch.stages.seconds)
    methods = sorted(set(results.samples["method"]) - {""})
    fell_back = plan.settings.estimate.method == "painted" and "calibrated" in methods
    return {
        "batch": batch.name,
        "published": now(),
        "notices": _notices(results.samples) + [NOT_PAINTED] * fell_back,
        "methods": methods,
        "versions": {"pipeline": __version__, "python": platform.python_version()}
        | library_versions(),
        "code_digest": CODE_DIGEST,
        "settings": plan.settings.model_dump(mode="json"),
        "seed": plan.settings.estimate.seed,
        "panel": plan.panel and asdict(plan.panel),
        "plates": {plate.name: plate.digest for plate in plan.plates},
        "input_checksums": inputs,
        "stage_seconds": {stage: round(time, 3) for stage, time in seconds.items()},
    }


def _notices(samples: pd.DataFrame) -> list[str]:
    """What the report must say first: which estimates were published with no check of sex."""
    estimated = samples[samples["status"] == Status.ESTIMATED]
    unchecked = {
        "no sex was reported for them": estimated["reported_sex"] == "",
        "their file has too few calls on X": (estimated["reported_sex"] != "")
        & (estimated["inferred_sex"] == NOT_CHECKED),
    }
    # Plates are counted and not named, since a download's plate has its owner's name.
    plates = {
        cause: int((flags.groupby(estimated["plate"]).mean() > 0.5).sum())
        for cause, flags in unchecked.items()
    }
    return [
        f"Sex was not checked for most samples of {count:,} plate{'s' * (count > 1)}: {cause}. "
        "A turned plate or swapped samples would not show."
        for cause, count in plates.items()
        if count
    ]
