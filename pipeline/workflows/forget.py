"""Erasing one person from a workspace."""

import json
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.errors import PipelineError, UsageError
from pipeline.files import atomic, remove
from pipeline.genotypes.read import source_name
from pipeline.genotypes.store import open_store
from pipeline.panel.panel import open_panel
from pipeline.reports.batch.page import write_batch_page
from pipeline.results import TABLES, BatchResults, read_results, write_results
from pipeline.workflows.batch.ingest import write_plate
from pipeline.workflows.ledger import Ledger, now, open_ledger
from pipeline.workflows.locks import lock
from pipeline.workflows.status import update_batch
from pipeline.workflows.tombstones import tombstone, without
from pipeline.workflows.workspace import Workspace

_ERASED = "(forgotten)"
_FREE_TEXT = {
    "batches": ("message",),
    "decisions": ("plate", "reason"),
    "holds": ("plate",),
    "samples": ("plate",),
    "submissions": ("name",),
}

type _Redact = Callable[[str], str]


@dataclass(frozen=True)
class Forgotten:
    """Where a person was erased, and what lies outside the workspace and still holds them.

    Attributes:
        duplicates: Other IDs in the workspace that have their genome. These are not erased.
    """

    plates: list[str]
    batches: list[str]
    panels: list[str]
    source_files: list[str]
    duplicates: list[str]


def forget(workspace: Path | str, sample_id: str) -> Forgotten:
    """Erase a person's genotypes, fingerprints, results, pages and mentions.

    The ledger's rows go last, so that if this is interrupted, doing it again finishes it.
    """
    opened, redact = Workspace.open(workspace), _redactor(sample_id)
    busy = "a batch is running in this workspace; wait for it, or cancel it"
    with lock(opened, "workspace", busy=busy), open_ledger(opened) as ledger:
        assays = ledger.run("SELECT digest, plate FROM samples WHERE sample_id = ?", sample_id)
        if not assays:
            raise UsageError(f"the workspace has no sample {sample_id!r}; check the ID")
        plates = {row["digest"]: row["plate"] for row in assays}
        ledger.put("tombstones", [{"id_digest": tombstone(sample_id), "time": now()}])
        _drop_unfinished_work(opened, ledger)
        for digest in plates:
            _rewrite_plate(opened, digest, sample_id)
        batches = _mentioning(opened, sample_id)
        twins = [_rewrite_results(opened, ledger, name, sample_id, redact) for name in batches]
        copies = pd.concat([pd.DataFrame(columns=["id", "other_source"]), *twins])
        in_panel = copies["other_source"] == "panel"
        for log in opened.log("").parent.iterdir():
            log.write_text(redact(log.read_text(encoding="utf-8")), encoding="utf-8")
        forgotten = Forgotten(
            plates=list(plates.values()),
            batches=batches,
            panels=_panels_holding(ledger, {sample_id, *copies["id"][in_panel]}),
            source_files=_source_files(ledger, list(plates), sample_id),
            duplicates=sorted(set(copies["id"][~in_panel])),
        )
        _erase_from_ledger(ledger, sample_id, redact)
    return forgotten


def _redactor(sample_id: str) -> _Redact:
    """Replaces the ID in free text and paths. One such as `1` is known only in quotes or alone."""
    word = re.escape(sample_id)
    distinctive = len(sample_id) >= (6 if sample_id.isdigit() else 3)
    pattern = rf"(?<![^\W_]){word}(?![^\W_])" if distinctive else rf"(?<='){word}(?=')|^{word}$"
    return lambda text: re.sub(pattern, _ERASED, text)


def _drop_unfinished_work(workspace: Workspace, ledger: Ledger) -> None:
    """Checkpoints, and plates that never reached the ledger, could hold anyone."""
    known = set(ledger.column("SELECT digest FROM plates"))
    strays = [folder for folder in workspace.plates.iterdir() if folder.name not in known]
    for path in (*workspace.work.iterdir(), *strays):
        remove(path)


def _rewrite_plate(workspace: Workspace, digest: str, sample_id: str) -> None:
    genotypes = without(open_store(workspace.store(digest)), {tombstone(sample_id)})
    with atomic(workspace.plates / digest, workspace.work) as draft:
        write_plate(genotypes, draft, workspace)


def _mentioning(workspace: Workspace, sample_id: str) -> list[str]:
    """The batches whose tables may name a person: their own, and those of their relatives."""
    written = sample_id.replace('"', '""').encode()
    return [
        folder.name
        for folder in sorted(workspace.results("").iterdir())
        if any(written in path.read_bytes() for n in TABLES for path in folder.glob(f"{n}.tsv"))
    ]


def _rewrite_results(
    workspace: Workspace, ledger: Ledger, name: str, sample_id: str, redact: _Redact
) -> pd.DataFrame:
    """Returns the `id` and `other_source` of those whom the batch found to be the same person."""
    folder = workspace.results(name)
    old = read_results(folder)
    new = _results_without(old, sample_id, redact)
    with atomic(folder, workspace.work) as draft:
        draft.mkdir()
        write_results(new, draft)
        write_batch_page(new, workspace.root, draft)
        for page in filter(None, new.samples["page"]):
            (draft / page).parent.mkdir(exist_ok=True)
            shutil.copyfile(folder / page, draft / page)
        workspace.finish(draft)
    update_batch(ledger, name, counts=json.dumps(new.counts))
    copies = old.relatives[old.relatives["relationship"] == "duplicate"]
    first, second = copies["sample_id"] == sample_id, copies["other_id"] == sample_id
    copies = copies.assign(id=copies["other_id"].where(first, copies["sample_id"]))
    return copies[first | (second & (copies["other_source"] != "panel"))]


def _results_without(results: BatchResults, sample_id: str, redact: _Redact) -> BatchResults:
    def cleaned(table: pd.DataFrame) -> pd.DataFrame:
        table = table[~table.filter(["sample_id", "other_id"]).eq(sample_id).any(axis=1)]
        free = table.filter(["plate", "other_plate", "note", "source"])
        return table.assign(**{name: column.map(redact) for name, column in free.items()})

    tables = {name: cleaned(getattr(results, name)) for name in TABLES}
    tables["plates"]["reasons"] = tables["plates"]["reasons"].map(redact)
    tables["samples"]["excluded_references"] = [
        ";".join(name for name in names.split(";") if name != sample_id)
        for names in tables["samples"]["excluded_references"]
    ]
    ancestry = results.ancestry.isel(sample=results.ancestry["sample_id"].to_numpy() != sample_id)
    plate = ancestry["plate"].copy(data=ancestry["plate"].to_pandas().map(redact).to_numpy(object))
    return replace(
        results,
        ancestry=ancestry.assign_coords(plate=plate),
        provenance=_redact_plates(results.provenance, redact),
        **tables,
    )


def _redact_plates(value: Any, redact: _Redact, inside: bool = False) -> Any:
    """JSON with the names and paths of its plates redacted: a download is named after its owner."""
    if isinstance(value, dict):
        return {
            redact(key) if inside else key: _redact_plates(
                item, redact, inside or key in ("plates", "input_checksums")
            )
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_redact_plates(item, redact, inside) for item in value]
    return redact(value) if inside and isinstance(value, str) else value


def _panels_holding(ledger: Ledger, ids: set[str]) -> list[str]:
    query = "SELECT DISTINCT json_extract(plan, '$.settings.panel') FROM batches"
    holding = []
    for path in filter(None, ledger.column(query)):
        with suppress(PipelineError):
            if open_panel(Path(path)).samples["sample_id"].isin(ids).any():
                holding.append(path)
    return holding


def _source_files(ledger: Ledger, digests: list[str], sample_id: str) -> list[str]:
    """The files and sheets of their plates; of a folder of downloads, only their own."""
    sheets = """
        SELECT DISTINCT json_extract(value, '$.sheet.path')
        FROM batches, json_each(plan, '$.plates') WHERE json_extract(value, '$.digest') = ?
    """
    found = []
    for digest in digests:
        paths = ledger.column("SELECT path FROM sources WHERE digest = ?", digest)
        found += [path for path in paths if source_name(Path(path)) == sample_id] or paths
        found += filter(None, ledger.column(sheets, digest))
    return list(dict.fromkeys(found))


def _erase_from_ledger(ledger: Ledger, sample_id: str, redact: _Redact) -> None:
    ledger.connection.create_function("redact", 1, redact, deterministic=True)
    with ledger.transaction():
        ledger.run("DELETE FROM samples WHERE sample_id = ?", sample_id)
        ledger.run("DELETE FROM decisions WHERE kind = 'sample' AND subject = ?", sample_id)
        for table, columns in (_FREE_TEXT | {"sources": ("path",)}).items():
            for column in columns:
                change = f"{column} = redact({column})"
                ledger.run(f"UPDATE {table} SET {change} WHERE instr({column}, ?)", sample_id)
        for row in ledger.run("SELECT name, plan FROM batches"):
            plan = json.loads(row["plan"])
            if (redacted := _redact_plates(plan, redact)) != plan:
                update_batch(ledger, row["name"], plan=json.dumps(redacted))
    ledger.run("VACUUM")
