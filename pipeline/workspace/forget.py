"""Erasing one person from a workspace.

It works from what is on disk, so it reaches plates that failed and folders that the ledger does not
know. Damage in one place does not stop it elsewhere. Every step can be repeated, so a second
attempt finishes one that was interrupted.
"""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from pipeline.errors import PipelineError, StorageError, UsageError
from pipeline.files import (
    atomic,
    changed_files,
    file_stem,
    read_listing,
    remove,
    seal,
    write_listing,
)
from pipeline.genotypes.formats.names import set_of, source_name
from pipeline.panel.panel import open_panel
from pipeline.reports.batch import write_batch_page
from pipeline.results import read_results
from pipeline.tables import reread_table
from pipeline.workspace.inputs import locations
from pipeline.workspace.layout import Workspace, added_files, exclusive
from pipeline.workspace.ledger import Ledger, open_ledger
from pipeline.workspace.plates import rebuild_plate, stored_ids
from pipeline.workspace.redaction import ID_COLUMNS, LIST_COLUMNS, TEXT_COLUMNS, Redactor, tombstone
from pipeline.workspace.verify import PROVENANCE, read_provenance, restore_displaced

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
        added_files: What users have put in the rewritten folders. It is kept, unopened.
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
    faults: list[str]


def forget(workspace: Path | str, sample_id: str) -> Forgotten:
    """Erase a person's genotypes, fingerprints, results, pages and mentions, for good.

    Args:
        workspace: The workspace's folder.
        sample_id: Their ID, exactly. Later plates drop any sample that has it.

    Returns:
        What was erased, and what remains for the caller to deal with.

    Raises:
        UsageError: The workspace has no such sample, or a batch is running in it.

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
    assays, stored, plans = (
        ledger.samples.with_id(sample_id),
        stored_ids(workspace),
        ledger.batches.plans(),
    )
    names = ledger.plates.known() | {assay.digest: assay.plate for assay in assays}
    theirs = [digest for digest, ids in stored.items() if sample_id in (ids or ())]
    theirs = list(dict.fromkeys([*(assay.digest for assay in assays), *theirs]))
    # Only the ledger can vouch for a plate whose IDs cannot be read.
    unknown = [d for d, ids in stored.items() if ids is None and not ledger.samples.ids_on(d)]
    sources = _source_files(workspace, plans, theirs, stored, sample_id)
    redact = Redactor.of(sample_id, ledger, stored)
    published = {
        *workspace.published_batches(),
        *(b.name for b in ledger.batches.all() if b.finished),
    }
    edits = {name: _edit(workspace.results(name), sample_id, redact) for name in sorted(published)}
    listed = {assay.batch for assay in assays} | {name for name in edits if edits[name].has_rows}
    if not (theirs or sources or listed or tombstone(sample_id) in ledger.erasure.unfinished()):
        remedy = "run `pipeline verify`, since a plate is damaged" if unknown else "check the ID"
        if tombstone(sample_id) in ledger.erasure.tombstones():
            remedy = "it has been forgotten already"
        raise UsageError(f"the workspace has no sample {sample_id!r}; {remedy}")

    found = [alias for edit in edits.values() for alias in edit.aliases]
    aliases = ledger.erasure.begin(tombstone(sample_id), found)
    for path in workspace.scratch_files():
        remove(path)
    batches = [name for name, edit in edits.items() if name in listed or edit.files]
    batches = [name for name in batches if workspace.results(name).is_dir()]
    for name in batches:
        _rewrite_results(workspace, ledger, name, edits[name], sample_id, redact)
    faults = {}
    for digest in dict.fromkeys((*theirs, *unknown)):
        try:
            if (workspace.plates / digest).exists():
                rebuild_plate(workspace, ledger, digest)
        except StorageError as error:
            remedy = f"restore {workspace.plates / digest} or the plate's source files"
            faults[digest] = f"plate {names.get(digest, digest)}: {error}; {remedy}"
    _redact_logs(workspace, ledger, redact)
    in_panel = {sample_id, *(other for other, source in aliases if source == "panel")}
    panels = dict(_search_panels(workspace, plans, in_panel))
    folders = [*map(workspace.results, batches), *(workspace.plates / digest for digest in theirs)]

    with ledger.transaction():
        ledger.erasure.erase(sample_id, ID_COLUMNS, TEXT_COLUMNS, redact.cell)
        for name, plan in plans.items():
            if (redacted := redact.record(plan)) != plan:
                ledger.batches.update(name, plan=redacted)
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
        added_files=[str(path) for folder in folders for path in added_files(folder)],
        faults=list(faults.values()),
    )


@dataclass(frozen=True)
class _Edit:
    """How a folder of results must change.

    Attributes:
        files: New content by name, or None for a page of theirs or a table past reading.
        has_rows: Whether they have rows or a page there, and are not only mentioned.
        aliases: The ID and `other_source` of each sample that was found to be the same person.
    """

    files: dict[str, str | None]
    has_rows: bool
    aliases: list[list[str]]


def _edit(folder: Path, sample_id: str, redact: Redactor) -> _Edit:
    """Work out the changes. Tables are edited as text, so others' figures keep every digit."""
    stem = file_stem(sample_id)
    pages = (page for page in folder.glob("reports/*.html") if page.stem.split("@")[0] == stem)
    files: dict[str, str | None] = {f"reports/{page.name}": None for page in pages}
    has_rows, aliases = bool(files), list[list[str]]()
    if (old := read_provenance(folder)) and (new := redact.record(old)) != old:
        files[PROVENANCE] = json.dumps(new, indent=2, ensure_ascii=False) + "\n"
    listing, written = read_listing(folder), sample_id.replace('"', '""').casefold()
    paths = [path for path in folder.glob("*.tsv") if path.name in listing or not listing]
    mentioning = [p for p in paths if written in p.read_text("utf-8", "replace").casefold()]
    if not mentioning:
        return _Edit(files, has_rows, aliases)

    before, after = {}, {}
    for path in paths:
        try:
            table = before[path.name] = pd.read_csv(path, sep="\t", dtype=str, na_filter=False)
            plain = reread_table(path, dict.fromkeys(table.columns, "str"))
        except ValueError:
            files |= {path.name: None} if path in mentioning else {}
            continue
        own = plain.filter(ID_COLUMNS).eq(sample_id).any(axis=1)
        has_rows |= bool(own.any())
        aliases += _aliases(plain[own], sample_id)
        after[path.name] = table[~own]
    _recount_plates(before, after)
    for name, table in after.items():
        for column in TEXT_COLUMNS.intersection(table):
            table[column] = table[column].replace(
                {t: redact.cell(column, t) for t in set(table[column])}
            )
        for column in LIST_COLUMNS.intersection(table):
            lists = (names.split(";") for names in table[column])
            table[column] = [
                ";".join(name for name in names if name != sample_id) for names in lists
            ]
        if len(table) != len(before[name]) or (table != before[name]).to_numpy().any():
            files[name] = table.to_csv(sep="\t", index=False, lineterminator="\n")
    return _Edit(files, has_rows, aliases)


def _aliases(rows: pd.DataFrame, sample_id: str) -> list[list[str]]:
    if not {"relationship", "other_source", "sample_id", "other_id"} <= set(rows):
        return []
    copies = rows[rows["relationship"] == "duplicate"][["sample_id", "other_id", "other_source"]]
    return [
        [other if first == sample_id else first, source]
        for first, other, source in copies.itertuples(index=False)
        if first == sample_id or source != "panel"
    ]


def _recount_plates(before: dict[str, pd.DataFrame], after: dict[str, pd.DataFrame]) -> None:
    """Lower plates.tsv's counts of samples, and drop a plate that nobody is left on."""
    if "plate" not in before.get("samples.tsv", ()):
        return
    left = after["samples.tsv"]["plate"].value_counts()
    emptied = set(before["samples.tsv"]["plate"]) - set(left.index)
    for name, table in after.items():
        if "plate" in table:
            after[name] = table[~table["plate"].isin(emptied)]
    if "samples" in (plates := after.get("plates.tsv", pd.DataFrame())):
        counts = plates["plate"].map(left.astype(str)).fillna(plates["samples"])
        after["plates.tsv"] = plates.assign(samples=counts)


def _rewrite_results(
    workspace: Workspace, ledger: Ledger, name: str, edit: _Edit, sample_id: str, redact: Redactor
) -> None:
    """Replace a batch's folder. Only tables, stores, pages and provenance are carried over.

    The rest is the operator's report, which is drawn again. A damaged file could hide the person,
    so it is dropped; it stays in the listing, for `verify` to report and `resume` to write again.
    """
    folder = workspace.results(name)
    listing, damaged = read_listing(folder), changed_files(folder)
    with workspace.publishing(folder, sealed=True) as draft:
        for file in set(listing).difference(damaged):
            if file == PROVENANCE or file.endswith(".tsv") or file.startswith("reports/"):
                (draft / file).parent.mkdir(exist_ok=True)
                if file not in edit.files:
                    shutil.copyfile(folder / file, draft / file)
                elif (content := edit.files[file]) is not None:
                    (draft / file).write_text(content, encoding="utf-8")
        for store in folder.glob("*.zarr"):
            if listing and not any(file.startswith(store.name) for file in damaged):
                _copy_store(store, draft / store.name, sample_id, redact)
        seal(draft)
        if all(file.startswith("report") for file in damaged):
            results = read_results(draft)
            write_batch_page(results, workspace.root, draft)
            seal(draft)
            ledger.batches.update(name, counts=results.counts)
        own_pages = {file for file in edit.files if file.startswith("reports/")}
        lost = set(listing).intersection(damaged) - own_pages
        write_listing(draft, {file: listing[file] for file in sorted(lost)} | read_listing(draft))


def _copy_store(source: Path, target: Path, sample_id: str, redact: Redactor) -> None:
    dataset = xr.open_zarr(source, chunks=None).load()
    encoding = {name: {"chunks": array.encoding["chunks"]} for name, array in dataset.items()}
    dataset = dataset.drop_encoding()
    for column in ID_COLUMNS.intersection(dataset.variables):
        dataset = dataset.isel({dataset[column].dims[0]: dataset[column].to_numpy() != sample_id})
    for column in TEXT_COLUMNS.intersection(dataset.variables):
        texts = dataset[column].to_pandas().map(redact.text)
        dataset[column] = dataset[column].dims, texts.to_numpy(object)
    dataset.to_zarr(target, zarr_format=2, encoding=encoding)


def _redact_logs(workspace: Workspace, ledger: Ledger, redact: Redactor) -> None:
    for log in filter(Path.is_file, workspace.logs.glob("*.log")):
        old = log.read_bytes()
        if ledger.batches.find(log.stem) or _LOG_LINE.match(old):
            new = redact.text(old.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            if new != old:
                with atomic(log) as draft:
                    draft.write_bytes(new)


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
    plans: Mapping[str, Any],
    theirs: list[str],
    stored: Mapping[str, object],
    sample_id: str,
) -> list[str]:
    """The files and sheets of their plates; of a folder of downloads, only their own.

    A download that is named after them counts even if it could not be read.
    """
    found = []
    for plan in plans.values():
        for plate in plan["plates"]:
            paths = [file["path"] for file in plate["files"] if file["path"] != plate["manifest"]]
            own = [p for p in paths if source_name(Path(p)) == sample_id and not set_of(Path(p))]
            if plate["digest"] in theirs or (own and plate["digest"] not in stored):
                for path in (
                    *(own or paths),
                    *([plate["sheet"]["path"]] if plate["sheet"] else []),
                ):
                    found += locations(path, plan, workspace.root) or [Path(path)]
    return list(dict.fromkeys(map(str, found)))
