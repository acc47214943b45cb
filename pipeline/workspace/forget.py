"""Erasing one person from a workspace."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.errors import PipelineError, UsageError
from pipeline.files import atomic, remove
from pipeline.genotypes.formats.names import source_name
from pipeline.genotypes.store import open_store
from pipeline.panel.panel import open_panel
from pipeline.reports.batch.page import write_batch_page
from pipeline.results import TABLES, BatchResults, read_results, write_results
from pipeline.workspace.layout import Workspace, lock
from pipeline.workspace.ledger import Ledger, open_ledger
from pipeline.workspace.plates import count_left_out, write_plate
from pipeline.workspace.redaction import Redactor
from pipeline.workspace.tombstones import tombstone


@dataclass(frozen=True)
class Forgotten:
    """Where a person was erased, and what lies outside the workspace and still holds them.

    Attributes:
        duplicates: Other IDs in the workspace that have their genome. These are not erased.
        kept_names: Batches, and plates that others are on, with the ID in their name.
    """

    plates: list[str]
    batches: list[str]
    panels: list[str]
    source_files: list[str]
    duplicates: list[str]
    kept_names: list[str]


def forget(workspace: Path | str, sample_id: str) -> Forgotten:
    """Erase a person's genotypes, fingerprints, results, pages and mentions.

    The ledger's rows go last, so that if this is interrupted, doing it again finishes it.
    """
    opened = Workspace.open(workspace)
    busy = "a batch is running in this workspace; wait for it, or cancel it"
    with lock(opened, "workspace", busy=busy), open_ledger(opened) as ledger:
        assays = ledger.samples.with_id(sample_id)
        if not assays:
            raise UsageError(f"the workspace has no sample {sample_id!r}; check the ID")
        plates = {row.digest: row.plate for row in assays}
        ledger.erasure.add_tombstone(tombstone(sample_id))
        redact = Redactor.of(sample_id, ledger)
        _drop_unfinished_work(opened, ledger)
        for digest in plates:
            _rewrite_plate(opened, digest, sample_id)
        twins = {
            name: found
            for name in _mentioning(opened, sample_id)
            if (found := _rewrite_results(opened, ledger, name, sample_id, redact)) is not None
        }
        copies = pd.concat([pd.DataFrame(columns=["id", "other_source"]), *twins.values()])
        in_panel = copies["other_source"] == "panel"
        for log in opened.logs.iterdir():
            log.write_text(redact(log.read_text(encoding="utf-8")), encoding="utf-8")
        forgotten = Forgotten(
            plates=list(dict.fromkeys(plates.values())),
            batches=list(twins),
            panels=_panels_holding(ledger, {sample_id, *copies["id"][in_panel]}),
            source_files=_source_files(opened, ledger, list(plates), sample_id),
            duplicates=sorted(set(copies["id"][~in_panel])),
            kept_names=redact.kept_names,
        )
        _erase_from_ledger(ledger, sample_id, redact)
    return forgotten


def _drop_unfinished_work(workspace: Workspace, ledger: Ledger) -> None:
    """Checkpoints, and plates that never reached the ledger, could hold anyone."""
    known = ledger.plates.names()
    strays = [folder for folder in workspace.plates.iterdir() if folder.name not in known]
    for path in (*workspace.work.iterdir(), *strays):
        remove(path)


def _rewrite_plate(workspace: Workspace, digest: str, sample_id: str) -> None:
    genotypes = open_store(workspace.store(digest))
    theirs = genotypes.samples["sample_id"] == sample_id
    with atomic(folder := workspace.plates / digest, workspace.work) as draft:
        left_out = count_left_out(folder) + int(theirs.sum())
        write_plate(genotypes.select(np.flatnonzero(~theirs)), draft, workspace, left_out)


def _mentioning(workspace: Workspace, sample_id: str) -> list[str]:
    """The batches whose tables may name a person: their own, and those of their relatives."""
    written = sample_id.replace('"', '""').encode()
    return [
        folder.name
        for folder in sorted(workspace.batches.iterdir())
        if any(written in path.read_bytes() for n in TABLES for path in folder.glob(f"{n}.tsv"))
    ]


def _rewrite_results(
    workspace: Workspace, ledger: Ledger, name: str, sample_id: str, redact: Redactor
) -> pd.DataFrame | None:
    """Returns the `id` and `other_source` of those whom the batch found to be the same person.

    Results that turn out not to name them are left alone, and give None.
    """
    folder = workspace.results(name)
    old = read_results(folder)
    new = _results_without(old, sample_id, redact)
    if new.provenance == old.provenance and all(
        getattr(new, table).to_csv() == getattr(old, table).to_csv() for table in TABLES
    ):
        return None
    with atomic(folder, workspace.work) as draft:
        draft.mkdir()
        write_results(new, draft)
        write_batch_page(new, workspace.root, draft)
        for page in filter(None, new.samples["page"]):
            (draft / page).parent.mkdir(exist_ok=True)
            shutil.copyfile(folder / page, draft / page)
        workspace.finish(draft)
    ledger.batches.update(name, counts=new.counts)
    copies = old.relatives[old.relatives["relationship"] == "duplicate"]
    first, second = copies["sample_id"] == sample_id, copies["other_id"] == sample_id
    copies = copies.assign(id=copies["other_id"].where(first, copies["sample_id"]))
    return copies[first | (second & (copies["other_source"] != "panel"))]


def _results_without(results: BatchResults, sample_id: str, redact: Redactor) -> BatchResults:
    def cleaned(table: pd.DataFrame) -> pd.DataFrame:
        table = table[~table.filter(["sample_id", "other_id"]).eq(sample_id).any(axis=1)]
        free = table.filter(["plate", "other_plate", "note", "source"])
        return table.assign(**{name: column.map(redact) for name, column in free.items()})

    tables = {name: cleaned(getattr(results, name)) for name in TABLES}
    tables["plates"]["reasons"] = tables["plates"]["reasons"].map(redact)
    gone = results.samples["plate"][results.samples["sample_id"] == sample_id]
    tables["plates"]["samples"] -= results.plates["plate"].isin(gone)
    emptied = set(gone.map(redact)) - set(tables["samples"]["plate"])
    for name in ("plates", "alignment"):
        tables[name] = tables[name][~tables[name]["plate"].isin(emptied)]
    tables["samples"]["excluded_references"] = [
        ";".join(name for name in names.split(";") if name != sample_id)
        for names in tables["samples"]["excluded_references"]
    ]
    ancestry = results.ancestry.isel(sample=results.ancestry["sample_id"].to_numpy() != sample_id)
    plate = ancestry["plate"].copy(data=ancestry["plate"].to_pandas().map(redact).to_numpy(object))
    return replace(
        results,
        ancestry=ancestry.assign_coords(plate=plate),
        provenance=redact.record(results.provenance),
        **tables,
    )


def _panels_holding(ledger: Ledger, ids: set[str]) -> list[str]:
    panels = dict.fromkeys(plan["settings"]["panel"] for plan in ledger.batches.plans().values())
    holding = []
    for path in filter(None, panels):
        with suppress(PipelineError):
            if open_panel(Path(path)).samples["sample_id"].isin(ids).any():
                holding.append(path)
    return holding


def _source_files(
    workspace: Workspace, ledger: Ledger, digests: list[str], sample_id: str
) -> list[str]:
    """The files and sheets of their plates; of a folder of downloads, only their own."""
    planned = [plate for plan in ledger.batches.plans().values() for plate in plan["plates"]]
    found = []
    for digest in digests:
        entries = [plate for plate in planned if plate["digest"] == digest]
        manifests = [plate["manifest"] for plate in entries]
        paths = [path for path in ledger.plates.sources(digest) if path not in manifests]
        own = [path for path in paths if source_name(Path(path)) == sample_id]
        found += own if own and open_store(workspace.store(digest)).from_downloads else paths
        found += [plate["sheet"]["path"] for plate in entries if plate["sheet"]]
    return list(dict.fromkeys(found))


def _erase_from_ledger(ledger: Ledger, sample_id: str, redact: Redactor) -> None:
    with ledger.transaction():
        ledger.erasure.erase(sample_id, redact)
        for name, plan in ledger.batches.plans().items():
            if (redacted := redact.record(plan)) != plan:
                ledger.batches.update(name, plan=redacted)
    ledger.erasure.vacuum()
