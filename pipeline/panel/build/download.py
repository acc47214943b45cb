"""Files named by URL: downloaded once, then read from a cache."""

import logging
import os
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit
from urllib.request import urlopen

from pipeline.errors import InputError
from pipeline.execution.progress import Progress
from pipeline.files import atomic, digest, file_stem
from pipeline.genotypes.formats.names import SETS

log = logging.getLogger(__name__)

MAX_BYTES = 2**38
_MIB = 2**20
_TIMEOUT_SECONDS = 60


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pipeline/downloads"


def fetch(url: str, cache: Path, progress: Progress) -> Path:
    """The cached copy of `url`, with the rest of its set of genotype files beside it."""
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise InputError(f"{url}: not a web address ({error}); correct it") from error
    ending = PurePosixPath(parts.path).suffix
    stem = parts._replace(path=parts.path.removesuffix(ending), fragment="")
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = cache / digest(stem.geturl())[:32]
    folder.mkdir(mode=0o700, exist_ok=True)

    def copy_of(suffix: str) -> Path:
        # Readers tell some formats by their endings, so those stay as they are.
        first, *rest = (PurePosixPath(stem.path).name + suffix).split(".")
        return folder / ".".join([file_stem(first), *filter(str.isalnum, rest[-3:])])

    for suffix in next((endings for endings in SETS.values() if ending in endings), (ending,)):
        if not copy_of(suffix).exists():
            _download(stem._replace(path=stem.path + suffix).geturl(), copy_of(suffix), progress)
    return copy_of(ending)


def _download(url: str, target: Path, progress: Progress) -> None:
    # A signed address carries its secret in the query.
    shown = url.partition("?")[0]
    log.info("Downloading %s", shown)
    try:
        with (
            urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
            atomic(target) as draft,
            draft.open("wb") as file,
        ):
            expected = response.length or 0
            while block := response.read(_MIB):
                file.write(block)
                if max(expected, file.tell()) > MAX_BYTES:
                    raise InputError(f"{shown}: larger than {MAX_BYTES >> 30} GiB; use a subset")
                done, total = -(-file.tell() // _MIB), -(-expected // _MIB)
                progress("download (MiB)", done, total or done + 1)
            if file.tell() < expected:
                raise ConnectionError(f"it ended after {file.tell():,} of {expected:,} bytes")
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(
            f"{shown}: the download failed ({error}); check the address and try again"
        ) from error
