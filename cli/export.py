"""`pipeline export`: plates and results in other programs' formats."""

from pathlib import Path
from typing import Annotated

import typer

from cli import terminal
from cli.options import AsJson, BatchName, Workspace
from pipeline.workspace.layout import DEFAULT_WORKSPACE

app = typer.Typer(help="Write plates as PLINK or VCF, and results as .Q.", no_args_is_help=True)


@app.command()
def plate(
    name: Annotated[str, typer.Argument(metavar="PLATE", show_default=False)],
    output: Annotated[Path, typer.Argument(metavar="FILE.bed|.vcf|.vcf.gz", show_default=False)],
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Write a stored plate's genotypes, in the format that the file's ending names."""
    from pipeline.workspace.export import export_plate

    _show_files(export_plate(workspace, name, output), as_json)


@app.command()
def ancestry(
    batch: BatchName,
    output: Annotated[Path, typer.Argument(metavar="FILE.Q", show_default=False)],
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Write a batch's estimates as ADMIXTURE would, with the names of the rows and columns."""
    from pipeline.workspace.export import export_ancestry

    _show_files(export_ancestry(workspace, batch, output), as_json)


def _show_files(files: list[Path], as_json: bool) -> None:
    if as_json:
        terminal.print_json({"files": files})
    else:
        terminal.say(*map(str, files))
