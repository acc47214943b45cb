"""Submitting and resuming a batch: its entry in the ledger, its log, and cancellation."""

import errno
import logging
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pipeline.batch.plan import Batch, Plan, make_plan
from pipeline.batch.settings import BatchSettings
from pipeline.codes import BatchState
from pipeline.errors import (
    CancelledError,
    PipelineError,
    StorageError,
    UsageError,
    as_configuration,
)
from pipeline.execution.progress import Progress, unwatched
from pipeline.execution.settings import ClusterSettings
from pipeline.files import DRAFT, faults, recover, remove
from pipeline.workspace.inputs import relocated
from pipeline.workspace.layout import Workspace, batch_lock, lock
from pipeline.workspace.ledger import Ledger, open_ledger
from pipeline.workspace.provenance import refuse_stray_batches
from pipeline.workspace.redaction import mask_forgotten
from pipeline.workspace.sample_sheet import check_sheet
from pipeline.workspace.status import BatchStatus, batch_status

log = logging.getLogger(__name__)

# From about this much input, worker processes repay the time that they take to start.
_LARGE_BYTES = 200 * 2**20
_LARGE_PLATES = 8

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FORMAT = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z")
_SECONDS_BETWEEN_RECORDS = 1.0

# For the log file alone: the terminal gets stages from `Progress`, and errors as exceptions.
_file_only = logging.getLogger(f"{__name__}.file")
_file_only.propagate = False


def check_batch(settings: BatchSettings) -> Plan:
    """Find every input, read the tables and check the batch's name. Nothing is made or started."""
    plan = _plan(settings)
    with as_configuration():
        for plate in plan.plates:
            if plate.sheet:
                check_sheet(plate.sheet.path, plate.genotypes)
    return plan


def _plan(settings: BatchSettings) -> Plan:
    workspace = Workspace(settings.workspace)
    if not workspace.exists():
        return make_plan(settings, None)
    with open_ledger(workspace) as ledger:
        _refuse_strays(workspace, ledger, settings.name)
        plan = make_plan(_with_its_method(settings, ledger), ledger)
        _refuse_other_inputs(ledger, plan)
        return plan


def _with_its_method(settings: BatchSettings, ledger: Ledger) -> BatchSettings:
    """A batch that has results and names no method keeps its own, whatever the default is now."""
    row = ledger.batches.find(settings.name)
    if not (row and row.finished) or "method" in settings.estimate.model_fields_set:
        return settings
    method = Plan.model_validate(ledger.batches.plan(row.name)).settings.estimate.method
    estimate = settings.estimate.model_copy(update={"method": method})
    return settings.model_copy(update={"estimate": estimate})


def enter_batch(settings: BatchSettings) -> None:
    """Record a batch in its workspace, for `resume_batch` to run."""
    with _entered(settings):
        pass


@contextmanager
def _entered(settings: BatchSettings) -> Iterator[tuple[Workspace, Ledger]]:
    """Record a batch, and keep others from running it meanwhile."""
    plan = _plan(settings)
    workspace = Workspace.create(settings.workspace, settings.workspace_group)
    with _batch_locks(workspace, settings.name), open_ledger(workspace) as ledger:
        with ledger.transaction():
            _refuse_other_inputs(ledger, plan)
            ledger.batches.add(settings.name, plan.model_dump(mode="json"))
        yield workspace, ledger


@contextmanager
def _batch_locks(workspace: Workspace, name: str) -> Iterator[None]:
    """Be the only process that runs a batch, and keep `forget` out of the workspace."""
    running = f"batch {name} is already running; `pipeline status {name}` shows it"
    with lock(workspace, batch_lock(name), busy=running):
        # The batch now counts as running, so any later request is for this run.
        remove(workspace.cancel_request(name))
        with lock(workspace, "workspace", shared=True):
            yield


def _refuse_strays(workspace: Workspace, ledger: Ledger, name: str) -> None:
    """Results that the ledger does not know must be neither replaced nor left out of the checks."""
    refuse_stray_batches(workspace, ledger)
    # The folder is looked for first, since another process enters a batch before it publishes.
    if workspace.results(name).exists() and not ledger.batches.find(name):
        raise UsageError(f"{workspace.results(name)}: already exists; give the batch another name")


def _refuse_other_inputs(ledger: Ledger, plan: Plan) -> None:
    """Refuse to reuse a batch's name with other inputs, except to correct plates that failed."""
    if row := ledger.batches.find(plan.settings.name):
        earlier = Plan.model_validate(ledger.batches.plan(row.name))
        read = ledger.samples.digests(row.id)
        kept = {p.digest: (p.name, p.sheet_digest) for p in reversed(earlier.plates)}
        offered = {p.digest: (p.name, p.sheet_digest) for p in reversed(plan.plates)}
        has_results = read or (row.finished and earlier.studies)
        if (
            row.name != plan.settings.name
            or (has_results and earlier.method_digest != plan.method_digest)
            or any(kept[digest] != offered.get(digest) for digest in read)
        ):
            raise UsageError(
                f"batch {row.name} exists with other inputs or settings; "
                "give this one a new name, and the earlier results will be kept"
            )


class _LogFile(logging.FileHandler):
    """A batch's log. It masks forgotten IDs, which a message about a file could bring back.

    On a full disk it drops lines, so that a logging error does not hide the batch's own.
    """

    def __init__(self, path: Path, tombstones: Collection[str]) -> None:
        super().__init__(path, encoding="utf-8")
        self.tombstones = tombstones

    def format(self, record: logging.LogRecord) -> str:
        return mask_forgotten(_FORMAT.format(record), self.tombstones)

    def flush(self) -> None:
        with suppress(OSError):
            super().flush()

    def close(self) -> None:
        with suppress(OSError):
            super().close()


@contextmanager
def _logging_to(workspace: Workspace, ledger: Ledger, name: str) -> Iterator[None]:
    """Add the package's messages, and how the work inside ends, to a batch's log."""
    loggers = logging.getLogger("pipeline"), _file_only
    path = workspace.make_file(workspace.log(name))
    with closing(_LogFile(path, ledger.erasure.tombstones())) as handler:
        for logger in loggers:
            logger.setLevel(logger.level or logging.INFO)
            logger.addHandler(handler)
        try:
            _file_only.info("started")
            yield
            _file_only.info("finished")
        except BaseException as error:
            expected = isinstance(error, PipelineError | OSError | KeyboardInterrupt)
            _file_only.error("stopped: %s", str(error) or "interrupted", exc_info=not expected)
            raise
        finally:
            for logger in loggers:
                logger.removeHandler(handler)


def _recording_progress(
    workspace: Workspace, ledger: Ledger, name: str, progress: Progress
) -> Progress:
    """Wrap `progress` to record it in the ledger and the log, and to poll for cancellation."""
    current, recorded = "", 0.0

    def watch(stage: str, done: int, total: int) -> None:
        nonlocal current, recorded
        if workspace.cancel_request(name).exists():
            raise CancelledError(f"batch {name} was cancelled; `pipeline resume {name}` goes on")
        if stage != current or done == total:
            _file_only.info("%s: %d/%d", stage, done, total)
        if stage != current or time.monotonic() > recorded + _SECONDS_BETWEEN_RECORDS:
            ledger.batches.update(name, stage=stage, tasks_done=done, tasks=total)
            current, recorded = stage, time.monotonic()
        progress(stage, done, total)

    return watch


def submit_batch(settings: BatchSettings, progress: Progress = unwatched) -> BatchStatus:
    """Run a batch. If it has been submitted before, do only what is left.

    Args:
        settings: batch.yaml's.
        progress: Called with each stage's name, tasks done and tasks in all.

    Returns:
        Its final status: `done`, or `partial` if some plates failed.

    Raises:
        UsageError: An input is missing, or the name is taken by other inputs. Nothing was started.
    """
    with _entered(settings) as (workspace, ledger):
        return _run(workspace, ledger, settings.name, settings.cluster, progress)


def resume_batch(
    workspace: Path | str,
    name: str,
    progress: Progress = unwatched,
    *,
    cluster: ClusterSettings | None = None,
) -> BatchStatus:
    """Finish a batch that stopped, or bring its results up to date with the review queue.

    Args:
        workspace, name: The workspace's folder and the batch's name.
        progress: As for `submit_batch`.
        cluster: Where to run. By default, where it was submitted to.

    Returns:
        Its final status.
    """
    settings = batch_settings(workspace, name)
    opened = Workspace.create(Path(workspace))
    with _batch_locks(opened, settings.name), open_ledger(opened) as ledger:
        return _run(opened, ledger, settings.name, cluster or settings.cluster, progress)


def batch_settings(workspace: Path | str, name: str) -> BatchSettings:
    """The settings that a batch was submitted with."""
    with open_ledger(opened := Workspace.open(workspace)) as ledger:
        return _stored_plan(opened, ledger, name).settings


def _stored_plan(workspace: Workspace, ledger: Ledger, name: str) -> Plan:
    return Plan.model_validate(relocated(ledger.batches.plan(name), workspace.root))


def _run(
    workspace: Workspace, ledger: Ledger, name: str, cluster: ClusterSettings, progress: Progress
) -> BatchStatus:
    # Imported here, so that `--dry-run` and `--detach` do not wait for Dask.
    from pipeline.batch.run import run_batch
    from pipeline.execution.on_dask import open_stages

    row = ledger.batches.get(name)
    recover(workspace.results(name))
    if (
        row.state == BatchState.DONE
        and name not in ledger.review.outdated_batches()
        and not faults(workspace.results(name))
    ):
        log.info("Batch %s is done already.", name)
        return batch_status(workspace.root, name)

    plan = _stored_plan(workspace, ledger, name)
    ledger.batches.update(name, state=BatchState.RUNNING, stage="", message="", dashboard="")
    shared = [workspace.make_folder(workspace.work / name), *plan.shared_paths]
    large = plan.input_bytes > _LARGE_BYTES or len(plan.plates) > _LARGE_PLATES
    watch = _recording_progress(workspace, ledger, name, progress)
    with (
        _logging_to(workspace, ledger, name),
        _recording_failure(ledger, name),
        _naming_full_disk(workspace),
        open_stages(cluster, watch, shared, large=large) as stages,
    ):
        ledger.batches.update(name, dashboard=stages.dashboard)
        run_batch(Batch(row.id, plan, workspace, ledger, stages))
    # Drafts of killed processes. Until now, a task of an earlier run could still be writing one.
    for draft in (workspace.work / name).glob(".*"):
        if DRAFT.fullmatch(draft.name):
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
        ledger.batches.update(name, state=BatchState.CANCELLED)
        raise
    except Exception as error:
        message = mask_forgotten(str(error) or repr(error), ledger.erasure.tombstones())
        ledger.batches.update(name, state=BatchState.FAILED, message=message)
        raise
