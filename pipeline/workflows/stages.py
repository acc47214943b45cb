"""Running a workflow's stages as named Dask tasks."""

import logging
import queue
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker

from pipeline.errors import ClusterError
from pipeline.workflows.checkpoint import Checkpoint
from pipeline.workflows.cluster import open_cluster
from pipeline.workflows.cluster_settings import ClusterSettings
from pipeline.workflows.progress import Progress, unwatched

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


@dataclass
class Stages:
    """Submits tasks under their stage's name, waits for them, and times each stage."""

    client: Client
    progress: Progress
    timeout: float
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def dashboard(self) -> str:
        return str(self.client.dashboard_link or "")

    def submit(self, stage: str, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Start one task. An argument that is another task's future arrives as its result."""
        # A key is never reused: Dask would answer with the old result, though files have changed.
        key = f"{stage}-{uuid.uuid4().hex}"
        # A task that consumes a result goes first, so that results do not pile up in memory.
        priority = any(isinstance(argument, Future) for argument in arguments)
        future: Future[Any] = self.client.submit(function, *arguments, key=key, priority=+priority)
        return future

    def map[T](
        self, stage: str, function: Callable[..., T], jobs: Iterable[Any], *shared: Any
    ) -> list[T]:
        """`function(job, *shared)` for every job, in order."""
        return self.gather(stage, [self.submit(stage, function, job, *shared) for job in jobs])

    def map_saved[T](
        self, stage: str, function: Callable[..., T], jobs: Iterable[Any], folder: Path
    ) -> list[T]:
        """`function(job)` for every job that has no checkpoint in `folder` yet.

        A job is plain data that settles its result: paths in it name immutable content.
        """
        saved = [(Checkpoint[T].of(folder, stage, job), job) for job in jobs]
        futures = {
            entry: self.submit(stage, entry.compute, function, job)
            for entry, job in saved
            if not entry.exists()
        }
        return self.gather_saved(stage, [entry for entry, _ in saved], futures)

    def gather_saved[T](
        self,
        stage: str,
        entries: Sequence[Checkpoint[T]],
        futures: Mapping[Checkpoint[T], Future[Any]],
    ) -> list[T]:
        """Every entry's result: from its future if it has one, otherwise from disk."""
        if kept := len(entries) - len(futures):
            log.info("%s: %d of %d tasks were done before", stage, kept, len(entries))
        computed = dict(zip(futures, self.gather(stage, list(futures.values())), strict=True))
        return [computed[entry] if entry in computed else entry.load() for entry in entries]

    def gather(self, stage: str, futures: Sequence[Future[Any]]) -> list[Any]:
        """The tasks' results, in order. The first failure is raised at once."""
        results = {future.key: future.result() for future in self._finished(stage, futures)}
        return [results[future.key] for future in futures]

    def release(self, stage: str, futures: Sequence[Future[Any]]) -> None:
        """Wait for tasks whose results only other tasks need, so that workers can let them go."""
        for future in self._finished(stage, futures):
            future.release()

    def _finished(self, stage: str, futures: Sequence[Future[Any]]) -> Iterator[Future[Any]]:
        if not futures:
            return
        started = staffed = time.monotonic()
        finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        done = 0
        while done < len(futures):
            self.progress(stage, done, len(futures))
            try:
                future = finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                staffed = self._last_staffed(staffed)
            else:
                self._check(stage, future)
                done += 1
                yield future
        self.progress(stage, done, len(futures))
        self.seconds[stage] = self.seconds.get(stage, 0) + time.monotonic() - started

    def _check(self, stage: str, future: Future[Any]) -> None:
        if future.cancelled():
            raise ClusterError(f"the scheduler was lost during {stage}; restart it and resume")
        try:
            if future.status == "error":
                future.result()
        except KilledWorker as error:
            raise ClusterError(
                f"a task of {stage} killed every worker that ran it; give workers more memory"
            ) from error

    def _last_staffed(self, before: float) -> float:
        """When the cluster last had a worker. Without one, Dask would wait for ever."""
        if self.client.status == "running" and self.client.scheduler_info()["workers"]:
            return time.monotonic()
        if time.monotonic() - before > self.timeout:
            raise ClusterError(f"no worker for {self.timeout:g} s; start some and resume")
        return before


@contextmanager
def open_stages(
    settings: ClusterSettings,
    progress: Progress = unwatched,
    shared: Sequence[Path] = (),
    *,
    large: bool = False,
) -> Iterator[Stages]:
    """Start or join a cluster (see `open_cluster`) and log its dashboard's address."""
    with open_cluster(settings, shared, large=large) as client:
        stages = Stages(client, progress, settings.timeout)
        if stages.dashboard:
            log.info("Dashboard: %s", stages.dashboard)
        yield stages
