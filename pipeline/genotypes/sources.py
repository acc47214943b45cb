"""From what a user names (a file, a prefix, a glob or a folder) to the files to read."""

import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from pipeline.errors import InputError, UsageError
from pipeline.genotypes.formats import names
from pipeline.genotypes.formats.detect import GENOTYPE_KINDS, Kind, detect
from pipeline.genotypes.formats.names import SETS, natural_order, set_of, source_name, split_ending

_ZARR_MARKS = (".zgroup", "zarr.json")
_NOTES = re.compile(
    r"(?i)(^|[^a-z])(read_?me|notes?|md5(sums?)?|sha\d+(sums?)?|checksums?|manifest|map|sheet)([^a-z]|$)"
)


def is_zarr(path: Path) -> bool:
    return path.is_dir() and any((path / mark).exists() for mark in _ZARR_MARKS)


def pieces(source: Path) -> list[tuple[Path, ...]]:
    """What a source is made of, in natural order: single files, Zarr stores, and sets of files.

    Raises:
        UsageError: There is nothing, a set lacks a member, or a file is still arriving.
    """
    if is_zarr(source) or (source.is_file() and not set_of(source)):
        return [(source,)]
    if source.is_dir():
        refuse_unfinished(source.rglob("*"))
        found = _among(_listing(source), expected=True) or _as_prefix(source)
    elif re.search(r"[*?[]", str(source)) and not source.exists():
        beside = _matches(source.with_name("*"))
        refuse_unfinished(p for p in beside if (names.finished_name(p) or p).match(source.name))
        found = _as_prefix(source) or _among(_matches(source), expected=True)
    else:
        found = _as_prefix(source) or ([source] if set_of(source) else [])
    if not found:
        problem = "holds no genotype files" if source.is_dir() else "no such file"
        raise UsageError(f"{source}: {problem}; check the path")
    return [_members(path) if set_of(path) and not path.is_dir() else (path,) for path in found]


def refuse_unfinished(paths: Iterable[Path]) -> None:
    """Raise a UsageError if any of a delivery's files has the name of an unfinished copy."""
    if copy := min(filter(names.finished_name, paths), default=None):
        raise UsageError(f"{copy}: an unfinished copy; wait for it to end, or delete it")


def source_files(source: Path) -> list[Path]:
    """Every file that a file, prefix, glob or folder stands for, in a stable order.

    Raises:
        UsageError: There is none, or a member of a set is missing.
    """
    if is_zarr(source):
        return sorted(path for path in source.rglob("*") if path.is_file())
    paths = chain.from_iterable(pieces(source))
    return [file for path in paths for file in (source_files(path) if is_zarr(path) else [path])]


def find_sources(folder: Path) -> list[Path]:
    """The genotype sources directly in a folder, never sample sheets, manifests or notes.

    They are each sub-folder; each set of files, as the path of its calls, even while that or
    another member is missing; each file of genotypes; and each file that should be one, going by
    its ending, so that it fails with a reason.
    """
    listing = _listing(folder)
    folders = [p for p in listing if p.is_dir() and not is_zarr(p) and not names.is_clutter(p.name)]
    return sorted([*folders, *_among(listing, expected=False)], key=natural_order)


def _listing(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError as error:
        raise UsageError(f"{folder}: {error.strerror}; check the path") from error


def _matches(pattern: Path) -> list[Path]:
    """The folders that exist are taken as typed, even with brackets in their names."""
    base = next(parent for parent in pattern.parents if parent.is_dir())
    return list(base.glob(str(pattern.relative_to(base))))


def _among(paths: Iterable[Path], *, expected: bool) -> list[Path]:
    """The sources among some paths. Where genotypes are `expected`, so is unknown text."""
    sets: dict[Path, set[str]] = {}
    certain, doubtful = [], []
    for path in paths:
        if names.is_clutter(path.name):
            continue
        if path.is_dir():
            certain += [path] if is_zarr(path) else []
        elif main := set_of(path):
            sets.setdefault(split_ending(path)[0], set()).add(main)
        elif path.is_file():
            kind = _kind(path)
            if kind in GENOTYPE_KINDS and (kind != Kind.BUNDLE or _has_genotype_ending(path)):
                certain.append(path)
            elif _should_be_genotypes(path, kind, expected=expected):
                doubtful.append(path)
    for prefix, mains in sets.items():
        main = next(main for main in SETS if main in mains)
        certain.append(_member(prefix, main) or Path(f"{prefix}{main}"))
    # P1.csv beside P1.bed is that plate's sample table, whatever state it is in.
    taken = {source_name(path) for path in certain}
    doubtful = [
        p for p in doubtful if source_name(p) not in taken or split_ending(p)[1] in names.SINGLE
    ]
    return sorted([*certain, *doubtful], key=natural_order)


def _kind(path: Path) -> Kind:
    try:
        return detect(path)
    except InputError:
        return Kind.BINARY


def _has_genotype_ending(path: Path) -> bool:
    return path.suffix.lower() in (*names.SINGLE, *names.COMPRESSED, *names.TEXT)


def _should_be_genotypes(path: Path, kind: Kind, *, expected: bool) -> bool:
    if split_ending(path)[1] in names.SINGLE:
        return True
    if kind == Kind.TABLE or _NOTES.search(path.name) or not _has_genotype_ending(path):
        return False
    return expected or kind != Kind.TEXT or path.suffix.lower() in names.COMPRESSED


def _as_prefix(prefix: Path) -> list[Path]:
    """The set with this prefix, if any of it is there; a whole one before one that is not."""
    found = {
        main: [_member(prefix, ending) for ending in endings] for main, endings in SETS.items()
    }
    for wanted in (all, any):
        for main, members in found.items():
            if wanted(members):
                return [Path(f"{prefix}{main}")]
    return []


def _members(named: Path) -> tuple[Path, ...]:
    prefix, own = split_ending(named)
    members = []
    for ending in SETS[set_of(named) or ""]:
        member = named if ending == own and named.is_file() else _member(prefix, ending)
        if member is None:
            raise UsageError(
                f"{prefix}{ending}: no such file; check the path, and that the set is whole"
            )
        members.append(member)
    return tuple(members)


def _member(prefix: Path, ending: str) -> Path | None:
    spellings = (ending, ending.upper(), *(s for s, to in names.SYNONYMS.items() if to == ending))
    paths = (Path(f"{prefix}{s}{packed}") for packed in ("", *names.COMPRESSED) for s in spellings)
    return next((path for path in paths if path.is_file()), None)
