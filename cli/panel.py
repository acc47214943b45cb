"""`pipeline panel`: reference panels."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cli.options import AsJson, Output, Painted, Scheduler, Workers, cluster, file_option
from cli.terminal import print_json, print_table, say, watching
from cli.text.evaluation import present
from pipeline.panel.builtin import BUILT_IN_PANEL

app = typer.Typer(help="Build and inspect reference panels.", no_args_is_help=True)


@app.command()
def build(
    settings_file: Annotated[Path, typer.Argument(metavar="PANEL.YAML")],
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Build a reference panel from labelled genotypes, and refine it; or from allele counts."""
    from pipeline.panel.settings import PanelSettings
    from pipeline.settings import load_settings

    settings = load_settings(settings_file, PanelSettings)
    chosen = settings.cluster.overridden(scheduler, workers)

    from pipeline.panel.build import build_panel

    with watching() as progress:
        build_panel(settings.model_copy(update={"cluster": chosen}), progress)
    show(settings.output, as_json)


@app.command()
def show(
    panel: Annotated[
        Path, typer.Argument(metavar="PANEL", show_default="the built-in panel")
    ] = BUILT_IN_PANEL,
    as_json: AsJson = False,
) -> None:
    """Show a panel's regions, what each step of its build removed, and advice on its regions."""
    from pipeline.panel.panel import describe_panel
    from pipeline.panel.record import read_record

    summary, record = describe_panel(panel), read_record(panel)
    if as_json:
        tables = {"by_region": record.regions, "steps": record.steps, "advice": record.advice}
        print_json({**asdict(summary), "path": panel, **tables})
        return
    people = f"{summary.references:,} references"
    if not summary.references:
        people = f"the allele counts of {record.regions['references'].sum():,} people"
    say(
        f"Panel {summary.name} {summary.version}: {people} in "
        f"{summary.regions} regions, {summary.snps:,} SNPs",
        f"Genome build: {summary.build or 'unknown'}. Genetic map: {summary.genetic_map or 'none'}",
        f"Checksum {summary.checksum}",
        *([f"It has nobody from {summary.lacks}."] if summary.lacks else []),
        "",
    )
    regions = record.regions.to_dict("records")
    print_table(regions, ["region", "continent", "candidates", "references"])
    say("")
    steps = record.steps.to_dict("records")
    print_table(steps, ["step", "samples_removed", "snps_removed", "samples_left", "snps_left"])
    if len(record.advice):
        say("", *record.advice["advice"])
    if summary.references:
        say("", f"The decision on each candidate is in {panel / 'samples.tsv'}")


@app.command()
def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", show_default=False)],
    new: Annotated[Path, typer.Argument(metavar="NEW", show_default=False)],
    mapping: Annotated[
        Path | None, file_option("--mapping", "Columns old and new, for renamed regions.")
    ] = None,
    genotypes: Annotated[
        Path | None, file_option("--genotypes", "The people. [default: the shared references]")
    ] = None,
    manifest: Annotated[Path | None, file_option("--manifest", "For a Final Report.")] = None,
    truth: Annotated[Path | None, file_option("--truth", "Their true shares, or labels.")] = None,
    painted: Painted = False,
    output: Output = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Compare two panels on the same people."""
    from pipeline.evaluation.commands.panels import compare_panels

    with watching() as progress:
        result = compare_panels(
            old,
            new,
            mapping=mapping,
            genotypes=genotypes,
            manifest=manifest,
            truth=truth,
            painted=painted,
            output=output,
            cluster=cluster(scheduler, workers),
            progress=progress,
        )
    present(vars(result), ["summary", "regions"], as_json, output)
