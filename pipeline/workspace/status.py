"""Where each batch stands. This imports nothing heavy, so asking is quick."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.codes import BatchState
from pipeline.errors import UsageError
from pipeline.workspace.layout import Workspace, batch_lock, is_held
from pipeline.workspace.ledger import Ledger, open_ledger
from pipeline.workspace.ledger.batches import BatchRecord

NIGHTLY_PREFIX = "nightly-"

_FOLLOW_SECONDS = 0.5
_MOST_NAMED = 10


@dataclass(frozen=True)
class BatchStatus:
    """A batch at one moment.

    Attributes:
        state: `running`; `done`; `partial`, if some plates failed and the rest is done; or
            `interrupted`, `cancelled` or `failed`, from which `resume` goes on.
        stage: The stage that is running or was stopped, with `tasks_done` of its `tasks`.
        samples, plates: How many have each status in the published results.
        left_out: How many samples were dropped because their IDs had been forgotten.
        missing: The IDs that sample sheets list, and that have no genotypes.
        message: What went wrong, a line each.
        results: The results' folder, once there is one.
    """

    name: str
    state: BatchState
    stage: str
    tasks_done: int
    tasks: int
    samples: dict[str, int]
    plates: dict[str, int]
    studies: int
    left_out: int
    missing: list[str]
    dashboard: str
    message: str
    submitted: str
    finished: str
    workspace: Path
    results: Path | None

    @property
    def is_nightly(self) -> bool:
        return self.name.startswith(NIGHTLY_PREFIX)

    @property
    def missing_in_words(self) -> str:
        """The first few who are `missing`, or nothing if nobody is."""
        named = ", ".join(self.missing[:_MOST_NAMED])
        rest = " and others in missing.tsv" * (len(self.missing) > _MOST_NAMED)
        return named and f"{len(self.missing):,} in a sheet, with no genotypes: {named}{rest}"


def batch_status(workspace: Path | str, name: str) -> BatchStatus:
    """Where one batch stands.

    Args:
        workspace: The workspace's folder.
        name: The batch's, in any letter case.

    Returns:
        Its state, progress and counts, and the folder of its results.

    Raises:
        UsageError: There is no such workspace or batch.

    Example:
        batch_status("workspace", "night-1").samples  # {"estimated": 94, "review": 2}
    """
    opened = Workspace.open(workspace)
    with open_ledger(opened) as ledger:
        return _status(opened, ledger, ledger.batches.get(name))


def list_batches(workspace: Path | str) -> list[BatchStatus]:
    """`batch_status` of every batch in a workspace's folder, oldest first.

    Example:
        running = [batch.name for batch in list_batches("workspace") if batch.state == "running"]
    """
    opened = Workspace.open(workspace)
    with open_ledger(opened) as ledger:
        return [_status(opened, ledger, batch) for batch in ledger.batches.all()]


def batch_log(workspace: Path | str, name: str, *, follow: bool = False) -> Iterator[str]:
    r"""Yield the lines of a batch's log.

    Args:
        workspace, name: As for `batch_status`.
        follow: Wait for more lines for as long as the batch runs.

    Example:
        print(*batch_log("workspace", "night-1"), sep="\n")
    """
    opened = Workspace.open(workspace)
    opened.make_folder(opened.logs)
    path = opened.make_file(opened.log(batch_status(workspace, name).name))
    with path.open(encoding="utf-8") as log:
        while follow and batch_status(workspace, name).state == BatchState.RUNNING:
            yield from log.read().splitlines()
            time.sleep(_FOLLOW_SECONDS)
        yield from log.read().splitlines()


def cancel_batch(workspace: Path | str, name: str, patience: float = 60) -> BatchStatus:
    """Ask a running batch to stop, from any machine that sees the workspace, and wait for it.

    Args:
        workspace, name: As for `batch_status`.
        patience: The seconds to wait.

    Returns:
        Its status afterwards, which is still `running` if the wait ran out.

    Example:
        cancel_batch("workspace", "night-1").state  # "cancelled"
    """
    status, deadline = batch_status(workspace, name), time.monotonic() + patience
    if status.state != BatchState.RUNNING:
        raise UsageError(f"batch {name} is {status.state}, so there is nothing to cancel")
    opened = Workspace.open(workspace)
    opened.make_file(opened.cancel_request(status.name))
    while is_held(opened, batch_lock(status.name)) and time.monotonic() < deadline:
        time.sleep(0.1)
    return batch_status(workspace, name)


def _status(workspace: Workspace, ledger: Ledger, batch: BatchRecord) -> BatchStatus:
    if batch.state == BatchState.RUNNING and not is_held(workspace, batch_lock(batch.name)):
        batch = ledger.batches.get(batch.name)  # It may have finished this instant.
        if batch.state == BatchState.RUNNING:
            batch = replace(batch, state=BatchState.INTERRUPTED)
    results = workspace.results(batch.name)
    return BatchStatus(
        name=batch.name,
        state=batch.state,
        stage=batch.stage,
        tasks_done=batch.tasks_done,
        tasks=batch.tasks,
        samples=batch.counts.get("samples", {}),
        plates=batch.counts.get("plates", {}),
        studies=batch.counts.get("studies", 0),
        left_out=batch.left_out,
        missing=list(dict.fromkeys(one.sample_id for one in ledger.missing.of_batch(batch.id))),
        dashboard=batch.dashboard if batch.state == BatchState.RUNNING else "",
        message=batch.message,
        submitted=batch.submitted,
        finished=batch.finished,
        workspace=workspace.root,
        results=results if results.is_dir() else None,
    )
