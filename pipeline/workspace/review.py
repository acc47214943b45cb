"""The manual queue: samples and plates that wait for a person's decision."""

import getpass
from pathlib import Path
from typing import Literal

from pipeline.errors import UsageError
from pipeline.qc.reasons import UNCLEARABLE
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import Decision, Ledger, Row, now, open_ledger, standing_decisions

type Action = Literal["clear", "recollect"]

QUEUE_COLUMNS = ("kind", "sample_id", "plate", "batch", "status", "reasons", "note")
HISTORY_COLUMNS = ("time", "user", "action", "kind", "sample_id", "plate", "reasons", "reason")

# Each assay and plate appears as its newest batch has it.
_SAMPLES = """
    SELECT 'sample' AS kind, sample_id AS subject, sample_id, digest, plate, sheet_plate,
        name AS batch, status, reasons, '' AS note
    FROM samples AS own JOIN batches ON batches.id = own.batch
    WHERE {} AND NOT EXISTS (
        SELECT 1 FROM samples WHERE digest = own.digest AND sample_id = own.sample_id
        AND batch > own.batch AND status != ''
    ) ORDER BY own.batch, own.rowid
"""
_UNRESOLVED = """
    status IN ('review', 'recollect') AND reasons != '' AND NOT EXISTS (
        SELECT 1 FROM samples WHERE sample_id = own.sample_id AND batch > own.batch
        AND status = 'estimated' AND role != 'control'
    )
"""
_PLATES = """
    SELECT 'plate' AS kind, sheet_plate AS subject, '' AS sample_id, digest, plate, sheet_plate,
        name AS batch, 'held' AS status, reasons, note
    FROM holds JOIN batches ON batches.id = holds.batch
    WHERE NOT EXISTS (
        SELECT 1 FROM samples WHERE digest = holds.digest AND batch > holds.batch AND status != ''
    ) ORDER BY holds.batch, holds.rowid
"""


def review_queue(workspace: Path | str) -> list[Row]:
    """What waits: held plates, then samples. A sample leaves once a new one of its ID passes."""
    with open_ledger(Workspace.open(workspace)) as ledger:
        flagged = ledger.run(_PLATES) + ledger.run(_SAMPLES.format(_UNRESOLVED))
        return [{key: row[key] for key in QUEUE_COLUMNS} for row in _undecided(ledger, flagged)]


def review_history(workspace: Path | str) -> list[Row]:
    """Every decision, oldest first."""
    query = "SELECT *, iif(kind = 'sample', subject, '') AS sample_id FROM decisions ORDER BY id"
    with open_ledger(Workspace.open(workspace)) as ledger:
        return [{key: row[key] for key in HISTORY_COLUMNS} for row in ledger.run(query)]


def decide(
    workspace: Path | str,
    action: Action,
    reason: str,
    *,
    sample: str | None = None,
    plate: str | None = None,
    batch: str | None = None,
) -> str:
    """Record a decision on a sample or, given none, on a held plate. Returns its batch's name.

    `plate` and `batch` tell apart several that have one name. The results change at the next
    `resume` or nightly run.
    """
    if sample is None and plate is None:
        raise UsageError("say what the decision is about, with --sample ID or --plate NAME")
    if not reason.strip():
        raise UsageError("a decision needs a reason; give one with --reason")
    with open_ledger(Workspace.open(workspace)) as ledger, ledger.transaction():
        row = _subject(ledger, action, sample, plate, batch)
        reasons = set(filter(None, row["reasons"].split(";")))
        if action == "clear" and (lasting := reasons & UNCLEARABLE):
            raise UsageError(f"sample {sample!r} has no estimate to release ({min(lasting)})")
        earlier = standing_decisions(ledger, [row["digest"]]).get(_key(row))
        if earlier and earlier.action == action:
            reasons |= set(earlier.reasons.split(";"))
        decision = {key: row[key] for key in ("digest", "kind", "subject", "plate")}
        decision |= vars(Decision(action, ";".join(sorted(reasons)), getpass.getuser()))
        ledger.put("decisions", [decision | {"reason": reason, "time": now()}])
        return str(row["batch"])


def _subject(
    ledger: Ledger, action: Action, sample: str | None, plate: str | None, batch: str | None
) -> Row:
    if sample is None:
        rows, absent = ledger.run(_PLATES), f"no plate named {plate!r} is held"
    else:
        rows = ledger.run(_SAMPLES.format("sample_id = ? AND status != ''"), sample)
        flagged = [row for row in rows if row["reasons"]]
        rows = flagged or (rows if action == "recollect" else [])
        absent = f"no sample {sample!r} is flagged"
    rows = [row for row in rows if plate in (None, row["plate"]) and batch in (None, row["batch"])]
    rows = _undecided(ledger, rows) or rows
    if not rows:
        raise UsageError(f"{absent}; `pipeline review list` shows what waits")
    if len(rows) > 1:
        places = ", ".join(f"plate {row['plate']} of batch {row['batch']}" for row in rows[:5])
        raise UsageError(f"that could mean {places}; choose with --plate or --batch")
    return rows[0]


def _undecided(ledger: Ledger, rows: list[Row]) -> list[Row]:
    decisions = standing_decisions(ledger, {row["digest"] for row in rows})

    def is_decided(row: Row) -> bool:
        plate = decisions.get((row["digest"], "plate", row["sheet_plate"]))
        found = plate if plate and plate.action == "recollect" else decisions.get(_key(row))
        return bool(found and (found.action != "clear" or found.clears(row["reasons"].split(";"))))

    return [row for row in rows if not is_decided(row)]


def _key(row: Row) -> tuple[str, str, str]:
    return row["digest"], row["kind"], row["subject"]
