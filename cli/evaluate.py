"""`pipeline evaluate`: how good the estimates, a panel and the array are."""

from pathlib import Path
from typing import Annotated

import typer

from cli.options import (
    AsJson,
    BatchName,
    Output,
    Painted,
    Scheduler,
    Workers,
    Workspace,
    cluster,
    file_option,
)
from cli.terminal import say, watching
from cli.text.evaluation import ROWS_PRINTED, present
from pipeline.workspace.layout import DEFAULT_WORKSPACE

app = typer.Typer(help="Measure estimates, panels and arrays.", no_args_is_help=True)


Batches = Annotated[
    list[str],
    typer.Argument(
        metavar="BATCH...", help="Names, or folders of results, on one panel.", show_default=False
    ),
]


@app.command()
def known(
    batches: Batches,
    truth: Annotated[
        Path, file_option("--truth", "sample_id, and each region's share or a label.")
    ],
    segments: Annotated[
        Path | None,
        file_option("--segments", "True segments. [default: NAME_segments.tsv beside the truth]"),
    ] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Score estimates, their ranges and painted segments against true ancestry."""
    from pipeline.evaluation.commands.people import evaluate_known

    result = evaluate_known(workspace, batches, truth, output, segments)
    present(vars(result), ["summary", "regions", "segments", "calibration"], as_json, output)


@app.command("leave-one-out")
def leave_one_out(
    panel: Annotated[Path, typer.Argument(metavar="PANEL", show_default=False)],
    painted: Painted = False,
    output: Output = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Show how much of their own region references get, and where the rest goes."""
    from pipeline.evaluation.commands.panels import evaluate_leave_one_out

    with watching() as progress:
        result = evaluate_leave_one_out(
            panel, output, cluster(scheduler, workers), progress, painted=painted
        )
    present(vars(result), ["summary", "regions"], as_json, output)


@app.command()
def pedigrees(
    batches: Batches,
    table: Annotated[Path, file_option("--pedigrees", "Ancestors and their birthplaces.")],
    workspace: Workspace = DEFAULT_WORKSPACE,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Score estimates against ancestors' birthplaces."""
    from pipeline.evaluation.commands.people import evaluate_pedigrees

    result = evaluate_pedigrees(workspace, batches, table, output)
    present(vars(result), ["summary", "regions"], as_json, output)


@app.command()
def relatives(
    batches: Batches,
    families: Annotated[
        Path | None,
        file_option("--families", "A .fam, or sample_id, father, mother. [default: relatives.tsv]"),
    ] = None,
    least_share: Annotated[
        float, typer.Option(metavar="SHARE", help="From this on, a region is present.")
    ] = 0.01,
    workspace: Workspace = DEFAULT_WORKSPACE,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Show how well relatives' estimates agree."""
    from pipeline.evaluation.commands.people import evaluate_relatives

    result = evaluate_relatives(workspace, batches, families, output, least_share)
    present(vars(result), ["summary", "inheritance"], as_json, output)


@app.command()
def replicates(
    duplicates: Annotated[
        bool, typer.Option("--duplicates", help="Also pair one genome's assays under two IDs.")
    ] = False,
    min_call_rate: Annotated[
        float, typer.Option(metavar="RATE", help="Below this, a SNP may be poor.")
    ] = 0.95,
    min_concordance: Annotated[
        float, typer.Option(metavar="RATE", help="Below this, a SNP may be poor.")
    ] = 0.99,
    workspace: Workspace = DEFAULT_WORKSPACE,
    output: Output = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Measure each SNP's call rate and concordance over a workspace."""
    from pipeline.evaluation.commands.replicates import evaluate_replicates

    with watching() as progress:
        result = evaluate_replicates(
            workspace,
            duplicates=duplicates,
            min_call_rate=min_call_rate,
            min_concordance=min_concordance,
            output=output,
            cluster=cluster(scheduler, workers),
            progress=progress,
        )
    # A row for each of an array's SNPs is too much to print, even as JSON.
    tables = {name: table for name, table in vars(result).items() if name != "snps"}
    if not as_json:
        pairs = len(result.pairs)
        say(f"Pairs of replicates: {pairs:,}" if pairs else "No sample has been assayed twice.", "")
        tables["poor_snps"] = result.poor_snps.nsmallest(ROWS_PRINTED, "call_rate")
    present(tables, ["summary", "estimates", "poor_snps"], as_json, output, decimals=5)
    if not as_json and len(result.poor_snps) > ROWS_PRINTED and not output:
        say("", f"--output lists all {len(result.poor_snps):,} poor SNPs.")


@app.command("batch-effect")
def batch_effect(
    batch: BatchName,
    people: Annotated[int, typer.Option(metavar="N", help="How many people to follow.")] = 8,
    run_sizes: Annotated[
        list[int] | None,
        typer.Option("--run-size", metavar="N", help="May be repeated. [default: 8, 32, 96]"),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For the choice of people.")] = 0,
    workspace: Workspace = DEFAULT_WORKSPACE,
    output: Output = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Show how far estimates move with their run-mates, under each method."""
    from pipeline.evaluation.batch_effect import RUN_SIZES
    from pipeline.evaluation.commands.batch_effect import evaluate_batch_effect

    with watching() as progress:
        result = evaluate_batch_effect(
            workspace,
            batch,
            people=people,
            run_sizes=run_sizes or RUN_SIZES,
            seed=seed,
            output=output,
            cluster=cluster(scheduler, workers),
            progress=progress,
        )
    present(vars(result), ["summary"], as_json, output, decimals=4)
