"""The ledger's record of people whom a sample sheet lists, and whose genotypes have not come."""

from collections.abc import Iterable
from dataclasses import dataclass

from pipeline.workspace.ledger.database import Database

HAS_ARRIVED = """EXISTS (
    SELECT 1 FROM samples WHERE sample_id = missing.sample_id AND batch >= missing.batch
)"""
"""The condition that a row of `missing` has genotypes after all, in its batch or a later one."""


@dataclass(frozen=True)
class MissingSample:
    """A row of a plate's sheet that has no genotypes.

    Attributes:
        looks_cut: Whether the likely cause is a delivery that ended early.
    """

    digest: str
    sheet_plate: str
    sample_id: str
    well: str
    looks_cut: bool


@dataclass(frozen=True)
class Missing:
    """Queries on missing samples. A `batch` argument is a batch's ID."""

    db: Database

    def add(self, batch: int, samples: Iterable[MissingSample]) -> None:
        self.db.put("missing", ({"batch": batch} | vars(sample) for sample in samples))

    def drop_arrived(self, batch: int) -> None:
        """Take off a batch's list those whose genotypes have come since."""
        self.db.run(f"DELETE FROM missing WHERE batch = ? AND {HAS_ARRIVED}", batch)

    def of_batch(self, batch: int) -> list[MissingSample]:
        return self._select("batch = ?", batch)

    def of_plate(self, digest: str, before: int) -> list[MissingSample]:
        """As the plate's newest batch `before` this one has them."""
        newest = "(SELECT max(batch) FROM samples WHERE digest = missing.digest AND batch < ?)"
        return self._select(f"digest = ? AND batch = {newest}", digest, before)

    def with_id(self, sample_id: str) -> list[MissingSample]:
        return self._select("sample_id = ?", sample_id)

    def _select(self, condition: str, *values: object) -> list[MissingSample]:
        query = "SELECT digest, sheet_plate, sample_id, well, looks_cut FROM missing"
        return self.db.records(MissingSample, f"{query} WHERE {condition} ORDER BY rowid", *values)
