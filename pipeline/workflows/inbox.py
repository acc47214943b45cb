"""Finding the plates in an inbox that have finished arriving, and their sample sheets."""

import re
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from pipeline.errors import PipelineError, UsageError
from pipeline.genotypes.read import find_sources, source_files, source_name
from pipeline.tables import SPREADSHEET_ENDINGS
from pipeline.workflows.batch.settings import PlateSettings
from pipeline.workflows.inputs import signature

_TABLE_ENDINGS = (".csv", ".tsv", ".txt", *SPREADSHEET_ENDINGS)
_KIND_OF_FILE = re.compile(r"[\W_]*(final[\W_]?report|sample[\W_]?sheet|samples|sheet)[\W_]*")


@dataclass(frozen=True)
class Inbox:
    """The plates that are `ready`, and why each of the others is `waiting`, by name."""

    ready: list[PlateSettings]
    waiting: dict[str, str]


def scan_inbox(folder: Path, manifest: Path | None, settle_seconds: float) -> Inbox:
    """A plate is ready once none of its files is open for writing or has changed for a while.

    If any changed more recently than `settle_seconds` ago, this waits out the rest and looks again.
    """
    if not folder.is_dir():
        raise UsageError(f"{folder}: no such folder; check `inbox`")
    first = _look(folder, manifest)[0]
    newest = max((changed for _, _, changed in first.values()), default=0)
    time.sleep(min(max(newest + settle_seconds - time.time(), 0), settle_seconds))
    second, waiting = _look(folder, manifest)
    being_written = _open_for_writing()
    ready = []
    for name, (plate, signatures, _) in second.items():
        if first.get(name) != second[name] or being_written & signatures.keys():
            waiting[name] = "still being copied"
        else:
            ready.append(plate)
    return Inbox(ready, waiting)


type _Sighting = tuple[PlateSettings, dict[Path, str], float]


def _look(folder: Path, manifest: Path | None) -> tuple[dict[str, _Sighting], dict[str, str]]:
    """Each whole plate with its files' signatures and last change, and the faults of the rest."""
    sources = find_sources(folder)
    sheets = defaultdict(list)
    for path in sorted(set(folder.iterdir()) - {*sources, manifest}):
        if path.suffix.lower() in _TABLE_ENDINGS:
            sheets[_plate_key(path.stem)].append(path)
    uses = Counter(map(source_name, sources))
    sightings, faults = {}, {}
    for source in sources:
        name = source_name(source) if uses[source_name(source)] == 1 else source.name
        own = sheets[_plate_key(source_name(source))]
        try:
            if len(own) > 1:
                raise UsageError(f"{own[0].name} or {own[1].name} could be its sheet; keep one")
            files = [path.resolve() for path in (*source_files(source), *own)]
            sheet = own[0] if own else None
            plate = PlateSettings(name=name, genotypes=source, manifest=manifest, samples=sheet)
            changed = max(path.stat().st_ctime for path in files)
            sightings[name] = plate, {path: signature(path) for path in files}, changed
        except (PipelineError, OSError) as error:
            faults[name] = str(error)
    return sightings, faults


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
