"""The manual queue: samples and plates that wait for a person's decision."""

import getpass
from pathlib import Path

from pipeline.codes import UNCLEARABLE, Action, Kind
from pipeline.errors import UsageError
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import Ledger, open_ledger
from pipeline.workspace.ledger.database import now
from pipeline.workspace.ledger.review import Decision, QueueItem

QUEUE_COLUMNS = ("kind", "sample_id", "plate", "batch", "status", "reasons", "note")
HISTORY_COLUMNS = ("time", "user", "action", "kind", "sample_id", "plate", "reasons", "reason")


def review_queue(workspace: Path | str) -> list[dict[str, str]]:
    """What waits: held plates, then samples. A sample leaves once a new one of its ID passes."""
    with open_ledger(Workspace.open(workspace)) as ledger:
        flagged = ledger.review.held_plates() + ledger.review.flagged_samples()
        return [_columns(item, QUEUE_COLUMNS) for item in _undecided(ledger, flagged)]


def review_history(workspace: Path | str) -> list[dict[str, str]]:
    """Every decision, oldest first."""
    with open_ledger(Workspace.open(workspace)) as ledger:
        return [_columns(decision, HISTORY_COLUMNS) for decision in ledger.review.history()]


def _columns(record: object, names: tuple[str, ...]) -> dict[str, str]:
    return {name: str(getattr(record, name)) for name in names}


def decide(
    workspace: Path | str,
    action: Action | str,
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
    if action not in Action:
        raise UsageError(f"a decision is clear or recollect, not {action!r}")
    action = Action(action)
    with open_ledger(Workspace.open(workspace)) as ledger, ledger.transaction():
        row = _subject(ledger, action, sample, plate, batch)
        reasons = set(filter(None, row.reasons.split(";")))
        if action == Action.CLEAR and (lasting := reasons & UNCLEARABLE):
            raise UsageError(f"sample {sample!r} has no estimate to release ({min(lasting)})")
        earlier = ledger.review.standing([row.digest]).get(row.key)
        if earlier and earlier.action == action:
            reasons |= set(earlier.reasons.split(";"))
        codes, user = ";".join(sorted(reasons)), getpass.getuser()
        ledger.review.add(Decision(*row.key, row.plate, action, codes, reason, user, now()))
        return row.batch


def _subject(
    ledger: Ledger, action: Action, sample: str | None, plate: str | None, batch: str | None
) -> QueueItem:
    if sample is None:
        rows, absent = ledger.review.held_plates(), f"no plate named {plate!r} is held"
    else:
        rows = ledger.review.assays(sample)
        flagged = [row for row in rows if row.reasons]
        rows = flagged or (rows if action == Action.RECOLLECT else [])
        absent = f"no sample {sample!r} is flagged"
    rows = [row for row in rows if plate in (None, row.plate) and batch in (None, row.batch)]
    rows = _undecided(ledger, rows) or rows
    if not rows:
        raise UsageError(f"{absent}; `pipeline review list` shows what waits")
    if len(rows) > 1:
        places = ", ".join(f"plate {row.plate} of batch {row.batch}" for row in rows[:5])
        raise UsageError(f"that could mean {places}; choose with --plate or --batch")
    return rows[0]


def _undecided(ledger: Ledger, rows: list[QueueItem]) -> list[QueueItem]:
    decisions = ledger.review.standing({row.digest for row in rows})

    def is_decided(row: QueueItem) -> bool:
        plate = decisions.get((row.digest, Kind.PLATE, row.sheet_plate))
        found = plate if plate and plate.action == Action.RECOLLECT else decisions.get(row.key)
        return bool(
            found and (found.action != Action.CLEAR or found.clears(row.reasons.split(";")))
        )

    return [row for row in rows if not is_decided(row)]
