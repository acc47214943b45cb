"""Where a person's calls are stored under other people's IDs, for `forget` to erase them there."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from pipeline.codes import MIXED_UP, Action, Reason
from pipeline.errors import StorageError, UsageError
from pipeline.qc.plates import turned_layout
from pipeline.qc.samples import has_reason
from pipeline.qc.wells import place_wells
from pipeline.results import read_tables
from pipeline.workspace.fingerprints import find_matches
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import Ledger
from pipeline.workspace.ledger.review import QueueItem
from pipeline.workspace.plates import (
    Blanked,
    StoredIds,
    count_left_out,
    plate_lock,
    rewrite_plate,
    unsearchable,
)
from pipeline.workspace.provenance import stray_batches
from pipeline.workspace.redaction import tombstone
from pipeline.workspace.source import read_source

type _Assays = set[tuple[str, str]]
"""Each a plate's digest and a sample ID."""


@dataclass(frozen=True)
class Mislabelled:
    """A person's genome under other IDs.

    Attributes:
        wells: By digest, the samples whose calls must go.
        on_failed_plates: The IDs that match on plates that failed, and may be a twin's.
    """

    wells: dict[str, Blanked] = field(default_factory=lambda: defaultdict(Blanked))
    on_failed_plates: set[str] = field(default_factory=set)


def find_mislabelled(
    workspace: Workspace, ledger: Ledger, stored: StoredIds, sample_id: str
) -> Mislabelled:
    """Search the plates whose labels are known to be wrong, or were never checked.

    Those are assays since superseded, failed readings of the same files, and plates that are turned
    or shuffled. A sound assay of the person shows where they are. Without one, they are in the
    opposite well of a turned plate, and could be in any well of a shuffled one.

    Raises:
        UsageError: That would take the only copy of a shuffled plate, or the ledger is too old to
            know of one that they are on.
    """
    found, holds = Mislabelled(), list(_mixed_up_holds(ledger, stored, sample_id))
    wells = {hold: _wells(ledger, stored, hold) for hold in holds}
    mixed_up = {(hold.digest, other) for hold in holds for other in wells[hold]["sample_id"]}
    own = {(assay.digest, sample_id) for assay in ledger.samples.with_id(sample_id)}
    superseded, published = ledger.samples.superseded_assays(), set[str]()
    if strays := stray_batches(workspace, ledger):  # An old ledger lacks later corrections.
        if any(_on_mixed_up_plate(workspace.results(name), sample_id) for name in strays):
            raise UsageError(
                "nothing was erased: they are on a turned or shuffled plate that the ledger does "
                "not know; run `pipeline verify --repair` first"
            )
        published, replaced = _published_assays(workspace, stored)
        superseded |= replaced
        own |= {(digest, sample_id) for digest in published}
    wrong = superseded | mixed_up
    failed = {d for d in stored if d not in published and not ledger.samples.ids_on(d)}
    sound = [digest for digest, _ in own - wrong if sample_id in (stored.get(digest) or ())]
    files = {
        plate["digest"]: {file["sha256"] for file in plate["files"]}
        for plan in ledger.batches.plans().values()
        for plate in plan["plates"]
        if plate["files"]
    }
    others = sorted(failed | {digest for digest, _ in wrong})
    matched = set()
    for digest, other_digest, other in _matches(workspace, sample_id, sound, others):
        same_files = digest in files and files[digest] == files.get(other_digest)
        if (other_digest, other) in wrong or (other_digest in failed and same_files):
            found.wells[other_digest] |= Blanked(frozenset({tombstone(other)}))
            matched.add((other_digest, other))
        elif other_digest in failed and other != sample_id:
            found.on_failed_plates.add(other)

    for hold, plate in wells.items():
        if any((hold.digest, other) in matched for other in plate["sample_id"]):
            continue
        if (opposite := _opposite_well(workspace, hold, plate, sample_id)) is not None:
            found.wells[hold.digest] |= Blanked(frozenset(map(tombstone, opposite)))
        elif _is_dispensable(workspace, ledger, hold, superseded):
            found.wells[hold.digest] |= _every_well(ledger, hold.digest, plate["sample_id"])
        else:
            raise UsageError(
                f"nothing was erased: any well of plate {hold.plate} may be theirs, and it has the "
                "only copy of the others' calls; restore its source files, or send it for "
                "recollection"
            )
    return found


def empty_suspect_plates(workspace: Workspace, ledger: Ledger, batch: str) -> None:
    """Empty those of a batch's plates that arrived with a forgotten ID, and proved to be mixed up.

    The well that was dropped from such a plate is not the one with that person's DNA.
    """
    for hold in ledger.review.latest_holds():
        folder = workspace.plates / hold.digest
        if hold.batch != batch or not _is_mixed_up(hold) or not count_left_out(folder):
            continue
        if Blanked.read(folder) == Blanked() and _is_dispensable(workspace, ledger, hold, set()):
            wells = _wells(ledger, {hold.digest: None}, hold)
            blanked = _every_well(ledger, hold.digest, wells["sample_id"])
            workspace.clear_work(batch)
            with plate_lock(workspace, hold.digest):
                rewrite_plate(workspace, hold.digest, ledger.erasure.tombstones(), blanked)


def _every_well(ledger: Ledger, digest: str, ids: pd.Series) -> Blanked:
    sheets = frozenset(ledger.plates.sheets(digest))
    return Blanked(suspects=frozenset(map(tombstone, ids)), sheets=sheets)


def _is_mixed_up(hold: QueueItem) -> bool:
    return not MIXED_UP.isdisjoint(hold.reasons.split(";"))


def _mixed_up_holds(ledger: Ledger, stored: StoredIds, sample_id: str) -> Iterator[QueueItem]:
    """The turned and shuffled plates on which the person still has a well."""
    labels = {assay.digest: assay.sheet_plate for assay in ledger.samples.with_id(sample_id)}
    for hold in ledger.review.latest_holds():
        ids = stored.get(hold.digest, [])
        # A plate that was restored from a backup may have someone whom the ledger has forgotten.
        here = hold.digest in labels if ids is None else sample_id in ids
        theirs = here and labels.get(hold.digest, hold.sheet_plate) == hold.sheet_plate
        if theirs and _is_mixed_up(hold):
            yield hold


def _on_mixed_up_plate(folder: Path, sample_id: str) -> bool:
    with suppress(StorageError):
        results = read_tables(folder, ["samples", "plates"])
        mixed_up = results.plates["plate"][has_reason(results.plates["reasons"], MIXED_UP)]
        return sample_id in set(
            results.samples["sample_id"][results.samples["plate"].isin(mixed_up)]
        )
    return False


def _wells(ledger: Ledger, stored: StoredIds, hold: QueueItem) -> pd.DataFrame:
    """A held plate's `sample_id` and `well`, in the order of its file where that can be read."""
    records = ledger.samples.of_plate(hold.digest)
    wells = {row.sample_id: row.well for row in records if row.sheet_plate == hold.sheet_plate}
    order = [name for name in stored[hold.digest] or wells if name in wells]
    return pd.DataFrame({"sample_id": order, "well": [wells[name] for name in order]})


def _opposite_well(
    workspace: Workspace, hold: QueueItem, plate: pd.DataFrame, sample_id: str
) -> list[str] | None:
    """The ID, if any, under which a turned plate has their DNA. None if its layout cannot say."""
    # Without wells, only the file's order says what faces what, and each erasure shifts that.
    shifted = not any(plate["well"]) and (
        count_left_out(workspace.plates / hold.digest) or unsearchable(workspace, [hold.digest])
    )
    ids = plate["sample_id"].tolist()
    if Reason.TURNED not in hold.reasons.split(";") or shifted or sample_id not in ids:
        return None
    if (opposite := turned_layout(plate)[ids.index(sample_id)]) >= 0:
        return [ids[opposite]]
    return None if None in place_wells(plate["well"].tolist())[1] else []


def _is_dispensable(
    workspace: Workspace, ledger: Ledger, hold: QueueItem, superseded: _Assays
) -> bool:
    """Whether a plate's stored calls were rejected or replaced, or can be read again."""
    decision = ledger.review.standing([hold.digest]).get(hold.key)
    return (
        (decision is not None and decision.action == Action.RECOLLECT)
        or bool(Blanked.read(workspace.plates / hold.digest).suspects)
        or all((hold.digest, name) in superseded for name in ledger.samples.ids_on(hold.digest))
        or read_source(workspace, ledger, hold.digest) is not None
    )


def _matches(
    workspace: Workspace, sample_id: str, own: list[str], others: list[str]
) -> Iterator[tuple[str, str, str]]:
    """Each of a person's `own` plates, with a digest and an ID among `others` that matches."""
    damaged = unsearchable(workspace, [*own, *others])
    folders = [workspace.plates / digest for digest in others if digest not in damaged]
    for digest in sorted(set(own).difference(damaged)) if folders else ():
        pairs = find_matches(workspace.plates / digest, folders, workspace.arrays).pairs
        pairs = pairs[pairs["same_genome"] & (pairs["sample_id"] == sample_id)]
        for other_digest, other in zip(pairs["other_digest"], pairs["other_id"], strict=True):
            yield digest, other_digest, other


def _published_assays(workspace: Workspace, stored: StoredIds) -> tuple[set[str], _Assays]:
    """From the results alone: the digests of plates that have any, and the superseded assays."""
    current: _Assays = set()
    replaced: _Assays = set()
    for name in workspace.published_batches():
        with suppress(StorageError):
            results = read_tables(workspace.results(name), ["samples"])
            ids = results.samples["sample_id"]
            gone = results.samples["reasons"] == Reason.SUPERSEDED
            for digest in results.provenance["plates"].values():
                here = ids.isin(stored.get(digest) or ())
                current.update((digest, other) for other in ids[here & ~gone])
                replaced.update((digest, other) for other in ids[here & gone])
    return {digest for digest, _ in current | replaced}, replaced - current
