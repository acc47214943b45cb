"""Commands that watch and stop batches: status, logs and cancel."""

import time
from dataclasses import asdict
from typing import Annotated

import typer

from cli import terminal
from cli.options import AsJson, BatchName, Workspace
from cli.text.batch import conclude, counted, show_status, stage
from pipeline.workspace.layout import DEFAULT_WORKSPACE
from pipeline.workspace.status import (
    BatchStatus,
    batch_log,
    batch_status,
    cancel_batch,
    list_batches,
)

_REFRESH_SECONDS = 0.5


def status(
    batch: Annotated[str | None, typer.Argument(metavar="[BATCH]", show_default=False)] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    watch: Annotated[bool, typer.Option("--watch", help="Follow until none is running.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show where one batch stands, or list them all."""

    def look() -> list[BatchStatus]:
        return [batch_status(workspace, batch)] if batch else list_batches(workspace)

    if watch:
        with terminal.watching() as progress:
            while running := [found for found in look() if found.state == "running"]:
                for found in running:
                    if found.stage:
                        progress(f"{found.name} {found.stage}", found.tasks_done, found.tasks)
                time.sleep(_REFRESH_SECONDS)
    if batch:
        (conclude if watch else show_status)(look()[0], as_json)
    elif as_json:
        terminal.print_json([asdict(found) for found in look()])
    else:
        terminal.print_table(map(_row, look()))


def logs(
    batch: BatchName,
    workspace: Workspace = DEFAULT_WORKSPACE,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on while it runs.")] = False,
) -> None:
    """Print a batch's log."""
    for line in batch_log(workspace, batch, follow=follow):
        terminal.say(line)


def cancel(
    batch: BatchName, workspace: Workspace = DEFAULT_WORKSPACE, as_json: AsJson = False
) -> None:
    """Stop a running batch. What it has finished is kept for `resume`."""
    show_status(cancel_batch(workspace, batch), as_json)


def _row(found: BatchStatus) -> dict[str, str]:
    return {
        "batch": found.name,
        "state": found.state,
        "submitted": found.submitted,
        "stage": stage(found),
        "samples": counted(
            found.samples | {"left out": found.left_out, "missing": len(found.missing)}
        ),
        "plates": counted(found.plates),
        "dashboard": found.dashboard,
    }
