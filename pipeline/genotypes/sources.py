"""From what a user names (a file, a prefix, a glob or a folder) to the files to read."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from pipeline.errors import InputError, UsageError
from pipeline.files import CHECKSUM_ALGORITHMS, LISTING, file_digest
from pipeline.genotypes.formats import names
from pipeline.genotypes.formats.detect import Other, detect
from pipeline.genotypes.formats.download import DOWNLOAD
from pipeline.genotypes.formats.names import (
    SETS,
    is_zarr,
    natural_order,
    set_of,
    source_name,
    split_ending,
)
from pipeline.genotypes.formats.reader import Format, Piece
from pipeline.genotypes.formats.vcf import VCF, lists_only_sites
from pipeline.tables import SPREADSHEET_ENDINGS

_CHECKSUMS = r"md5(sums?)?|sha\d+(sums?)?|checksums?"
_NOTES = re.compile(
    rf"(?i)(^|[^a-z])(read_?me|notes?|{_CHECKSUMS}|manifest|map|sheet|samples)([^a-z]|$)"
)
_CHECKSUM_FILE = re.compile(rf"(?i)(^|[._-])({_CHECKSUMS})(\.txt)?$")
_CHECKSUM_LINE = re.compile(r"(?m)^([0-9a-fA-F]{32,128}) [ *]?(.+?)\r?$")
# A sub-folder that holds one of these is our own: a workspace, a panel or results.
_OUR_MARKS = ("ledger.sqlite", LISTING)
# A sample sheet has a few thousand rows at most. A larger table may be some vendor's calls.
_LARGEST_SHEET = 2**19
_SERVER_ARCHIVE = re.compile(r"chr_(\w+)\.zip")


def pieces(source: Path) -> list[Piece]:
    """What a source is made of, in natural order: single files, Zarr stores, and sets of files.

    Raises:
        UsageError: There is nothing, a set lacks a member, or a file has yet to arrive.
    """
    if is_zarr(source):
        return [(source,)]
    if source.is_file() and not set_of(source):
        found = [source]
    elif source.is_dir():
        _require_whole(source, paths := list(_walk(source)))
        found = _among(paths, {source}) or _as_prefix(source)
    elif re.search(r"[*?[]", str(source)) and not source.exists():
        matches = matching_paths(source)
        below = [path for folder in filter(_is_searched, matches) for path in _walk(folder)]
        refuse_unfinished(below)
        found = _as_prefix(source) or _among([*matches, *below], {path.parent for path in matches})
    else:
        found = _as_prefix(source) or ([source] if set_of(source) else [])
    if not found:
        problem = "holds no genotype files" if source.is_dir() else "no such file"
        raise UsageError(f"{source}: {problem}; check the path")
    whole = [_members(path) if set_of(path) and not path.is_dir() else (path,) for path in found]
    _require_finished(source, set(chain.from_iterable(whole)))
    return whole


def refuse_unfinished(paths: Iterable[Path]) -> None:
    """Raise a UsageError if any of a delivery's files has the name of an unfinished copy."""
    for path in sorted(paths):
        if (finished := names.finished_name(path)) and not names.is_clutter(finished.name):
            raise UsageError(f"{path}: an unfinished copy; wait for it to end, or delete it")


def source_files(source: Path) -> list[Path]:
    """Every file that a file, prefix, glob or folder stands for, in a stable order.

    Raises:
        UsageError: There is none, a member of a set is missing, or a file has yet to arrive.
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
    return sorted([*folders, *_among(listing, {folder}, expected=False)], key=natural_order)


def count_strays(source: Path, found: Sequence[Piece]) -> int:
    """How many things in a folder of kits might be someone's, but were not among those `found`."""
    read = set(chain.from_iterable(found))
    homes = {path.parent for path in read} - {source}

    def is_stray(path: Path) -> bool:
        if path in read or path.name.startswith((".", "~")) or _NOTES.search(path.name):
            return False
        if path.is_dir():
            return not any(path.iterdir())
        if path.parent in homes and names.is_clutter(path.name):  # A kit's own paperwork.
            return False
        return _kind(path) != Other.TABLE or path.stat().st_size > _LARGEST_SHEET

    return sum(map(is_stray, _walk(source))) if source.is_dir() else 0


def _listing(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError as error:
        raise UsageError(f"{folder}: {error.strerror}; check the path") from error


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Everything in a folder and its sub-folders. A link back to one `above` is not followed."""
    above = (*above, folder.resolve())
    for path in _listing(folder):
        yield path
        if _is_searched(path) and path.resolve() not in above:
            yield from _walk(path, above)


def _is_searched(path: Path) -> bool:
    if not path.is_dir() or is_zarr(path) or names.is_clutter(path.name):
        return False
    return not any((path / mark).exists() for mark in _OUR_MARKS)


def matching_paths(pattern: Path) -> list[Path]:
    """Expand wildcards. Folders that exist are taken as typed, even with brackets in them."""
    base = next(parent for parent in pattern.parents if parent.is_dir())
    return list(base.glob(str(pattern.relative_to(base))))


def _require_whole(folder: Path, paths: Sequence[Path]) -> None:
    """Refuse a folder with a copy in progress, or with an index or checksum of a missing file."""
    refuse_unfinished(paths)
    present = {source_name(path) for path in paths if _is_data(path)}
    for path in paths:
        promised = [path.with_suffix("")] if path.suffix in (".tbi", ".csi") else []
        for file in (*promised, *_checksums_in(path)):
            if _is_data(file) and source_name(file) not in present:
                raise UsageError(
                    f"{folder}: lacks {file.name}, going by {path.name}; finish the copy, or "
                    f"remove {path.name} if that file is not wanted"
                )


def require_listed_checksums(files: Iterable[Path]) -> None:
    """Compare files of calls with any checksums that were delivered in their folders.

    Raises:
        InputError: One differs, so it was cut or damaged on its way.
    """
    data = set(filter(_is_data, files))
    for listing in sorted(p for folder in {f.parent for f in data} for p in folder.glob("*")):
        for name, expected in _checksums_in(listing).items():
            file, algorithm = listing.parent / name, CHECKSUM_ALGORITHMS.get(len(expected))
            if file in data and algorithm and file_digest(file, algorithm) != expected:
                raise InputError(
                    f"{file}: does not have the checksum that {listing.name} gives it; copy it "
                    f"again, or remove {listing.name} if it was changed on purpose"
                )


def _checksums_in(path: Path) -> dict[Path, str]:
    """What a file such as `md5sum` writes says of each file. Any other file says nothing."""
    if not (_CHECKSUM_FILE.search(path.name) and path.is_file()):
        return {}
    lines = _CHECKSUM_LINE.findall(path.read_text(errors="replace"))
    return {Path(name): checksum.lower() for checksum, name in lines}


def _is_data(path: Path) -> bool:
    ending = split_ending(path)[1]
    return (ending in names.SINGLE or ending in SETS) and not names.is_companion(path.name)


def _require_finished(source: Path, files: set[Path]) -> None:
    """Refuse a copy in progress of one of the files, or of one that a glob will match."""
    for folder in {file.parent for file in files}:
        refuse_unfinished(
            path
            for path in folder.glob("*")
            if (finished := names.finished_name(path))
            and (finished in files or (not source.exists() and finished.match(source.name)))
        )


def _among(paths: Iterable[Path], tops: set[Path], *, expected: bool = True) -> list[Path]:
    """The sources among some paths. Where genotypes are `expected`, so is unknown text.

    In folders below the `tops` they are expected only if there are downloads, or nothing else.
    """
    sets: dict[Path, set[str]] = {}
    certain: dict[Path, Format | Other | None] = {}
    doubtful = []
    for path in paths:
        if names.is_clutter(path.name) or names.is_companion(path.name):
            continue
        if path.is_dir():
            certain |= {path: None} if is_zarr(path) else {}
        elif set_of(path):
            prefix, ending = split_ending(path)
            sets.setdefault(prefix, set()).add(ending)
        elif path.is_file() or not path.exists():  # A broken link must not be overlooked.
            kind = _kind(path)
            if isinstance(kind, Format) or (kind == Other.BUNDLE and _has_genotype_ending(path)):
                certain[path] = kind
            elif _should_be_genotypes(path, kind, expected=expected):
                doubtful.append(path)
    for prefix, endings in sets.items():
        mains = [main for main in SETS if main in endings]
        main = (mains or [main for main in SETS if endings & set(SETS[main])])[0]
        # A lone .map or .fam in a sub-folder is documentation.
        if mains or prefix.parent in tops or len(endings) > 1:
            certain[_member(prefix, main) or Path(f"{prefix}{main}")] = None
    if certain and DOWNLOAD not in certain.values():
        doubtful = [path for path in doubtful if path.parent in tops or _is_data(path)]
    # P1.csv beside P1.bed is that plate's sample table, whatever state it is in.
    taken = {path.with_name(source_name(path)) for path in certain}
    doubtful = [p for p in doubtful if p.with_name(source_name(p)) not in taken or _is_data(p)]
    wanted = [path for path, kind in certain.items() if not _is_spare(path, kind)]
    return sorted([*(wanted or certain), *doubtful], key=natural_order)


def _is_spare(path: Path, kind: Format | Other | None) -> bool:
    """Whether this is a VCF without samples, or an imputation server's archive once unpacked."""
    if found := _SERVER_ARCHIVE.fullmatch(path.name):
        return any(path.parent.rglob(f"chr{found[1]}.*dose.vcf*"))
    return kind is VCF and lists_only_sites(path)


def _kind(path: Path) -> Format | Other:
    try:
        return detect(path)
    except InputError:
        return Other.BINARY


def _has_genotype_ending(path: Path) -> bool:
    return path.suffix.lower() in (*names.SINGLE, *names.COMPRESSED, *names.TEXT, ".tar")


def _should_be_genotypes(path: Path, kind: Other, *, expected: bool) -> bool:
    ending = path.suffix.lower()
    if _is_data(path) or ending in names.UNSUPPORTED:
        return True
    if kind == Other.TABLE or _NOTES.search(path.name):
        return False
    if kind == Other.CALLS or ending in SPREADSHEET_ENDINGS:
        return expected and kind in (Other.CALLS, Other.BINARY)
    unknown = expected or kind != Other.TEXT or ending in names.COMPRESSED
    return unknown and _has_genotype_ending(path)


def _as_prefix(prefix: Path) -> list[Path]:
    """The set with this prefix, if any of it is there; one with its calls before one without."""
    found = {
        main: [_member(prefix, ending) for ending in endings] for main, endings in SETS.items()
    }
    for wanted in (all, lambda members: members[0], any):
        for main, members in found.items():
            if wanted(members):
                return [Path(f"{prefix}{main}")]
    return []


def _members(named: Path) -> Piece:
    prefix, own = split_ending(named)
    holding = [
        main for main, endings in SETS.items() if {own, names.STAND_INS.get(own)} & {*endings}
    ]
    holding.sort(key=lambda main: own not in SETS[main])
    members = []
    for ending in SETS[next((main for main in holding if _member(prefix, main)), holding[0])]:
        member = named if ending == own and named.is_file() else _member(prefix, ending)
        member = member or _member(prefix, names.STAND_INS.get(ending, ending))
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
