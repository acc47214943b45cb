"""What became of each published assay, with the decisions that its results may not yet reflect."""

from dataclasses import dataclass
from typing import NamedTuple

from pipeline.workspace.ledger.database import Database

_DECISION = """(
    SELECT {0} FROM decisions WHERE digest = {1}.digest AND kind = '{2}'
    AND subject = {1}.{3} ORDER BY id DESC LIMIT 1
)"""
_SUBJECTS = ("sample", "sample_id"), ("plate", "sheet_plate")


def rejected(table: str) -> str:
    """The condition that a row of `samples`, under this alias, was sent for recollection."""
    return " OR ".join(f"'recollect' IS {_DECISION.format('action', table, *s)}" for s in _SUBJECTS)


_REJECTED = rejected("samples")
_DECIDED = ", ".join(f"coalesce({_DECISION.format('time', 'samples', *s)}, '')" for s in _SUBJECTS)
_LATER = """
    SELECT later.status FROM samples AS later WHERE later.digest = samples.digest
    AND later.sample_id = samples.sample_id AND later.batch > samples.batch AND later.status != ''
    ORDER BY later.batch DESC
"""
_STANDS = f"status = 'estimated' AND NOT ({_REJECTED})"

CURRENT = f"{_STANDS} AND NOT EXISTS ({_LATER})"
"""An assay as its newest published batch has it, if that gave an estimate which nobody withdrew."""


class Outcome(NamedTuple):
    """An assay as one batch has published it.

    Attributes:
        status: `recollect` as soon as a reviewer has rejected it.
        changed: When it was published, or last changed or was decided on.
        current: Whether it meets `CURRENT`.
        passed: Whether it was estimated, and has been neither rejected nor flagged since.
    """

    sample_id: str
    batch: str
    plate: str
    digest: str
    role: str
    reported_sex: str
    call_rate: float | None
    status: str
    reasons: str
    changed: str
    current: bool
    passed: bool


class BatchMethod(NamedTuple):
    """How a batch was to be estimated. `estimate` is that section of its settings, as JSON."""

    batch: str
    panel: str
    panel_version: str
    panel_checksum: str
    method: str
    estimate: str


@dataclass(frozen=True)
class Outcomes:
    """Queries on published assays. Each gives them oldest first."""

    db: Database

    def _select(self, condition: str, *values: object) -> list[Outcome]:
        query = f"""
            SELECT sample_id, (SELECT name FROM batches WHERE id = batch) AS batch, plate, digest,
                role, reported_sex, call_rate,
                iif(status != 'blank' AND ({_REJECTED}), 'recollect', status) AS status, reasons,
                max(changed, {_DECIDED}) AS changed, {CURRENT} AS current,
                {_STANDS} AND coalesce(({_LATER}), status) = status AS passed
            FROM samples WHERE samples.status != '' AND {condition} ORDER BY samples.batch, rowid
        """
        return self.db.records(Outcome, query, *values)

    def of_people(self) -> list[Outcome]:
        """Everyone's, which leaves out blanks."""
        return self._select("role NOT GLOB '*blank'")

    def of_batch(self, batch: int) -> list[Outcome]:
        return self._select("samples.batch = ?", batch)

    def of_plate(self, digest: str) -> list[Outcome]:
        return self._select("digest = ?", digest)

    def with_id(self, sample_id: str) -> list[Outcome]:
        return self._select("sample_id = ?", sample_id)

    def methods(self) -> list[BatchMethod]:
        """The panel and method of each batch that has a panel."""
        query = """
            SELECT name AS batch, json_extract(plan, '$.panel.name') AS panel,
                json_extract(plan, '$.panel.version') AS panel_version,
                json_extract(plan, '$.panel.checksum') AS panel_checksum,
                json_extract(plan, '$.settings.estimate.method') AS method,
                json_extract(plan, '$.settings.estimate') AS estimate
            FROM batches WHERE panel IS NOT NULL ORDER BY id
        """
        return self.db.records(BatchMethod, query)

    def erasures(self) -> list[tuple[str, str]]:
        """The tombstone and the time of each erasure."""
        query = "SELECT id_digest, time FROM tombstones ORDER BY rowid"
        return self.db.records(lambda id_digest, time: (id_digest, time), query)
