"""`pipeline simulate`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from cli import terminal
from cli.options import AsJson
from pipeline.simulation.scenario import Scenario


def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the files.")],
    snps: Annotated[int, typer.Option(help="SNPs on the plates' array.")] = Scenario.snps,
    panel_snps: Annotated[
        int | None,
        typer.Option(help="SNPs that the references have.", show_default="two thirds, to 100,000"),
    ] = Scenario.panel_snps,
    regions: Annotated[int, typer.Option(help="Source populations.")] = Scenario.regions,
    references: Annotated[
        int, typer.Option(help="Candidates for the panel.")
    ] = Scenario.references,
    plates: Annotated[int, typer.Option(help="Plates of customers.")] = Scenario.plates,
    plate_size: Annotated[int, typer.Option(help="Wells on each plate.")] = Scenario.plate_size,
    ancient: Annotated[
        int, typer.Option(help="Ancient samples, on a further plate with their blanks; 0 for none.")
    ] = Scenario.ancient,
    seed: Annotated[int, typer.Option(help="The same seed gives the same files.")] = Scenario.seed,
    faults: Annotated[
        bool, typer.Option(help="Plant faults among the plates and the references.")
    ] = Scenario.faults,
    as_json: AsJson = False,
) -> None:
    """Simulate references, plates and a study, with their YAML files and the truth."""
    from pipeline.simulation import files as workflow

    scenario = Scenario(
        snps, panel_snps, regions, references, plates, plate_size, ancient, seed, faults
    )
    written = workflow.simulate(folder, scenario)
    if as_json:
        terminal.print_json(vars(written))
        return
    terminal.say(
        f"The true ancestry is in {written.truth}. To estimate it, run:",
        f"  pipeline panel build {shlex.quote(str(written.panel))}",
        f"  pipeline submit {shlex.quote(str(written.batch))}",
    )
