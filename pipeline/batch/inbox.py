"""The plates in an inbox that have finished arriving and are new, with their sample sheets."""

import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import psutil

from pipeline.batch.plan import new_downloads
from pipeline.batch.settings import PlateSettings
from pipeline.errors import PipelineError, UsageError
from pipeline.genotypes.formats.names import finished_name, is_clutter, source_name
from pipeline.genotypes.read import listed_samples
from pipeline.genotypes.sources import find_sources, refuse_unfinished, source_files
from pipeline.tables import SPREADSHEET_ENDINGS
from pipeline.workspace.inputs import (
    InputFile,
    hash_files,
    is_download,
    plate_digest,
    plate_files,
    signature,
)
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import Ledger
from pipeline.workspace.plates import holds_downloads
from pipeline.workspace.sample_sheet import relabelled_digest
from pipeline.workspace.status import NIGHTLY_PREFIX

_TABLE_ENDINGS = (".csv", ".tsv", ".txt", *SPREADSHEET_ENDINGS)
_KIND_OF_FILE = re.compile(r"[\W_]*(final[\W_]?report|sample[\W_]?sheet|samples|sheet)[\W_]*")
# Some copiers set a file's length first, and fill it later. In a PLINK file of 96 samples, this
# many zeros would be 2,700 SNPs in a row at which everyone has two copies of the first allele.
_UNFILLED_BYTES = 2**16
# A lab's habit with sheets is judged on 20 plates, sought among 500 that may mostly be downloads.
_RECENT_PLATES, _RECENT_SUBMISSIONS = 20, 500


@dataclass(frozen=True)
class Inbox:
    """The plates that are `ready`, and why each of the others is `waiting`, by name.

    Attributes:
        unused: Tables and text files that are neither a plate nor any plate's sheet.
    """

    ready: list[PlateSettings]
    waiting: dict[str, str]
    unused: list[Path]


def scan_inbox(folder: Path, manifest: Path | None, settle_seconds: float) -> Inbox:
    """Sort an inbox's plates into those that have finished arriving and the rest.

    A plate waits while any of its files is missing, has a temporary name, is unfilled, is open for
    writing, or changes. If any changed more recently than `settle_seconds` ago, this waits out the
    rest and looks again.
    """
    if not folder.is_dir():
        raise UsageError(f"{folder}: no such folder; check `inbox`")
    first = _look(folder, manifest)[0]
    newest = max((changed for _, _, changed in first.values()), default=0)
    time.sleep(min(max(newest + settle_seconds - time.time(), 0), settle_seconds))
    second, waiting, unused = _look(folder, manifest)
    being_written = _open_for_writing()
    ready = []
    for name, (plate, signatures, _) in second.items():
        if first.get(name) != second[name] or being_written & signatures.keys():
            waiting[name] = "still being copied"
        else:
            ready.append(plate)
    return Inbox(ready, waiting, unused)


type _Sighting = tuple[PlateSettings, dict[Path, str], float]


def _look(
    folder: Path, manifest: Path | None
) -> tuple[dict[str, _Sighting], dict[str, str], list[Path]]:
    """Whole plates with their files' signatures and last change; the rest's faults; odd tables."""
    sources = find_sources(folder)
    sheets = defaultdict(list)
    for path in _tables(folder, [*sources, manifest]):
        sheets[_plate_key(path.stem)].append(path)
    uses = Counter(map(source_name, sources))
    arriving = _unfinished(folder)
    sightings, faults = {}, {}
    for source in sources:
        name = source_name(source) if uses[source_name(source)] == 1 else source.name
        try:
            refuse_unfinished(arriving.get(_plate_key(source_name(source)), ()))
            own = sheets[_plate_key(source_name(source))] or _sheets_inside(source)
            if len(own) > 1:
                raise UsageError(f"{own[0].name} or {own[1].name} could be its sheet; keep one")
            files = [path.resolve() for path in (*source_files(source), *own)]
            if unfilled := next(filter(_is_unfilled, files), None):
                raise UsageError(f"{unfilled.name} ends in zeros, like a stalled copy; recopy it")
            sheet = own[0] if own else None
            plate = PlateSettings(
                name=name, genotypes=source, manifest=manifest, samples=sheet, only_new=True
            )
            changed = max(path.stat().st_ctime for path in files)
            sightings[name] = plate, {path: signature(path) for path in files}, changed
        except (PipelineError, OSError) as error:
            faults[name] = str(error)
    keys = {_plate_key(source_name(source)) for source in sources}
    for key in arriving.keys() - keys:
        faults[arriving[key][0].name] = "still being copied"
    return sightings, faults, [path for key in sheets if key not in keys for path in sheets[key]]


def _unfinished(folder: Path) -> dict[str, list[Path]]:
    """A folder's unfinished copies, by the key of the plate that each will belong to."""
    copies = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if final := finished_name(path):
            is_table = final.suffix.lower() in _TABLE_ENDINGS
            copies[_plate_key(final.stem if is_table else source_name(final))].append(path)
    return copies


def _is_unfilled(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _UNFILLED_BYTES, 0))
        return file.read(_UNFILLED_BYTES) == bytes(_UNFILLED_BYTES)


def _tables(folder: Path, taken: Iterable[Path | None]) -> list[Path]:
    return [
        path
        for path in sorted(set(folder.iterdir()).difference(taken))
        if path.suffix.lower() in _TABLE_ENDINGS and not is_clutter(path.stem)
    ]


def _sheets_inside(source: Path) -> list[Path]:
    """A delivery's folder may hold its sheet: called one, or named as the folder or its files."""
    if not source.is_dir():
        return []
    files = source_files(source)
    keys = {"", *(_plate_key(source_name(path)) for path in (source, *files))}
    tables = _tables(source, files)
    return [p for p in tables if _plate_key(p.stem) in keys or "sheet" in p.stem.casefold()]


def _plate_key(name: str) -> str:
    """What `P7_FinalReport`, `p7.samples` and `SampleSheet_P7` have in common."""
    return _KIND_OF_FILE.sub("", name.casefold())


def _open_for_writing() -> set[Path]:
    """Files that this machine's processes are writing, as far as we may see them."""
    paths = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            paths |= {Path(f.path) for f in process.open_files() if getattr(f, "mode", "r") != "r"}
    return paths


def new_plates(
    plates: list[PlateSettings], ledger: Ledger
) -> tuple[list[PlateSettings], list[str]]:
    """The plates whose genotypes or sheet no batch has had, and an error for each unreadable one.

    A plate that failed stays failed until it is corrected or renamed, or the manifest changes.
    Of a folder of downloads, only the new ones count.
    """
    # What plates have been read with: no manifest, or any of these.
    manifests = [
        [],
        *([InputFile(Path(p), "", sha256)] for p, sha256 in ledger.batches.manifests()),
    ]
    new: dict[str, PlateSettings] = {}
    errors = []
    # Of two copies of a plate, the one with a sheet is taken.
    for plate in sorted(plates, key=lambda plate: plate.samples is None):
        assert plate.genotypes
        try:
            files = hash_files(plate_files(plate.genotypes, plate.manifest), ledger)
            sheet = plate.samples and hash_files([plate.samples], ledger)[plate.samples].sha256
        except UsageError as error:
            errors.append(f"plate {plate.name}: {error}")
            continue
        if (downloads := new_downloads(plate, list(files.values()), ledger)) is not None:
            files = {file.path: file for file in downloads}
        if not files:
            continue
        digest = plate_digest(plate.genotypes, list(files.values()))
        # A manifest is part of a plate's digest, but another manifest makes no plate new.
        own = [file for path, file in files.items() if path != plate.manifest]
        earlier = (plate_digest(plate.genotypes, [*own, *manifest]) for manifest in manifests)
        labelled = partial(relabelled_digest, sheet=plate.samples, genotypes=plate.genotypes)
        digests, sheet = list(map(labelled, dict.fromkeys([digest, *earlier]))), sheet or ""
        digest = digests[0]
        seen = ledger.plates.was_submitted(plate.name, digest, sheet) or any(
            ledger.plates.was_read(known, sheet) for known in digests
        )
        # To undo a correction to the sheet is a change too.
        last = ledger.plates.last_sheet(plate.name, digests, NIGHTLY_PREFIX)
        if not seen or (sheet and last not in (None, sheet)):
            new.setdefault(digest, plate)
    return [plate for plate in plates if plate in new.values()], errors


def awaiting_sheets(
    new: Sequence[PlateSettings], unused: Sequence[Path], workspace: Workspace, ledger: Ledger
) -> list[PlateSettings]:
    """The `new` plates that lack a sheet, in a lab where more plates come with one than without.

    The sheets that have come tonight count, even if they are `unused`. A plate whose file has sexes
    can be checked without a sheet, so it takes one more to make it wait.
    """
    earlier = ledger.plates.newest_sheets(NIGHTLY_PREFIX, _RECENT_SUBMISSIONS)
    tonight = sum("sheet" in path.stem.casefold() for path in unused)
    tonight += sum(bool(plate.samples) and not _is_downloads(plate) for plate in new)
    if not (tonight or any(had for _, had in earlier)):
        return []
    plates = (had for digest, had in earlier if not holds_downloads(workspace, digest))
    lead = tonight + sum(1 if had else -1 for had in islice(plates, _RECENT_PLATES))
    return [plate for plate in without_sheets(new) if lead > _has_sexes(plate)]


def without_sheets(plates: Sequence[PlateSettings]) -> list[PlateSettings]:
    """The plates that have no sheet. Downloads need none, since they never shared a plate."""
    return [plate for plate in plates if not (plate.samples or _is_downloads(plate))]


def _is_downloads(plate: PlateSettings) -> bool:
    assert plate.genotypes
    return any(map(is_download, source_files(plate.genotypes)))


def _has_sexes(plate: PlateSettings) -> bool:
    assert plate.genotypes
    with suppress(PipelineError):
        listed = listed_samples(plate.genotypes)
        return listed is not None and bool((listed["sex"] != "").mean() > 0.5)
    return False


def studies_changed(studies: Path | None, ledger: Ledger) -> bool:
    """Whether the table differs from the last night's or, before the first, from every batch's."""
    if not studies:
        return False
    checksums = ledger.batches.studies_checksums
    known = checksums(NIGHTLY_PREFIX)[:1] or checksums()
    return hash_files([studies], ledger)[studies].sha256 not in known
