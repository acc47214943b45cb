"""Stages in this process's own threads, for work that takes less time than starting a cluster."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from threadpoolctl import threadpool_limits

from pipeline.execution.progress import Progress, unwatched
from pipeline.execution.stages import Stages

# A task may need 2 GB, and nothing here limits memory.
_MOST_THREADS = 4


@dataclass
class _ThreadStages(Stages):
    pool: ThreadPoolExecutor
    progress: Progress
    seconds: dict[str, float] = field(default_factory=dict)

    def submit(self, stage: str, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        # Tasks start in the order of submission, so those that this one waits for are under way.
        return self.pool.submit(
            lambda: function(*(a.result() if isinstance(a, Future) else a for a in arguments))
        )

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
