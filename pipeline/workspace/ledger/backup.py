"""A second copy of what no results could give back: decisions, tombstones and reported parents.

The file has two lines of JSON: the ledger's revision with a checksum, and then the rows by table.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import StorageError
from pipeline.files import atomic, digest
from pipeline.workspace.ledger.database import Database

type _Tables = dict[str, list[dict[str, Any]]]

_QUERIES = {
    "decisions": "SELECT * FROM decisions ORDER BY id",
    "tombstones": "SELECT id_digest, time FROM tombstones ORDER BY rowid",
    "parents": "SELECT * FROM parents",
}


@dataclass(frozen=True)
class Backup:
    """The copy, at `path`, of an open ledger's rows."""

    db: Database
    path: Path

    def restore(self) -> None:
        """Give the ledger what it lacks, if it is new or older than the copy."""
        if self._saved_revision() <= self.db.revision:
            return
        with self.db.transaction():
            if (revision := self._saved_revision()) <= self.db.revision:
                return
            if (tables := self._read()) is None:
                raise StorageError(f"{self.path}: is damaged; restore it, or delete it")
            for plate in {row["digest"] for row in tables["parents"]}:
                self.db.run("DELETE FROM parents WHERE digest = ?", plate)
            self.db.put("parents", tables["parents"])
            self.db.put("decisions", tables["decisions"], replace=False)
            # The ledger may still name these people, so their erasures are to be finished again.
            erasures = (row | {"unfinished": "[]"} for row in tables["tombstones"])
            self.db.put("tombstones", erasures, replace=False)
            self.db.run("UPDATE revision SET number = ?", revision)

    def update(self) -> None:
        """`save`, if the ledger has changed."""
        if self._saved_revision() < self.db.revision:
            self.save()

    def save(self) -> None:
        """Write the copy anew, under the ledger's write lock."""
        with self.db.transaction(), atomic(self.path) as draft:
            tables: _Tables = {
                name: self.db.records(dict, query) for name, query in _QUERIES.items()
            }
            head = {"revision": self.db.revision, "sha256": digest(self.db.revision, tables)}
            draft.write_text(f"{json.dumps(head)}\n{json.dumps(tables)}\n", encoding="ascii")

    def is_damaged(self) -> bool:
        return self.path.exists() and self._read() is None

    def _saved_revision(self) -> int:
        with suppress(OSError, ValueError, KeyError), self.path.open("rb") as file:
            return int(json.loads(file.readline())["revision"])
        return 0

    def _read(self) -> _Tables | None:
        with suppress(ValueError, KeyError):
            head, tables = map(json.loads, self.path.read_bytes().splitlines())
            if head["sha256"] == digest(head["revision"], tables):
                return dict(tables)
        return None
