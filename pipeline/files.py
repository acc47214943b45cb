"""Writing files so that a reader sees all of a result or none of it."""

import hashlib
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

_MAX_STEM = 100


@contextmanager
def atomic(target: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a path at which to make a file or a folder; on success it replaces `target`.

    The draft lies beside `target`, or in `scratch`, which must be on the same file system.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = (scratch or target.parent) / f".{uuid.uuid4().hex}.partial"
    displaced = draft.with_suffix(".displaced")
    try:
        yield draft
        if draft.is_dir() and target.is_dir():
            target.rename(displaced)
        draft.replace(target)
    finally:
        remove(draft)
        remove(displaced)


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
