"""The workspace's SQLite record. Commands write it; workers never do. See ledger.sql."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pipeline.errors import StorageError, require_format
from pipeline.workflows.storage.workspace import Workspace

FORMAT_VERSION = 1

type Row = dict[str, Any]


@dataclass(frozen=True)
class Ledger:
    """An open ledger. Outside a `transaction`, each statement commits at once."""

    connection: sqlite3.Connection

    def run(self, statement: str, *values: object) -> list[Row]:
        return [dict(row) for row in self.connection.execute(statement, values)]

    def column(self, statement: str, *values: object) -> list[Any]:
        return [row[0] for row in self.connection.execute(statement, values)]

    def put(self, table: str, rows: Iterable[Mapping[str, object]]) -> None:
        """Add rows, replacing any with the same key. Only the values may come from users."""
        with self.transaction():
            for row in rows:
                names, marks = ", ".join(row), ", ".join("?" * len(row))
                self.run(f"REPLACE INTO {table} ({names}) VALUES ({marks})", *row.values())

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the writes inside, or none. One transaction within another joins it."""
        if self.connection.in_transaction:
            yield
            return
        with self.connection:
            self.run("BEGIN IMMEDIATE")
            yield


@contextmanager
def open_ledger(workspace: Workspace) -> Iterator[Ledger]:
    # The default rollback journal, because write-ahead logging fails on network file systems.
    try:
        with closing(sqlite3.connect(workspace.ledger, 60, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            ledger = Ledger(connection)
            ledger.run("PRAGMA secure_delete = ON")
            require_format(workspace.ledger, _version(ledger), FORMAT_VERSION)
            if not _version(ledger):
                _create_tables(ledger)
            yield ledger
    except sqlite3.DatabaseError as error:
        remedy = "check the disk's free space, and run `pipeline verify`"
        raise StorageError(f"{workspace.ledger}: {error}; {remedy}") from error


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _version(ledger: Ledger) -> int:
    return int(ledger.column("PRAGMA user_version")[0])


def _create_tables(ledger: Ledger) -> None:
    schema = Path(__file__).with_suffix(".sql").read_text(encoding="utf-8")
    with ledger.transaction():
        if not _version(ledger):  # Another process may have been quicker.
            for statement in schema.split(";\n"):
                ledger.run(statement)
            ledger.run(f"PRAGMA user_version = {FORMAT_VERSION}")
