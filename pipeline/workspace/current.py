"""Everyone's current result as one table, and what has changed, for a lab's other systems."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from pipeline.codes import Reason, Status
from pipeline.errors import StorageError, UsageError
from pipeline.results import RANGED, read_across
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import Ledger, open_ledger
from pipeline.workspace.ledger.database import now
from pipeline.workspace.ledger.outcomes import BatchMethod, Outcome
from pipeline.workspace.provenance import refuse_stray_batches
from pipeline.workspace.redaction import tombstone

ERASED = "erased"
ASSAY = ["batch", "sample_id", "plate"]
_COLUMNS = [
    *("key", "sample_id", "status", "reasons", "changed", "role", "batch", "plate"),
    *("panel", "panel_version", "panel_checksum", "method", "label", "panel_fit"),
]


@dataclass(frozen=True)
class CurrentResults:
    """A row for each person, which docs/lab.md describes.

    Attributes:
        as_of: When the workspace was read. Give it as the next `since`, and no change is missed.
    """

    people: pd.DataFrame
    as_of: str


def current_results(workspace: Path | str, since: datetime | str | None = None) -> CurrentResults:
    """Return each person's newest estimate that still stands or, if none does, their status.

    Args:
        workspace: The workspace's folder.
        since: Only those whose row may have changed from this time on, which is in UTC unless it
            has a zone. Anyone who has since been forgotten is then a row with a `key` and no ID.

    Raises:
        StorageError: The results of a batch that is needed are damaged.
        UsageError: `since` is in the future, or the ledger is older than the results.
    """
    opened, start = Workspace.open(workspace), "" if since is None else _in_utc(since)
    writable = os.access(opened.ledger, os.W_OK)
    # Under the write lock, no change that is dated before `as_of` can still be on its way.
    with open_ledger(opened) as ledger, ledger.transaction() if writable else nullcontext():
        refuse_stray_batches(opened, ledger)
        as_of, assays = now(), outcome_table(ledger, ledger.outcomes.of_people())
        erased = ledger.outcomes.erasures()
    if start > as_of:
        raise UsageError(
            f"{start} is in the future, so changes would be missed; "
            f"a time without a zone is in UTC, where it is now {as_of}"
        )
    assays["changed"] = assays.groupby("sample_id")["changed"].transform("max")
    assays["valid"] = assays["reasons"] != Reason.SUPERSEDED
    people = assays[assays["changed"] >= start].sort_values(["current", "valid"], kind="stable")
    people = people.drop_duplicates("sample_id", keep="last").sort_values("sample_id")
    people["key"] = [tombstone(name) for name in people["sample_id"]]
    gone = pd.DataFrame(erased, columns=["key", "changed"], dtype="str").assign(status=ERASED)
    # Someone whose erasure was interrupted still has rows.
    people = with_labels(opened, people[~people["key"].isin(gone["key"])])
    shares = [_wide(read_shares(opened, people, by), by) for by in ("continent", "region")]
    table = pd.concat([people[_COLUMNS], *shares], axis=1)
    if since is not None:
        table = pd.concat([table, gone[gone["changed"] >= start]])
    table[_COLUMNS] = table[_COLUMNS].astype("str").fillna("")
    return CurrentResults(table.reset_index(drop=True), as_of)


def _in_utc(time: datetime | str) -> str:
    try:
        moment = datetime.fromisoformat(time.strip()) if isinstance(time, str) else time
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        examples = "2027-01-31 or 2027-01-31T18:00:00+01:00"
        raise UsageError(f"{time!r} is not a time; write it like {examples}") from None
    return moment.isoformat(timespec="seconds")


def outcome_table(ledger: Ledger, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """Return `outcomes` as a table, with the columns of their batches' `BatchMethod`."""
    methods = pd.DataFrame(ledger.outcomes.methods(), columns=BatchMethod._fields, dtype="str")
    table = pd.DataFrame(outcomes, columns=Outcome._fields)
    table = table.astype(dict.fromkeys([*ASSAY, "changed"], "str") | {"current": bool})
    return table.merge(methods, how="left", on="batch")


def with_labels(workspace: Workspace, assays: pd.DataFrame) -> pd.DataFrame:
    """Give an `outcome_table` each estimate's `method`, `label` and `panel_fit`."""
    found = _rows(workspace, assays, "samples", ["method", "label", "panel_fit"], [])
    found = found.replace("", None).reindex(assays.index)
    method = found["method"].fillna(assays["method"])
    return assays.assign(
        method=method.where(assays["status"] == Status.ESTIMATED, ""),
        label=found["label"].fillna(""),
        panel_fit=found["panel_fit"].fillna(""),
    )


def read_shares(workspace: Workspace, assays: pd.DataFrame, by: str) -> pd.DataFrame:
    """Return the shares by `region` or `continent`, indexed by the rows of an `outcome_table`."""
    return _rows(workspace, assays, "ancestry" if by == "region" else "continents", [by], RANGED)


def _rows(
    workspace: Workspace, assays: pd.DataFrame, table: str, text: list[str], numbers: Sequence[str]
) -> pd.DataFrame:
    """The rows that the estimated `assays` have in one table of their batches."""
    wanted = assays.loc[assays["status"] == Status.ESTIMATED, ASSAY]
    folders = {name: workspace.results(name) for name in wanted["batch"].unique()}
    rows = read_across(folders, table, ["sample_id", "plate", *text], numbers)
    found = wanted.reset_index(names="row").merge(rows, on=ASSAY).set_index("row")
    for name in wanted["batch"].drop(found.index.unique())[:1]:
        raise StorageError(
            f"the results of batch {name} lack estimates that the ledger has; "
            "try again once no batch is running, or run `pipeline verify`"
        )
    return found[[*text, *numbers]]


def _wide(shares: pd.DataFrame, by: str) -> pd.DataFrame:
    wide = shares.set_index(by, append=True).unstack(by).sort_index(axis=1, level=by)
    order = [(figure, name) for name in sorted(shares[by].unique()) for figure in RANGED]
    return wide[order].set_axis([f"{by}_{name}_{figure}" for figure, name in order], axis=1)
