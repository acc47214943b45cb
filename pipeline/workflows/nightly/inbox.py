"""Finding the plates in an inbox that have finished arriving, and their sample sheets."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from pipeline.errors import PipelineError, UsageError
from pipeline.genotypes.formats.names import is_clutter, source_name
from pipeline.genotypes.sources import find_sources, source_files
from pipeline.tables import SPREADSHEET_ENDINGS
from pipeline.workflows.batch.settings import PlateSettings
from pipeline.workflows.storage.inputs import signature

_TABLE_ENDINGS = (".csv", ".tsv", ".txt", *SPREADSHEET_ENDINGS)
_KIND_OF_FILE = re.compile(r"[\W_]*(final[\W_]?report|sample[\W_]?sheet|samples|sheet)[\W_]*")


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
    """A plate is ready once none of its files is open for writing or has changed for a while.

    If any changed more recently than `settle_seconds` ago, this waits out the rest and looks again.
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
    sightings, faults = {}, {}
    for source in sources:
        name = source_name(source) if uses[source_name(source)] == 1 else source.name
        try:
            own = sheets[_plate_key(source_name(source))] or _sheets_inside(source)
            if len(own) > 1:
                raise UsageError(f"{own[0].name} or {own[1].name} could be its sheet; keep one")
            files = [path.resolve() for path in (*source_files(source), *own)]
            sheet = own[0] if own else None
            plate = PlateSettings(name=name, genotypes=source, manifest=manifest, samples=sheet)
            changed = max(path.stat().st_ctime for path in files)
            sightings[name] = plate, {path: signature(path) for path in files}, changed
        except (PipelineError, OSError) as error:
            faults[name] = str(error)
    keys = {_plate_key(source_name(source)) for source in sources}
    return sightings, faults, [path for key in sheets if key not in keys for path in sheets[key]]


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
