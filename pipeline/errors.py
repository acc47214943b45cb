"""Expected failures. Each message is one line that names the place, the cause and the remedy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class PipelineError(Exception):
    """Some of the work could not be done."""


class UsageError(PipelineError):
    """The command or its configuration is wrong, and nothing was started."""


class InputError(PipelineError):
    """A data file is damaged, unrecognised or past a limit."""


class MissingColumnError(InputError):
    """A table's header lacks a column that is needed."""


class StorageError(PipelineError):
    """Something that we stored is missing, damaged or from a newer release."""


class ClusterError(PipelineError):
    """The cluster cannot be reached or cannot do the work."""


class BusyError(UsageError):
    """Another process is at work on the same thing."""


class CancelledError(PipelineError):
    """Someone cancelled the batch."""


@contextmanager
def as_configuration() -> Iterator[None]:
    """A fault in a table without which nothing can start is a UsageError. It may decorate too."""
    try:
        yield
    except InputError as error:
        raise UsageError(str(error)) from error


def require_file(path: Path, remedy: str = "check the path") -> Path:
    if not path.is_file():
        raise UsageError(f"{path}: no such file; {remedy}")
    return path


def require_local(path: Path) -> Path:
    """Refuse a URL, which as a path would name a local folder such as `s3:`."""
    if re.match(r"[A-Za-z][\w+.:-]*:(/|$)", str(path)):
        url = str(path).replace(":/", "://", 1)
        raise UsageError(f"{url} is a URL, where a path is needed; mount it or copy it here")
    return path


def require_format(path: Path, version: int, newest: int) -> None:
    """Refuse something stored whose format `version` is past the `newest` that we read."""
    if version > newest:
        raise StorageError(
            f"{path}: has format version {version}, from a newer release; upgrade pipeline"
        )
