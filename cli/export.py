"""`pipeline export`: plates and results in other programs' formats."""

from pathlib import Path
from typing import Annotated

import typer

from cli import terminal
from cli.options import AsJson, BatchName, Scheduler, Workers, Workspace, cluster
from pipeline.workspace.layout import DEFAULT_WORKSPACE

app = typer.Typer(help="Write genotypes and results for other programs.", no_args_is_help=True)


GenotypeFile = Annotated[Path, typer.Argument(metavar="FILE.bed|.vcf|.vcf.gz", show_default=False)]


@app.command()
def genotypes(
    batch: BatchName,
    output: GenotypeFile,
    unrelated: Annotated[
        bool, typer.Option("--unrelated", help="Leave no pair of the third degree or closer.")
    ] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Write the genotypes and sexes of a batch's samples that passed, with its plates merged."""
    from pipeline.workspace.export import export_genotypes

    _show_files(export_genotypes(workspace, batch, output, unrelated=unrelated), as_json)


@app.command()
def plate(
    name: Annotated[str, typer.Argument(metavar="PLATE", show_default=False)],
    output: GenotypeFile,
    include_failed: Annotated[
        bool, typer.Option("--include-failed", help="Write every sample, whatever its status.")
    ] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Write the genotypes and sexes of a stored plate's samples that passed."""
    from pipeline.workspace.export import export_plate

    _show_files(export_plate(workspace, name, output, include_failed=include_failed), as_json)


@app.command()
def results(
    output: Annotated[Path, typer.Argument(metavar="FILE.tsv|.json|.parquet", show_default=False)],
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Only what has changed, or gone, from this time on."),
    ] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Write everyone's current result, a row a person."""
    from pipeline.workspace.export import export_results

    written = export_results(workspace, output, since)
    if as_json:
        terminal.print_json(vars(written))
    else:
        terminal.log.info(
            "People: %d. For what changes next: --since %s", written.people, written.as_of
        )
        terminal.say(str(output))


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


@app.command()
def phased(
    batch: BatchName,
    output: Annotated[Path, typer.Argument(metavar="FILE.vcf|.vcf.gz", show_default=False)],
    by_continent: Annotated[
        bool, typer.Option("--continents", help="Give each allele's continent, not its region.")
    ] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Write a painted batch as phased VCF, with each allele's ancestry in AN1 and AN2."""
    from pipeline.workspace.export_phased import export_phased

    with terminal.watching() as progress:
        files = export_phased(
            workspace,
            batch,
            output,
            by_continent=by_continent,
            cluster=cluster(scheduler, workers),
            progress=progress,
        )
    _show_files(files, as_json)


def _show_files(files: list[Path], as_json: bool) -> None:
    if as_json:
        terminal.print_json({"files": files})
    else:
        terminal.say(*map(str, files))
