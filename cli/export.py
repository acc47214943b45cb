"""`pipeline export`: plates and results in other programs' formats."""

from pathlib import Path
from typing import Annotated

import typer

from cli import terminal
from cli.options import DEFAULT_WORKSPACE, BatchName, Workspace

app = typer.Typer(help="Write plates as PLINK or VCF, and results as .Q.", no_args_is_help=True)


@app.command()
def plate(
    name: Annotated[str, typer.Argument(metavar="PLATE", show_default=False)],
    output: Annotated[Path, typer.Argument(metavar="FILE.bed|.vcf|.vcf.gz", show_default=False)],
    workspace: Workspace = DEFAULT_WORKSPACE,
) -> None:
    """Write a stored plate's genotypes, in the format that the file's ending names."""
    from pipeline.workflows.export import export_plate

    terminal.say(*map(str, export_plate(workspace, name, output)))


@app.command()
def ancestry(
    batch: BatchName,
    output: Annotated[Path, typer.Argument(metavar="FILE.Q", show_default=False)],
    workspace: Workspace = DEFAULT_WORKSPACE,
) -> None:
    """Write a batch's estimates as ADMIXTURE would, with the names of the rows and columns."""
    from pipeline.workflows.export import export_ancestry

    terminal.say(*map(str, export_ancestry(workspace, batch, output)))
