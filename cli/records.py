"""Commands on what a workspace holds: show, relatives, forget and verify."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from cli import terminal
from cli.options import AsJson, Workspace
from pipeline.workspace.layout import DEFAULT_WORKSPACE

if TYPE_CHECKING:
    from pipeline.workspace.forget import Forgotten

Sample = Annotated[str, typer.Argument(metavar="SAMPLE", show_default=False)]


def show(sample: Sample, workspace: Workspace = DEFAULT_WORKSPACE, as_json: AsJson = False) -> None:
    """Show one person's latest result, and how it differs from their earlier ones."""
    from cli.text.history import describe_history
    from cli.text.person import describe_person
    from pipeline.workspace.history import sample_history
    from pipeline.workspace.lookup import sample_result

    result = sample_result(workspace, sample)
    history = sample_history(workspace, sample)
    if as_json:
        terminal.print_json(vars(result) | {"history": vars(history)})
    else:
        terminal.say(*describe_person(result), *describe_history(history))


def relatives(
    sample: Sample,
    segments: Annotated[bool, typer.Option("--segments", help="List each segment too.")] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """List a person's relatives among everyone in the workspace and the panel."""
    from pipeline.tables import records
    from pipeline.workspace.relatives import sample_relatives

    found = sample_relatives(workspace, sample)
    if as_json:
        terminal.print_json(vars(found))
    elif found.relatives.empty:
        terminal.say(f"No relatives of {sample} have been found.")
    else:
        who = ["other_id", "other_plate", "other_source"]
        shared = ["relationship", "shared_cm", "segments", "longest_cm", "alternatives"]
        terminal.print_table(records(found.relatives), who + shared, decimals=0)
        if segments:
            terminal.say("")
            place = ["other_id", "chromosome", "start", "end", "cm", "ibd"]
            terminal.print_table(records(found.shared_segments), place, decimals=1)


def forget(
    sample: Sample, workspace: Workspace = DEFAULT_WORKSPACE, as_json: AsJson = False
) -> None:
    """Erase a person from the workspace, for good, and say what else still holds them."""
    from pipeline.workspace.forget import forget

    gone = forget(workspace, sample)
    if as_json:
        terminal.print_json(asdict(gone))
    else:
        _describe_erasure(sample, gone)
    if gone.faults:
        raise typer.Exit(1)


def _describe_erasure(sample: str, gone: "Forgotten") -> None:
    terminal.say(f"Erased {sample} from plates: {', '.join(gone.plates) or 'none'}")
    for heading, names in {
        "Results rewritten:": gone.batches,
        "Panels that still hold them; build these again without them:": gone.panels,
        "Panels that could not be opened; check these yourself:": gone.unchecked_panels,
        "Source files that still hold them, unless you have deleted these:": gone.source_files,
        "Samples with the same genome, which were not erased:": gone.duplicates,
        "Names that look like the ID, and were kept:": gone.kept_names,
        "Files that you added, which may hold them and were kept:": gone.added_files,
        "Shuffled plates that lost all calls; correct each from its source files:": gone.emptied,
        "NOT ERASED; mend these and run `pipeline forget` again:": gone.faults,
    }.items():
        if names:
            terminal.say(heading, *(f"  {name}" for name in names))


def verify(
    workspace: Workspace = DEFAULT_WORKSPACE,
    repair: Annotated[
        bool, typer.Option("--repair", help="First take in strays, and rebuild what is damaged.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the ledger, the stored plates and the results, against checksums and one another."""
    from pipeline.workspace.verify import verify_workspace

    if repair:
        from pipeline.workspace.repair import repair_workspace

        for step in repair_workspace(workspace):
            typer.echo(step, err=as_json)
    found = verify_workspace(workspace)
    if as_json:
        terminal.print_json(asdict(found))
    else:
        checked = f"Plates: {found.plates}. Batches: {found.batches}."
        terminal.say(*found.faults, f"{checked} Faults: {len(found.faults) or 'none'}.")
    if found.faults:
        raise typer.Exit(1)
