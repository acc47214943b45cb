"""The workspace's SQLite record. Commands write it; workers never do. See ledger.sql."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pipeline.errors import StorageError, UsageError, require_format
from pipeline.workspace.layout import Workspace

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


@dataclass(frozen=True)
class Decision:
    action: str
    reasons: str
    user: str

    def clears(self, reasons: Iterable[str]) -> bool:
        """A clearance answers the findings that were before its author, and no later ones."""
        return self.action == "clear" and set(reasons) <= set(self.reasons.split(";"))


def standing_decisions(
    ledger: Ledger, digests: Iterable[str]
) -> dict[tuple[str, str, str], Decision]:
    """The newest decision on each subject of these plates, by digest, kind and subject."""
    return {
        (digest, row["kind"], row["subject"]): Decision(row["action"], row["reasons"], row["user"])
        for digest in digests
        for row in ledger.run("SELECT * FROM decisions WHERE digest = ? ORDER BY id", digest)
    }


def batches_awaiting_decisions(ledger: Ledger) -> list[str]:
    """The batches whose results do not yet reflect a decision on one of their plates."""
    query = """
        SELECT DISTINCT batches.name FROM decisions
        JOIN submissions USING (digest) JOIN batches ON batches.id = batch
        WHERE decisions.id > last_decision ORDER BY batch
    """
    return ledger.column(query)


_NEWEST_FIRST = """
    SELECT name, digest FROM submissions JOIN plates USING (digest)
    WHERE {} ORDER BY arrival DESC, batch DESC, submissions.rowid DESC
"""


def stored_digest(name: str, ledger: Ledger | None) -> str:
    """The newest stored plate that a batch has submitted under `name`."""
    if ledger and (found := ledger.run(_NEWEST_FIRST.format("name = ?"), name)):
        return str(found[0]["digest"])
    physical = _NEWEST_FIRST.format("digest IN (SELECT digest FROM samples WHERE plate = ?)")
    if ledger and (whole := ledger.column(physical, name)):
        raise UsageError(f"plate {name!r} is stored as a part of {whole[0]!r}; name that")
    raise UsageError(
        f"the workspace holds no plate named {name!r}; check the name, or submit its `genotypes`"
    )


def find_stored(pattern: str, ledger: Ledger | None) -> dict[str, str]:
    """The digests, by name, of the stored plates that match a name in which `*` is any text.

    A plate that was renamed is there once. One whose name was used again is there, as
    `name@digest`, only if it has someone whom the later plates of that name lack.
    """
    if "*" not in pattern or not ledger:
        return {pattern: stored_digest(pattern, ledger)}
    wanted = re.compile(".*".join(map(re.escape, re.split(r"\*+", pattern))), re.DOTALL)
    found: dict[str, str] = {}
    seen = defaultdict[str, set[str]](set)
    for name, digest in map(dict.values, ledger.run(_NEWEST_FIRST.format("true"))):
        if wanted.fullmatch(name):
            ids = set(ledger.column("SELECT sample_id FROM samples WHERE digest = ?", digest))
            if ids - seen[name]:
                found.setdefault(digest, f"{name}@{digest[:8]}" if seen[name] else name)
            seen[name] |= ids
    if not found:
        raise UsageError(f"no stored plate's name matches {pattern!r}; check the name")
    return {name: digest for digest, name in reversed(found.items())}
