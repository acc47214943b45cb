"""The ledger's part in erasing a person: tombstones, and removing their rows and mentions."""

from collections.abc import Callable
from dataclasses import dataclass

from pipeline.workspace.ledger.database import Database, now

_FREE_TEXT = {
    "batches": ("message",),
    "decisions": ("plate", "reason"),
    "holds": ("plate",),
    "samples": ("plate",),
    "sources": ("path",),
    "submissions": ("name",),
}


@dataclass(frozen=True)
class Erasure:
    """Queries for `forget`."""

    db: Database

    def tombstones(self) -> frozenset[str]:
        return frozenset(self.db.column("SELECT id_digest FROM tombstones"))

    def add_tombstone(self, id_digest: str) -> None:
        self.db.run("REPLACE INTO tombstones VALUES (?, ?)", id_digest, now())

    def others_plates(self, sample_id: str) -> list[str]:
        """The names of the physical plates that hold anyone else."""
        query = "SELECT DISTINCT plate FROM samples WHERE sample_id != ?"
        return self.db.column(query, sample_id)

    def holds_others(self, digest: str, sample_id: str) -> bool:
        query = "SELECT 1 FROM samples WHERE digest = ? AND sample_id != ? LIMIT 1"
        return bool(self.db.column(query, digest, sample_id))

    def erase(self, sample_id: str, redact: Callable[[str], str]) -> None:
        """Delete a person's rows, and pass all free text through `redact`."""
        self.db.connection.create_function("redact", 1, redact, deterministic=True)
        with self.db.transaction():
            self.db.run("DELETE FROM samples WHERE sample_id = ?", sample_id)
            self.db.run("DELETE FROM decisions WHERE kind = 'sample' AND subject = ?", sample_id)
            for table, columns in _FREE_TEXT.items():
                for column in columns:
                    change = f"{column} = redact({column})"
                    self.db.run(f"UPDATE {table} SET {change} WHERE instr({column}, ?)", sample_id)

    def vacuum(self) -> None:
        """Rewrite the file, so that no free page keeps deleted text."""
        self.db.run("VACUUM")
