"""Running a workflow's stages as named Dask tasks, on whichever cluster the settings describe."""

import asyncio
import concurrent.futures
import logging
import queue
import time
import uuid
import warnings
import weakref
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dask
from distributed import Future, KilledWorker

from pipeline.errors import ClusterError, PipelineError
from pipeline.execution.clusters import (
    SCHEDULER_LOST,
    SILENT,
    Connection,
    join_scheduler,
    start_local,
)
from pipeline.execution.jobs import start_jobs
from pipeline.execution.progress import Progress, unwatched
from pipeline.execution.settings import WORKER_CONFIG, ClusterSettings
from pipeline.execution.stages import Stages
from pipeline.execution.tasks import Call, TaskError, Workflow, run_task

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5

_DASK_CONFIG = WORKER_CONFIG | {
    "distributed.admin.large-graph-warning-threshold": "1GB",
    "distributed.diagnostics.nvml": False,
    # Dask's own trim threshold for malloc would make every large array a fresh mapping.
    "distributed.nanny.pre-spawn-environ": {},
}
_DASK_LOGGERS = (
    *("asyncio", "bokeh", "dask_jobqueue"),
    *("distributed", "distributed.client", "tornado", "tornado.application"),
)


@dataclass
class ClusterStages(Stages):
    """Stages on a Dask cluster.

    Attributes:
        patience: Seconds to do without any worker. Dask alone would wait for ever.
    """

    cluster: Connection
    workflow: Workflow
    progress: Progress
    patience: float
    seconds: dict[str, float] = field(default_factory=dict)
    _futures: weakref.WeakSet[Future[Any]] | None = None

    @property
    def dashboard(self) -> str:
        return self.cluster.dashboard

    def submit(self, stage: str, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        # A key is never reused: Dask would answer with the old result, though files have changed.
        key = f"{stage}-{uuid.uuid4().hex}"
        call = Call.of(self.workflow, function, arguments)
        inputs = [arguments[place] for place in call.places]
        self._futures = self._futures or weakref.WeakSet()
        # A task that consumes a result goes first, so that results do not pile up in memory.
        with self.stopping_on_failure():
            future: Future[Any] = self.cluster.client.submit(
                run_task, call, *inputs, key=key, priority=len(inputs)
            )
            self._futures.add(future)
        return future

    def gather(self, stage: str, futures: Sequence[Future[Any]]) -> list[Any]:
        with self.stopping_on_failure():
            return self._wait(stage, futures, _result)

    def release(self, stage: str, futures: Sequence[Future[Any]]) -> None:
        with self.stopping_on_failure():
            self._wait(stage, futures, _release)

    @contextmanager
    def stopping_on_failure(self) -> Iterator[None]:
        """Let an exception out only once every task so far has stopped.

        Whoever handles it may then clear up without a task writing behind them.
        """
        try:
            yield
        except BaseException as error:
            if self._futures is not None:  # Only the innermost block has anything to stop.
                workflow, futures = self.workflow, list(self._futures)
                self.workflow, self._futures = Workflow(workflow.shared), None
                self.cluster.cancel(workflow, futures)
            # Dask has several exceptions for a lost scheduler, depending on the moment.
            lost = self.cluster.lost and isinstance(error, Exception)
            if lost and not isinstance(error, PipelineError):
                raise ClusterError(SCHEDULER_LOST) from error
            raise

    def await_workers(self) -> None:
        """Wait for a first worker, as the stage `workers` if there is none yet."""
        started = time.monotonic()
        if self._last_time_with_workers(started) == started:
            while self._last_time_with_workers(started) == started:
                self.progress("workers", 0, 1)
                time.sleep(_POLL_SECONDS)
            self.progress("workers", 1, 1)

    def _wait(
        self,
        stage: str,
        futures: Sequence[Future[Any]],
        outcome: Callable[[Future[Any]], Coroutine[None, None, Any]],
    ) -> list[Any]:
        """Each future's `outcome`.

        They are awaited on the client's event loop, since a result that is lost with its worker
        may take any time to come again, and meanwhile this thread must heed a cancellation.
        """
        if not futures:
            return []
        started = last_seen = time.monotonic()
        outcomes = [
            asyncio.run_coroutine_threadsafe(outcome(f), self.cluster.loop) for f in futures
        ]
        finished: queue.SimpleQueue[concurrent.futures.Future[Any]] = queue.SimpleQueue()
        for pending in outcomes:
            pending.add_done_callback(finished.put)
        done = 0
        while done < len(futures):
            self.progress(stage, done, len(futures))
            try:
                ended = finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                last_seen = self._last_time_with_workers(last_seen)
            else:
                _raise_failure(stage, ended)
                done, last_seen = done + 1, time.monotonic()
        self.progress(stage, done, len(futures))
        self.seconds[stage] = self.seconds.get(stage, 0) + time.monotonic() - started
        return [pending.result() for pending in outcomes]

    def _last_time_with_workers(self, before: float) -> float:
        """Now if the cluster has a worker, else `before`; a ClusterError once that is long ago."""
        if self.cluster.count_workers():
            return time.monotonic()
        if time.monotonic() - before > self.patience:
            raise ClusterError(f"no worker for {self.patience:g} s; {self.cluster.remedy()}")
        return before


@contextmanager
def open_stages(
    settings: ClusterSettings,
    progress: Progress = unwatched,
    shared: Sequence[Path] = (),
    *,
    large: bool = False,
) -> Iterator[ClusterStages]:
    """Start or join a cluster, and log its dashboard's address. No task outlasts the block.

    Args:
        shared: Paths that every worker must be able to see.
        large: Whether the work repays the seconds that local worker processes take to start.
    """
    workflow = Workflow(tuple(path.absolute() for path in shared))
    opening: AbstractContextManager[Connection]
    if settings.scheduler:
        opening = join_scheduler(settings.scheduler, settings)
    elif settings.jobs:
        opening = start_jobs(settings.jobs, settings.workers)
    else:
        opening = start_local(settings, large=large)
    with dask.config.set(_DASK_CONFIG), _quiet(), opening as cluster:
        if not dask.config.get("logging", None):
            # Dask leaves timers behind, which would complain when they are collected.
            cluster.loop.set_exception_handler(lambda *_: None)
        if cluster.dashboard:
            log.info("Dashboard: %s", cluster.dashboard)
        stages = ClusterStages(cluster, workflow, progress, settings.patience)
        with stages.stopping_on_failure():
            if settings.scheduler or settings.jobs:
                stages.await_workers()
                cluster.check(workflow)
            yield stages


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back Dask's own account of failures, which reach the caller as exceptions anyway.

    Whoever has set Dask's `logging` key wants that account, and gets it.
    """
    with ExitStack() as stack:
        if not dask.config.get("logging", None):
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module=r"(bokeh|dask_jobqueue|distributed)\b")
            warnings.filterwarnings("ignore", "coroutine .* was never awaited")
            for logger in map(logging.getLogger, _DASK_LOGGERS):
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(SILENT)
        yield


async def _result(future: Future[Any]) -> Any:
    return await future.client.gather(future)


async def _release(future: Future[Any]) -> None:
    if await future.exception():
        await _result(future)
    future.release()


def _raise_failure(stage: str, ended: concurrent.futures.Future[Any]) -> None:
    try:
        ended.result()
    except TaskError as error:
        raise error.original() from None
    except KilledWorker as error:
        raise ClusterError(
            f"a task of {stage} killed every worker that ran it, most likely for want of memory; "
            "raise `memory` in `cluster:` or its `jobs`, or use fewer workers"
        ) from error
    except concurrent.futures.CancelledError as error:
        raise ClusterError(SCHEDULER_LOST) from error
