"""The ledger's part in erasing a person: tombstones, and removing their rows and mentions."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from pipeline.workspace.ledger.database import Database, now
from pipeline.workspace.ledger.review import failure_line


@dataclass(frozen=True)
class Erasure:
    """Queries for `forget`. A tombstone is the digest of a forgotten ID."""

    db: Database

    def tombstones(self) -> frozenset[str]:
        return frozenset(self.db.column("SELECT id_digest FROM tombstones"))

    def begin(self, tombstone: str, aliases: Sequence[Sequence[str]]) -> list[list[str]]:
        """Record that an erasure has started.

        Args:
            aliases: Other IDs with the person's genome, each with its source. They are kept until
                `finish`, since the results that show them may be gone by a second attempt.

        Returns:
            The aliases that this or an earlier attempt found.
        """
        with self.db.revising():
            statement = "INSERT OR IGNORE INTO tombstones (id_digest, time) VALUES (?, ?)"
            self.db.run(statement, tombstone, now())
            query = "SELECT coalesce(unfinished, '[]') FROM tombstones WHERE id_digest = ?"
            found = [*json.loads(self.db.column(query, tombstone)[0]), *map(list, aliases)]
            statement = "UPDATE tombstones SET unfinished = ? WHERE id_digest = ?"
            self.db.run(statement, json.dumps(found), tombstone)
        return found

    def serial(self, tombstone: str) -> int:
        """An erasure's place among all of them, counting from 1, whether or not it has begun."""
        order = self.db.column("SELECT id_digest FROM tombstones ORDER BY rowid")
        return [*order, tombstone].index(tombstone) + 1

    def finish(self, tombstone: str) -> None:
        self.db.run("UPDATE tombstones SET unfinished = NULL WHERE id_digest = ?", tombstone)

    def unfinished(self) -> dict[str, str]:
        """When each erasure that has not finished was started, by its tombstone."""
        query = "SELECT id_digest, time FROM tombstones WHERE unfinished IS NOT NULL"
        return dict(self.db.records(lambda id_digest, time: (id_digest, time), query))

    def others_plates(self, sample_id: str) -> list[str]:
        """The names of the physical plates that hold anyone else."""
        query = "SELECT DISTINCT plate FROM samples WHERE sample_id != ?"
        return self.db.column(query, sample_id)

    def sample_ids(self) -> list[str]:
        return self.db.column("SELECT DISTINCT sample_id FROM samples")

    def erase(
        self,
        sample_id: str,
        id_columns: Collection[str],
        text_columns: Collection[str],
        redact: Callable[[str, str], str],
    ) -> None:
        """In every table, delete a person's rows and redact the free text.

        Args:
            id_columns: The columns whose rows are about the person that they name.
            text_columns: Those to pass through `redact`, which takes a column's name and a value.
        """
        self.db.connection.create_function("redact", 2, redact, deterministic=True)
        query = """
            SELECT tables.name AS "table", columns.name AS "column"
            FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
            WHERE tables.type = 'table' AND tables.name NOT LIKE 'sqlite%'
        """
        with self.db.revising():
            self.db.run("DELETE FROM decisions WHERE kind = 'sample' AND subject = ?", sample_id)
            # A decision on a failed plate has the plate's name in its subject.
            statement = (
                "UPDATE decisions SET subject = redact('message', subject) WHERE subject GLOB ?"
            )
            self.db.run(statement, failure_line("*"))
            for table, column in self.db.records(lambda table, column: (table, column), query):
                if column in id_columns:
                    self.db.run(f"DELETE FROM {table} WHERE {column} = ?", sample_id)
                # A batch's name is also its folder's, and stays.
                elif column in text_columns and (table, column) != ("batches", "name"):
                    new = f"redact('{column}', {column})"
                    changed = f"typeof({column}) = 'text' AND {column} != {new}"
                    self.db.run(f"UPDATE OR REPLACE {table} SET {column} = {new} WHERE {changed}")

    def vacuum(self) -> None:
        """Rewrite the file, so that no free page keeps deleted text."""
        self.db.run("VACUUM")
