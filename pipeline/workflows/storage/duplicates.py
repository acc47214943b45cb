"""Keeping each plate's fingerprints, and comparing a plate with all that a workspace has seen.

A plate's folder holds one file: a prefix (magic, CRC-32 of the rest, format version, length of the
index), a JSON index with an entry per array, and then each array's `Bits`. An array's list of SNPs
is kept once for the workspace, under its digest. A list that is itself personal data stays in the
plate's index, so that it goes when the plate is rewritten.
"""

import hashlib
import json
import os
import struct
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.arrays import Flags
from pipeline.errors import StorageError
from pipeline.files import atomic
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.packed import WORD
from pipeline.relatedness.fingerprints import SNPS, Fingerprints, SnpList, take_fingerprints
from pipeline.relatedness.identity import APART, CLOSE, UNCHECKED, judge, sift
from pipeline.relatedness.sharing import Sharing, count_sharing

FINGERPRINTS = "fingerprints.bin"

_MAGIC = b"FPRT"
_FORMAT_VERSION = 1
_PREFIX = struct.Struct("<4sIII")
_CHECKED_FROM = 8
_ARRAYS_IN_MEMORY = 256
_CLOSE_COLUMNS = {
    "sample_id": "str",
    "other_folder": "str",
    "other_id": "str",
    "haploids": "int64",
    "sound": "bool",
    "other_sound": "bool",
    **{field.name: "int64" for field in fields(Sharing)},
}


@dataclass(frozen=True)
class Matches:
    """What a plate's samples have to do with the samples of some plates.

    Attributes:
        pairs: A row for each pair that is one genome, and for each that has one ID and two genomes:
            `sample_id`, `other_folder` (its name), `other_id`, `snps` (called in both),
            `concordance` (the share of those with the same call) and `same_genome`. A pair on the
            plate itself is there both ways round.
        unchecked: For each `sample_id`, in the plate's order, how many others it could not be
            compared with: they share too few SNPs, or they share the ID and the calls are too poor
            for a verdict. Other people's failed wells do not count against a good sample.
    """

    pairs: pd.DataFrame
    unchecked: "pd.Series[int]"


def write_fingerprints(genotypes: Genotypes, plate_folder: Path, arrays_folder: Path) -> None:
    """Fingerprint a plate of any number of people. Several workers may share `arrays_folder`."""
    groups = take_fingerprints(genotypes)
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
    index = json.dumps({"sample_ids": sample_ids.tolist(), "arrays": entries}).encode()
    index += b" " * (-len(index) % 8)  # Aligns the words that follow.
    content = bytearray(_PREFIX.pack(_MAGIC, 0, _FORMAT_VERSION, len(index)) + index)
    content += b"".join(group.bits.tobytes() for group, _ in groups)
    checksum = zlib.crc32(content[_CHECKED_FROM:])
    _PREFIX.pack_into(content, 0, _MAGIC, checksum, _FORMAT_VERSION, len(index))
    (plate_folder / FINGERPRINTS).write_bytes(content)


def find_matches(plate_folder: Path, other_folders: Sequence[Path], arrays_folder: Path) -> Matches:
    """Compare a plate with others, which may include itself. No assay is compared with itself.

    Raises:
        StorageError: A fingerprint file or a list of SNPs is missing or damaged.
    """
    read_snps = lru_cache(_ARRAYS_IN_MEMORY)(partial(_read_snps, arrays_folder))
    sample_ids, groups = _read_plate(plate_folder, read_snps)
    too_few = [np.zeros(len(group.bits), dtype=np.int64) for group in groups]
    # Our few people are moved to each other array, so that the many are used as they are stored.
    movers = [lru_cache(_ARRAYS_IN_MEMORY)(group.at) for group in groups]

    close: list[tuple[object, ...]] = []
    for folder in other_folders:
        itself = folder.name == plate_folder.name and folder.resolve() == plate_folder.resolve()
        for theirs, number in product(_read_plate(folder, read_snps)[1], range(len(groups))):
            ours = movers[number](theirs.snps)
            states = sift(ours, theirs)
            for pair in _same_ids(ours, theirs):
                states[pair] = APART if itself else CLOSE
            failed = ours.sound[:, None] & ~theirs.sound
            too_few[number] += ((states == UNCHECKED) & ~failed).sum(axis=1)
            close.extend(_describe(ours, theirs, states == CLOSE, folder.name))

    pairs, undecided = _judge(close)
    unchecked = Counter(undecided)
    for group, counts in zip(groups, too_few, strict=True):
        unchecked.update(dict(zip(group.sample_ids, counts.tolist(), strict=True)))
    index = pd.Index(sample_ids, dtype="str", name="sample_id")
    return Matches(pairs, pd.Series([unchecked[name] for name in sample_ids], index, "int64"))


def _same_ids(ours: Fingerprints, theirs: Fingerprints) -> list[tuple[int, int]]:
    shared = set(ours.sample_ids).intersection(theirs.sample_ids)
    if not shared:
        return []
    first, second = ({name: row for row, name in enumerate(g.sample_ids)} for g in (ours, theirs))
    return [(first[name], second[name]) for name in shared]


def _describe(
    ours: Fingerprints, theirs: Fingerprints, close: Flags, folder: str
) -> Iterator[tuple[object, ...]]:
    """A row of `_CLOSE_COLUMNS` for each close pair."""
    for i in np.flatnonzero(close.any(axis=1)):
        others = np.flatnonzero(close[i])
        sharing = count_sharing(ours.bits[i : i + 1], theirs.bits[others])[0]
        for j, *counts in zip(others, *vars(sharing).values(), strict=True):
            haploids = int(ours.haploid[i]) + int(theirs.haploid[j])
            sound = ours.sound[i], theirs.sound[j]
            yield ours.sample_ids[i], folder, theirs.sample_ids[j], haploids, *sound, *counts


def _judge(close: list[tuple[object, ...]]) -> tuple[pd.DataFrame, list[str]]:
    """`Matches.pairs`, and the `sample_id` of each pair that was left open."""
    table = pd.DataFrame(close, columns=list(_CLOSE_COLUMNS)).astype(_CLOSE_COLUMNS)
    sharing = Sharing(*(table[field.name].to_numpy() for field in fields(Sharing)))
    sound, other_sound = table[["sound", "other_sound"]].to_numpy().T
    verdicts = judge(sharing, table["haploids"].to_numpy(), sound & other_sound)
    same_id = (table["sample_id"] == table["other_id"]).to_numpy()
    reported = verdicts.same | (same_id & verdicts.different)
    # One allele agrees with any call that holds it.
    agreeing = sharing.ibs2 + np.where(table["haploids"] == 1, sharing.ibs1, 0)
    pairs = table[["sample_id", "other_folder", "other_id"]].assign(
        snps=sharing.called,
        concordance=agreeing / np.maximum(sharing.called, 1),
        same_genome=verdicts.same,
    )
    left_open = ~reported & (same_id | ~verdicts.checked) & (other_sound | ~sound)
    return pairs[reported].reset_index(drop=True), table["sample_id"][left_open].tolist()


def _read_plate(
    folder: Path, read_snps: Callable[[str], SnpList]
) -> tuple[list[str], list[Fingerprints]]:
    """The plate's IDs in order, and its fingerprints."""
    path = folder / FINGERPRINTS
    content = memoryview(_read(path))
    if len(content) < _PREFIX.size or content[: len(_MAGIC)] != _MAGIC:
        raise _damaged(path)
    _, checksum, version, length = _PREFIX.unpack_from(content)
    if zlib.crc32(content[_CHECKED_FROM:]) != checksum:
        raise _damaged(path)
    if version > _FORMAT_VERSION:
        raise StorageError(f"{path}: from a newer release; upgrade pipeline")

    body = content[_PREFIX.size :]
    index = json.loads(bytes(body[:length]))
    bits = np.frombuffer(body[length:], np.uint64).reshape(-1, 2, SNPS // WORD)
    sample_ids, groups = index["sample_ids"], []
    for entry in index["arrays"]:
        snps, people = entry["snps"], entry["people"]
        haploid, unsound = flags = np.zeros((2, len(people)), dtype=np.bool_)
        flags[0, entry["haploid"]] = flags[1, entry["unsound"]] = True
        groups.append(
            Fingerprints(
                [sample_ids[person] for person in people],
                read_snps(snps) if isinstance(snps, str) else SnpList(np.array(snps, np.int64)),
                bits[: len(people)],
                haploid,
                ~unsound,
            )
        )
        bits = bits[len(people) :]
    return sample_ids, groups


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
        raise StorageError(f"{path}: {error.strerror}; restore it from a backup") from error


def _damaged(path: Path) -> StorageError:
    return StorageError(f"{path}: the fingerprints are damaged; restore the file from a backup")
