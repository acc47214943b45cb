"""A build's downloads: cached, resumed, checked, and cut down to an array's SNPs."""

import fcntl
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.execution.progress import Progress
from pipeline.files import CHECKSUM_ALGORITHMS, atomic, digest, file_digest, file_stem
from pipeline.genotypes.formats.names import SETS
from pipeline.genotypes.matching import NOWHERE, place_contigs, snp_names, snp_places
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.store import write_store
from pipeline.panel.snp_list import SnpList

log = logging.getLogger(__name__)

MAX_DOWNLOAD_BYTES = 2**38
_MIB = 2**20
_TIMEOUT_SECONDS = 60
_SERIES = re.compile(r"\{([0-9]{1,2})\.\.([0-9]{1,2})\}")
_CHECKSUM = re.compile(r"(?i)[0-9a-f]{32}|[0-9a-f]{64}")
# Sequenced people vary at about 3% of positions, so that many of a list on another build are
# met by chance. On its own build, the share is that of an array's SNPs that are not very rare.
_LEAST_FOUND = 0.1

type Checksums = Mapping[str, str]
"""MD5 or SHA-256 checksums by URL."""


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pipeline/downloads"


def series(url: str) -> list[str]:
    """The addresses that a URL stands for.

    >>> series("https://example.org/chr{1..2}.vcf")
    ['https://example.org/chr1.vcf', 'https://example.org/chr2.vcf']
    """
    if not (found := _SERIES.search(url)):
        return [url]
    first, last = sorted(map(int, found.groups()))
    return [url.replace(found[0], str(number)) for number in range(first, last + 1)]


def read_checksums(path: Path, urls: Sequence[str]) -> Checksums:
    """Find the checksums of the files at `urls` in a listing with a line for each file.

    A line has a checksum and a path, in either order and among any other words. The longest path
    with which a URL ends is its own.

    Raises:
        InputError: A file is not listed.
    """
    wanted = [member for url in urls for member in _members(url)]
    names = {PurePosixPath(urlsplit(url).path).name for url in wanted}
    listed = {}
    with path.open(encoding="utf-8", errors="replace") as lines:
        for words in map(str.split, lines):
            for name in (word for word in words if word.lstrip("*").split("/")[-1] in names):
                for checksum in filter(_CHECKSUM.fullmatch, words):
                    listed["/" + name.lstrip("*./")] = checksum.lower()
    found = {}
    for url in wanted:
        if not (endings := [name for name in listed if urlsplit(url).path.endswith(name)]):
            raise InputError(f"{path}: has no checksum of {_shown(url)}; check both addresses")
        found[url] = listed[max(endings, key=len)]
    return found


def fetch(url: str, cache: Path, progress: Progress, checksums: Checksums | None = None) -> Path:
    """Download `url` into the folder `cache`, unless it is there, and return the copy's path.

    The rest of a fileset, such as the .bim and .fam of a .bed, is fetched beside it. A download
    that stopped goes on from where it was, if the server allows that and the file is unchanged.
    """
    members = _members(url)
    with _cache_folder(cache, _stem(url)) as folder:
        for member in members:
            _fetch_into(folder, member, progress, checksums)
    return folder / _file_name(url)


def fetch_series(
    url: str, cache: Path, progress: Progress, checksums: Checksums | None, snps: SnpList | None
) -> Path:
    """Download the files of a `series` in turn, and return the folder that holds them.

    With `snps`, only those SNPs are kept of each file, which is deleted before the next is fetched.
    """
    with _cache_folder(cache, url, snps and file_digest(snps.path)) as folder:
        for number, one in enumerate(series(url), start=1):
            if not snps:
                for member in _members(one):
                    _fetch_into(folder, member, progress, checksums)
            elif not (store := folder / f"{number}.zarr").exists():
                whole = fetch(one, cache, progress, checksums)
                _keep_listed(whole, snps, store)
                for member in _members(one):
                    whole.with_name(_file_name(member)).unlink()
    return folder


def _keep_listed(path: Path, snps: SnpList, store: Path) -> None:
    """Store a file's calls at the listed SNPs. Those without a name take the list's."""
    log.info("Keeping the SNPs of %s from %s", snps.path.name, path.name)
    genotypes = read_genotypes(path, sites=snps.probes)
    theirs, ours = snp_places(genotypes.variants), snp_places(snps.probes)
    listed = snp_names(snps.probes)
    names = pd.Series(listed.to_pylist(), ours, str).drop(NOWHERE, errors="ignore")
    named = np.asarray(pc.is_in(snp_names(genotypes.variants), listed, skip_nulls=True))
    rows = np.flatnonzero(named | np.isin(theirs, names.index))
    expected = np.isin(place_contigs(ours), place_contigs(theirs[rows])).sum()
    if len(rows) <= _LEAST_FOUND * expected:
        raise InputError(
            f"{snps.path}: only {len(rows):,} of its SNPs are in {path.name}; "
            "list them with their positions, on that file's genome build"
        )
    kept = genotypes.at(rows)
    given = names[~names.index.duplicated()].reindex(theirs[rows]).fillna("").to_numpy()
    ids = kept.variants["id"].mask(kept.variants["id"] == "", given)
    with atomic(store) as draft:
        write_store(replace(kept, variants=kept.variants.assign(id=ids)), draft)


@contextmanager
def _cache_folder(cache: Path, *key: object) -> Iterator[Path]:
    """Yield a folder of the cache, once no other build is writing to it."""
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = cache / digest(*key)[:32]
    folder.mkdir(mode=0o700, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


def _stem(url: str) -> str:
    """A URL less its file's last extension."""
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise InputError(f"{url}: not a web address ({error}); correct it") from error
    path = parts.path.removesuffix(PurePosixPath(parts.path).suffix)
    return parts._replace(path=path, fragment="").geturl()


def _members(url: str) -> list[str]:
    """The URL and, if it names one of a fileset, those of the others."""
    stem = urlsplit(_stem(url))
    ending = PurePosixPath(urlsplit(url).path).suffix
    endings = next((endings for endings in SETS.values() if ending in endings), (ending,))
    return [stem._replace(path=stem.path + suffix).geturl() for suffix in endings]


def _file_name(url: str) -> str:
    """A safe name that keeps the file's extensions, which identify some formats."""
    name = PurePosixPath(urlsplit(url).path).name
    if re.fullmatch(r"\w[\w.-]{,200}", name, re.ASCII):
        return name
    first, *rest = name.rsplit(".", 3)
    return ".".join([file_stem(first), *filter(str.isalnum, rest)])


def _shown(url: str) -> str:
    # A signed URL has its secret in the query, which must stay out of logs and errors.
    return url.partition("?")[0]


def _fetch_into(folder: Path, url: str, progress: Progress, checksums: Checksums | None) -> None:
    target = folder / _file_name(url)
    if target.exists():
        _verify(target, url, checksums)
        return
    part, version = (folder / f".{target.name}.{ending}" for ending in ("bytes", "version"))
    log.info("Downloading %s", _shown(url))
    try:
        while not _download(url, part, version, progress):
            log.info("The connection was lost; going on from %d MiB", part.stat().st_size // _MIB)
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(
            f"{_shown(url)}: the download failed ({error}); check the address and try again"
        ) from error
    version.unlink()
    _verify(part, url, checksums)
    part.replace(target)


def _verify(copy: Path, url: str, checksums: Checksums | None) -> None:
    if checksums:
        found = file_digest(copy, CHECKSUM_ALGORITHMS[len(checksums[url])])
        if found != checksums[url]:
            copy.unlink()
            raise InputError(
                f"{_shown(url)}: the download does not match its checksum, and was deleted; "
                f"try again, and if it recurs clear {copy.parent.parent} of an outdated listing"
            )


def _download(url: str, part: Path, version: Path, progress: Progress) -> bool:
    """Add to the file `part`. Return whether it is whole, or False if it is worth going on.

    `version` holds the server's mark of the file that `part` came from.
    """
    had = part.stat().st_size if part.exists() else 0
    mark = version.read_text(encoding="latin-1") if had and version.exists() else ""
    headers = {"Range": f"bytes={had}-", "If-Range": mark} if mark else {}
    try:
        response = urlopen(Request(url, headers=headers), timeout=_TIMEOUT_SECONDS)
    except HTTPError as error:
        if not mark or error.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            raise
        part.write_bytes(b"")
        return False
    resumed = response.status == HTTPStatus.PARTIAL_CONTENT
    with response, part.open("ab" if resumed else "wb") as file:
        mark = response.headers.get("Last-Modified") or response.headers.get("ETag", "")
        version.write_text(mark, encoding="latin-1")
        expected = file.tell() + response.length if response.length else 0
        try:
            while block := response.read(_MIB):
                file.write(block)
                if max(expected, file.tell()) > MAX_DOWNLOAD_BYTES:
                    part.unlink()
                    raise InputError(
                        f"{_shown(url)}: larger than {MAX_DOWNLOAD_BYTES >> 30} GiB; use a subset"
                    )
                done, total = -(-file.tell() // _MIB), -(-expected // _MIB)
                progress("download (MiB)", done, total or done + 1)
            if file.tell() < expected:
                raise ConnectionError(f"it ended after {file.tell():,} of {expected:,} bytes")
        except (ConnectionError, TimeoutError, HTTPException):
            if mark and file.tell() > had:
                return False
            raise
    return True
