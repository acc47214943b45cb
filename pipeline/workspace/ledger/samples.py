"""The ledger's samples: a row for each assay in each batch.

An assay is a plate's digest and a sample ID. `pd.DataFrame(records)` makes a table of records.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pipeline.codes import Reason, Role, Status
from pipeline.workspace.ledger.database import Database
from pipeline.workspace.ledger.outcomes import rejected


@dataclass(frozen=True)
class SampleRecord:
    """An assay as one batch has it.

    Attributes:
        batch: The batch's name.
        plate: The physical plate's name in that batch's results.
        sheet_plate: Its `Sample_Plate`, which renaming the file does not change.
        positive: As the sample sheet says, if it does.
        status: None until the batch has published.
        changed: When `status` or `reasons` last did.
    """

    batch: str
    digest: str
    sample_id: str
    plate: str
    sheet_plate: str
    reported_sex: str
    well: str
    role: Role
    study: str
    extraction_id: str
    positive: bool | None
    call_rate: float | None
    status: Status | None
    reasons: str
    changed: str


def _record(name: str, role: str, status: str, positive: int | None, **others: Any) -> SampleRecord:
    others["batch"] = name
    return SampleRecord(
        **others,
        role=Role(role),
        status=Status(status) if status else None,
        positive=None if positive is None else bool(positive),
    )


@dataclass(frozen=True)
class Samples:
    """Queries on samples. A `batch` argument is a batch's ID."""

    db: Database

    def _select(self, condition: str, *values: object) -> list[SampleRecord]:
        query = "SELECT name, samples.* FROM samples JOIN batches ON batches.id = batch WHERE"
        return self.db.records(_record, f"{query} {condition}", *values)

    def add(self, batch: int, rows: Iterable[Mapping[Any, object]]) -> None:
        """Record samples. A row has `SampleRecord`'s fields from `digest` to `positive`."""
        self.db.put("samples", ({"batch": batch, **row} for row in rows))

    def set_call_rates(self, batch: int, rows: Iterable[Iterable[object]]) -> None:
        """Each row is a call rate, a digest and a sample ID."""
        self._update("call_rate = ?", batch, rows)

    def set_statuses(self, batch: int, rows: Iterable[Iterable[object]]) -> None:
        """Each row is a status, its reasons, a digest and a sample ID."""
        self._update("status = ?, reasons = ?", batch, rows)

    def set_positive(self, batch: int, rows: Iterable[Iterable[object]]) -> None:
        """Count blanks as positive. Each row is a study, a digest and a sample ID."""
        self._update("positive = 1, study = ?", batch, rows)

    def supersede(self, records: Iterable[SampleRecord]) -> None:
        """Mark assays as replaced by a corrected plate. An unpublished one gets no status."""
        statement = """
            UPDATE samples SET reasons = ?, status = iif(status IN ('', 'blank'), status, 'held')
            WHERE digest = ? AND sample_id = ? AND batch = (SELECT id FROM batches WHERE name = ?)
        """
        for record in records:
            self.db.run(statement, Reason.SUPERSEDED, record.digest, record.sample_id, record.batch)

    def remove(self, batch: int, digest: str) -> None:
        """Take back a batch's record of a plate that then failed."""
        with self.db.transaction():
            for table in ("samples", "missing"):
                self.db.run(f"DELETE FROM {table} WHERE batch = ? AND digest = ?", batch, digest)

    def _update(self, change: str, batch: int, rows: Iterable[Iterable[object]]) -> None:
        statement = f"UPDATE samples SET {change} WHERE digest = ? AND sample_id = ? AND batch = ?"
        with self.db.transaction():
            for row in rows:
                self.db.run(statement, *row, batch)

    def digests(self, batch: int) -> list[str]:
        """The plates whose samples a batch has recorded."""
        return self.db.column("SELECT DISTINCT digest FROM samples WHERE batch = ?", batch)

    def ids_on(self, digest: str) -> set[str]:
        """The IDs that any batch has recorded for a plate."""
        return set(self.db.column("SELECT sample_id FROM samples WHERE digest = ?", digest))

    def of_batch(self, batch: int) -> list[SampleRecord]:
        return self._select("batch = ?", batch)

    def of_plate(self, digest: str, batch: int | None = None) -> list[SampleRecord]:
        """A plate's samples as `batch` has them or, given none, as its newest batch does."""
        newest = "(SELECT max(batch) FROM samples WHERE digest = ?)"
        return self._select(f"digest = ? AND batch = coalesce(?, {newest})", digest, batch, digest)

    def before(self, batch: int, plate: str, digests: Iterable[str]) -> list[SampleRecord]:
        """Earlier batches' records, if not superseded, of these plates or any of this name."""
        condition = """
            batch < ? AND reasons != ? AND (plate = ? OR digest IN (SELECT value FROM json_each(?)))
        """
        return self._select(condition, batch, Reason.SUPERSEDED, plate, json.dumps(list(digests)))

    def superseded(self, digest: str, batch: int) -> list[SampleRecord]:
        """A plate's assays that are superseded in `batch`, or were so in every batch before it.

        The latter stay so for as long as a correction stands, and has not been rejected.
        """
        condition = f"""
            digest = ? AND reasons = ? AND batch <= ? AND (batch = ? OR NOT EXISTS (
                SELECT 1 FROM samples AS later WHERE later.digest = samples.digest
                AND later.sample_id = samples.sample_id AND later.batch > samples.batch
                AND (later.batch < ? OR later.status != '')
            ) AND EXISTS (
                SELECT 1 FROM samples AS other WHERE other.sample_id = samples.sample_id
                AND other.digest != samples.digest AND other.batch > samples.batch
                AND other.reasons != samples.reasons AND NOT ({rejected("other")})
            ))
        """
        return self._select(condition, digest, Reason.SUPERSEDED, batch, batch, batch)

    def superseded_assays(self) -> set[tuple[str, str]]:
        """The digest and sample ID of each assay that is superseded in every batch that has it."""
        query = """
            SELECT digest, sample_id FROM samples
            WHERE digest IN (SELECT digest FROM samples WHERE reasons = ?)
            GROUP BY digest, sample_id HAVING min(reasons = ?)
        """
        values = Reason.SUPERSEDED, Reason.SUPERSEDED
        return set(self.db.records(lambda digest, sample_id: (digest, sample_id), query, *values))

    def with_id(self, sample_id: str) -> list[SampleRecord]:
        """Every record of a sample ID, oldest first."""
        return self._select("sample_id = ? ORDER BY batch, samples.rowid", sample_id)

    def assay(self, digest: str, sample_id: str, batch: int) -> SampleRecord:
        """An assay as `batch` has it, or else as its newest batch does."""
        condition = "digest = ? AND sample_id = ? ORDER BY batch = ? DESC, batch DESC LIMIT 1"
        return self._select(condition, digest, sample_id, batch)[0]

    def of_study(self, study: str, batch: int) -> list[SampleRecord]:
        """The measured assays of every ID that was ever in a study, oldest first, `batch` last."""
        condition = """
            call_rate IS NOT NULL
            AND sample_id IN (SELECT sample_id FROM samples WHERE study = ? AND study != '')
            ORDER BY batch = ?, batch
        """
        return self._select(condition, study, batch)

    def published(self) -> list[SampleRecord]:
        """Every record with a status, in the order of their plates' arrival and then of batches."""
        arrival = "(SELECT arrival FROM plates WHERE digest = samples.digest)"
        return self._select(f"status != '' ORDER BY {arrival}, digest, batch, sample_id")
