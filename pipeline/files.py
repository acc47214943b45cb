"""Atomic writes, checksums of files and published folders, and safe file names."""

import hashlib
import json
import os
import shutil
import stat
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from pipeline.errors import UsageError, require_local

LISTING = "checksums.sha256"


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's bytes, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: object) -> str:
    """The SHA-256 of plain data: JSON's types, and others whose `repr` says all about them."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=repr).encode()).hexdigest()


def seal(folder: Path) -> None:
    """List a finished folder's files as `sha256sum --check` expects, and flush them to disk."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != LISTING)

    def line(path: Path) -> str:
        _flush(path)
        return f"{file_digest(path)}  {path.relative_to(folder).as_posix()}\n"

    with ThreadPoolExecutor(4) as pool:
        (folder / LISTING).write_text("".join(pool.map(line, files)), encoding="utf-8")
    _flush(folder / LISTING)


def _flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def faults(folder: Path, only: str = "") -> list[str]:
    """What has changed in a sealed folder, among the files whose paths start with `only`."""
    if not (folder / LISTING).is_file():
        return [f"{folder / LISTING if folder.is_dir() else folder} is missing"]
    found = []
    listing = (folder / LISTING).read_text(encoding="utf-8", errors="replace")
    for line in listing.splitlines() or [f"  {LISTING}"]:
        expected, _, name = line.partition("  ")
        if not name.startswith(only):
            continue
        if not (folder / name).is_file():
            found.append(f"{folder / name} is missing")
        elif file_digest(folder / name) != expected:
            found.append(f"{folder / name} is damaged")
    return found


_MAX_STEM = 100


@contextmanager
def atomic(target: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a path at which to make a file or a folder; on success it replaces `target`.

    The draft lies beside `target`, or in `scratch`, which must be on the same file system. A file
    in a private folder is open to the same people as the folder.
    """
    require_local(target).parent.mkdir(parents=True, exist_ok=True)
    draft = (scratch or target.parent) / f".{uuid.uuid4().hex}.partial"
    displaced = draft.with_suffix(".displaced")
    try:
        yield draft
        if draft.is_file() and not (mode := target.parent.stat().st_mode) & stat.S_IRWXO:
            draft.chmod(mode & 0o660)
        if draft.is_dir() and target.is_dir():
            target.rename(displaced)
        draft.replace(target)
    finally:
        remove(draft)
        remove(displaced)


@contextmanager
def new_files(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a folder to make the named entries in; on success they move to `folder`, owner-only.

    Raises:
        UsageError: One of them exists already, or `folder` cannot be written to.
    """
    for name in names:
        if os.path.lexists(folder / name):
            raise UsageError(f"{folder / name}: already exists; remove it or write elsewhere")
    try:
        require_local(folder).mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(".partial", ".", folder)
    except OSError as error:
        raise UsageError(f"{folder}: {error.strerror}; choose another folder") from error
    with scratch as draft:
        yield Path(draft)
        for made in (Path(draft, name) for name in names):
            made.chmod(made.stat().st_mode & 0o700)
            made.replace(folder / made.name)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def file_stem(text: str) -> str:
    """A harmless file name for any text, distinct even where letter case is ignored.

    Text in capitals, digits, `-` and `_` is its own name. Anything else is escaped and gains a
    digest.

    >>> file_stem("NA12878"), file_stem("a/b")
    ('NA12878', 'a_2Fb.c14cddc033')
    """
    escaped = quote(text, safe="").replace(".", "%2E").replace("~", "%7E").replace("%", "_")
    if escaped == text.upper() == text and text[:1].isalnum() and len(text) <= _MAX_STEM:
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()
    return f"{escaped[:_MAX_STEM].lstrip('-') or '_'}.{digest[:10]}"
