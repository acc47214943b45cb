"""The folder that holds a lab's plates, results and ledger: its layout, permissions and locks."""

import fcntl
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pipeline.errors import BusyError, UsageError, require_local
from pipeline.files import seal

STORE = "genotypes.zarr"
DEFAULT_WORKSPACE = Path("workspace")
WORKSPACE_VARIABLE = "PIPELINE_WORKSPACE"

_OWNER_ONLY = 0o700
_OWNER_AND_GROUP = 0o2770  # With the set-group-ID bit, so that what is made inside joins the group.


def default_workspace() -> Path:
    """The workspace that is meant where none is named."""
    named = os.environ.get(WORKSPACE_VARIABLE)
    return require_local(Path(named)).absolute() if named else DEFAULT_WORKSPACE


class Workspace:
    """Where everything lies. Its folder's permissions are the model for all that is inside.

    Attributes:
        arrays: Each array's fingerprint SNPs.
        batches: A folder of results for each batch.
        plates: A folder for each plate, named by the digest of its source files.
        work: A folder of checkpoints and drafts for each unfinished batch. All can be made again.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.ledger = root / "ledger.sqlite"
        self.arrays = root / "arrays"
        self.batches = root / "batches"
        self.locks = root / "locks"
        self.logs = root / "logs"
        self.plates = root / "plates"
        self.work = root / "work"

    @classmethod
    def open(cls, root: Path | str) -> Self:
        workspace = cls(Path(root).resolve())
        if not workspace.ledger.is_file():
            raise UsageError(f"{root}: not a workspace; name yours with --workspace")
        return workspace

    @classmethod
    def create(cls, root: Path, group: str | None = None) -> Self:
        """Open a workspace, making it if need be: for its owner alone, or for a Unix group."""
        workspace = cls(root.resolve())
        if not workspace.ledger.exists():
            root.mkdir(mode=_OWNER_ONLY, parents=True, exist_ok=True)
            root.chmod(_OWNER_ONLY)
        if group and (root.group() != group or not root.stat().st_mode & stat.S_IWGRP):
            for path in (root, *root.rglob("*")):
                shutil.chown(path, group=group)
            root.chmod(_OWNER_AND_GROUP)
            workspace.restrict(root)
        for name in ("arrays", "batches", "locks", "logs", "plates", "work"):
            workspace.make_folder(workspace.root / name)
        workspace.make_file(workspace.ledger)
        return workspace

    def store(self, digest: str) -> Path:
        return self.plates / digest / STORE

    def results(self, batch: str) -> Path:
        return self.batches / batch

    def log(self, batch: str) -> Path:
        return self.logs / f"{batch}.log"

    def cancel_request(self, batch: str) -> Path:
        return self.locks / f"cancel-{batch}"

    def make_folder(self, path: Path) -> Path:
        if not path.is_dir():
            path.mkdir(exist_ok=True)
            self.restrict(path)
        return path

    def make_file(self, path: Path) -> Path:
        if not path.exists():
            path.touch()
            self.restrict(path)
        return path

    def finish(self, draft: Path) -> None:
        """Ready a folder to be published: list its checksums and set its permissions."""
        seal(draft)
        self.restrict(draft)

    def restrict(self, path: Path) -> None:
        """Give whatever is ours at and below `path` the workspace's permissions."""
        mode = stat.S_IMODE(self.root.stat().st_mode) & _OWNER_AND_GROUP
        for entry in (path, *path.rglob("*")):
            if entry.stat().st_uid == os.geteuid():
                entry.chmod(mode if entry.is_dir() else mode & 0o660)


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


def batch_lock(name: str) -> str:
    return f"batch-{name.casefold()}"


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
