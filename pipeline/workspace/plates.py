"""A stored plate's folder: its genotypes, the files derived from them, and who was left out."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import PipelineError, StorageError
from pipeline.files import faults, read_listing, recover
from pipeline.genotypes.dataset import FIELDS, Genotypes
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.store import open_store, write_store
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES
from pipeline.relatedness.duplicates import Plate
from pipeline.workspace.fingerprints import (
    SEGMENT_INDEX,
    encode_index,
    fingerprinted_ids,
    index_reader,
    write_fingerprints,
)
from pipeline.workspace.inputs import InputFile, hash_files, plate_digest, plate_files, relocated
from pipeline.workspace.layout import STORE, Workspace, lock
from pipeline.workspace.ledger import Ledger
from pipeline.workspace.publishing import LEFT_OUT, TOMBSTONES, add_file, publishing
from pipeline.workspace.redaction import tombstone
from pipeline.workspace.sample_sheet import relabel, relabelled_digest

log = logging.getLogger(__name__)

type StoredIds = dict[str, list[str] | None]
"""Plates' sample IDs by digest. None for a plate that is too damaged to say."""


def plate_lock(workspace: Workspace, digest: str) -> AbstractContextManager[None]:
    """Wait to be a plate's only writer."""
    return lock(workspace, f"plate-{digest}")


def write_plate(
    genotypes: Genotypes,
    draft: Path,
    workspace: Workspace,
    tombstones: Collection[str],
    replaces: Path | None = None,
) -> Genotypes:
    """Fill a plate's folder. A file that is written here is erased, verified and rebuilt with it.

    Args:
        tombstones: Samples with these forgotten IDs are dropped, and counted.
        replaces: The folder that `genotypes` came from, whose record of dropped samples is kept.

    Returns:
        The genotypes that were stored.
    """
    theirs = [tombstone(name) for name in genotypes.samples["sample_id"]]
    if dropped := {one for one in theirs if one in tombstones}:
        genotypes = genotypes.select(np.flatnonzero([one not in dropped for one in theirs]))
    if len(genotypes.samples) <= CHUNK_SAMPLES:
        genotypes = genotypes.load()
    write_store(genotypes, draft / STORE)
    write_fingerprints(genotypes, draft, workspace.arrays)
    (draft / SEGMENT_INDEX).write_bytes(encode_index(genotypes, workspace.arrays))
    if left_out := len(dropped) + (count_left_out(replaces) if replaces else 0):
        (draft / LEFT_OUT).write_text(f"{left_out}\n", encoding="ascii")
        dropped |= plate_tombstones(replaces) if replaces else set()
        lines = (f"{one}\n" for one in sorted(dropped))
        (draft / TOMBSTONES).write_text("".join(lines), encoding="ascii")
    return genotypes


def count_left_out(folder: Path) -> int:
    """How many of a plate's samples were dropped because their IDs were forgotten."""
    path = folder / LEFT_OUT
    count = path.read_bytes().strip() if path.exists() else b""
    return int(count) if count.isdigit() else 0


def plate_tombstones(folder: Path) -> set[str]:
    """A plate's copy of the tombstones that apply to it, which outlasts a lost ledger."""
    path = folder / TOMBSTONES
    sound = path.exists() and not faults(folder, TOMBSTONES)
    return set(path.read_text(encoding="ascii").split()) if sound else set()


def rewrite_plate(
    workspace: Workspace, digest: str, tombstones: Collection[str], blanked: Collection[str] = ()
) -> Genotypes:
    """Write a plate's folder again from its own genotypes, less anyone who has been forgotten.

    Args:
        blanked: Samples that stay on the plate, but lose every call.

    Raises:
        StorageError: The genotypes are damaged. The folder is unchanged.
    """
    folder = workspace.plates / digest
    # Without a listing, the store's own chunk checksums are the guard.
    if read_listing(folder) and (damage := faults(folder, STORE)):
        raise StorageError(damage[0])
    genotypes = open_store(workspace.store(digest))
    if blanked:
        genotypes, columns = genotypes.load(), genotypes.samples["sample_id"].isin(blanked)
        for name, values in genotypes.fields.items():
            np.asarray(values)[:, columns] = FIELDS[name].fill
    with publishing(workspace, folder) as draft:
        return write_plate(genotypes, draft, workspace, tombstones, folder)


def rebuild_plate(workspace: Workspace, ledger: Ledger, digest: str) -> None:
    """`rewrite_plate` or, if its genotypes are damaged, store it again from its source files.

    Raises:
        StorageError: The source files are gone or have changed, too.
    """
    tombstones = ledger.erasure.tombstones() | plate_tombstones(workspace.plates / digest)
    try:
        rewrite_plate(workspace, digest, tombstones)
    except StorageError:
        if (genotypes := read_source(workspace, ledger, digest)) is None:
            raise
        with publishing(workspace, workspace.plates / digest) as draft:
            write_plate(genotypes, draft, workspace, tombstones)


def read_source(workspace: Workspace, ledger: Ledger, digest: str) -> Genotypes | None:
    """Read a plate from the files that it was submitted as. None if they are gone or changed."""
    for plan in reversed(ledger.batches.plans().values()):
        if any(plate["digest"] == digest for plate in plan["plates"]):
            for plate in relocated(plan, workspace.root)["plates"]:
                if plate["digest"] == digest and (source := unchanged_source(plate)):
                    with suppress(PipelineError):
                        genotypes = read_genotypes(source.genotypes, source.manifest)
                        return relabel(genotypes, source.labels) if source.labels else genotypes
    return None


@dataclass(frozen=True)
class Source:
    """A plate's source files. `labels` is its sample sheet, if that renames its samples."""

    genotypes: Path
    manifest: Path | None
    labels: Path | None
    files: list[InputFile]


def unchanged_source(plate: Mapping[str, Any]) -> Source | None:
    """The source of one of a plan's plates, if it still has the plate's digest."""
    if not plate["genotypes"]:
        return None
    genotypes = Path(plate["genotypes"])
    manifest = Path(plate["manifest"]) if plate["manifest"] else None
    sheet = Path(plate["sheet"]["path"]) if plate["sheet"] else None
    with suppress(PipelineError):
        files = list(hash_files(plate_files(genotypes, manifest), None).values())
        content = plate_digest(genotypes, files)
        if content == plate["digest"]:
            return Source(genotypes, manifest, None, files)
        if relabelled_digest(content, sheet, genotypes) == plate["digest"]:
            return Source(genotypes, manifest, sheet, files)
    return None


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
