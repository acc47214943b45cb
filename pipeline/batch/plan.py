"""A batch's plan (its settings, with every input found and hashed) and its running context."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from pipeline.authenticity.studies import read_studies
from pipeline.batch.settings import BatchSettings, PlateSettings
from pipeline.errors import InputError, PipelineError, UsageError
from pipeline.execution.stages import Stages
from pipeline.files import digest
from pipeline.genotypes.formats.names import person_names, set_of, source_name
from pipeline.genotypes.read import read_genotypes
from pipeline.panel.loaded import PanelHandle
from pipeline.panel.panel import PanelSummary, describe_panel
from pipeline.workspace.inputs import (
    InputFile,
    hash_files,
    is_download,
    names_people,
    plate_digest,
    plate_files,
)
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import Ledger
from pipeline.workspace.ledger.plates import FORGOTTEN, not_stored
from pipeline.workspace.redaction import mask_forgotten, tombstone
from pipeline.workspace.sample_sheet import describe_samples, relabelled_digest

_STATED = ("reported_sex", "role", "study")


@dataclass(frozen=True)
class PlannedPlate:
    """A plate with its content pinned down. `files` is empty for one that is already stored.

    Attributes:
        forgotten: If it was named after forgotten people and holds nobody else, their number.
            Its name and paths are then not kept, and it is not read.
        relabelled: It is stored under the IDs that its sheet gives to the file's names.
        only_new: Its `files` are the new downloads of a folder that has others.
    """

    name: str
    digest: str
    genotypes: Path | None
    manifest: Path | None
    files: tuple[InputFile, ...]
    sheet: InputFile | None
    forgotten: int = 0
    relabelled: bool = False
    only_new: bool = False
    hashcheck: bool = True

    @property
    def sheet_digest(self) -> str:
        return self.sheet.sha256 if self.sheet else ""


class Plan(BaseModel, frozen=True, defer_build=True):
    """A batch as the ledger keeps it. Once its plates are stored, it needs no input file."""

    settings: BatchSettings
    panel: PanelSummary | None
    plates: list[PlannedPlate]
    studies: list[dict[str, Any]]
    studies_file: InputFile | None

    @property
    def method_digest(self) -> str:
        """Covers whatever affects the results, apart from the plates' content."""
        settings = self.settings.model_dump(include={"estimate", "qc", "authenticity"})
        names = sorted(plate.name for plate in self.plates if FORGOTTEN not in plate.name)
        return digest(settings, self.panel and self.panel.checksum, self.studies, names)

    @property
    def input_bytes(self) -> int:
        return sum(file.size for plate in self.plates for file in plate.files)

    @property
    def shared_paths(self) -> list[Path]:
        """What workers must see, besides the workspace."""
        sources = {plate.files[0].path.parent for plate in self.plates if plate.files}
        panel = [self.settings.panel] if self.settings.panel and self.plates else []
        return [*panel, *sorted(filter(Path.exists, sources))]


def make_plan(settings: BatchSettings, ledger: Ledger | None) -> Plan:
    """Find and hash every input. `ledger` is None if the workspace does not exist yet."""
    panel = describe_panel(settings.panel) if settings.panel else None
    studies = read_studies(settings.studies).to_dict("records") if settings.studies else []
    sources = [
        plate_files(plate.genotypes, plate.manifest) if plate.genotypes else []
        for plate in settings.plates
    ]
    tables = filter(None, (settings.studies, *(plate.samples for plate in settings.plates)))
    hashed = hash_files((*tables, *(path for paths in sources for path in paths)), ledger)
    forgotten = ledger.erasure.tombstones() if ledger else frozenset()

    def planned(plate: PlateSettings, paths: list[Path]) -> list[PlannedPlate]:
        files = tuple(hashed[path] for path in paths)
        sheet = hashed[plate.samples] if plate.samples else None
        if not plate.genotypes:
            if not ledger:
                raise not_stored(plate.name)
            found = ledger.plates.matching(plate.name).items()
            for _, content in found:
                renames = relabelled_digest(content, plate.samples, None) != content
                if sheet and renames and not ledger.plates.was_read(content, sheet.sha256):
                    raise UsageError(
                        f"{sheet.path} renames samples; name the plate's `genotypes` too"
                    )
            return [PlannedPlate(name, content, None, None, (), sheet) for name, content in found]
        new = new_downloads(plate, files, ledger, settings.name) if ledger else None
        files = new or files
        content = plate_digest(plate.genotypes, files)
        if forgotten and (people := _count_if_all_forgotten(plate, forgotten)):
            return [
                PlannedPlate(f"{FORGOTTEN} {content[:8]})", content, None, None, (), None, people)
            ]
        if forgotten and names_people(plate.genotypes, files):
            files = tuple(f for f in files if not _named_after_forgotten(f.path, plate, forgotten))
        labelled = relabelled_digest(content, plate.samples, plate.genotypes)
        source = plate.genotypes, plate.manifest, files, sheet
        relabelled = labelled != content
        return [
            PlannedPlate(
                plate.name,
                labelled,
                *source,
                relabelled=relabelled,
                only_new=bool(new),
                hashcheck=plate.hashcheck,
            )
        ]

    plates: dict[str, PlannedPlate] = {}
    entries = {entry.name: entry for entry in settings.plates}
    for entry, paths in zip(settings.plates, sources, strict=True):
        for plate in planned(entry, paths):
            if plate.forgotten:
                entries[entry.name] = PlateSettings(name=plate.name)
            # A plate's own entry comes before a pattern that also finds it.
            if plate.name == entry.name or plate.name not in plates:
                plates[plate.name] = plate
    return Plan(
        settings=settings.model_copy(update={"plates": list(entries.values())}),
        panel=panel,
        plates=list(plates.values()),
        studies=studies,
        studies_file=hashed[settings.studies] if settings.studies else None,
    )


def new_downloads(
    plate: PlateSettings, files: Sequence[InputFile], ledger: Ledger, batch: str = ""
) -> tuple[InputFile, ...] | None:
    """Of an `only_new` folder's `files`, those that no batch before `batch` has had.

    A download whose row of the sheet has been corrected is new again, and a forgotten person's
    never is. None means that this is no folder of downloads that has been read before.
    """
    if not (plate.only_new and plate.genotypes and plate.genotypes.is_dir()):
        return None
    files = [file for file in files if file.path != plate.manifest]
    read, forgotten = ledger.plates.files_read(batch), ledger.erasure.tombstones()
    ids = person_names(plate.genotypes, [file.path for file in files])
    known = {file: ids[file.path] for file in files if (file.path.name, file.sha256) in read}
    if not known or not is_download(next(iter(known)).path):
        return None
    corrected = set()
    with suppress(InputError):  # The plate will fail on it.
        if plate.samples:
            listed = pd.DataFrame({"sample_id": list(known.values()), "sex": ""})
            for row in describe_samples(listed, plate.samples, partial=True).itertuples():
                had = [r for r in ledger.samples.with_id(row.sample_id) if r.batch != batch][-1:]
                if any(getattr(r, c) != getattr(row, c) for r in had for c in _STATED):
                    corrected.add(row.sample_id)
    return tuple(
        file
        for file in files
        if (file not in known or known[file] in corrected)
        and not _named_after_forgotten(file.path, plate, forgotten)
    )


def _count_if_all_forgotten(plate: PlateSettings, tombstones: Collection[str]) -> int:
    """`PlannedPlate.forgotten`. Only a plate with a forgotten ID in its name or path is opened."""
    assert plate.genotypes
    names = plate.name, source_name(plate.genotypes), plate.genotypes.parent.name
    if all(mask_forgotten(name, tombstones) == name for name in names):
        return 0
    try:
        ids = (
            read_genotypes(plate.genotypes, plate.manifest, hashcheck=plate.hashcheck)
            .samples["sample_id"]
            .tolist()
        )
    except PipelineError:  # A damaged download still bears its owner's name.
        ids = [source_name(plate.genotypes)] if plate.genotypes.is_file() else []
        ids = [] if set_of(plate.genotypes) else ids
    return len(ids) if all(tombstone(name) in tombstones for name in ids) else 0


def _named_after_forgotten(path: Path, plate: PlateSettings, tombstones: Collection[str]) -> bool:
    """Whether one of a plate's per-person files, or the sub-folder that it is in, is."""
    assert plate.genotypes
    inside = path.is_relative_to(plate.genotypes)
    folders = path.relative_to(plate.genotypes).parent.parts if inside else ()
    return any(tombstone(name) in tombstones for name in (source_name(path), *folders))


@dataclass(frozen=True)
class Batch:
    """A running batch. It stays in the submitting process; tasks get paths and slices.

    Attributes:
        flag_duplicates: Whether one genome under two IDs, or two under one, needs a decision.
        operator_page: Whether to draw report.html.
    """

    id: int
    plan: Plan
    workspace: Workspace
    ledger: Ledger
    stages: Stages
    flag_duplicates: bool = True
    operator_page: bool = True

    @property
    def name(self) -> str:
        return self.plan.settings.name

    @property
    def work(self) -> Path:
        return self.workspace.work / self.name

    @property
    def panel(self) -> PanelHandle:
        """Only a batch with plates is sure to have one."""
        assert self.plan.settings.panel
        assert self.plan.panel
        return PanelHandle(self.plan.settings.panel, self.plan.panel.checksum)
