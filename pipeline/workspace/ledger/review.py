"""The ledger's review queue: held plates, flagged samples, and the decisions made on them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pipeline.codes import Action, Kind, PlateStatus, Reason
from pipeline.workspace.ledger.database import MIGRATIONS, Database
from pipeline.workspace.ledger.missing import HAS_ARRIVED

_OF_IDENTITY = {
    "",
    Reason.DUPLICATE,
    Reason.IDENTITY_CONFLICT,
    Reason.PARENT_MISMATCH,
    Reason.WITHDRAWN,
}

type Subject = tuple[str, Kind, str]
"""What a decision is about: a plate's digest, and a sample's ID or a plate's `sheet_plate`."""


@dataclass(frozen=True)
class Hold:
    """A physical plate that a batch's results show as held."""

    digest: str
    sheet_plate: str
    plate: str
    reasons: str
    note: str


@dataclass(frozen=True)
class QueueItem:
    """A sample or a plate, as its newest batch has it. A plate's `sample_id` is empty."""

    kind: Kind
    sample_id: str
    digest: str
    plate: str
    sheet_plate: str
    batch: str
    status: str
    reasons: str
    note: str

    @property
    def key(self) -> Subject:
        return self.digest, self.kind, self.sample_id or self.sheet_plate


@dataclass(frozen=True)
class Decision:
    """A reviewer's decision. It answers the codes in `reasons`; `reason` is their own words."""

    digest: str
    kind: Kind
    subject: str
    plate: str
    action: Action
    reasons: str
    reason: str
    user: str
    time: str

    @property
    def sample_id(self) -> str:
        return self.subject if self.kind == Kind.SAMPLE else ""

    @property
    def doubts_identity(self) -> bool:
        """Whether it withdrew what no check of the DNA or of the file had failed."""
        return self.action == Action.RECOLLECT and set(self.reasons.split(";")) <= _OF_IDENTITY

    def clears(self, reasons: Iterable[str]) -> bool:
        """A clearance answers the findings that its author saw, and no later ones."""
        return self.action == Action.CLEAR and set(reasons) <= set(self.reasons.split(";"))


def failure_line(plate: str, cause: str = "") -> str:
    """A failed plate in its batch's `message`. With no `cause`, it is the subject of decisions."""
    return f"plate {plate} failed: {cause}"


def _failure(plate: str, digest: str, batch: str, message: str) -> list[QueueItem]:
    start = failure_line(plate)
    causes = [line.removeprefix(start) for line in message.splitlines() if line.startswith(start)]
    return [
        QueueItem(Kind.PLATE, "", digest, plate, start, batch, PlateStatus.FAILED, "", cause)
        for cause in causes
    ]


def _item(kind: str, **others: Any) -> QueueItem:
    return QueueItem(Kind(kind), **others)


def _decision(kind: str, action: str, **others: Any) -> Decision:
    return Decision(kind=Kind(kind), action=Action(action), **others)


_DECISIONS = """
    SELECT digest, kind, subject, plate, action, reasons, reason, user, time FROM decisions
    WHERE {} ORDER BY id
"""
_SAMPLES = """
    SELECT 'sample' AS kind, sample_id, digest, plate, sheet_plate, name AS batch, status, reasons,
        '' AS note
    FROM samples AS own JOIN batches ON batches.id = own.batch
    WHERE {} AND NOT EXISTS (
        SELECT 1 FROM samples WHERE digest = own.digest AND sample_id = own.sample_id
        AND batch > own.batch AND status != ''
    ) ORDER BY own.batch, own.rowid
"""


@dataclass(frozen=True)
class Review:
    """Queries on holds and decisions."""

    db: Database

    def set_holds(self, batch: int, holds: Iterable[Hold]) -> None:
        """Replace the holds of the batch with this ID."""
        with self.db.transaction():
            self.db.run("DELETE FROM holds WHERE batch = ?", batch)
            self.db.put("holds", ({"batch": batch} | vars(hold) for hold in holds))

    def mark_turned(self) -> None:
        """Give the code `turned` to holds from version 1 results, by the ledger's migration."""
        self.db.run_script(next(script for script in MIGRATIONS if script.stem == "005_turned"))

    def latest_holds(self, condition: str = "true") -> list[QueueItem]:
        """The holds of each plate's newest batch."""
        query = f"""
            SELECT 'plate' AS kind, '' AS sample_id, digest, plate, sheet_plate, name AS batch,
                'held' AS status, reasons, note
            FROM holds JOIN batches ON batches.id = holds.batch
            WHERE NOT EXISTS (
                SELECT 1 FROM samples WHERE digest = holds.digest AND batch > holds.batch
                AND status != ''
            ) AND ({condition}) ORDER BY holds.batch, holds.rowid
        """
        return self.db.records(_item, query)

    def held_plates(self) -> list[QueueItem]:
        """`latest_holds`, less the plates of which a correction has left nothing held."""
        return self.latest_holds("""
            SELECT NOT max(reasons = 'superseded') OR max(status = 'held' AND reasons = '')
            FROM samples WHERE digest = holds.digest AND batch = holds.batch
            AND sheet_plate = holds.sheet_plate
        """)

    def failed_plates(self) -> list[QueueItem]:
        """Plates that failed, until a later batch has tried one of their name or their content."""
        query = """
            SELECT own.name AS plate, digest, batches.name AS batch, message
            FROM submissions AS own JOIN batches ON batches.id = own.batch
            WHERE message != '' AND NOT EXISTS (
                SELECT 1 FROM submissions JOIN batches AS later ON later.id = batch
                WHERE batch > own.batch AND later.finished != ''
                AND (submissions.name = own.name OR digest = own.digest)
            ) ORDER BY own.batch, own.rowid
        """
        return [item for found in self.db.records(_failure, query) for item in found]

    def dismissal(self, batch: int, plate: str) -> str:
        """The action that was taken on a batch's failed plate, or an empty string."""
        query = """
            SELECT action FROM decisions JOIN submissions USING (digest)
            WHERE batch = ? AND name = ? AND kind = 'plate' AND subject = ? ORDER BY id DESC
        """
        return next(iter(self.db.column(query, batch, plate, failure_line(plate))), "")

    def plates_named(self, name: str) -> list[QueueItem]:
        """The physical plates of this name that have results, once for each of their batches."""
        query = """
            SELECT DISTINCT 'plate' AS kind, '' AS sample_id, digest, plate, sheet_plate,
                batches.name AS batch, 'passed' AS status, '' AS reasons, '' AS note
            FROM samples AS own JOIN batches ON batches.id = own.batch
            WHERE plate = ? AND status != '' AND reasons != 'superseded' ORDER BY own.batch
        """
        return self.db.records(_item, query, name)

    def flagged_samples(self) -> list[QueueItem]:
        """Samples for review or recollection, less those whose ID a later batch has estimated."""
        condition = """
            status IN ('review', 'recollect') AND reasons != '' AND NOT EXISTS (
                SELECT 1 FROM samples WHERE sample_id = own.sample_id AND batch > own.batch
                AND status = 'estimated' AND role != 'control'
            )
        """
        return self.db.records(_item, _SAMPLES.format(condition))

    def assays(self, sample_id: str) -> list[QueueItem]:
        """Each published assay of a sample ID, flagged or not."""
        return self.db.records(_item, _SAMPLES.format("sample_id = ? AND status != ''"), sample_id)

    def add(self, decision: Decision) -> None:
        with self.db.revising():
            self.db.put("decisions", [vars(decision)])

    def history(self) -> list[Decision]:
        """Every decision, oldest first."""
        return self.db.records(_decision, _DECISIONS.format("true"))

    def standing(self, digests: Iterable[str]) -> dict[Subject, Decision]:
        """The newest decision on each subject of these plates."""
        return {
            (digest, decision.kind, decision.subject): decision
            for digest in digests
            for decision in self.db.records(_decision, _DECISIONS.format("digest = ?"), digest)
        }

    def pending(self, digest: str, batch: str) -> list[Decision]:
        """The decisions on a plate and its samples that a batch's results do not yet reflect."""
        condition = "digest = ? AND id > (SELECT last_decision FROM batches WHERE name = ?)"
        return self.db.records(_decision, _DECISIONS.format(condition), digest, batch)

    def last_decision(self, by: str | None = None) -> int:
        """The number of the newest decision, or of the newest made `by` a time; 0 if none."""
        query = "SELECT coalesce(max(id), 0) FROM decisions WHERE time <= coalesce(?, time)"
        return int(self.db.column(query, by)[0])

    def outdated_batches(self) -> list[str]:
        """The batches whose results do not yet reflect a decision, a correction or a batch.

        The decision is on one of their plates. Or they have alarms about identity, which may have
        come from an assay that has since been rejected, or from a plate of theirs since corrected.
        Or they name as a relative someone who has been rejected, lack someone whose genotypes have
        come since, or are `overtaken`.
        """
        query = f"""
            SELECT name FROM batches WHERE overtaken OR EXISTS (
                SELECT 1 FROM decisions JOIN submissions USING (digest)
                WHERE batch = batches.id AND decisions.id > last_decision
            ) OR EXISTS (
                SELECT 1 FROM decisions JOIN samples USING (digest)
                JOIN named_relatives AS named ON other_id = sample_id AND named.batch = batches.id
                WHERE decisions.id > last_decision AND action = 'recollect'
                AND subject = iif(kind = 'sample', sample_id, sheet_plate)
            ) OR id IN (SELECT batch FROM missing WHERE {HAS_ARRIVED}) OR id IN (
                SELECT batch FROM samples WHERE status = 'review' AND (
                    reasons GLOB '*duplicate*' OR reasons GLOB '*identity_conflict*'
                    OR reasons GLOB '*parent_mismatch*'
                )
            ) AND (
                EXISTS (SELECT 1 FROM decisions WHERE id > last_decision AND action = 'recollect')
                OR EXISTS (
                    SELECT 1 FROM samples AS old JOIN samples AS new USING (sample_id, plate)
                    JOIN batches AS later ON later.id = new.batch
                    WHERE old.batch = batches.id AND old.reasons = 'superseded'
                    AND new.batch > old.batch AND later.finished >= batches.finished
                )
            ) ORDER BY id
        """
        return self.db.column(query)
