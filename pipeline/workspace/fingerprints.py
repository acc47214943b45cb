"""The files in which a workspace keeps its plates' fingerprints and segment indexes.

Both have one format: a prefix (magic, CRC-32 of the rest, format version, length of the header), a
JSON header with an entry per array, and then each array's `Bits`. An array's list of SNPs is kept
once for the workspace, under its digest. A list that is itself personal data stays in the header,
so that it goes when the plate is rewritten.
"""

import hashlib
import json
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.errors import StorageError, require_format
from pipeline.files import atomic
from pipeline.genotypes.dataset import Genotypes
from pipeline.relatedness.duplicates import ARRAYS_IN_MEMORY, Matches, Plate, match_plates
from pipeline.relatedness.fingerprints import (
    Fingerprints,
    SnpList,
    packed_words,
    take_fingerprints,
    take_index,
)

FINGERPRINTS = "fingerprints.bin"
SEGMENT_INDEX = "segments.bin"

_MAGIC = b"FPRT"
_FORMAT_VERSION = 1
_PREFIX = struct.Struct("<4sIII")
_CHECKED_FROM = 8
_INDEX_LISTS_IN_MEMORY = 4


def write_fingerprints(genotypes: Genotypes, plate_folder: Path, arrays_folder: Path) -> None:
    """Fingerprint a plate of any number of people. Several workers may share `arrays_folder`."""
    content = _encode(genotypes, take_fingerprints(genotypes), arrays_folder)
    (plate_folder / FINGERPRINTS).write_bytes(content)


def encode_index(genotypes: Genotypes, arrays_folder: Path) -> bytes:
    """The content of a plate's `SEGMENT_INDEX`. Its lists of SNPs go into `arrays_folder`."""
    return _encode(genotypes, take_index(genotypes), arrays_folder)


def index_reader(arrays_folder: Path) -> Callable[[Path], Plate]:
    """A function that reads the segment index in a plate's folder, or raises StorageError."""
    read_snps = lru_cache(_INDEX_LISTS_IN_MEMORY)(partial(_read_snps, arrays_folder))
    return partial(_read_plate, read_snps=read_snps, name=SEGMENT_INDEX)


def _encode(
    genotypes: Genotypes, groups: Sequence[tuple[Fingerprints, bool]], arrays_folder: Path
) -> bytes:
    sample_ids = pd.Index(genotypes.samples["sample_id"])
    entries = []
    for group, personal in groups:
        if not personal:
            _write_snps(group.snps, arrays_folder)
        entries.append(
            {
                "snps": group.snps.keys.tolist() if personal else group.snps.digest,
                "people": sample_ids.get_indexer(group.sample_ids).tolist(),
                "haploid": np.flatnonzero(group.haploid).tolist(),
                "unsound": np.flatnonzero(~group.sound).tolist(),
            }
        )
    header = json.dumps({"sample_ids": sample_ids.tolist(), "arrays": entries}).encode()
    header += b" " * (-len(header) % 8)  # Aligns the words that follow.
    content = bytearray(_PREFIX.pack(_MAGIC, 0, _FORMAT_VERSION, len(header)) + header)
    content += b"".join(group.bits.tobytes() for group, _ in groups)
    checksum = zlib.crc32(memoryview(content)[_CHECKED_FROM:])
    _PREFIX.pack_into(content, 0, _MAGIC, checksum, _FORMAT_VERSION, len(header))
    return bytes(content)


def find_matches(plate_folder: Path, other_folders: Sequence[Path], arrays_folder: Path) -> Matches:
    """`match_plates` on stored plates, which are read one at a time and named as their folders.

    Raises:
        StorageError: A fingerprint file or a list of SNPs is missing or damaged.
    """
    read_snps = lru_cache(ARRAYS_IN_MEMORY)(partial(_read_snps, arrays_folder))
    ours = _read_plate(plate_folder, read_snps)

    def read(folder: Path) -> Plate:
        itself = folder.name == ours.name and folder.resolve() == plate_folder.resolve()
        return ours if itself else _read_plate(folder, read_snps)

    return match_plates(ours, map(read, other_folders))


def pseudo_haploid_ids(plate_folder: Path, arrays_folder: Path) -> list[str]:
    """The IDs of a stored plate's pseudo-haploid samples, but for those with no calls.

    Raises:
        StorageError: Its fingerprints cannot be read.
    """
    groups = _read_plate(plate_folder, partial(_read_snps, arrays_folder)).groups
    return [n for g in groups for n in g[g.haploid & g.bits.any(axis=(1, 2))].sample_ids]


def snp_lists(plate_folder: Path, arrays_folder: Path) -> list[SnpList]:
    """The fingerprint SNPs of each of a stored plate's arrays. Raises StorageError if damaged."""
    groups = _read_plate(plate_folder, partial(_read_snps, arrays_folder)).groups
    return [group.snps for group in groups]


def fingerprinted_ids(
    plate_folders: Iterable[Path], arrays_folder: Path
) -> Iterator[list[str] | None]:
    """Each plate's sample IDs, or None if its fingerprints or their SNP lists cannot be read."""
    read_snps = lru_cache(ARRAYS_IN_MEMORY)(partial(_read_snps, arrays_folder))
    for folder in plate_folders:
        try:
            yield _read_plate(folder, read_snps).sample_ids
        except StorageError:
            yield None


def _read_plate(
    folder: Path, read_snps: Callable[[str], SnpList], name: str = FINGERPRINTS
) -> Plate:
    path = folder / name
    content = memoryview(_read(path))
    if len(content) < _PREFIX.size or content[: len(_MAGIC)] != _MAGIC:
        raise _damaged(path)
    _, checksum, version, length = _PREFIX.unpack_from(content)
    if zlib.crc32(content[_CHECKED_FROM:]) != checksum:
        raise _damaged(path)
    require_format(path, version, _FORMAT_VERSION)

    body = content[_PREFIX.size :]
    header = json.loads(bytes(body[:length]))
    words = np.frombuffer(body[length:], np.uint64)
    sample_ids, groups = header["sample_ids"], []
    for entry in header["arrays"]:
        snps, people = entry["snps"], entry["people"]
        haploid, unsound = flags = np.zeros((2, len(people)), dtype=np.bool_)
        flags[0, entry["haploid"]] = flags[1, entry["unsound"]] = True
        snps = read_snps(snps) if isinstance(snps, str) else SnpList(np.array(snps, np.int64))
        bits, words = np.split(words, [len(people) * 2 * packed_words(len(snps))])
        ids = [sample_ids[person] for person in people]
        groups.append(Fingerprints(ids, snps, bits.reshape(len(ids), 2, -1), haploid, ~unsound))
    return Plate(folder.name, sample_ids, groups)


def _write_snps(snps: SnpList, arrays_folder: Path) -> None:
    """Workers that race write the same bytes, and a damaged list is made whole."""
    path, content = arrays_folder / f"{snps.digest}.snps", snps.keys.tobytes()
    if path.is_file() and path.read_bytes() == content:
        return
    with atomic(path) as draft, draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _read_snps(arrays_folder: Path, digest: str) -> SnpList:
    path = arrays_folder / f"{digest}.snps"
    content = _read(path)
    if hashlib.sha256(content).hexdigest() != digest:
        raise _damaged(path)
    return SnpList(np.frombuffer(content, np.int64).reshape(2, -1))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise StorageError(f"{path}: {error.strerror}; run `pipeline verify --repair`") from error


def _damaged(path: Path) -> StorageError:
    return StorageError(f"{path}: the fingerprints are damaged; run `pipeline verify --repair`")
