"""A client's hold on a cluster, of whatever kind."""

import asyncio
import concurrent.futures
import pkgutil
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from distributed import Client

from pipeline.errors import ClusterError
from pipeline.execution.tasks import Terms, admit, require_version, stop_tasks

SCHEDULER_LOST = "the scheduler was lost; restart it and resume"

_REPLY_SECONDS = 120


@dataclass(frozen=True)
class Connection:
    """An open cluster.

    Attributes:
        dashboard: Its address, or nothing.
        remedy: What to do if there are no workers.
        grace: Seconds that a task which is to stop gets to end, before it is interrupted.
    """

    client: Client
    dashboard: str
    remedy: Callable[[], str]
    grace: float = 0.5

    @property
    def lost(self) -> bool:
        return bool(self.client.status != "running")

    def schedule[T](self, work: Coroutine[None, None, T]) -> concurrent.futures.Future[T]:
        """Start a coroutine on the client's event loop."""
        loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(work, loop.asyncio_loop)

    def count_workers(self) -> int:
        """How many are taking tasks. One that has paused for want of memory is not."""
        scheduler: Any = self.client.scheduler
        return len(self._ask(lambda: scheduler.ncores_running()))

    def check(self, terms: Terms) -> None:
        """Raise a ClusterError unless the scheduler and the present workers meet the terms."""
        versions = {"pipeline": terms.version, "distributed": version("distributed")}
        for package, wanted in versions.items():
            # A function of the standard library, since ours may not be there to be called.
            question = pkgutil.resolve_name, f"{package}:__version__"
            for worker, found in self._on_workers(*question).items():
                require_version(f"worker {worker}", package, found, wanted)
            try:
                found = self.client.run_on_scheduler(*question)
            except (ImportError, AttributeError) as error:
                found = error
            require_version("the scheduler", package, found, wanted)
        for outcome in self._on_workers(admit, terms).values():
            if isinstance(outcome, Exception):
                raise outcome

    def stop_tasks(self, terms: Terms) -> None:
        """Return once no task that has these terms runs on any worker, or ever will."""
        with suppress(ClusterError):  # Workers that have lost their scheduler close anyway.
            self._on_workers(stop_tasks, terms.workflow, self.grace)

    def _on_workers(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Each worker's result or exception. One that dies meanwhile is left out."""
        replies = self._ask(self.client.run, function, *arguments, on_error="return")
        return {worker: got for worker, got in replies.items() if not isinstance(got, OSError)}

    def _ask(self, request: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        async def ask() -> Any:
            return await request(*arguments, **options)

        if self.lost:
            raise ClusterError(SCHEDULER_LOST)
        try:
            return self.client.sync(ask, callback_timeout=_REPLY_SECONDS)
        except OSError as error:
            raise ClusterError(SCHEDULER_LOST) from error
