"""Commands on what a workspace holds: show, forget and verify."""

from dataclasses import asdict
from typing import Annotated

import typer

from cli import terminal
from cli.options import AsJson, Workspace
from pipeline.workspace.layout import DEFAULT_WORKSPACE

Sample = Annotated[str, typer.Argument(metavar="SAMPLE", show_default=False)]


def show(sample: Sample, workspace: Workspace = DEFAULT_WORKSPACE, as_json: AsJson = False) -> None:
    """Show one person's latest result."""
    from cli.text.person import describe_person
    from pipeline.workspace.lookup import sample_result

    result = sample_result(workspace, sample)
    if as_json:
        terminal.print_json(vars(result))
    else:
        terminal.say(*describe_person(result))


def forget(
    sample: Sample, workspace: Workspace = DEFAULT_WORKSPACE, as_json: AsJson = False
) -> None:
    """Erase a person from the workspace, for good, and say what else still holds them."""
    from pipeline.workspace.forget import forget

    gone = forget(workspace, sample)
    if as_json:
        terminal.print_json(asdict(gone))
        return
    terminal.say(f"Erased {sample} from plates: {', '.join(gone.plates)}")
    for heading, names in {
        "Results rewritten:": gone.batches,
        "Panels that still hold them; build these again without them:": gone.panels,
        "Source files that still hold them, unless you have deleted these:": gone.source_files,
        "Samples with the same genome, which were not erased:": gone.duplicates,
        "Names that look like the ID, and were kept:": gone.kept_names,
    }.items():
        if names:
            terminal.say(heading, *(f"  {name}" for name in names))


def verify(workspace: Workspace = DEFAULT_WORKSPACE, as_json: AsJson = False) -> None:
    """Check the ledger, and every stored plate and result against its checksums."""
    from pipeline.workspace.verify import verify_workspace

    found = verify_workspace(workspace)
    if as_json:
        terminal.print_json(asdict(found))
    else:
        checked = f"Plates: {found.plates}. Batches: {found.batches}."
        terminal.say(*found.faults, f"{checked} Faults: {len(found.faults) or 'none'}.")
    if found.faults:
        raise typer.Exit(1)
