"""Commands that run batches: submit, resume and nightly."""

import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli import terminal
from cli.options import AsJson, BatchName, Scheduler, Workers, Workspace, WorkspaceOverride
from cli.text.batch import command, conclude, describe, show_status
from pipeline.errors import PipelineError, UsageError
from pipeline.workspace.layout import DEFAULT_WORKSPACE

if TYPE_CHECKING:
    from pipeline.batch.plan import Plan


def submit(
    file: Annotated[Path, typer.Argument(metavar="BATCH.YAML", show_default=False)],
    workspace: WorkspaceOverride = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    detach: Annotated[bool, typer.Option("--detach", help="Run in the background.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the settings, files and tables; run nothing.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a batch of plates and studies. Submitting it again does only what is left."""
    from pipeline.batch.settings import BatchSettings
    from pipeline.batch.submit import check_batch, enter_batch
    from pipeline.settings import load_settings

    try:
        settings = load_settings(file, BatchSettings).overridden(workspace, scheduler, workers)
    except UsageError as error:
        if _is_genotypes(file):
            raise UsageError(
                f"{file}: holds genotypes, and submit takes a batch's settings; for their "
                f"ancestry, run: {shlex.join(['pipeline', 'estimate', str(file)])}"
            ) from error
        raise
    if dry_run:
        _describe_plan(check_batch(settings), as_json)
    elif detach:
        enter_batch(settings)
        _resume_in_background(settings.workspace, settings.name, as_json)
    else:
        from pipeline.batch.submit import submit_batch

        with terminal.watching() as progress:
            status = submit_batch(settings, progress)
        conclude(status, as_json)


def _describe_plan(plan: "Plan", as_json: bool) -> None:
    from pipeline.batch.overlap import plate_overlaps

    if as_json:
        described = plan.model_dump(mode="json")
        for plate, overlap in zip(described["plates"], plate_overlaps(plan), strict=True):
            plate |= {"shared_snps": overlap.shared_snps, "warning": overlap.warning}
        terminal.print_json(described)
        return
    settings, panel = plan.settings, plan.panel
    on_panel = f" on panel {panel.name} {panel.version}" if panel else ""
    terminal.say(f"Batch {settings.name} would run{on_panel}, in {settings.workspace}:")
    for overlap in plate_overlaps(plan):
        shared = "would fail"
        if panel and overlap.shared_snps is not None:
            shared = f"shares {overlap.shared_snps:,} of the panel's {panel.snps:,} SNPs"
        terminal.say(
            f"  plate {overlap.plate.name}: {overlap.plate.genotypes or 'as stored'}",
            "    " + "; ".join(filter(None, (shared, overlap.warning))),
        )
    terminal.say(*(f"  study {study['study']}" for study in plan.studies))


def resume(
    batch: BatchName,
    workspace: Workspace = DEFAULT_WORKSPACE,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Finish a batch that stopped, or estimate the samples that have since been cleared."""
    from pipeline.batch.submit import batch_settings, resume_batch

    cluster = batch_settings(workspace, batch).cluster.overridden(scheduler, workers)
    with terminal.watching() as progress:
        status = resume_batch(workspace, batch, progress, cluster=cluster)
    conclude(status, as_json)


def nightly(
    file: Annotated[Path, typer.Argument(metavar="NIGHTLY.YAML", show_default=False)],
    workspace: WorkspaceOverride = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Process the inbox's new plates, and finish what earlier nights and reviews left."""
    from pipeline.batch.nightly import load_nightly, run_nightly

    settings = load_nightly(file).overridden(workspace, scheduler, workers)
    with terminal.watching() as progress:
        night = run_nightly(settings, progress)
    if as_json:
        terminal.print_json(night.summary())
    else:
        lines = [line for batch in night.batches for line in describe(batch)] or ["No new plates."]
        if night.awaiting_review:
            listing = command(settings.workspace.resolve(), "review", "list")
            lines.append(f"Waiting for a decision: {night.awaiting_review:,}. See {listing}")
        terminal.say(*lines, *night.notes)
    if not night.succeeded:
        raise typer.Exit(1)


def _is_genotypes(path: Path) -> bool:
    from pipeline.genotypes.formats.detect import holds_genotypes
    from pipeline.genotypes.sources import pieces

    try:
        return holds_genotypes(pieces(path)[0][0])
    except (PipelineError, OSError):
        return False


def _resume_in_background(workspace: Path, name: str, as_json: bool) -> None:
    """Return once another process has the batch, so that `status` and `cancel` find it."""
    from pipeline.workspace.status import batch_status

    # -P keeps the current folder off the import path.
    words = [sys.executable, "-P", "-m", "cli", "resume", name, "--workspace", str(workspace)]
    nowhere = subprocess.DEVNULL
    process = subprocess.Popen(
        words, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True
    )
    while process.poll() is None and batch_status(workspace, name).state != "running":
        time.sleep(0.05)
    status = batch_status(workspace, name)
    (show_status if status.state == "running" else conclude)(status, as_json)
