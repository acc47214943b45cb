"""A batch's row in the ledger, and the lock and the request that go with it."""

from pathlib import Path
from typing import Any

from pipeline.errors import UsageError
from pipeline.workflows.storage.ledger import Ledger, Row
from pipeline.workflows.storage.workspace import Workspace


def find_batch(ledger: Ledger, name: str, columns: str = "*") -> Row:
    if rows := ledger.run(f"SELECT {columns} FROM batches WHERE name = ?", name):
        return rows[0]
    raise UsageError(f"the workspace has no batch named {name!r}; `pipeline status` lists them")


def update_batch(ledger: Ledger, name: str, **values: Any) -> None:
    changes = ", ".join(f"{column} = ?" for column in values)
    ledger.run(f"UPDATE batches SET {changes} WHERE name = ?", *values.values(), name)


def batch_lock(name: str) -> str:
    return f"batch-{name.casefold()}"


def cancel_request(workspace: Workspace, name: str) -> Path:
    return workspace.locks / f"cancel-{name}"
