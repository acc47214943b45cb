"""A stored plate's folder: its genotypes, the files derived from them, and who was left out."""

import json
import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from pipeline.errors import StorageError
from pipeline.files import faults, read_listing, recover
from pipeline.genotypes.dataset import CONTIGS, Genotypes
from pipeline.genotypes.matching import NOWHERE
from pipeline.genotypes.store import open_store, write_store
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES, StoreReader, reading_store
from pipeline.relatedness.duplicates import Plate
from pipeline.relatedness.fingerprints import SnpList
from pipeline.workspace.fingerprints import (
    SEGMENT_INDEX,
    encode_index,
    fingerprinted_ids,
    index_reader,
    snp_lists,
    write_fingerprints,
)
from pipeline.workspace.forget_sites import has_traces, without_traces
from pipeline.workspace.layout import STORE, Workspace, lock
from pipeline.workspace.ledger import Ledger
from pipeline.workspace.ledger.plates import FORGOTTEN
from pipeline.workspace.publishing import BLANKED, LEFT_OUT, TOMBSTONES, add_file, publishing
from pipeline.workspace.redaction import tombstone
from pipeline.workspace.source import read_source

log = logging.getLogger(__name__)

type StoredIds = dict[str, list[str] | None]
"""Plates' sample IDs by digest. None for a plate that is too damaged to say."""

# How many plates `array_has_x` opens: few enough to cost a plate under a second.
_RECENT_PLATES = 24
# The share of fingerprint SNPs that makes two files one array's. It leaves room for SNP filters.
_SAME_ARRAY = 0.9


def plate_lock(workspace: Workspace, digest: str) -> AbstractContextManager[None]:
    """Wait to be a plate's only writer."""
    return lock(workspace, f"plate-{digest}")


@dataclass(frozen=True)
class Blanked:
    """The samples that keep their place on a plate but have lost every call, by `tombstone`.

    Attributes:
        theirs: Those that held a forgotten person's DNA.
        suspects: Those of a shuffled plate, any of which may have held it.
        sheets: The checksums of the sample sheets with which the plate was shuffled. With any
            other, the suspects' calls are read from the source again.
    """

    theirs: frozenset[str] = frozenset()
    suspects: frozenset[str] = frozenset()
    sheets: frozenset[str] = frozenset()

    def __or__(self, other: "Blanked") -> "Blanked":
        return Blanked(**{name: own | getattr(other, name) for name, own in vars(self).items()})

    @classmethod
    def read(cls, folder: Path) -> "Blanked":
        if not (folder / BLANKED).exists() or faults(folder, BLANKED):
            return cls()
        stored = json.loads((folder / BLANKED).read_bytes())
        return cls(**{name: frozenset(values) for name, values in stored.items()})


def write_plate(
    workspace: Workspace,
    digest: str,
    genotypes: Genotypes,
    draft: Path,
    tombstones: Collection[str],
    *,
    blanked: Blanked | None = None,
    left_out: int = 0,
) -> Genotypes:
    """Fill the draft of a plate's folder. A file written here is erased and rebuilt with it.

    Args:
        tombstones: Samples with these forgotten IDs are dropped, and counted.
        blanked: Whose calls to leave out. By default, those that the folder records.
        left_out: How many samples have been dropped from `genotypes` already.

    Returns:
        The genotypes that were stored.
    """
    folder = workspace.plates / digest
    blanked, recorded = blanked or Blanked.read(folder), plate_tombstones(folder)
    ids = genotypes.samples["sample_id"]
    theirs = ids.map(tombstone)
    dropped = theirs.isin({*tombstones, *recorded})
    # A corrected layout has a mark in place of a forgotten owner's ID.
    gone = dropped | ids.astype(str).str.startswith(FORGOTTEN)
    if (erased := (gone | theirs.isin(blanked.theirs)).to_numpy()).any() or left_out:
        genotypes = without_traces(genotypes, erased)
    if (empty := theirs.isin(blanked.theirs | blanked.suspects)).any():
        genotypes = genotypes.blanked(np.s_[:, empty.to_numpy()])
        (draft / BLANKED).write_text(json.dumps(vars(blanked), default=sorted), encoding="ascii")
    if gone.any():
        genotypes = genotypes.select(np.flatnonzero(~gone))
    if len(genotypes.samples) <= CHUNK_SAMPLES:
        genotypes = genotypes.load()
    write_store(genotypes, draft / STORE)
    write_fingerprints(genotypes, draft, workspace.arrays)
    if len(genotypes.samples) > 1:  # A lone person's is made if there is ever anyone to compare.
        (draft / SEGMENT_INDEX).write_bytes(encode_index(genotypes, workspace.arrays))
    if left_out := left_out + gone.sum():
        (draft / LEFT_OUT).write_text(f"{left_out}\n", encoding="ascii")
        lines = (f"{one}\n" for one in sorted({*theirs[dropped], *recorded}))
        (draft / TOMBSTONES).write_text("".join(lines), encoding="ascii")
    return genotypes


def count_left_out(folder: Path) -> int:
    """How many of a plate's samples were dropped because their IDs were forgotten."""
    path = folder / LEFT_OUT
    count = path.read_bytes().strip() if path.exists() else b""
    return int(count) if count.isdigit() else 0


def shows_the_erased(workspace: Workspace, digest: str) -> bool:
    """Whether a sound plate's variants still show someone who was erased from it, as in 0.1.0."""
    erased = count_left_out(workspace.plates / digest)
    return erased > 0 and has_traces(open_store(workspace.store(digest)))


def plate_tombstones(folder: Path) -> set[str]:
    """A plate's copy of the tombstones that apply to it, which outlasts a lost ledger."""
    path = folder / TOMBSTONES
    sound = path.exists() and not faults(folder, TOMBSTONES)
    return set(path.read_text(encoding="ascii").split()) if sound else set()


def rewrite_plate(
    workspace: Workspace, digest: str, tombstones: Collection[str], blanked: Blanked | None = None
) -> Genotypes:
    """`write_plate` from a plate's own stored genotypes.

    Raises:
        StorageError: They are damaged. The folder is unchanged.
    """
    folder = workspace.plates / digest
    # Without a listing, the store's own chunk checksums are the guard.
    if read_listing(folder) and (damage := faults(folder, STORE)):
        raise StorageError(damage[0])
    stored, earlier = open_store(workspace.store(digest)), count_left_out(folder)
    with publishing(workspace, folder) as draft:
        return write_plate(
            workspace, digest, stored, draft, tombstones, blanked=blanked, left_out=earlier
        )


def rebuild_plate(
    workspace: Workspace, ledger: Ledger, digest: str, blanked: Blanked | None = None
) -> None:
    """`rewrite_plate` or, if its genotypes are damaged, store it again from its source files.

    Raises:
        StorageError: The source files are gone or have changed, too.
    """
    tombstones = ledger.erasure.tombstones()
    try:
        rewrite_plate(workspace, digest, tombstones, blanked)
    except StorageError:
        if (source := read_source(workspace, ledger, digest)) is None:
            raise
        # A forgotten person's download is not read, but was counted.
        folder, offered = (
            workspace.plates / digest,
            set(map(tombstone, source.samples["sample_id"])),
        )
        unread = len(plate_tombstones(folder) - offered)
        with publishing(workspace, folder) as draft:
            write_plate(
                workspace, digest, source, draft, tombstones, blanked=blanked, left_out=unread
            )


def stored_ids(workspace: Workspace) -> StoredIds:
    """The sample IDs of every plate on disk."""
    digests = workspace.stored_digests()
    folders = (workspace.plates / digest for digest in digests)
    found = dict(zip(digests, fingerprinted_ids(folders, workspace.arrays), strict=True))
    for digest in digests:
        if found[digest] is None:
            with suppress(StorageError):
                found[digest] = open_store(workspace.store(digest)).samples["sample_id"].tolist()
    return found


def unsearchable(workspace: Workspace, digests: Sequence[str]) -> list[str]:
    """The plates whose fingerprints, or the SNP lists that these refer to, cannot be read."""
    found = fingerprinted_ids((workspace.plates / digest for digest in digests), workspace.arrays)
    return [digest for digest, ids in zip(digests, found, strict=True) if ids is None]


def unreadable_indexes(workspace: Workspace, digests: Sequence[str]) -> list[str]:
    """The `unsearchable` plates, and those with a segment index that cannot be read."""
    found, read = set(unsearchable(workspace, digests)), index_reader(workspace.arrays)
    for folder in (workspace.plates / digest for digest in digests):
        try:
            if (folder / SEGMENT_INDEX).exists():
                read(folder)
        except StorageError:
            found.add(folder.name)
    return sorted(found)


def mend_fingerprints(
    workspace: Workspace, digests: Sequence[str], tombstones: Collection[str]
) -> set[str]:
    """Rebuild any damaged fingerprints of these plates. Returns the plates that are past that."""
    lost = set()
    for digest in unsearchable(workspace, digests):
        with plate_lock(workspace, digest):
            recover(folder := workspace.plates / digest)
            try:
                # Rebuilding one plate mends the SNP list that it shares with others.
                if unsearchable(workspace, [digest]):
                    rewrite_plate(workspace, digest, tombstones)
                    log.warning("%s: its fingerprints were damaged, and have been rebuilt", folder)
            except StorageError as error:
                log.warning("%s; run `pipeline verify`", error)
                lost.add(digest)
    return lost


def open_indexes(workspace: Workspace) -> Callable[[str], Plate]:
    """A function from a plate's digest to its index for shared segments.

    An index that is damaged, or that an older release never wrote, is made from the genotypes. The
    function raises StorageError if those are damaged too.
    """
    read = index_reader(workspace.arrays)

    def open_index(digest: str) -> Plate:
        folder = workspace.plates / digest
        with suppress(StorageError):
            return read(folder)
        with plate_lock(workspace, digest):
            recover(folder)
            if damage := faults(folder, STORE):
                raise StorageError(damage[0])
            content = encode_index(open_store(workspace.store(digest)), workspace.arrays)
            add_file(folder, SEGMENT_INDEX, content)
        return read(folder)

    return open_index


def array_has_x(workspace: Workspace, digest: str, arrived: Sequence[str]) -> bool:
    """Whether the latest of the plates that have `arrived` show this plate's array to have X."""

    def arrays(plate: str) -> list[SnpList]:
        return snp_lists(workspace.plates / plate, workspace.arrays)

    for other in arrived[-_RECENT_PLATES:]:
        with suppress(StorageError):
            if _has_x(workspace.store(other)) and any(
                (ours.rows_in(theirs) != NOWHERE).sum() > _SAME_ARRAY * max(len(ours), len(theirs))
                for ours, theirs in product(arrays(digest), arrays(other))
            ):
                return True
    return False


def _has_x(store: Path) -> bool:
    with reading_store(store):
        return bool((StoreReader.of(store).numbers("variant_contig") == CONTIGS.index("X")).any())


def holds_downloads(workspace: Workspace, digest: str) -> bool:
    """Whether a plate is stored, and is people's own downloads, which never shared a plate."""
    with suppress(StorageError), reading_store(store := workspace.store(digest)):
        return bool(StoreReader.of(store).attributes["from_downloads"])
    return False
