"""One unattended round: finish what was left, process what is new, and tell someone."""

import json
import logging
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import date
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeFloat

from pipeline.errors import BusyError, PipelineError, UsageError
from pipeline.panel.summary import describe_panel
from pipeline.settings import InputPath
from pipeline.workflows.batch.settings import BatchSettings, LabSettings, PlateSettings
from pipeline.workflows.batch.submit import resume_batch, submit_batch
from pipeline.workflows.inbox import scan_inbox
from pipeline.workflows.progress import Progress, unwatched
from pipeline.workflows.review import review_queue
from pipeline.workflows.status import NIGHTLY_PREFIX, BatchStatus, list_batches
from pipeline.workflows.storage.decisions import batches_awaiting_decisions
from pipeline.workflows.storage.inputs import InputFile, hash_files, plate_digest, plate_files
from pipeline.workflows.storage.ledger import Ledger, open_ledger
from pipeline.workflows.storage.locks import lock
from pipeline.workflows.storage.workspace import Workspace

log = logging.getLogger(__name__)

_NOTIFY_SECONDS = 300

_Command = Annotated[
    list[str], BeforeValidator(lambda text: shlex.split(text) if isinstance(text, str) else text)
]


class NightlySettings(LabSettings):
    """nightly.yaml. `notify` is run in `notify_folder`, without a shell."""

    panel: InputPath
    inbox: InputPath
    manifest: InputPath | None = None
    settle_seconds: NonNegativeFloat = 10
    notify: _Command = Field(default_factory=list)
    notify_folder: InputPath = Field(default=Path(), validate_default=True)


@dataclass
class Night:
    """What a round did. It names no sample, since it may be sent out of the lab.

    Attributes:
        batches: Those that it resumed or submitted.
        updated: The names of those that had finished, and only took in review decisions.
        new_plates: The names of the plates that it took from the inbox.
        waiting: Why each plate that it left for next time was not ready.
        unused: The inbox's tables and text files that belong to no plate.
        awaiting_review: How many samples and plates are in the manual queue.
        errors: What could not be done, besides the plates that a batch reports as failed.
    """

    batches: list[BatchStatus] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    new_plates: list[str] = field(default_factory=list)
    waiting: dict[str, str] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)
    awaiting_review: int = 0
    errors: list[str] = field(default_factory=list)

    @property
    def succeeded(self) -> bool:
        """A plate's failure counts on the night that it happened, and not again."""
        return not self.errors and all(
            batch.state == "done" or (batch.state == "partial" and batch.name in self.updated)
            for batch in self.batches
        )

    def summary(self) -> dict[str, Any]:
        return {"succeeded": self.succeeded} | asdict(self)


def run_nightly(settings: NightlySettings, progress: Progress = unwatched) -> Night:
    """Run one round. If another is under way in this workspace, leave the work to it."""
    night = Night()
    try:
        describe_panel(settings.panel)
        workspace = Workspace.create(settings.workspace, settings.workspace_group)
        with lock(workspace, "nightly", busy="another nightly run is at work here"):
            _finish_earlier(settings, workspace, night, progress)
            _process_inbox(settings, workspace, night, progress)
        night.awaiting_review = len(review_queue(workspace.root))
    except BusyError as error:
        log.info("Nothing to do: %s.", error)
        return night
    except Exception as error:
        night.errors.append(str(error))
        _notify(settings, night)
        raise
    _notify(settings, night)
    return night


def _finish_earlier(
    settings: NightlySettings, workspace: Workspace, night: Night, progress: Progress
) -> None:
    with open_ledger(workspace) as ledger:
        decided = batches_awaiting_decisions(ledger)
    for batch in list_batches(workspace.root):
        stopped = batch.state in ("interrupted", "failed") and batch.is_nightly
        if stopped or (batch.name in decided and batch.state not in ("running", "cancelled")):
            if batch.state in ("done", "partial"):
                night.updated.append(batch.name)
            resume = partial(resume_batch, workspace.root, batch.name, cluster=settings.cluster)
            _attempt(partial(resume, progress), workspace, batch.name, night)


def _process_inbox(
    settings: NightlySettings, workspace: Workspace, night: Night, progress: Progress
) -> None:
    inbox = scan_inbox(settings.inbox, settings.manifest, settings.settle_seconds)
    night.waiting = inbox.waiting
    night.unused = [path.name for path in inbox.unused if path != settings.studies]
    with open_ledger(workspace) as ledger:
        new = _new_plates(inbox.ready, ledger, night)
        if not new and not _studies_changed(settings.studies, ledger):
            return
        taken = set(ledger.column("SELECT lower(name) FROM batches"))
    today = f"{NIGHTLY_PREFIX}{date.today()}"
    names = (f"{today}-{number}" if number > 1 else today for number in count(1))
    name = next(name for name in names if name not in taken)
    common = {key: getattr(settings, key) for key in LabSettings.model_fields}
    night.new_plates = [plate.name for plate in new]
    batch = BatchSettings(name=name, plates=new, **common)
    _attempt(partial(submit_batch, batch, progress), workspace, name, night)


def _new_plates(plates: list[PlateSettings], ledger: Ledger, night: Night) -> list[PlateSettings]:
    """The plates whose genotypes, or whose sheet, no batch has had.

    A plate that failed stays failed until it is corrected or renamed, or the manifest changes.
    """
    stored = """
        SELECT 1 FROM submissions JOIN plates USING (digest)
        WHERE digest = ? AND ? IN ('', sheet_digest)
    """
    tried = "SELECT 1 FROM submissions WHERE digest = ? AND sheet_digest = ? AND name = ?"
    manifests = _earlier_manifests(ledger)
    new: dict[str, PlateSettings] = {}
    # Of two copies of a plate, the one with a sheet is taken.
    for plate in sorted(plates, key=lambda plate: plate.samples is None):
        assert plate.genotypes
        try:
            files = hash_files(plate_files(plate.genotypes, plate.manifest), ledger)
            sheet = plate.samples and hash_files([plate.samples], ledger)[plate.samples].sha256
        except UsageError as error:
            night.errors.append(f"plate {plate.name}: {error}")
            continue
        digest = plate_digest(plate.genotypes, list(files.values()))
        # A manifest is part of a plate's digest, but another manifest makes no plate new.
        own = [file for path, file in files.items() if path != plate.manifest]
        earlier = (plate_digest(plate.genotypes, [*own, *manifest]) for manifest in manifests)
        if not ledger.run(tried, digest, sheet or "", plate.name) and not any(
            ledger.run(stored, known, sheet or "") for known in chain([digest], earlier)
        ):
            new.setdefault(digest, plate)
    return [plate for plate in plates if plate in new.values()]


def _earlier_manifests(ledger: Ledger) -> list[list[InputFile]]:
    """What plates have been read with: no manifest, or any of these."""
    query = """
        SELECT DISTINCT json_extract(value, '$.files[#-1].path'),
            json_extract(value, '$.files[#-1].sha256')
        FROM batches, json_each(plan, '$.plates')
        WHERE json_extract(value, '$.manifest') = json_extract(value, '$.files[#-1].path')
    """
    found = map(dict.values, ledger.run(query))
    return [[], *([InputFile(Path(path), "", sha256)] for path, sha256 in found)]


def _studies_changed(studies: Path | None, ledger: Ledger) -> bool:
    query = "SELECT 1 FROM batches WHERE json_extract(plan, '$.studies_file.sha256') = ?"
    return bool(studies and not ledger.run(query, hash_files([studies], ledger)[studies].sha256))


def _attempt(run: Callable[[], BatchStatus], workspace: Workspace, name: str, night: Night) -> None:
    """One batch's failure must not cost the others their night."""
    try:
        night.batches.append(run())
    except Exception as error:
        expected = isinstance(error, PipelineError | OSError)
        log.error("batch %s: %s", name, error, exc_info=not expected)
        night.errors.append(f"batch {name}: {error}")
        night.batches += [batch for batch in list_batches(workspace.root) if batch.name == name]


def _notify(settings: NightlySettings, night: Night) -> None:
    if not settings.notify:
        return
    try:
        subprocess.run(
            settings.notify,
            input=json.dumps(night.summary(), default=str).encode() + b"\n",
            stdout=2,  # Our own standard output is for results.
            cwd=settings.notify_folder,
            timeout=_NOTIFY_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        night.errors.append(f"notify: {error}")
