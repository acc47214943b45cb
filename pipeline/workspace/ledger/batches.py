"""The ledger's batches: their plans and their progress."""

import json
from collections import Counter
from dataclasses import dataclass, fields
from typing import Any, TypedDict, Unpack

from pipeline.codes import BatchState, Status
from pipeline.errors import UsageError
from pipeline.workspace.ledger.database import Database, now


@dataclass(frozen=True)
class BatchRecord:
    """A batch's progress. `counts` is `BatchResults.counts`, or empty before there are results.

    It is `overtaken` if, after its search for relatives had begun, another batch published or
    superseded someone whom it found.
    """

    id: int
    name: str
    state: BatchState
    stage: str
    tasks_done: int
    tasks: int
    dashboard: str
    message: str
    counts: dict[str, Any]
    left_out: int
    overtaken: bool
    submitted: str
    finished: str


class BatchChanges(TypedDict, total=False):
    """What `Batches.update` can set. `last_decision` is the newest that the results reflect."""

    state: BatchState
    stage: str
    tasks_done: int
    tasks: int
    dashboard: str
    message: str
    counts: dict[str, Any]
    left_out: int
    plan: dict[str, Any]
    last_decision: int
    overtaken: bool
    finished: str


_SELECT = f"SELECT {', '.join(field.name for field in fields(BatchRecord))} FROM batches"


def _record(state: str, counts: str, **others: Any) -> BatchRecord:
    return BatchRecord(state=BatchState(state), counts=json.loads(counts), **others)


@dataclass(frozen=True)
class Batches:
    """Queries on batches. Their names ignore letter case, and a plan is a `Plan` as JSON data."""

    db: Database

    def all(self) -> list[BatchRecord]:
        """Every batch, oldest first."""
        return self.db.records(_record, f"{_SELECT} ORDER BY id")

    def find(self, name: str) -> BatchRecord | None:
        return next(iter(self.db.records(_record, f"{_SELECT} WHERE name = ?", name)), None)

    def get(self, name: str) -> BatchRecord:
        """Like `find`, but an unknown name is a UsageError."""
        if found := self.find(name):
            return found
        raise UsageError(f"the workspace has no batch named {name!r}; `pipeline status` lists them")

    def estimated(self) -> Counter[str]:
        """How many estimates each batch has published, by its name."""
        counts = {batch.name: batch.counts.get("samples", {}) for batch in self.all()}
        return Counter({name: own.get(Status.ESTIMATED, 0) for name, own in counts.items()})

    def plan(self, name: str) -> dict[str, Any]:
        (plan,) = self.db.column("SELECT plan FROM batches WHERE id = ?", self.get(name).id)
        return dict(json.loads(plan))

    def plans(self) -> dict[str, dict[str, Any]]:
        """Every batch's plan by its name, oldest first."""
        return {batch.name: self.plan(batch.name) for batch in self.all()}

    def add(self, name: str, plan: dict[str, Any]) -> int:
        """Record a batch and its plates' names, or replace its plan. Returns its ID."""
        statement = """
            INSERT INTO batches (name, plan, state, submitted) VALUES (?, ?, ?, ?)
            ON CONFLICT (name) DO UPDATE SET plan = excluded.plan RETURNING id
        """
        with self.db.transaction():
            (batch,) = self.db.column(statement, name, json.dumps(plan), BatchState.RUNNING, now())
            self.db.run("DELETE FROM submissions WHERE batch = ?", batch)
            for plate in plan["plates"]:
                sheet = plate["sheet"]["sha256"] if plate["sheet"] else ""
                values = batch, plate["name"], plate["digest"], sheet
                self.db.run("INSERT INTO submissions VALUES (?, ?, ?, ?)", *values)
                self.db.run(
                    "REPLACE INTO known_plates VALUES (?, ?)", plate["digest"], plate["name"]
                )
        return int(batch)

    def update(self, name: str, **changes: Unpack[BatchChanges]) -> None:
        columns = ", ".join(f"{column} = ?" for column in changes)
        values = (json.dumps(v) if isinstance(v, dict) else v for v in changes.values())
        self.db.run(f"UPDATE batches SET {columns} WHERE name = ?", *values, name)

    def manifests(self) -> list[tuple[str, str]]:
        """The path and checksum of each array manifest that a plate was read with."""
        query = """
            SELECT DISTINCT json_extract(value, '$.files[#-1].path') AS path,
                json_extract(value, '$.files[#-1].sha256') AS sha256
            FROM batches, json_each(plan, '$.plates')
            WHERE json_extract(value, '$.manifest') = json_extract(value, '$.files[#-1].path')
        """
        return self.db.records(lambda path, sha256: (path, sha256), query)

    def studies_checksums(self, prefix: str = "") -> list[str]:
        """The studies tables of the batches whose names start with `prefix`, newest first."""
        query = """
            SELECT json_extract(plan, '$.studies_file.sha256') AS sha256 FROM batches
            WHERE sha256 IS NOT NULL AND name GLOB ? ORDER BY id DESC
        """
        return self.db.column(query, f"{prefix}*")
