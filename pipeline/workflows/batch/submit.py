"""Submitting and resuming a batch."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.checksums import faults
from pipeline.errors import CancelledError, StorageError
from pipeline.files import remove
from pipeline.workflows.batch.context import Batch
from pipeline.workflows.batch.entry import claimed, entered
from pipeline.workflows.batch.plan import Plan
from pipeline.workflows.batch.run import run_batch
from pipeline.workflows.batch.settings import BatchSettings
from pipeline.workflows.batch.watch import logging_to, recording
from pipeline.workflows.clusters.settings import ClusterSettings
from pipeline.workflows.progress import Progress, unwatched
from pipeline.workflows.stages import open_stages
from pipeline.workflows.status import BatchStatus, batch_status
from pipeline.workflows.storage.batches import cancel_request, find_batch, update_batch
from pipeline.workflows.storage.decisions import batches_awaiting_decisions
from pipeline.workflows.storage.ledger import Ledger, open_ledger
from pipeline.workflows.storage.workspace import Workspace

log = logging.getLogger(__name__)

# From about this much input, worker processes repay the time that they take to start.
_LARGE_BYTES = 200 * 2**20
_LARGE_PLATES = 8

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def submit_batch(settings: BatchSettings, progress: Progress = unwatched) -> BatchStatus:
    """Run a batch. If it has been submitted before, do only what is left."""
    with entered(settings) as (workspace, ledger):
        return _run(workspace, ledger, settings.name, settings.cluster, progress)


def resume_batch(
    workspace: Path | str,
    name: str,
    progress: Progress = unwatched,
    *,
    cluster: ClusterSettings | None = None,
) -> BatchStatus:
    """Finish a batch that stopped, or bring its results up to date with the review queue.

    It runs on the cluster that it was submitted to, unless given another.
    """
    opened, settings = Workspace.open(workspace), batch_settings(workspace, name)
    with claimed(opened, settings.name), open_ledger(opened) as ledger:
        return _run(opened, ledger, settings.name, cluster or settings.cluster, progress)


def batch_settings(workspace: Path | str, name: str) -> BatchSettings:
    """The settings that a batch was submitted with."""
    with open_ledger(Workspace.open(workspace)) as ledger:
        return Plan.model_validate_json(find_batch(ledger, name)["plan"]).settings


def _run(
    workspace: Workspace, ledger: Ledger, name: str, cluster: ClusterSettings, progress: Progress
) -> BatchStatus:
    row = find_batch(ledger, name)
    if (
        row["state"] == "done"
        and name not in batches_awaiting_decisions(ledger)
        and not faults(workspace.results(name))
    ):
        log.info("Batch %s is done already.", name)
        return batch_status(workspace.root, name)

    plan = Plan.model_validate_json(row["plan"])
    remove(cancel_request(workspace, name))
    update_batch(ledger, name, state="running", stage="", message="", dashboard="")
    shared = [workspace.make_folder(workspace.work / name), *plan.shared_paths]
    large = plan.input_bytes > _LARGE_BYTES or len(plan.plates) > _LARGE_PLATES
    watch = recording(workspace, ledger, name, progress)
    with (
        logging_to(workspace, name),
        _recording_failure(ledger, name),
        _naming_full_disk(workspace),
        open_stages(cluster, watch, shared, large=large) as stages,
    ):
        update_batch(ledger, name, dashboard=stages.dashboard)
        run_batch(Batch(row["id"], plan, workspace, ledger, stages))
    # Drafts of killed processes. Only now is it sure that no task of an earlier run is at one.
    for draft in (workspace.work / name).glob(".*"):
        remove(draft)
    return batch_status(workspace.root, name)


@contextmanager
def _naming_full_disk(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        place = error.filename or workspace.root
        raise StorageError(f"{place}: {error.strerror}; free some space and resume") from error


@contextmanager
def _recording_failure(ledger: Ledger, name: str) -> Iterator[None]:
    try:
        yield
    except CancelledError:
        update_batch(ledger, name, state="cancelled")
        raise
    except Exception as error:
        update_batch(ledger, name, state="failed", message=str(error) or repr(error))
        raise
