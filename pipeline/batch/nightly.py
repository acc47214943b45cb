"""One unattended round: finish what was left, process what is new, and tell someone."""

import json
import logging
import shlex
import subprocess
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field
from datetime import date
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat

from pipeline.batch.inbox import (
    awaiting_sheets,
    new_plates,
    scan_inbox,
    studies_changed,
    without_sheets,
)
from pipeline.batch.settings import BatchSettings, LabSettings
from pipeline.batch.submit import resume_batch, submit_batch
from pipeline.codes import BatchState, Kind, PlateStatus
from pipeline.errors import BusyError, PipelineError
from pipeline.execution.progress import Progress, unwatched
from pipeline.panel.builtin import BUILT_IN_PANEL
from pipeline.panel.panel import describe_panel
from pipeline.settings import AnyCase, InputPath, Settings, load_settings, salvage_settings
from pipeline.workspace.layout import Workspace, lock
from pipeline.workspace.ledger import open_ledger
from pipeline.workspace.redaction import mask_forgotten
from pipeline.workspace.review import review_queue
from pipeline.workspace.status import NIGHTLY_PREFIX, BatchStatus, list_batches


def _words(command: Any) -> Any:
    if isinstance(command, list) and {} in command:  # YAML reads a bare {subject} as a mapping.
        raise ValueError('put "{subject}" in quotes')
    return shlex.split(command) if isinstance(command, str) else command


class NotifySettings(Settings):
    """The command that reports on a round.

    Attributes:
        notify: Run in `notify_folder`, without a shell. `{subject}` stands for `Night.subject`.
        notify_input: Whether it reads `Night.summary` or `Night.text` from standard input.
    """

    notify: Annotated[list[str], BeforeValidator(_words)] = Field(default_factory=list)
    notify_input: Annotated[Literal["json", "text"], AnyCase] = "json"
    notify_folder: InputPath = Field(default=Path(), validate_default=True)


class NightlySettings(LabSettings, NotifySettings):
    """nightly.yaml.

    Attributes:
        require_sheet: Whether a plate waits for its sample sheet. By default, if most have one.
    """

    panel: InputPath = BUILT_IN_PANEL
    inbox: InputPath
    manifest: InputPath | None = None
    settle_seconds: NonNegativeFloat = 10
    require_sheet: bool | None = None


log = logging.getLogger(__name__)

_NOTIFY_SECONDS = 300
_NO_SHEET = (
    "its sample sheet has not arrived; if it has none, submit it with a batch.yaml, or set "
    "`require_sheet: false`"
)
_UNUSED = "it holds no genotypes that can be read; if it is a sample sheet, name it as its plate"


@dataclass
class Night:
    """What a round did. It may be sent out of the lab, so it has nobody's results.

    Attributes:
        batches: Those that it resumed or submitted.
        updated: The names of those that had finished, and only took in review decisions.
        new_plates: The names of the plates that it took from the inbox.
        waiting: Why each plate that it left for next time was not ready.
        unused: The inbox's tables and text files that belong to no plate.
        awaiting_review: How many samples and plates are in the manual queue.
        errors: What could not be done, besides the plates that a batch reports as failed.
        failed_plates: Why each plate failed, on any night, until it is mended or dismissed.
        busy: Whether it left the work to an earlier round that has not ended.
    """

    batches: list[BatchStatus] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    new_plates: list[str] = field(default_factory=list)
    waiting: dict[str, str] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)
    awaiting_review: int = 0
    errors: list[str] = field(default_factory=list)
    failed_plates: dict[str, str] = field(default_factory=dict)
    busy: bool = False

    @property
    def succeeded(self) -> bool:
        """A plate's failure counts on the night that it happened, and not again."""
        return not self.errors and all(
            batch.state == BatchState.DONE
            or (batch.state == BatchState.PARTIAL and batch.name in self.updated)
            for batch in self.batches
        )

    @property
    def subject(self) -> str:
        """One line of our own words and numbers, which is safe within any command."""
        samples = sum((Counter(b.samples) for b in self.batches), Counter[str]())
        counts = {
            "new plate{}": len(self.new_plates),
            "sample{} estimated": samples["estimated"],
            "sample{} missing": sum(len(batch.missing) for batch in self.batches),
            "failed plate{}": len(self.failed_plates),
            "plate{} not ready": len(self.waiting),
            "decision{} needed": self.awaiting_review,
        }
        news = [f"{n} {what.format('s' * (n > 1))}" for what, n in counts.items() if n]
        if self.busy:
            return "Nightly run skipped: an earlier one is still at work"
        if not self.succeeded:
            return f"Nightly run FAILED: {', '.join(news) or 'see the errors'}"
        return f"Nightly run: {', '.join(news) or 'nothing new'}"

    @property
    def notes(self) -> list[str]:
        """What needs someone's attention, a line each."""
        lines = [f"Plate {name} failed: {why}" for name, why in self.failed_plates.items()]
        lines += [f"Left plate {name} for next time: {why}" for name, why in self.waiting.items()]
        lines += [f"Did not use {name}: {_UNUSED}" for name in self.unused]
        return lines + [f"Error: {error}" for error in self.errors]

    @property
    def text(self) -> str:
        """The summary, for a person to read."""
        lines = [self.subject, ""]
        for batch in self.batches:
            lines.append(f"Batch {batch.name}: {batch.state}")
            for label, counts in ("Samples", batch.samples), ("Plates", batch.plates):
                if counted := ", ".join(f"{n:,} {status}" for status, n in counts.items() if n):
                    lines.append(f"  {label}: {counted}")
            if batch.left_out:
                lines.append(f"  Left out: {batch.left_out:,}, for a forgotten ID")
            if batch.missing:
                lines.append(f"  Missing: {len(batch.missing):,}, who are named in missing.tsv")
            lines += [f"  Error: {line}" for line in batch.message.splitlines()]
            lines += [f"  Report: {batch.results / 'report.html'}"] if batch.results else []
        lines += self.notes
        if self.awaiting_review:
            lines.append("`pipeline review list` shows what needs a decision.")
        # A line break in a file's name must not start a line: `mail` may obey one with a ~.
        return "\n".join(" ".join(line.splitlines()) for line in lines).strip()

    def mask_forgotten(self, tombstones: Collection[str]) -> None:
        """Take forgotten IDs out of the names of plates and files."""
        mask = partial(mask_forgotten, tombstones=tombstones)
        for texts in (self.new_plates, self.unused, self.errors):
            texts[:] = map(mask, texts)
        self.waiting = {mask(name): mask(why) for name, why in self.waiting.items()}
        self.failed_plates = {mask(name): mask(why) for name, why in self.failed_plates.items()}

    def summary(self) -> dict[str, Any]:
        words = {"succeeded": self.succeeded, "subject": self.subject, "text": self.text}
        # A notice may leave the lab, so it counts people and does not name them.
        batches = [asdict(batch) | {"missing": len(batch.missing)} for batch in self.batches]
        return words | asdict(self) | {"batches": batches}


def load_nightly(path: Path) -> NightlySettings:
    """Read nightly.yaml. A mistake in it is sent to its `notify`, if that much can be read."""
    try:
        return load_settings(path, NightlySettings)
    except Exception as error:
        _notify(salvage_settings(path, NotifySettings), Night(errors=[str(error)]))
        raise


def run_nightly(settings: NightlySettings, progress: Progress = unwatched) -> Night:
    """Run one round, and `notify` however it ends. If another is under way, leave it the work."""
    night, tombstones = Night(), frozenset[str]()
    try:
        describe_panel(settings.panel)
        workspace = Workspace.create(settings.workspace, settings.workspace_group)
        with open_ledger(workspace) as ledger:
            tombstones = ledger.erasure.tombstones()
        with lock(workspace, "nightly", busy="another nightly run is at work here"):
            try:
                _finish_earlier(settings, workspace, night, progress)
                _process_inbox(settings, workspace, night, progress)
            finally:
                _read_queue(workspace, night)
    except BusyError as error:
        log.info("Nothing to do: %s.", error)
        night.busy = True
    except KeyboardInterrupt:  # As at a job's time limit.
        night.errors.append("the run was interrupted; the next one resumes it")
        raise
    except Exception as error:
        night.errors.append(str(error) or repr(error))
        raise
    finally:
        night.mask_forgotten(tombstones)
        _notify(settings, night)
    return night


def _read_queue(workspace: Workspace, night: Night) -> None:
    queue = review_queue(workspace.root)
    night.awaiting_review = len(queue)
    night.failed_plates = {
        item["plate"]: item["note"]
        for item in queue
        if (item["kind"], item["status"]) == (Kind.PLATE, PlateStatus.FAILED)
    }


def _finish_earlier(
    settings: NightlySettings, workspace: Workspace, night: Night, progress: Progress
) -> None:
    with open_ledger(workspace) as ledger:
        decided = ledger.review.outdated_batches()
    for batch in list_batches(workspace.root):
        stopped = batch.state in (BatchState.INTERRUPTED, BatchState.FAILED) and batch.is_nightly
        idle = batch.state not in (BatchState.RUNNING, BatchState.CANCELLED)
        if stopped or (batch.name in decided and idle):
            if batch.state in (BatchState.DONE, BatchState.PARTIAL):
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
        if settings.require_sheet is None:
            unlisted = awaiting_sheets(new, inbox.unused, workspace, ledger)
        else:
            unlisted = without_sheets(new) if settings.require_sheet else []
        night.waiting |= {plate.name: _NO_SHEET for plate in unlisted}
        new = [plate for plate in new if plate not in unlisted]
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


def _notify(settings: NotifySettings, night: Night) -> None:
    if not settings.notify:
        return
    as_text = settings.notify_input == "text"
    message = night.text if as_text else json.dumps(night.summary(), default=str)
    try:
        subprocess.run(
            [word.replace("{subject}", night.subject) for word in settings.notify],
            input=f"{message}\n".encode(errors="replace"),
            stdout=2,  # Our own standard output is for results.
            cwd=settings.notify_folder,
            timeout=_NOTIFY_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        log.warning("notify: %s", error)
        night.errors.append(f"notify: {error}")
