"""Writing files so that a reader sees all of a result or none of it."""

import hashlib
import os
import shutil
import stat
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from pipeline.errors import UsageError

_MAX_STEM = 100


@contextmanager
def atomic(target: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a path at which to make a file or a folder; on success it replaces `target`.

    The draft lies beside `target`, or in `scratch`, which must be on the same file system. A file
    in a private folder is open to the same people as the folder.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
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
        folder.mkdir(parents=True, exist_ok=True)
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
