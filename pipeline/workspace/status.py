"""Where each batch stands. This imports nothing heavy, so asking is quick."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import UsageError
from pipeline.workspace.layout import Workspace, is_held
from pipeline.workspace.ledger import (
    Ledger,
    Row,
    batch_lock,
    cancel_request,
    find_batch,
    open_ledger,
)

NIGHTLY_PREFIX = "nightly-"

_FOLLOW_SECONDS = 0.5
_COLUMNS = "name, state, stage, tasks_done, tasks, dashboard, message, counts, submitted, finished"


@dataclass(frozen=True)
class BatchStatus:
    """A batch at one moment.

    Attributes:
        state: `running`; `done`; `partial`, if some plates failed and the rest is done; or
            `interrupted`, `cancelled` or `failed`, from which `resume` goes on.
        stage: The stage that is running or was stopped, with `tasks_done` of its `tasks`.
        samples, plates: How many have each status in the published results.
        message: What went wrong, a line each.
        results: The results' folder, once there is one.
    """

    name: str
    state: str
    stage: str
    tasks_done: int
    tasks: int
    samples: dict[str, int]
    plates: dict[str, int]
    studies: int
    dashboard: str
    message: str
    submitted: str
    finished: str
    workspace: Path
    results: Path | None

    @property
    def is_nightly(self) -> bool:
        return self.name.startswith(NIGHTLY_PREFIX)


def batch_status(workspace: Path | str, name: str) -> BatchStatus:
    opened = Workspace.open(workspace)
    with open_ledger(opened) as ledger:
        return _status(opened, ledger, find_batch(ledger, name, _COLUMNS))


def list_batches(workspace: Path | str) -> list[BatchStatus]:
    """Every batch, oldest first."""
    opened = Workspace.open(workspace)
    with open_ledger(opened) as ledger:
        rows = ledger.run(f"SELECT {_COLUMNS} FROM batches ORDER BY id")
        return [_status(opened, ledger, row) for row in rows]


def batch_log(workspace: Path | str, name: str, *, follow: bool = False) -> Iterator[str]:
    """The lines of a batch's log. To `follow` is to wait for more while the batch runs."""
    opened = Workspace.open(workspace)
    path = opened.make_file(opened.log(batch_status(workspace, name).name))
    with path.open(encoding="utf-8") as log:
        while follow and batch_status(workspace, name).state == "running":
            yield from log.read().splitlines()
            time.sleep(_FOLLOW_SECONDS)
        yield from log.read().splitlines()


def cancel_batch(workspace: Path | str, name: str, patience: float = 60) -> BatchStatus:
    """Ask a running batch to stop, from any machine that sees the workspace, and wait for it."""
    status, deadline = batch_status(workspace, name), time.monotonic() + patience
    if status.state != "running":
        raise UsageError(f"batch {name} is {status.state}, so there is nothing to cancel")
    opened = Workspace.open(workspace)
    opened.make_file(cancel_request(opened, status.name))
    while is_held(opened, batch_lock(status.name)) and time.monotonic() < deadline:
        time.sleep(0.1)
    return batch_status(workspace, name)


def _status(workspace: Workspace, ledger: Ledger, row: Row) -> BatchStatus:
    if row["state"] == "running" and not is_held(workspace, batch_lock(row["name"])):
        row = find_batch(ledger, row["name"], _COLUMNS)  # It may have finished this instant.
        row["state"] = row["state"].replace("running", "interrupted")
    counts: dict[str, Any] = {"samples": {}, "plates": {}, "studies": 0}
    counts |= json.loads(row.pop("counts"))
    results = workspace.results(row["name"])
    row["dashboard"] = row["dashboard"] if row["state"] == "running" else ""
    published = results if results.is_dir() else None
    return BatchStatus(**row, **counts, workspace=workspace.root, results=published)
