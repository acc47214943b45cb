"""`pipeline review`: the manual queue."""

from pathlib import Path
from typing import Annotated

import typer

from cli import terminal
from cli.options import AsJson, Workspace
from cli.text.batch import command
from pipeline.codes import Action
from pipeline.workspace import review
from pipeline.workspace.layout import DEFAULT_WORKSPACE

app = typer.Typer(
    help="Decide on flagged samples, and on held or failed plates.", no_args_is_help=True
)

Samples = Annotated[
    list[str] | None, typer.Option("--sample", metavar="ID", help="A sample. May be repeated.")
]
Plates = Annotated[
    list[str] | None,
    typer.Option("--plate", metavar="NAME", help="A plate, or the samples'. May be repeated."),
]
Batch = Annotated[
    str | None,
    typer.Option("--batch", metavar="NAME", help="Its batch, if the name is in several."),
]
Reason = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why; kept in the ledger.")]


@app.command("list")
def list_queue(workspace: Workspace = DEFAULT_WORKSPACE, as_json: AsJson = False) -> None:
    """Show what waits for a decision, and the evidence."""
    if queue := review.review_queue(workspace):
        from pipeline.workspace.evidence import with_evidence

        queue = with_evidence(workspace, queue)
    terminal.print_rows(queue, as_json, "Nothing waits for a decision.")


@app.command()
def history(workspace: Workspace = DEFAULT_WORKSPACE, as_json: AsJson = False) -> None:
    """Show every decision, with its user, time and reason."""
    terminal.print_rows(review.review_history(workspace), as_json, "Nothing has been decided.")


def _add_decision(action: str, help_text: str) -> None:
    @app.command(action, help=help_text)
    def decide(
        reason: Reason,
        samples: Samples = None,
        plates: Plates = None,
        batch: Batch = None,
        workspace: Workspace = DEFAULT_WORKSPACE,
        as_json: AsJson = False,
    ) -> None:
        items = review.decide_all(workspace, action, reason, samples or [], plates or [], batch)
        if as_json:
            rows = [
                {"action": action, "sample_id": item.sample_id or None}
                | {"plate": item.plate, "batch": item.batch, "reason": reason}
                for item in items
            ]
            terminal.print_json(rows if len(rows) > 1 else rows[0])
            return
        names = ", ".join(item.sample_id or f"plate {item.plate}" for item in items)
        root, batches = Path(workspace).resolve(), review.outdated_batches(workspace)
        terminal.say(
            f"Recorded for {names}. The results change at the next nightly run, or now with:",
            *(f"  {command(root, 'resume', name)}" for name in batches),
        )


_add_decision(
    Action.CLEAR,
    "Release samples, or plates but not their failed samples, for estimation. "
    "A plate that failed is dismissed from the queue.",
)
_add_decision(
    Action.RECOLLECT, "Reject samples or plates, withdraw their results, and ask for new DNA."
)
