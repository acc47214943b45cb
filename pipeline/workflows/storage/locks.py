"""Locks on a workspace. The kernel releases each one when its process dies."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.errors import BusyError
from pipeline.workflows.storage.workspace import Workspace

# `is_held` takes a lock for an instant, which must not turn away someone who needs it.
_PATIENCE_SECONDS = 1.0


@contextmanager
def lock(
    workspace: Workspace, name: str, *, shared: bool = False, busy: str | None = None
) -> Iterator[None]:
    """Hold a named lock. If it is taken, fail with the message `busy` or, given none, wait."""
    with workspace.make_file(workspace.locks / name).open("r+b") as file:
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not _try(file.fileno(), kind):
            if busy and time.monotonic() > deadline:
                raise BusyError(busy)
            time.sleep(0.05)
        yield


def is_held(workspace: Workspace, name: str) -> bool:
    path = workspace.locks / name
    if not path.exists():
        return False
    with path.open("rb") as file:
        return not _try(file.fileno(), fcntl.LOCK_SH)


def _try(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
