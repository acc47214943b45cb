"""A corrected plate takes the place of the earlier one, whose results and pages are withdrawn.

The ledger marks each such assay with the reason `superseded`, in every batch that had it.
"""

import logging
import shutil
from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from pipeline.batch.plan import Batch
from pipeline.codes import BLANK_ROLES, PlateStatus, Reason, Status
from pipeline.errors import StorageError
from pipeline.files import file_stem
from pipeline.reports.batch import write_batch_page
from pipeline.results import BatchResults, read_results, without_findings, write_results
from pipeline.workspace.layout import batch_lock, lock
from pipeline.workspace.ledger.samples import SampleRecord
from pipeline.workspace.publishing import own_files, publishing

log = logging.getLogger(__name__)

# Two exports of one scan agree throughout. Two assays of one person differ at some calls in 10,000.
_SAME_SCAN = 0.9999
_IDENTITY = ["reported_sex", "role", "well"]
_NOTE = "a corrected copy of the plate, in a later batch, has taken its place"
_PLATE_NOTE = (
    f"{_NOTE.capitalize()}. To go back to this one, send that copy for recollection and submit "
    "this again."
)


def corrected_pairs(batch: Batch, samples: pd.DataFrame, pairs: pd.DataFrame) -> pd.Series:
    """Which of `Identities.pairs` join a sample to the earlier assay that it corrects.

    The earlier plate has the same name or the same files, and mostly the same genomes. If the IDs
    have moved, the earlier plate must be unpublished or the same scan: a second scan that
    disagrees with a published one could itself be the wrong one, and is left to raise its alarms.
    """
    corrected = pd.Series(False, pairs.index)
    genomes = pairs[pairs["same_genome"] & ~pairs["in_batch"]]
    sizes = samples[~samples["role"].isin(BLANK_ROLES)].value_counts("plate")
    sources = batch.ledger.plates.sources
    downloads = set(samples["plate"][samples["from_downloads"]])
    relabelled = {plate.digest for plate in batch.plan.plates if plate.relabelled}
    for key, found in genomes.groupby(["plate", "digest", "other_plate", "other_digest"]):
        plate, digest, other_plate, other_digest = key
        same_files = set(sources(digest).values()) == set(sources(other_digest).values())
        matched, same_id = found["row"].nunique(), found["sample_id"] == found["other_id"]
        most = 2 * matched > sizes[plate]
        same_plate = plate == other_plate and (most or plate in downloads)
        if digest in relabelled if same_files else same_plate:
            moved = (found["concordance"] >= _SAME_SCAN) | ~found["accepted"]
            corrected[found.index] = same_id | (moved & (same_files or (most and matched > 1)))
    return corrected


def superseded_rows(batch: Batch, samples: pd.DataFrame) -> pd.Series:
    """Which samples a correction has replaced: since this batch first ran, or before it did."""
    marked = {
        (record.digest, record.sample_id)
        for digest in samples["digest"].unique()
        for record in batch.ledger.samples.superseded(digest, batch.id)
    }
    assays = zip(samples["digest"], samples["sample_id"], strict=True)
    return pd.Series([assay in marked for assay in assays], samples.index)


def withdrawal(samples: pd.DataFrame, superseded: pd.Series) -> pd.DataFrame:
    """Rows of samples.tsv, with those that are `superseded` saying so."""
    status = samples["status"].mask(superseded & (samples["status"] != Status.BLANK), Status.HELD)
    said = {"reasons": Reason.SUPERSEDED, "decision": Reason.SUPERSEDED, "note": _NOTE, "page": ""}
    columns = {k: samples[k].mask(superseded, str(v)) for k, v in said.items() if k in samples}
    return samples.assign(status=status.astype(str), **columns)


def is_superseded_plate(samples: pd.DataFrame) -> dict[str, str] | None:
    """What plates.tsv says of a plate, if a correction has left nothing of it held or estimated."""
    gone = samples["reasons"] == Reason.SUPERSEDED
    if not gone.any() or samples["status"][~gone].isin([Status.HELD, Status.ESTIMATED]).any():
        return None
    codes = dict.fromkeys(("reasons", "decision"), str(Reason.SUPERSEDED))
    return codes | {"status": str(PlateStatus.HELD), "note": _PLATE_NOTE}


def supersede_earlier(
    batch: Batch, samples: pd.DataFrame, plates: pd.DataFrame, corrected: pd.DataFrame
) -> None:
    """Withdraw what this batch's plates correct, from the ledger and from earlier results.

    Args:
        corrected: The rows of `Identities.pairs` that `corrected_pairs` picks.
    """
    replaced: dict[str, list[SampleRecord]] = {}
    for plate in plates.itertuples():
        own = samples[samples["plate"] == plate.plate]
        if plate.reasons != Reason.SUPERSEDED:
            pairs = corrected[corrected["plate"] == plate.plate]
            for record in _replaced(batch, own, pairs, held=plate.status == PlateStatus.HELD):
                replaced.setdefault(record.batch, []).append(record)
    for name, records in replaced.items():
        log.info("%d samples of batch %s are superseded by corrected plates", len(records), name)
        with lock(batch.workspace, batch_lock(name)):
            _withdraw(batch, name, records)


def _replaced(
    batch: Batch, own: pd.DataFrame, pairs: pd.DataFrame, *, held: bool
) -> list[SampleRecord]:
    """The earlier batches' records that one physical plate replaces."""
    digest, name = own.iloc[0][["digest", "plate"]]
    records = batch.ledger.samples.before(batch.id, name, [digest, *pairs["other_digest"].unique()])
    copies: dict[tuple[str, str], list[SampleRecord]] = {}
    for record in records:
        copies.setdefault((record.batch, record.digest), []).append(record)
    ours = own.set_index("sample_id")
    # An estimate that the new assay confirms is kept until there is one to replace it.
    confirms = pairs["sample_id"] == pairs["other_id"]
    replacing = (ours["status"] == Status.ESTIMATED) | ours["reasons"].str.contains(
        Reason.SEX_MISMATCH
    )
    waits = confirms & ~pairs["sample_id"].isin(ours.index[replacing])
    matched, kept = (
        set(zip(some["other_digest"], some["other_id"], strict=True))
        for some in (pairs, pairs[waits])
    )
    replaced = []
    for (_, other), copy in copies.items():
        shared = [record for record in copy if record.sample_id in ours.index]
        published = any(record.status == Status.ESTIMATED for record in copy)
        if other == digest:
            stated = [[getattr(record, column) for column in _IDENTITY] for record in shared]
            now = ours.loc[[record.sample_id for record in shared], _IDENTITY]
            replaced += shared if stated != now.to_numpy().tolist() else []
        elif not published and 2 * len(shared) > min(len(ours), len(copy)):
            replaced += [r for r in copy if r in shared or (other, r.sample_id) in matched]
        elif not (held and published) and any(key[0] == other for key in matched):
            replaced += [
                record
                for record in copy
                if (record.status != Status.ESTIMATED and record in shared)
                or (other, record.sample_id) in matched - kept
            ]
    return replaced


def _withdraw(batch: Batch, name: str, records: list[SampleRecord]) -> None:
    """The results come first: a run that stops here finds the ledger unmarked, and starts again."""
    workspace, ledger = batch.workspace, batch.ledger
    folder, counts = workspace.results(name), ledger.batches.get(name).counts
    try:
        results = _without(read_results(folder), {(r.sample_id, r.plate) for r in records})
    except StorageError:
        # `resume` writes damaged results again, less these samples.
        stems = [(file_stem(record.sample_id), file_stem(record.plate)) for record in records]
        pages = {f"reports/{page}.html" for one in stems for page in (one[0], "@".join(one))}
        for page in pages.intersection(own_files(folder)):
            (folder / page).unlink(missing_ok=True)
    else:
        counts = results.counts
        with publishing(workspace, folder, batch.work) as draft:
            for page in filter(None, results.samples["page"]):
                workspace.make_folder((draft / page).parent)
                shutil.copyfile(folder / page, draft / page)
            write_results(results, draft)
            write_batch_page(results, workspace.root, draft)
    with ledger.transaction():
        ledger.samples.supersede(records)
        ledger.batches.update(name, counts=counts)
        # Other batches' pairs with these people rest on the assays that have been replaced.
        naming = {b for r in records for b in ledger.relatives.batches_naming(r.sample_id)}
        for other in naming - {batch.name}:
            ledger.batches.update(other, overtaken=True)


def _without(results: BatchResults, assays: Collection[tuple[str, str]]) -> BatchResults:
    """The results with these assays, each a sample ID and a plate's name, superseded."""
    results = without_findings(results, assays)
    gone = pd.MultiIndex.from_frame(results.samples[["sample_id", "plate"]]).isin(assays)
    samples = withdrawal(results.samples, pd.Series(gone, results.samples.index))
    plates = [
        plate | (is_superseded_plate(samples[samples["plate"] == plate["plate"]]) or {})
        for plate in results.plates.to_dict("records")
    ]
    return replace(results, samples=samples, plates=pd.DataFrame(plates))
