"""Input files: their checksums, the digest that identifies a plate, and where they have moved."""

import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import InputError, UsageError
from pipeline.files import digest, file_digest
from pipeline.genotypes.formats.detect import detect
from pipeline.genotypes.formats.download import DOWNLOAD
from pipeline.genotypes.formats.names import is_zarr, person_names, source_name
from pipeline.genotypes.sources import source_files
from pipeline.workspace.ledger import Ledger


@dataclass(frozen=True)
class InputFile:
    """A file as it was when it was hashed."""

    path: Path
    signature: str
    sha256: str

    @property
    def size(self) -> int:
        return int(self.signature.partition(":")[0])


def require_unchanged(files: Iterable[InputFile]) -> None:
    for file in files:
        if signature(file.path) != file.signature and file_digest(file.path) != file.sha256:
            raise InputError(f"{file.path}: changed since it was submitted; submit it again")


def signature(path: Path) -> str:
    """What changes whenever a file is written to or replaced."""
    try:
        status = path.stat()
    except FileNotFoundError:
        raise UsageError(f"{path}: no such file; check the path") from None
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def hash_files(paths: Iterable[Path], ledger: Ledger | None) -> dict[Path, InputFile]:
    """Hash files side by side. The ledger remembers, so an unchanged file is read only once."""
    files, unknown = {}, {}
    for path in paths:
        seen = signature(path)
        if ledger and (known := ledger.plates.cached_checksum(path, seen)):
            files[path] = InputFile(path, seen, known)
        else:
            unknown[path] = seen
    with ThreadPoolExecutor(4) as pool:
        fresh = list(map(InputFile, unknown, unknown.values(), pool.map(_read_digest, unknown)))
    if ledger and fresh:
        with ledger.transaction():
            for file in fresh:
                ledger.plates.cache_checksum(file.path, file.signature, file.sha256)
    return files | {file.path: file for file in fresh}


def plate_files(genotypes: Path, manifest: Path | None) -> list[Path]:
    return [*source_files(genotypes), *([manifest] if manifest else [])]


def plate_digest(genotypes: Path, files: Sequence[InputFile]) -> str:
    """What a plate is known by. File names count only where they are samples' IDs."""
    named = names_people(genotypes, files)
    names = {file.path: file.path.name if named else "" for file in files}
    if named and not is_zarr(genotypes):  # A kit may be named after its folder.
        people = person_names(genotypes, [path for path in names if genotypes in path.parents])
        names |= {path: name for path, name in people.items() if name != source_name(path)}
    return digest(sorted((names[file.path], file.sha256) for file in files))[:32]


def names_people(genotypes: Path, files: Sequence[InputFile]) -> bool:
    """Whether a plate's file names may be its samples' IDs."""
    return genotypes.is_dir() or any(is_download(file.path) for file in files)


def is_download(path: Path) -> bool:
    """Whether a file is one person's raw data, whose sample ID is the file's name."""
    # A damaged file is left for `ingest` to fail, so that the other plates go on.
    with suppress(InputError):
        return detect(path) is DOWNLOAD
    return False


def locations(path: Path | str, plan: Mapping[str, Any], workspace: Path) -> list[Path]:
    """Where a path of a batch's plan may be: there, or moved along with the workspace."""
    relative = os.path.relpath(path, plan["settings"]["workspace"])
    moved = Path(os.path.normpath(workspace / relative))
    return list({p.resolve(): p for p in (moved, Path(path)) if p.exists()}.values())


def relocated(plan: Mapping[str, Any], workspace: Path) -> dict[str, Any]:
    """A batch's plan in which files that have moved along with the workspace are found again."""

    def visit(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: visit(item) for key, item in value.items()}
        if isinstance(value, list):
            return [visit(item) for item in value]
        if isinstance(value, str) and value.startswith("/") and not Path(value).exists():
            return str(next(iter(locations(value, plan, workspace)), value))
        return value

    return dict(plan) if plan["settings"]["workspace"] == str(workspace) else visit(plan)


def _read_digest(path: Path) -> str:
    try:
        return file_digest(path)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}; name a file that you can read") from error
