"""What published results say of themselves, and whether the ledger has kept up with them."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.codes import BatchState
from pipeline.errors import UsageError
from pipeline.files import faults
from pipeline.workspace.layout import PROVENANCE, Workspace
from pipeline.workspace.ledger import Ledger


def read_provenance(folder: Path) -> dict[str, Any]:
    """A batch's provenance, or nothing if it is missing or damaged."""
    return {} if faults(folder, PROVENANCE) else _parse(folder / PROVENANCE)


def _parse(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if {"batch", "settings", "input_checksums"} <= set(record := json.loads(path.read_bytes())):
            return dict(record)
    return {}


def stray_batches(workspace: Workspace, ledger: Ledger) -> list[str]:
    """The results on disk that the ledger does not know. A copy under another name is not one."""
    names = [folder.name for folder in sorted(workspace.batches.glob("[!.]*"))]
    unknown = (name for name in names if not ledger.batches.find(name))
    return [n for n in unknown if read_provenance(workspace.results(n)).get("batch") == n]


def refuse_stray_batches(workspace: Workspace, ledger: Ledger) -> None:
    """Raise a UsageError if there are any, since they may correct what the ledger does know."""
    if strays := stray_batches(workspace, ledger):
        raise UsageError(
            f"{workspace.results(strays[0])}: the ledger does not know these results; "
            "restore a newer ledger, or run `pipeline verify --repair`"
        )


def newer_batches(workspace: Workspace, ledger: Ledger) -> list[str]:
    """The finished batches that have been published again since the ledger last heard of them."""
    return [
        batch.name
        for batch in ledger.batches.all()
        if batch.state in (BatchState.DONE, BatchState.PARTIAL)
        and read_provenance(workspace.results(batch.name)).get("published", "") > batch.finished
    ]
