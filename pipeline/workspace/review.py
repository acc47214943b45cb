"""The manual queue: samples and plates that wait for a person's decision."""

import getpass
from collections.abc import Sequence
from pathlib import Path

from pipeline.codes import MIXED_UP, UNCLEARABLE, Action, Kind, Reason
from pipeline.errors import UsageError
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import Ledger, open_ledger
from pipeline.workspace.ledger.database import now
from pipeline.workspace.ledger.review import Decision, QueueItem

QUEUE_COLUMNS = ("kind", "sample_id", "plate", "batch", "status", "reasons", "note")
HISTORY_COLUMNS = ("time", "user", "action", "kind", "sample_id", "plate", "reasons", "reason")


def review_queue(workspace: Path | str) -> list[dict[str, str]]:
    """What waits: failed plates, held plates, then samples, each a row of `QUEUE_COLUMNS`.

    Each leaves by a decision. So does a sample once a new one of its ID passes, and a plate once
    it is submitted again.
    """
    with open_ledger(Workspace.open(workspace)) as ledger:
        review = ledger.review
        flagged = review.failed_plates() + review.held_plates() + review.flagged_samples()
        return [_columns(item, QUEUE_COLUMNS) for item in _undecided(ledger, flagged)]


def review_history(workspace: Path | str) -> list[dict[str, str]]:
    """Every decision, oldest first."""
    with open_ledger(Workspace.open(workspace)) as ledger:
        return [_columns(decision, HISTORY_COLUMNS) for decision in ledger.review.history()]


def outdated_batches(workspace: Path | str) -> list[str]:
    """The batches whose results wait for a `resume` to reflect a decision."""
    with open_ledger(Workspace.open(workspace)) as ledger:
        return ledger.review.outdated_batches()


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
    """`decide_all` on one sample or, given none, on one plate. Returns its batch's name."""
    samples, plates = ([] if name is None else [name] for name in (sample, plate))
    return decide_all(workspace, action, reason, samples, plates, batch)[0].batch


def decide_all(
    workspace: Path | str,
    action: Action | str,
    reason: str,
    samples: Sequence[str],
    plates: Sequence[str],
    batch: str | None = None,
) -> list[QueueItem]:
    """Record one decision on several samples or, given none, on several plates: on all or on none.

    The results change at the next `resume` or nightly run. Either action dismisses a failed plate.

    Args:
        action: `clear` or `recollect`.
        reason: The reviewer's own words.
        plates: With `samples`, the plates that they are on, where an ID is on several.
        batch: Their batch, where a name is in several.

    Returns:
        What was decided on.

    Raises:
        UsageError: One of them is unknown or ambiguous, or cannot be cleared.
    """
    if not samples and not plates:
        raise UsageError("say what the decision is about, with --sample ID or --plate NAME")
    if not reason.strip():
        raise UsageError("a decision needs a reason; give one with --reason")
    if action not in Action:
        raise UsageError(f"a decision is clear or recollect, not {action!r}")
    action, opened = Action(action), Workspace.open(workspace)
    with open_ledger(opened) as ledger, ledger.transaction():
        items = [_sample(ledger, action, name, plates, batch) for name in dict.fromkeys(samples)]
        if unused := [name for name in plates if items and all(i.plate != name for i in items)]:
            raise UsageError(
                f"none of those samples is on plate {unused[0]!r}; "
                "decide on samples and on whole plates in separate commands"
            )
        items = items or [_plate(ledger, action, name, batch) for name in dict.fromkeys(plates)]
        for item in items:
            reasons = set(filter(None, item.reasons.split(";")))
            if action == Action.CLEAR and reasons & UNCLEARABLE:
                raise UsageError(_why_not_cleared(opened, item, reasons & UNCLEARABLE))
            earlier = ledger.review.standing([item.digest]).get(item.key)
            if earlier and earlier.action == action:
                reasons |= set(earlier.reasons.split(";"))
            codes, user = ";".join(sorted(reasons)), getpass.getuser()
            ledger.review.add(Decision(*item.key, item.plate, action, codes, reason, user, now()))
    return items


def _why_not_cleared(workspace: Workspace, item: QueueItem, reasons: set[str]) -> str:
    name = f"{item.kind} {item.sample_id or item.plate!r}"
    if not reasons & MIXED_UP:
        return f"{name} has no estimate to release ({min(reasons)})"
    state, sheet = "out of order", "a corrected sample sheet"
    if Reason.TURNED in reasons:
        layout = workspace.results(item.batch) / "corrected_layout.tsv"
        state, sheet = "turned by 180 degrees", f"the corrected layout, `samples: {layout}`"
        if not layout.exists():
            sheet = "only its `name`, to have that batch write its `corrected_layout.tsv`"
    return (
        f"{name} looks {state}, so the samples that pass the sex check are the wrong people too; "
        f"send it for recollection, or submit it under a new batch name with {sheet}"
    )


def _sample(
    ledger: Ledger, action: Action, name: str, plates: Sequence[str], batch: str | None
) -> QueueItem:
    assays = [
        item
        for item in ledger.review.assays(name)
        if item.reasons != Reason.SUPERSEDED
        and (not plates or item.plate in plates)
        and batch in (None, item.batch)
    ]
    flagged = [item for item in assays if item.reasons]
    return _only(
        ledger, flagged or _open_to(ledger, action, assays), f"no sample {name!r} is flagged"
    )


def _open_to(ledger: Ledger, action: Action, passed: list[QueueItem]) -> list[QueueItem]:
    """What passed can be withdrawn, and a withdrawal can be taken back."""
    decided = ledger.review.standing({item.digest for item in passed})
    return [item for item in passed if action == Action.RECOLLECT or item.key in decided]


def _plate(ledger: Ledger, action: Action, name: str, batch: str | None) -> QueueItem:
    waiting = ledger.review.held_plates() + ledger.review.failed_plates()
    others = _open_to(ledger, action, ledger.review.plates_named(name))
    named = [i for i in (*others, *waiting) if i.plate == name and batch in (None, i.batch)]
    found = list({item.key: item for item in named}.values())
    absent = "has results" if action == Action.RECOLLECT else "is held"
    return _only(ledger, found, f"no plate named {name!r} {absent}")


def _only(ledger: Ledger, items: list[QueueItem], absent: str) -> QueueItem:
    items = _undecided(ledger, items) or items
    if not items:
        raise UsageError(f"{absent}; `pipeline review list` shows what waits")
    if len(items) > 1:
        places = ", ".join(f"plate {item.plate} of batch {item.batch}" for item in items[:5])
        raise UsageError(f"that could mean {places}; choose with --plate or --batch")
    return items[0]


def _undecided(ledger: Ledger, rows: list[QueueItem]) -> list[QueueItem]:
    decisions = ledger.review.standing({row.digest for row in rows})

    def is_decided(row: QueueItem) -> bool:
        plate = decisions.get((row.digest, Kind.PLATE, row.sheet_plate))
        found = plate if plate and plate.action == Action.RECOLLECT else decisions.get(row.key)
        return bool(
            found and (found.action != Action.CLEAR or found.clears(row.reasons.split(";")))
        )

    return [row for row in rows if not is_decided(row)]
