"""Erasing one person from a workspace.

It works from what is on disk, so it reaches plates that failed and folders that the ledger does not
know. Damage in one place does not stop it elsewhere. Every step can be repeated, so a second
attempt finishes one that was interrupted.
"""

import mmap
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import PipelineError, StorageError, UsageError
from pipeline.files import (
    DRAFT,
    atomic,
    remove,
)
from pipeline.genotypes.formats.names import person_names, set_of
from pipeline.panel.panel import open_panel
from pipeline.workspace.forget_results import plan_edit, rewrite_results
from pipeline.workspace.inputs import locations
from pipeline.workspace.layout import Workspace, exclusive
from pipeline.workspace.ledger import Ledger, open_ledger
from pipeline.workspace.mislabelled import find_mislabelled
from pipeline.workspace.plates import (
    Blanked,
    StoredIds,
    rebuild_plate,
    stored_ids,
)
from pipeline.workspace.provenance import read_provenance, stray_batches
from pipeline.workspace.publishing import added_files
from pipeline.workspace.redaction import ID_COLUMNS, LIST_COLUMNS, TEXT_COLUMNS, Redactor, tombstone
from pipeline.workspace.source import read_source
from pipeline.workspace.verify import restore_displaced

_LOG_LINE = re.compile(rb"\d{4}-\d\d-\d\dT[\d:+-]+ INFO started")


@dataclass(frozen=True)
class Forgotten:
    """Where a person was erased, and what still holds them.

    Attributes:
        plates, batches: Those that were rewritten.
        panels: Those that hold the person under any ID.
        unchecked_panels: Those that batches used and that could not be opened.
        source_files: The genotype files and sample sheets of their plates.
        duplicates: Other IDs in the workspace that have their genome. These are not erased.
        kept_names: Batches, and plates that others are on, with the ID in their name.
        added_files: What users have put in the rewritten folders, and their files beside the
            ledger that have the ID. All are kept.
        emptied: Shuffled plates that lost all their calls, since any well could have been theirs.
        faults: Damaged plates from which they could not be erased. If any, `forget` is unfinished.
    """

    plates: list[str]
    batches: list[str]
    panels: list[str]
    unchecked_panels: list[str]
    source_files: list[str]
    duplicates: list[str]
    kept_names: list[str]
    added_files: list[str]
    emptied: list[str]
    faults: list[str]


def forget(workspace: Path | str, sample_id: str) -> Forgotten:
    """Erase a person's genotypes, fingerprints, results, pages and mentions, for good.

    Args:
        workspace: The workspace's folder.
        sample_id: Their ID, exactly. Later plates drop any sample that has it.

    Returns:
        What was erased, and what remains for the caller to deal with.

    Raises:
        UsageError: The workspace has no such sample, a batch is running in it, or as for
            `find_mislabelled`.

    Example:
        gone = forget("workspace", "C00007")
        print("Still to delete:", *gone.source_files)
    """
    opened = Workspace.open(workspace)
    with exclusive(opened), open_ledger(opened) as ledger:
        restore_displaced(opened, ledger)
        return erase(opened, ledger, sample_id)


def erase(workspace: Workspace, ledger: Ledger, sample_id: str) -> Forgotten:
    """`forget`, for a caller who has the workspace to themselves."""
    # Checkpoints and drafts could hold anyone. The drafts are of no use, so they go in any case.
    for path in workspace.scratch_files():
        if DRAFT.fullmatch(path.name):
            remove(path)
    assays, stored = ledger.samples.with_id(sample_id), stored_ids(workspace)
    plans = ledger.batches.plans()
    names = ledger.plates.known() | {assay.digest: assay.plate for assay in assays}
    everyone = stored | _unread_ids(workspace, ledger, stored)
    theirs = [digest for digest, ids in everyone.items() if sample_id in (ids or ())]
    theirs = list(dict.fromkeys([*(assay.digest for assay in assays), *theirs]))
    # Only the ledger can vouch for a plate whose IDs cannot be read.
    unknown = [d for d, ids in stored.items() if ids is None and not ledger.samples.ids_on(d)]
    sources = _source_files(workspace, ledger, theirs, stored, sample_id)
    redact = Redactor.of(sample_id, ledger, everyone)
    published = {
        *workspace.published_batches(),
        *(b.name for b in ledger.batches.all() if b.finished),
    }
    edits = {
        name: plan_edit(workspace.results(name), sample_id, redact) for name in sorted(published)
    }
    listed = {assay.batch for assay in assays} | {name for name in edits if edits[name].has_rows}
    if not (theirs or sources or listed or tombstone(sample_id) in ledger.erasure.unfinished()):
        remedy = "run `pipeline verify`, since a plate is damaged" if unknown else "check the ID"
        if tombstone(sample_id) in ledger.erasure.tombstones():
            remedy = "it has been forgotten already"
        raise UsageError(f"the workspace has no sample {sample_id!r}; {remedy}")

    found = [alias for edit in edits.values() for alias in edit.aliases]
    mislabelled = find_mislabelled(workspace, ledger, stored, sample_id)
    found += [[other, "earlier"] for other in mislabelled.on_failed_plates]
    aliases = ledger.erasure.begin(tombstone(sample_id), found)
    for path in workspace.scratch_files():
        remove(path)
    batches = [name for name, edit in edits.items() if name in listed or edit.files]
    batches = [name for name in batches if workspace.results(name).is_dir()]
    for name in batches:
        rewrite_results(workspace, ledger, name, edits[name], sample_id, redact)
    faults = {}
    # Mislabelled copies go first, since it takes the person's own fingerprints to find them.
    for digest in dict.fromkeys((*mislabelled.wells, *theirs, *unknown)):
        try:
            if (folder := workspace.plates / digest).exists():
                blanked = Blanked.read(folder) | mislabelled.wells.get(digest, Blanked())
                rebuild_plate(workspace, ledger, digest, blanked)
        except StorageError as error:
            remedy = f"restore {workspace.plates / digest} or the plate's source files"
            faults[digest] = f"plate {names.get(digest, digest)}: {error}; {remedy}"
    _redact_logs(workspace, ledger, redact)
    in_panel = {sample_id, *(other for other, source in aliases if source == "panel")}
    panels = dict(_search_panels(workspace, plans, in_panel))
    folders = [*map(workspace.results, batches), *(workspace.plates / digest for digest in theirs)]

    with ledger.transaction():
        ledger.erasure.erase(sample_id, ID_COLUMNS, TEXT_COLUMNS | LIST_COLUMNS, redact.cell)
        for name, plan in plans.items():
            if (redacted := redact.record(plan)) != plan:
                ledger.batches.update(name, plan=redacted)
    ledger.backup.save()
    ledger.erasure.vacuum()
    if not faults:
        ledger.erasure.finish(tombstone(sample_id))
    return Forgotten(
        plates=list(dict.fromkeys(names.get(d, d) for d in theirs if d not in faults)),
        batches=batches,
        panels=[path for path, holds in panels.items() if holds],
        unchecked_panels=[path for path, holds in panels.items() if holds is None],
        source_files=sources,
        duplicates=sorted({other for other, source in aliases if source != "panel"}),
        kept_names=redact.kept_names,
        added_files=[str(path) for folder in folders for path in added_files(folder)]
        + _copies_beside_ledger(workspace, sample_id),
        emptied=[names[d] for d, wells in mislabelled.wells.items() if wells.suspects],
        faults=list(faults.values()),
    )


def _unread_ids(workspace: Workspace, ledger: Ledger, stored: StoredIds) -> StoredIds:
    """The sample IDs, by digest, of the plates that unfinished batches would store on `resume`."""
    plans = (ledger.batches.plan(b.name) for b in ledger.batches.all() if not b.finished)
    waiting = {plate["digest"] for plan in plans for plate in plan["plates"]}.difference(stored)
    read = ((digest, read_source(workspace, ledger, digest)) for digest in sorted(waiting))
    return {digest: list(plate.samples["sample_id"]) for digest, plate in read if plate is not None}


def _redact_logs(workspace: Workspace, ledger: Ledger, redact: Redactor) -> None:
    for log in filter(Path.is_file, workspace.logs.glob("*.log")):
        old = log.read_bytes()
        if ledger.batches.find(log.stem) or _LOG_LINE.match(old):
            new = redact.text(old.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            if new != old:
                with atomic(log) as draft:
                    draft.write_bytes(new)


def _copies_beside_ledger(workspace: Workspace, sample_id: str) -> list[str]:
    """The user's files in the workspace's own folder that have the ID, such as an old ledger."""
    found = []
    ours = {workspace.ledger, workspace.backup, *workspace.root.glob(f"{workspace.ledger.name}-*")}
    for path in sorted(filter(Path.is_file, set(workspace.root.iterdir()) - ours)):
        with (
            suppress(OSError, ValueError),  # An empty file cannot be mapped.
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            found += [str(path)] * (content.find(sample_id.encode()) >= 0)
    return found


def _search_panels(
    workspace: Workspace, plans: Mapping[str, Any], ids: set[str]
) -> Iterator[tuple[str, bool | None]]:
    """Each panel that a batch used, and whether it holds one of these IDs; None if unreadable."""
    records = [*plans.values(), *map(read_provenance, workspace.batches.glob("*"))]
    paths: dict[Path, None] = {}
    for record in filter(None, records):
        if panel := record["settings"]["panel"]:
            paths |= dict.fromkeys(locations(panel, record, workspace.root) or [Path(panel)])
    for path in paths:
        try:
            yield str(path), bool(open_panel(path).samples["sample_id"].isin(ids).any())
        except (PipelineError, OSError):
            yield str(path), None


def _source_files(
    workspace: Workspace,
    ledger: Ledger,
    theirs: list[str],
    stored: StoredIds,
    sample_id: str,
) -> list[str]:
    """The files and sheets of their plates; of a folder of downloads, only their own.

    A download that is named after them counts even if it could not be read.
    """
    found, listed_on = [], {sample.digest for sample in ledger.missing.with_id(sample_id)}
    for plan in ledger.batches.plans().values():
        for plate in plan["plates"]:
            paths = [file["path"] for file in plate["files"] if file["path"] != plate["manifest"]]
            source = Path(plate["genotypes"] or "")
            own = [
                str(path)
                for path, name in person_names(source, list(map(Path, paths))).items()
                if not set_of(path)
                and (
                    name == sample_id
                    or (source in path.parents[1:] and path.parent.name == sample_id)
                )
            ]
            if plate["digest"] in theirs or (own and plate["digest"] not in stored):
                for path in (
                    *(own or paths),
                    *([plate["sheet"]["path"]] if plate["sheet"] else []),
                ):
                    found += locations(path, plan, workspace.root) or [Path(path)]
            elif plate["digest"] in listed_on and plate["sheet"]:
                found += locations(plate["sheet"]["path"], plan, workspace.root)
    for name in stray_batches(workspace, ledger):
        record = read_provenance(workspace.results(name))
        for plate in record["settings"]["plates"]:
            if record["plates"].get(plate["name"]) in theirs:
                found += filter(None, (plate["genotypes"], plate["samples"]))
    return list(dict.fromkeys(map(str, found)))
