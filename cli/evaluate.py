"""`pipeline evaluate`: how good the estimates, a panel and the array are."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli.options import DEFAULT_WORKSPACE, AsJson, BatchName, Scheduler, Workers, Workspace
from cli.terminal import print_json, print_table, say, watching

if TYPE_CHECKING:
    from pipeline.workflows.clusters.settings import ClusterSettings

app = typer.Typer(help="Measure estimates, panels and arrays.", no_args_is_help=True)

_ROWS_PRINTED = 20

Batches = Annotated[
    list[str],
    typer.Argument(
        metavar="BATCH...", help="Names, or folders of results, on one panel.", show_default=False
    ),
]
Output = Annotated[
    Path | None,
    typer.Option("--output", metavar="DIR", help="Write every table, and report.html, here."),
]


def _file(name: str, purpose: str) -> Any:
    return typer.Option(name, metavar="FILE", help=purpose, show_default=False)


@app.command()
def known(
    batches: Batches,
    truth: Annotated[Path, _file("--truth", "sample_id, and each region's share or a label.")],
    workspace: Workspace = DEFAULT_WORKSPACE,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Score estimates and their ranges against true shares."""
    from pipeline.workflows.evaluate.people import evaluate_known

    result = evaluate_known(workspace, batches, truth, output)
    present(vars(result), ["summary", "regions"], as_json, output)


@app.command("leave-one-out")
def leave_one_out(
    panel: Annotated[Path, typer.Argument(metavar="PANEL", show_default=False)],
    output: Output = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Show how much of their own region references get, and where the rest goes."""
    from pipeline.workflows.evaluate.references import evaluate_leave_one_out

    with watching() as progress:
        result = evaluate_leave_one_out(panel, output, _cluster(scheduler, workers), progress)
    present(vars(result), ["summary", "regions"], as_json, output)


@app.command()
def pedigrees(
    batches: Batches,
    table: Annotated[Path, _file("--pedigrees", "Ancestors and their birthplaces.")],
    workspace: Workspace = DEFAULT_WORKSPACE,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Score estimates against ancestors' birthplaces."""
    from pipeline.workflows.evaluate.people import evaluate_pedigrees

    result = evaluate_pedigrees(workspace, batches, table, output)
    present(vars(result), ["summary", "regions"], as_json, output)


@app.command()
def relatives(
    batches: Batches,
    families: Annotated[
        Path | None,
        _file("--families", "A .fam, or sample_id, father, mother. [default: relatives.tsv]"),
    ] = None,
    least_share: Annotated[
        float, typer.Option(metavar="SHARE", help="From this on, a region is present.")
    ] = 0.01,
    workspace: Workspace = DEFAULT_WORKSPACE,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Show how well relatives' estimates agree."""
    from pipeline.workflows.evaluate.people import evaluate_relatives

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
    from pipeline.workflows.evaluate.replicates import evaluate_replicates

    with watching() as progress:
        result = evaluate_replicates(
            workspace,
            duplicates=duplicates,
            min_call_rate=min_call_rate,
            min_concordance=min_concordance,
            output=output,
            cluster=_cluster(scheduler, workers),
            progress=progress,
        )
    # A row for each of an array's SNPs is too much to print, even as JSON.
    tables = {name: table for name, table in vars(result).items() if name != "snps"}
    if not as_json:
        pairs = len(result.pairs)
        say(f"Pairs of replicates: {pairs:,}" if pairs else "No sample has been assayed twice.", "")
        tables["poor_snps"] = result.poor_snps.nsmallest(_ROWS_PRINTED, "call_rate")
    present(tables, ["summary", "estimates", "poor_snps"], as_json, output, decimals=5)
    if not as_json and len(result.poor_snps) > _ROWS_PRINTED and not output:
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
    from pipeline.workflows.evaluate.batch_effect import evaluate_batch_effect

    with watching() as progress:
        result = evaluate_batch_effect(
            workspace,
            batch,
            people=people,
            run_sizes=run_sizes or RUN_SIZES,
            seed=seed,
            output=output,
            cluster=_cluster(scheduler, workers),
            progress=progress,
        )
    present(vars(result), ["summary"], as_json, output, decimals=4)


def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", show_default=False)],
    new: Annotated[Path, typer.Argument(metavar="NEW", show_default=False)],
    mapping: Annotated[
        Path | None, _file("--mapping", "Columns old and new, for renamed regions.")
    ] = None,
    genotypes: Annotated[
        Path | None, _file("--genotypes", "The people. [default: the shared references]")
    ] = None,
    manifest: Annotated[Path | None, _file("--manifest", "For a Final Report.")] = None,
    truth: Annotated[Path | None, _file("--truth", "Their true shares, or labels.")] = None,
    output: Output = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Compare two panels on the same people."""
    from pipeline.workflows.evaluate.compare import compare_panels

    with watching() as progress:
        result = compare_panels(
            old,
            new,
            mapping=mapping,
            genotypes=genotypes,
            manifest=manifest,
            truth=truth,
            output=output,
            cluster=_cluster(scheduler, workers),
            progress=progress,
        )
    present(vars(result), ["summary", "regions"], as_json, output)


def present(
    tables: Mapping[str, Any],
    printed: list[str],
    as_json: bool,
    output: Path | None,
    decimals: int = 3,
) -> None:
    """Print all the tables as JSON, or else the `printed` ones and who was not counted."""
    if as_json:
        print_json(tables)
        return
    for number, table in enumerate(tables[name] for name in printed if len(tables[name])):
        say(*[""] * bool(number))
        print_table(table.to_dict("records"), decimals=decimals)
    if len(skipped := tables.get("skipped", ())):
        say("", f"Not counted: {len(skipped):,}")
        reasons = tables["skipped"].groupby("reason", sort=False)["sample_id"].agg(list)
        for reason, people in reasons.head(_ROWS_PRINTED).items():
            more = f", as for {len(people) - 1:,} more" if people[1:] else ""
            say(f"  {people[0]} {reason}{more}")
    if output:
        say("", f"The tables and report.html are in {output}")


def _cluster(scheduler: str | None, workers: int | None) -> "ClusterSettings":
    from pipeline.workflows.clusters.settings import ClusterSettings

    return ClusterSettings().overridden(scheduler, workers)
