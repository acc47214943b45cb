"""Checking a workspace: files against their checksums, and the ledger against the files."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import StorageError
from pipeline.files import faults, file_digest, remove
from pipeline.genotypes.store import open_store
from pipeline.workspace.layout import STORE, Workspace
from pipeline.workspace.ledger import Ledger, open_ledger
from pipeline.workspace.plates import (
    StoredIds,
    count_left_out,
    plate_tombstones,
    shows_the_erased,
    stored_ids,
    unreadable_indexes,
)
from pipeline.workspace.provenance import newer_batches, read_provenance, stray_batches
from pipeline.workspace.redaction import tombstone

_REPAIR = "`pipeline verify --repair`"


@dataclass(frozen=True)
class Verification:
    """How many plates and batches were checked, and a line for each fault, with its remedy."""

    plates: int
    batches: int
    faults: list[str]


def verify_workspace(workspace: Path | str) -> Verification:
    """Check a workspace for damage, for what is missing, and for what its ledger does not know.

    Args:
        workspace: The workspace's folder.

    Returns:
        The faults, which `repair_workspace` and `resume` mend.

    Example:
        assert verify_workspace("workspace").faults == []
    """
    opened = Workspace.open(workspace)
    with open_ledger(opened) as ledger:
        found = [f"{opened.ledger}: {line}; restore it" for line in ledger.integrity_faults()]
        found += [f"{opened.backup} is damaged; run {_REPAIR}"] * ledger.backup.is_damaged()
        plates = list(dict.fromkeys([*ledger.plates.accepted(), *opened.stored_digests()]))
        names = ledger.plates.known()
        batches = [batch.name for batch in ledger.batches.all() if batch.finished]
        disagreements = list(_disagreements(opened, ledger))
    remedies = {
        opened.plates / digest: f"submit plate {names.get(digest, digest)} again, or run {_REPAIR}"
        for digest in plates
    } | {opened.results(name): f"`pipeline resume {name}` writes it again" for name in batches}
    sound = []
    with ThreadPoolExecutor(4) as pool:
        for folder, damage in zip(remedies, pool.map(faults, remedies), strict=True):
            found += [f"{fault}; {remedies[folder]}" for fault in damage]
            sound += [folder.name] if not damage and folder.parent == opened.plates else []
    found += [
        f"plate {names.get(digest, digest)} still has an erased person's variants; run {_REPAIR}"
        for digest in sound
        if shows_the_erased(opened, digest)
    ]
    lists = [f"{path} is damaged; run {_REPAIR}" for path in damaged_snp_lists(opened)]
    if not lists and (orphans := unreadable_indexes(opened, sound)):
        lists = [f"{opened.arrays} lacks the SNP list of {len(orphans)} plates; run {_REPAIR}"]
    return Verification(len(plates), len(batches), found + lists + disagreements)


def _disagreements(workspace: Workspace, ledger: Ledger) -> Iterator[str]:
    """What shows that the ledger and the files are of different dates."""
    strays = [workspace.plates / digest for digest in stray_plates(workspace, ledger)]
    for folder in (*strays, *map(workspace.results, stray_batches(workspace, ledger))):
        yield f"{folder} is not in the ledger; restore a newer ledger, or {_REPAIR} takes it in"
    for name in newer_batches(workspace, ledger):
        yield f"{workspace.results(name)} is newer than the ledger; {_REPAIR} takes it in"
    for folder in _displaced(workspace):
        yield f"{folder} was left by an interrupted write; run {_REPAIR}"
    for time in ledger.erasure.unfinished().values():
        yield f"the `pipeline forget` of {time} did not finish; run it again, or run {_REPAIR}"
    if lost := lost_tombstones(workspace, ledger):
        yield f"the ledger does not know of some forgotten people ({len(lost)}); run {_REPAIR}"
    stored = stored_ids(workspace)
    for digest in _mismatched(workspace, ledger, stored):
        yield f"{workspace.plates / digest} is another plate than the ledger's; restore it"
    if erased := half_erased(workspace, ledger, stored):
        yield f"forgotten people are back after a restore ({len(erased)}); {_REPAIR} erases them"


def damaged_snp_lists(workspace: Workspace) -> list[Path]:
    """The files in `arrays/` whose content does not have the digest that they are named by."""
    lists = sorted(workspace.arrays.glob(f"{'[0-9a-f]' * 64}.snps"))
    return [path for path in lists if file_digest(path) != path.stem]


def stray_plates(workspace: Workspace, ledger: Ledger) -> list[str]:
    """The digests of the plates on disk that the ledger does not know."""
    # The disk is read first, since a running batch enters a plate before it stores it.
    stored, known = workspace.stored_digests(), ledger.plates.known()
    return [digest for digest in stored if digest not in known]


def lost_tombstones(workspace: Workspace, ledger: Ledger) -> list[str]:
    """The tombstones that plates record and the ledger does not."""
    found = (plate_tombstones(workspace.plates / digest) for digest in workspace.stored_digests())
    return sorted(set[str]().union(*found) - ledger.erasure.tombstones())


def _mismatched(workspace: Workspace, ledger: Ledger, stored: StoredIds) -> list[str]:
    """The plates that lack more of the ledger's samples than were ever erased from them."""
    return [
        digest
        for digest, ids in stored.items()
        if ids is not None
        and len(ledger.samples.ids_on(digest).difference(ids))
        > count_left_out(workspace.plates / digest)
    ]


def half_erased(workspace: Workspace, ledger: Ledger, stored: StoredIds) -> list[str]:
    """The IDs that were forgotten according to the ledger or to their plate, but not to both."""
    tombstones, found = ledger.erasure.tombstones(), set()
    mismatched = _mismatched(workspace, ledger, stored)
    for digest, ids in stored.items():
        if ids is not None and digest not in mismatched:
            found |= ledger.samples.ids_on(digest).difference(ids)
            found |= {name for name in ids if tombstones and tombstone(name) in tombstones}
    unfinished = ledger.erasure.unfinished()
    return sorted(name for name in found if tombstone(name) not in unfinished)


def _displaced(workspace: Workspace) -> list[Path]:
    """Where format version 1 kept the old copy of a folder while replacing it."""
    name = f".{'[0-9a-f]' * 32}.displaced"
    return sorted((*workspace.work.glob(name), *workspace.work.glob(f"*/{name}")))


def restore_displaced(workspace: Workspace, ledger: Ledger) -> None:
    """Put back each displaced folder whose place is empty, and delete those that were replaced."""
    for folder in _displaced(workspace):
        places = [
            workspace.results(name) for name in [read_provenance(folder).get("batch")] if name
        ]
        if not faults(folder, STORE) and (folder / STORE).is_dir():
            ids = set(open_store(folder / STORE).samples["sample_id"])
            digests = [d for d in ledger.plates.accepted() if ledger.samples.ids_on(d) == ids]
            places = [workspace.plates / digest for digest in digests]
        empty = [place for place in places if not place.exists()]
        if len(empty) > 1:
            raise StorageError(f"{folder}: could be {empty[0]} or {empty[1]}; move it there")
        if empty:
            folder.rename(empty[0])
        else:
            remove(folder)
