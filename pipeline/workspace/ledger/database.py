"""The ledger's SQLite connection: statements, transactions and schema migrations."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pipeline.errors import StorageError, require_format

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
"""The nth script takes the schema from version n - 1 to n. A released script never changes."""

# How long to wait for another process's write. The longest, `forget`'s VACUUM, takes seconds.
_BUSY_SECONDS = 60


@dataclass(frozen=True)
class Database:
    """Runs statements. Only their `values` may come from users."""

    connection: sqlite3.Connection

    def run(self, statement: str, *values: object) -> None:
        self.connection.execute(statement, values)

    def column(self, query: str, *values: object) -> list[Any]:
        """The first column of a query's rows."""
        return [row[0] for row in self.connection.execute(query, values)]

    def records[T](self, record: Callable[..., T], query: str, *values: object) -> list[T]:
        """A query's rows, with each column passed to `record` under its name."""
        return [record(**row) for row in self.connection.execute(query, values)]

    def put(
        self, table: str, rows: Iterable[Mapping[str, object]], *, replace: bool = True
    ) -> None:
        """Add rows. One with a key that is there will `replace` the old row, or else is dropped."""
        insert = "REPLACE" if replace else "INSERT OR IGNORE"
        with self.transaction():
            for row in rows:
                names, marks = ", ".join(row), ", ".join("?" * len(row))
                self.run(f"{insert} INTO {table} ({names}) VALUES ({marks})", *row.values())

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit all of the writes inside, or none. A nested transaction joins the outer one."""
        if self.connection.in_transaction:
            yield
            return
        with self.connection:
            self.run("BEGIN IMMEDIATE")
            yield

    def integrity_faults(self) -> list[str]:
        """What SQLite's integrity check finds wrong."""
        return [line for line in self.column("PRAGMA integrity_check") if line != "ok"]

    def run_script(self, script: Path) -> None:
        for statement in script.read_text(encoding="utf-8").split(";\n"):
            self.run(statement)

    @contextmanager
    def revising(self) -> Iterator[None]:
        """A transaction that changes what `backup` keeps."""
        with self.transaction():
            yield
            self.run("UPDATE revision SET number = number + 1")

    @property
    def revision(self) -> int:
        return int(self.column("SELECT number FROM revision")[0])

    @property
    def version(self) -> int:
        return int(self.column("PRAGMA user_version")[0])


@contextmanager
def connect(path: Path) -> Iterator[Database]:
    """Open a ledger file at the current schema version."""
    try:
        with ExitStack() as stack:
            database = stack.enter_context(_open(path))
            require_format(path, database.version, len(MIGRATIONS))
            if database.version < len(MIGRATIONS):
                read_only = not os.access(path, os.W_OK)
                if read_only:  # An archive or a snapshot is migrated in memory.
                    stored, database = database, stack.enter_context(_open(":memory:"))
                    stored.connection.backup(database.connection)
                _migrate(database)
                database.run(f"PRAGMA query_only = {read_only}")
            yield database
    except sqlite3.DatabaseError as error:
        remedy = "check the disk's free space, and run `pipeline verify`"
        raise StorageError(f"{path}: {error}; {remedy}") from error


@contextmanager
def _open(path: Path | str) -> Iterator[Database]:
    # The default rollback journal, because write-ahead logging fails on network file systems.
    with closing(sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None)) as connection:
        connection.row_factory = sqlite3.Row
        connection.execute("PRAGMA secure_delete = ON")
        yield Database(connection)


def _migrate(database: Database) -> None:
    with database.transaction():
        # The version is read again under the write lock, since another process may have migrated.
        for script in MIGRATIONS[database.version :]:
            database.run_script(script)
        database.run(f"PRAGMA user_version = {len(MIGRATIONS)}")


def now() -> str:
    """The time in UTC, as the ledger and provenance record it."""
    return datetime.now(UTC).isoformat(timespec="seconds")
