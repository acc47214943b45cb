"""What surrounds every task on a worker: its checks, its privacy, and a way to stop it.

Dask logs a failed task's arguments and exception, and either may hold genotypes. So both travel
as bytes, inside objects that do not show them.
"""

import asyncio
import ctypes
import os
import pickle
import socket
import threading
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from distributed import Future
from distributed.protocol.pickle import dumps
from threadpoolctl import threadpool_limits

import pipeline
from pipeline.errors import ClusterError, PipelineError
from pipeline.execution.configuration import ONE_THREAD

_SECONDS_BETWEEN_INTERRUPTS = 3

_changed = threading.Condition()
_running: dict[int, str] = {}  # The workflow of each thread that is in a task.
_stopped: set[str] = set()


@dataclass(frozen=True)
class Terms:
    """What a workflow asks of any worker that runs its tasks.

    Attributes:
        shared: Paths that the worker must be able to read.
        workflow: Tells these tasks from others on the same worker.
    """

    shared: tuple[Path, ...] = ()
    version: str = pipeline.__version__
    workflow: str = field(default_factory=lambda: uuid.uuid4().hex)
    submitter: tuple[str, int] = field(default_factory=lambda: (socket.gethostname(), os.getpid()))


@dataclass(frozen=True, repr=False)
class Call:
    """A function and its arguments, pickled. Other tasks' results go in at `places`."""

    terms: Terms
    payload: bytes
    places: tuple[int, ...]

    @classmethod
    def of(cls, terms: Terms, function: Callable[..., Any], arguments: Sequence[Any]) -> Self:
        places = tuple(n for n, argument in enumerate(arguments) if isinstance(argument, Future))
        plain = [None if n in places else argument for n, argument in enumerate(arguments)]
        return cls(terms, dumps((function, plain)), places)


class TaskError(Exception):
    """Carries a task's exception to the submitter, showing only its type on the way."""

    def __init__(self, kind: str, payload: bytes = b"") -> None:
        super().__init__(kind)
        self.payload = payload

    @classmethod
    def around(cls, error: BaseException) -> Self:
        story = "".join(traceback.format_exception(error))
        if isinstance(error, MemoryError):
            error = ClusterError("a worker ran out of memory; use fewer workers, or more memory")
        elif not isinstance(error, PipelineError | OSError):
            error.add_note(f"On the worker:\n{story}")
        try:
            pickle.loads(payload := dumps(error))
        except Exception:  # Some libraries' exceptions do not survive pickling.
            payload = pickle.dumps(RuntimeError(story))
        return cls(type(error).__name__, payload)

    def original(self) -> BaseException:
        error: BaseException = pickle.loads(self.payload)
        return error


class _StoppedError(BaseException):
    """Not an Exception, so that no task mistakes it for a failure that it can handle."""


def run_task(call: Call, *results: Any) -> Any:
    try:
        with _registered(call.terms.workflow):
            admit(call.terms)  # A worker may have joined since the cluster was checked.
            function, arguments = pickle.loads(call.payload)
            for place, result in zip(call.places, results, strict=True):
                arguments[place] = result
            return function(*arguments)
    except (Exception, _StoppedError) as error:
        failure = TaskError.around(error)
    raise failure  # Out here it has no context, which would show the original.


@lru_cache(maxsize=64)
def admit(terms: Terms) -> None:
    """Ready this worker for a workflow, or raise a ClusterError that says why it will not do."""
    host = socket.gethostname()
    if (host, os.getpid()) == terms.submitter:
        return
    require_version(f"a worker on {host}", "pipeline", pipeline.__version__, terms.version)
    for path in terms.shared:
        if not os.access(path, os.R_OK):
            raise ClusterError(
                f"a worker on {host} cannot see {path}; "
                "mount it at that path on every worker, and run them as a user who may read it"
            )
    os.environ.update(ONE_THREAD)
    threadpool_limits(1)


def require_version(place: str, package: str, found: object, wanted: str) -> None:
    """`found` is the package's version there, or the error from asking for it."""
    if found != wanted:
        has = f"has {package} {found}" if isinstance(found, str) else f"lacks {package}"
        raise ClusterError(f"{place} {has}, and this machine has {wanted}; install {wanted} there")


async def stop_tasks(workflow: str, grace: float) -> None:
    """Return once no task of a workflow runs in this process, or ever will.

    One that has not ended after `grace` seconds is interrupted, as Ctrl-C would do it.
    """
    await asyncio.to_thread(_stop_tasks, workflow, grace)


def _stop_tasks(workflow: str, grace: float) -> None:
    with _changed:
        _stopped.add(workflow)
        while not _changed.wait_for(lambda: workflow not in _running.values(), grace):
            for thread in (thread for thread, owner in _running.items() if owner == workflow):
                _raise_in(thread, _StoppedError)
            grace = _SECONDS_BETWEEN_INTERRUPTS  # A callback from C may have swallowed it.


@contextmanager
def _registered(workflow: str) -> Iterator[None]:
    thread = threading.get_ident()
    try:
        with _changed:
            if workflow in _stopped:
                raise _StoppedError
            _running[thread] = workflow
        yield
    finally:
        try:
            with _changed:
                _running.pop(thread, None)
                _changed.notify_all()
        finally:  # Again, because the interruption may land in the lines above.
            _running.pop(thread, None)


def _raise_in(thread: int, error: type[BaseException]) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(error))
