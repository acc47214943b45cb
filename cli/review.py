"""`pipeline review`: the manual queue."""

from pathlib import Path
from typing import Annotated

import typer

from cli import terminal
from cli.options import AsJson, Workspace
from cli.text.batch import command
from pipeline.workspace import review
from pipeline.workspace.layout import DEFAULT_WORKSPACE

app = typer.Typer(help="Decide on flagged samples and held plates.", no_args_is_help=True)

Sample = Annotated[str | None, typer.Option("--sample", metavar="ID", help="The sample.")]
Plate = Annotated[
    str | None, typer.Option("--plate", metavar="NAME", help="The held plate, or the sample's.")
]
Batch = Annotated[
    str | None,
    typer.Option("--batch", metavar="NAME", help="Its batch, if the name is in several."),
]
Reason = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why; kept in the ledger.")]


@app.command("list")
def list_queue(workspace: Workspace = DEFAULT_WORKSPACE, as_json: AsJson = False) -> None:
    """Show what waits for a decision."""
    terminal.print_rows(review.review_queue(workspace), as_json, "Nothing waits for a decision.")


@app.command()
def history(workspace: Workspace = DEFAULT_WORKSPACE, as_json: AsJson = False) -> None:
    """Show every decision, with its user, time and reason."""
    terminal.print_rows(review.review_history(workspace), as_json, "Nothing has been decided.")


def _add_decision(action: str, help_text: str) -> None:
    @app.command(action, help=help_text)
    def decide(
        reason: Reason,
        sample: Sample = None,
        plate: Plate = None,
        batch: Batch = None,
        workspace: Workspace = DEFAULT_WORKSPACE,
        as_json: AsJson = False,
    ) -> None:
        name = review.decide(workspace, action, reason, sample=sample, plate=plate, batch=batch)
        if as_json:
            subject = {"sample_id": sample, "plate": plate, "batch": name}
            terminal.print_json({"action": action, **subject, "reason": reason})
            return
        resume = command(Path(workspace).resolve(), "resume", name)
        terminal.say(f"Recorded. The results change at the next nightly run, or now with: {resume}")


_add_decision("clear", "Release a sample, or a plate but not its failed samples, for estimation.")
_add_decision("recollect", "Reject a sample or a held plate, and ask for new DNA.")
