"""A workflow's stages: named sets of tasks, which may be checkpointed.

`on_dask` runs them on a cluster. `thread_stages` is for work too brief to repay starting one.
"""

import logging
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from pipeline.execution.checkpoint import Checkpoint
from pipeline.execution.progress import Progress, unwatched

log = logging.getLogger(__name__)

# A task may need 2 GB, and nothing here limits memory.
_MOST_THREADS = 4

type Task = Any
"""What `Stages.submit` returns: a future of whichever executor runs the tasks."""


class Stages(ABC):
    """Submits tasks under their stage's name, waits for them, and times each stage."""

    seconds: dict[str, float]

    @abstractmethod
    def submit(self, stage: str, function: Callable[..., Any], *arguments: Any) -> Task:
        """Start one task. An argument that is another task arrives as its result."""

    @abstractmethod
    def gather(self, stage: str, futures: Sequence[Task]) -> list[Any]:
        """The tasks' results, in order. The first failure stops all tasks, and is raised."""

    @abstractmethod
    def release(self, stage: str, futures: Sequence[Task]) -> None:
        """Wait for tasks whose results only other tasks need, so that workers can let them go."""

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
        futures: Mapping[Checkpoint[T], Task],
    ) -> list[T]:
        """Every entry's result: from its future if it has one, otherwise from disk."""
        if kept := len(entries) - len(futures):
            log.info("%s: %d of %d tasks were done before", stage, kept, len(entries))
        computed = dict(zip(futures, self.gather(stage, list(futures.values())), strict=True))
        return [computed[entry] if entry in computed else entry.load() for entry in entries]


@dataclass
class _ThreadStages(Stages):
    pool: ThreadPoolExecutor
    progress: Progress
    seconds: dict[str, float] = field(default_factory=dict)

    def submit(self, stage: str, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        def call() -> Any:
            return function(*(a.result() if isinstance(a, Future) else a for a in arguments))

        def follow(_: Future[Any]) -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

        # Tasks start in the order of submission, so those that this one needs are under way.
        awaited = [a for a in arguments if isinstance(a, Future) and not a.done()]
        if not awaited:
            return self.pool.submit(call)
        # It goes on in the thread of its last input, and so keeps no other thread waiting.
        future = Future[Any]()
        awaited[-1].add_done_callback(follow)
        return future

    def gather(self, stage: str, futures: Sequence[Future[Any]]) -> list[Any]:
        self.release(stage, futures)
        return [future.result() for future in futures]

    def release(self, stage: str, futures: Sequence[Future[Any]]) -> None:
        if not futures:
            return
        started = time.monotonic()
        self.progress(stage, 0, len(futures))
        for done, future in enumerate(as_completed(futures), start=1):
            future.result()
            self.progress(stage, done, len(futures))
        self.seconds[stage] = self.seconds.get(stage, 0) + time.monotonic() - started


@contextmanager
def thread_stages(progress: Progress = unwatched) -> Iterator[Stages]:
    """Run tasks with no cluster, and so with no open port. No task outlasts the block."""
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    with threadpool_limits(1):
        try:
            yield _ThreadStages(pool, progress)
        finally:
            pool.shutdown(cancel_futures=True)
