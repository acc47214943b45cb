"""One unattended round: finish what was left, process what is new, and tell someone."""

import json
import logging
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import date
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeFloat

from pipeline.batch.inbox import new_plates, scan_inbox, studies_changed
from pipeline.batch.settings import BatchSettings, LabSettings
from pipeline.batch.submit import resume_batch, submit_batch
from pipeline.errors import BusyError, PipelineError
from pipeline.execution.progress import Progress, unwatched
from pipeline.panel.panel import describe_panel
from pipeline.settings import InputPath
from pipeline.workspace.layout import Workspace, lock
from pipeline.workspace.ledger import open_ledger
from pipeline.workspace.review import review_queue
from pipeline.workspace.status import NIGHTLY_PREFIX, BatchStatus, list_batches

_Command = Annotated[
    list[str], BeforeValidator(lambda text: shlex.split(text) if isinstance(text, str) else text)
]


class NightlySettings(LabSettings):
    """`notify` is run in `notify_folder`, without a shell."""

    panel: InputPath
    inbox: InputPath
    manifest: InputPath | None = None
    settle_seconds: NonNegativeFloat = 10
    notify: _Command = Field(default_factory=list)
    notify_folder: InputPath = Field(default=Path(), validate_default=True)


log = logging.getLogger(__name__)

_NOTIFY_SECONDS = 300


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
        decided = ledger.review.outdated_batches()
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
        new, errors = new_plates(inbox.ready, ledger)
        night.errors += errors
        if not new and not studies_changed(settings.studies, ledger):
            return
        taken = {batch.name.lower() for batch in ledger.batches.all()}
    today = f"{NIGHTLY_PREFIX}{date.today()}"
    names = (f"{today}-{number}" if number > 1 else today for number in count(1))
    name = next(name for name in names if name not in taken)
    common = {key: getattr(settings, key) for key in LabSettings.model_fields}
    night.new_plates = [plate.name for plate in new]
    batch = BatchSettings(name=name, plates=new, **common)
    _attempt(partial(submit_batch, batch, progress), workspace, name, night)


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
