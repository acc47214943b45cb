"""What surrounds every task on a worker: checks on the worker, private errors, and cancellation.

Dask logs a failed task's arguments and exception, and either may hold genotypes. So both travel
as bytes, inside objects that do not show them.
"""

import os
import pickle
import socket
import threading
import traceback
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from distributed import Future
from distributed.protocol.pickle import dumps
from threadpoolctl import threadpool_limits

from pipeline.errors import CancelledError, ClusterError, PipelineError
from pipeline.execution.checkpoint import CODE_DIGEST
from pipeline.execution.settings import ONE_THREAD

_running: dict[int, str] = {}  # The workflow of each thread that is in a task.
_cancelled: set[str] = set()


@dataclass(frozen=True)
class Workflow:
    """The tasks of one batch or build, and what they require of any worker.

    Attributes:
        shared: Paths that the worker must be able to read.
        code: The digest of the code that it must have.
        id: Tells these tasks from others on the same worker.
    """

    shared: tuple[Path, ...] = ()
    code: str = CODE_DIGEST
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    submitter: tuple[str, int] = field(default_factory=lambda: (socket.gethostname(), os.getpid()))


@dataclass(frozen=True, repr=False)
class Call:
    """A function and its arguments, pickled. Other tasks' results go in at `places`."""

    workflow: Workflow
    payload: bytes
    places: tuple[int, ...]

    @classmethod
    def of(cls, workflow: Workflow, function: Callable[..., Any], arguments: Sequence[Any]) -> Self:
        places = tuple(n for n, argument in enumerate(arguments) if isinstance(argument, Future))
        plain = [None if n in places else argument for n, argument in enumerate(arguments)]
        return cls(workflow, dumps((function, plain)), places)


class TaskError(Exception):
    """Carries a task's exception to the submitter, showing only its type on the way."""

    def __init__(self, kind: str, payload: bytes = b"") -> None:
        super().__init__(kind)
        self.payload = payload

    @classmethod
    def around(cls, error: BaseException) -> Self:
        trace = "".join(traceback.format_exception(error))
        if isinstance(error, MemoryError):
            error = ClusterError("a worker ran out of memory; use fewer workers, or more memory")
        elif not isinstance(error, PipelineError | OSError):
            error.add_note(f"On the worker:\n{trace}")
        try:
            pickle.loads(payload := dumps(error))
        except Exception:  # Some libraries' exceptions do not survive pickling.
            payload = pickle.dumps(RuntimeError(trace))
        return cls(type(error).__name__, payload)

    def original(self) -> BaseException:
        error: BaseException = pickle.loads(self.payload)
        return error


def run_task(call: Call, *results: Any) -> Any:
    """The function of every Dask task. `results` are those of the tasks that it depends on."""
    # Entered before the test below, so that `cancel_tasks` either stops this task or counts it.
    _running[threading.get_ident()] = call.workflow.id
    try:
        if call.workflow.id in _cancelled:
            raise CancelledError("the task was cancelled")
        prepare_worker(call.workflow)  # A worker may have joined since the cluster was checked.
        function, arguments = pickle.loads(call.payload)
        for place, result in zip(call.places, results, strict=True):
            arguments[place] = result
        return function(*arguments)
    except Exception as error:
        failure = TaskError.around(error)
    finally:
        del _running[threading.get_ident()]
    raise failure  # Out here it has no context, which would show the original.


def cancel_tasks(workflow: Workflow, kill: bool) -> int:
    """Start no more of a workflow's tasks in this process, and count those that still run.

    With `kill`, a process that has any exits, and its nanny replaces it. Tasks write atomically,
    so they have nothing to save.
    """
    _cancelled.add(workflow.id)
    count = list(_running.values()).count(workflow.id)
    if count and kill:
        os._exit(1)
    return count


@lru_cache(maxsize=64)
def prepare_worker(workflow: Workflow) -> None:
    """Ready this worker for a workflow, or raise a ClusterError that says why it will not do."""
    host = socket.gethostname()
    if (host, os.getpid()) == workflow.submitter:
        return
    require_same(f"a worker on {host}", "pipeline code", CODE_DIGEST, workflow.code)
    for path in workflow.shared:
        if not os.access(path, os.R_OK):
            raise ClusterError(
                f"a worker on {host} cannot see {path}; "
                "mount it at that path on every worker, and run them as a user who may read it"
            )
    os.environ.update(ONE_THREAD)
    threadpool_limits(1)


def require_same(place: str, what: str, found: object, wanted: str) -> None:
    """`found` is a version or a digest at that place, or the error from asking for it."""
    if found != wanted:
        has = f"has {what} {found:.12}" if isinstance(found, str) else f"lacks {what}"
        raise ClusterError(
            f"{place} {has}, and this machine has {wanted:.12}; "
            "install the same there and restart it"
        )
