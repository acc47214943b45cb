"""`pipeline simulate`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from cli import terminal
from cli.options import AsJson


def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the files.")],
    snps: Annotated[int, typer.Option(help="SNPs on the plates' array.")] = 30_000,
    panel_snps: Annotated[
        int | None,
        typer.Option(help="SNPs that the references have.", show_default="two thirds, to 100,000"),
    ] = None,
    regions: Annotated[int, typer.Option(help="Source populations.")] = 10,
    references: Annotated[int, typer.Option(help="Candidates for the panel.")] = 600,
    plates: Annotated[int, typer.Option(help="Plates of customers.")] = 3,
    plate_size: Annotated[int, typer.Option(help="Wells on each plate.")] = 96,
    ancient: Annotated[
        int, typer.Option(help="Ancient samples, on a further plate with their blanks; 0 for none.")
    ] = 12,
    seed: Annotated[int, typer.Option(help="The same seed gives the same files.")] = 0,
    faults: Annotated[
        bool, typer.Option(help="Plant faults among the plates and the references.")
    ] = True,
    as_json: AsJson = False,
) -> None:
    """Simulate references, plates and a study, with their YAML files and the truth."""
    from pipeline.simulation.scenario import Scenario, simulate

    scenario = Scenario(
        snps, panel_snps, regions, references, plates, plate_size, ancient, seed, faults
    )
    written = simulate(folder, scenario)
    if as_json:
        terminal.print_json(vars(written))
        return
    terminal.say(
        f"The true ancestry is in {written.truth}. To estimate it, run:",
        f"  pipeline panel build {shlex.quote(str(written.panel))}",
        f"  pipeline submit {shlex.quote(str(written.batch))}",
    )
