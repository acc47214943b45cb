"""Atomic writes, checksums of files and published folders, and safe file names."""

import hashlib
import json
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from pipeline.errors import UsageError, require_local

LISTING = "checksums.sha256"
DRAFT = re.compile(r"\.[0-9a-f]{32}\.partial")
"""The name of an unfinished write. A killed process leaves these behind."""

_PREVIOUS = ".previous"
# Well under the 255 bytes that file systems allow, so that two stems fit in one name.
_MAX_STEM = 100


CHECKSUM_ALGORITHMS = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}
"""By the number of hexadecimal digits in a checksum."""


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    """The checksum of a file's bytes, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def digest(*values: object) -> str:
    """The SHA-256 of plain data: JSON's types, and others whose `repr` says all about them."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=repr).encode()).hexdigest()


def seal(folder: Path) -> None:
    """List a finished folder's files as `sha256sum --check` expects, and flush them to disk."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != LISTING)

    def entry(path: Path) -> tuple[str, str]:
        _flush(path)
        return path.relative_to(folder).as_posix(), file_digest(path)

    with ThreadPoolExecutor(4) as pool:
        write_listing(folder, dict(pool.map(entry, files)))


def read_listing(folder: Path) -> dict[str, str]:
    """A sealed folder's checksums by relative path. Empty if its listing is missing."""
    if not (folder / LISTING).is_file():
        return {}
    lines = (folder / LISTING).read_text(encoding="utf-8", errors="replace").splitlines()
    return {name: checksum for checksum, _, name in (line.partition("  ") for line in lines)}


def write_listing(folder: Path, checksums: Mapping[str, str]) -> None:
    """Replace a folder's listing, atomically."""
    with atomic(folder / LISTING) as draft:
        lines = (f"{checksum}  {name}\n" for name, checksum in checksums.items())
        draft.write_text("".join(lines), encoding="utf-8")
        _flush(draft)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def changed_files(folder: Path, only: str = "") -> list[str]:
    """A sealed folder's missing and damaged files, among those whose paths start with `only`."""
    if not (listing := read_listing(folder)):
        return [LISTING]
    return [
        name
        for name, expected in listing.items()
        if name.startswith(only) and not _matches(folder / name, expected)
    ]


def _matches(path: Path, checksum: str) -> bool:
    try:
        return file_digest(path) == checksum
    except PermissionError:
        raise
    except (OSError, ValueError):  # A bad sector, or a damaged listing's impossible name.
        return False


def faults(folder: Path, only: str = "") -> list[str]:
    """`changed_files` as messages."""
    if not folder.is_dir():
        return [f"{folder} is missing"]
    paths = (folder / name for name in changed_files(folder, only))
    return [f"{path} is {'damaged' if os.path.lexists(path) else 'missing'}" for path in paths]


@contextmanager
def atomic(target: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a path at which to make a file or a folder; on success it replaces `target`.

    No error or kill leaves fewer whole copies than there were. Replacing a folder takes two
    renames, and a kill between them leaves the old one under a name that `recover` knows.

    Args:
        scratch: Where the draft lies, on the same file system. By default, beside `target`.

    A file in a private folder is open to the same people as the folder.
    """
    require_local(target).parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_in(scratch or target.parent)
    try:
        yield draft
        if draft.is_dir():
            _replace_folder(draft, target)
        else:
            if not (mode := target.parent.stat().st_mode) & stat.S_IRWXO:
                draft.chmod(mode & 0o660)
            if target.exists():
                _flush(draft)
            draft.replace(target)
    finally:
        remove(draft)


def _draft_in(folder: Path) -> Path:
    return folder / f".{uuid.uuid4().hex}.partial"


def _previous(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}{_PREVIOUS}")


def _replace_folder(draft: Path, target: Path) -> None:
    recover(target)
    try:
        if target.is_dir():
            target.rename(_previous(target))
        draft.rename(target)
        with suppress(OSError):  # Some network file systems cannot flush a folder.
            _flush(target.parent)
    finally:
        recover(target)


def recover(folder: Path) -> None:
    """Settle an interrupted replacement of a folder: restore the old copy, or drop it if replaced.

    The caller must be the folder's only writer.
    """
    previous = _previous(folder)
    if previous.is_dir() and folder.exists():
        # Renamed first, so that a half-deleted copy can never be restored.
        remove(previous.rename(_draft_in(folder.parent)))
    elif previous.is_dir():
        previous.rename(folder)


def interrupted_in(parent: Path) -> list[Path]:
    """The folders in `parent` that need `recover`."""
    names = (path.name[1:].removesuffix(_PREVIOUS) for path in parent.glob(f".?*{_PREVIOUS}"))
    return [parent / name for name in names]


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
    """Delete a file, a link or a folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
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
