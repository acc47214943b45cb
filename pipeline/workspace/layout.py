"""The folder that holds a lab's plates, results and ledger: its layout, permissions and locks.

Users may keep their own files anywhere in it. Only what is recognised as ours is ever deleted.
"""

import fcntl
import os
import re
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from pipeline.errors import BusyError, UsageError, require_local
from pipeline.files import (
    DRAFT,
    interrupted_in,
    read_listing,
    recover,
    remove,
)

STORE = "genotypes.zarr"
PROVENANCE = "provenance.json"
DEFAULT_WORKSPACE = Path("workspace")
WORKSPACE_VARIABLE = "PIPELINE_WORKSPACE"

_FOLDERS = ("arrays", "batches", "locks", "logs", "plates", "work")
# The system puts these in folders that are otherwise empty.
SYSTEM_FILES = ("lost+found", ".DS_Store")
_PLATE = re.compile(r"[0-9a-f]{32}")
_CHECKPOINT = re.compile(r"[a-z-]+-[0-9a-f]{32}")

_OWNER_ONLY = 0o700
_OWNER_AND_GROUP = 0o2770  # With the set-group-ID bit, so that what is made inside joins the group.

_LOST_LEDGER = "restore its ledger.sqlite, or run `pipeline verify --repair` on it"


def default_workspace() -> Path:
    """The workspace that is meant where none is named."""
    named = os.environ.get(WORKSPACE_VARIABLE)
    return require_local(Path(named)).absolute() if named else DEFAULT_WORKSPACE


class Workspace:
    """Where everything lies. Its folder's permissions are the model for all that is inside.

    Attributes:
        arrays: Each array's fingerprint SNPs.
        backup: A second copy of the ledger's decisions, tombstones and reported parents.
        batches: A folder of results for each batch.
        plates: A folder for each plate, named by the digest of its source files.
        work: A folder of checkpoints and drafts for each unfinished batch. All can be made again.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.ledger = root / "ledger.sqlite"
        self.backup = root / "decisions-backup.jsonl"
        self.arrays = root / "arrays"
        self.batches = root / "batches"
        self.locks = root / "locks"
        self.logs = root / "logs"
        self.plates = root / "plates"
        self.work = root / "work"

    def __repr__(self) -> str:
        # Checkpoints are keyed on the `repr` of a task's inputs.
        return f"Workspace({self.root!r})"

    @classmethod
    def open(cls, root: Path | str) -> Self:
        """Open an existing workspace, and settle any write that a kill interrupted."""
        workspace = cls(Path(root).resolve())
        if not workspace.ledger.is_file():
            remedy = _LOST_LEDGER if workspace.stored_digests() else "name yours with --workspace"
            raise UsageError(f"{root}: not a workspace; {remedy}")
        if _interrupted(workspace):
            with suppress(BusyError), exclusive(workspace):
                pass
        return workspace

    @classmethod
    def create(cls, root: Path, group: str | None = None) -> Self:
        """Open a workspace, making it if need be: for its owner alone, or for a Unix group.

        Raises:
            UsageError: That would adopt, or change the mode of, a folder that holds other things.
        """
        workspace = cls(root.resolve())
        if not workspace.exists():
            root.mkdir(mode=_OWNER_ONLY, parents=True, exist_ok=True)
            root.chmod(_OWNER_ONLY)
        if group and (root.group() != group or not root.stat().st_mode & stat.S_IWGRP):
            workspace._share_with(group)
        workspace.make_file(workspace.ledger)
        for name in _FOLDERS:
            workspace.make_folder(workspace.root / name)
        return cls.open(root)

    def exists(self) -> bool:
        """Whether this is a workspace already, and not a new or empty folder.

        Raises:
            UsageError: It is neither.
        """
        if self.root.is_file():
            raise UsageError(f"{self.root}: is a file; name a new folder as the workspace")
        entries = _entries(self.root)
        if self.ledger in entries:
            return True
        for entry in entries:
            if entry.name not in _FOLDERS or not entry.is_dir() or _entries(entry):
                remedy = _LOST_LEDGER if self.stored_digests() else "name a new or empty folder"
                raise UsageError(
                    f"{self.root}: holds {entry.name} and is not a workspace; {remedy}"
                )
        return False

    def _share_with(self, group: str) -> None:
        ours = {
            *(self.root / name for name in _FOLDERS),
            self.backup,
            *self.root.glob(f"{self.ledger.name}*"),
            *(self.plates / digest for digest in self.stored_digests()),
            *map(self.results, self.published_batches()),
            *self.logs.glob("*.log"),
            *self.arrays.glob("*.snps"),
            *self.scratch_files(),
        }
        folders = [path for path in _entries(self.work) if path.is_dir()]
        for folder in (self.root, self.arrays, self.batches, self.logs, self.plates, *folders):
            if others := set(_entries(folder)) - ours:
                raise UsageError(
                    f"{min(others)}: is not the workspace's, and `workspace_group` would change "
                    "who can read it; move it out"
                )
        for path in (self.root, *self.root.rglob("*")):
            if not path.is_symlink() and path.name not in SYSTEM_FILES:
                shutil.chown(path, group=group)
        self.root.chmod(_OWNER_AND_GROUP)
        self.restrict(self.root)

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

    def stored_digests(self) -> list[str]:
        """The plates on disk, whether or not the ledger knows them."""
        return [
            folder.name
            for folder in _entries(self.plates)
            if _PLATE.fullmatch(folder.name) and (folder / STORE).is_dir()
        ]

    def published_batches(self) -> list[str]:
        """The folders of results on disk, whether or not the ledger knows them."""
        return [
            folder.name
            for folder in _entries(self.batches)
            if not folder.name.startswith(".")
            and (PROVENANCE in read_listing(folder) or (folder / "ancestry.zarr").is_dir())
        ]

    def scratch_files(self) -> list[Path]:
        """Every checkpoint, and every draft that a killed process left."""
        places = self.root, self.arrays, self.batches, self.logs, self.plates, self.work
        drafts = [
            path for place in places for path in _entries(place) if DRAFT.fullmatch(path.name)
        ]
        folders = (folder for folder in _entries(self.work) if folder not in drafts)
        return drafts + [path for folder in folders for path in _scratch_in(folder)]

    def clear_work(self, batch: str) -> None:
        """Delete a batch's checkpoints and drafts, and their folder if it holds nothing else."""
        for path in _scratch_in(self.work / batch):
            remove(path)
        with suppress(OSError):
            (self.work / batch).rmdir()

    def restrict(self, path: Path) -> None:
        """Give whatever is ours at and below `path` the workspace's permissions."""
        mode = stat.S_IMODE(self.root.stat().st_mode) & _OWNER_AND_GROUP
        for entry in (path, *path.rglob("*")):
            if not entry.is_symlink() and entry.stat().st_uid == os.geteuid():
                entry.chmod(mode if entry.is_dir() else mode & 0o660)


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.name not in SYSTEM_FILES)


def _scratch_in(folder: Path) -> list[Path]:
    return [
        path
        for path in _entries(folder)
        if DRAFT.fullmatch(path.name) or (_CHECKPOINT.fullmatch(path.name) and path.is_file())
    ]


# `is_held` takes a lock for an instant, which must not turn away someone who needs it.
_PATIENCE_SECONDS = 1.0


@contextmanager
def lock(
    workspace: Workspace, name: str, *, shared: bool = False, busy: str | None = None
) -> Iterator[None]:
    """Hold a named lock. If it is taken, fail with the message `busy` or, given none, wait."""
    workspace.make_folder(workspace.locks)  # Backups and archives drop empty folders.
    with workspace.make_file(workspace.locks / name).open("r+b") as file:
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not _try(file.fileno(), kind):
            if busy and time.monotonic() > deadline:
                raise BusyError(busy)
            time.sleep(0.05)
        yield


@contextmanager
def exclusive(workspace: Workspace) -> Iterator[None]:
    """Be the workspace's only writer, with no interrupted write outstanding."""
    busy = "a batch is running in this workspace; wait for it, or cancel it"
    with lock(workspace, "workspace", busy=busy):
        for folder in _interrupted(workspace):
            recover(folder)
        yield


def _interrupted(workspace: Workspace) -> list[Path]:
    return [*interrupted_in(workspace.plates), *interrupted_in(workspace.batches)]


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
