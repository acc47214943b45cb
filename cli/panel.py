"""`pipeline panel`: reference panels."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cli.evaluate import compare
from cli.options import AsJson, Scheduler, Workers
from cli.terminal import print_json, print_table, say, watching

app = typer.Typer(help="Build and inspect reference panels.", no_args_is_help=True)


@app.command()
def build(
    settings_file: Annotated[Path, typer.Argument(metavar="PANEL.YAML")],
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Build a reference panel from labelled genotypes, and refine it."""
    from pipeline.settings import load_settings
    from pipeline.workflows.panel_build.settings import PanelSettings

    settings = load_settings(settings_file, PanelSettings)
    cluster = settings.cluster.overridden(scheduler, workers)

    from pipeline.workflows.panel_build.build import build_panel

    with watching() as progress:
        build_panel(settings.model_copy(update={"cluster": cluster}), progress)
    show(settings.output, as_json)


@app.command()
def show(panel: Annotated[Path, typer.Argument(metavar="PANEL")], as_json: AsJson = False) -> None:
    """Show a panel's regions, what each step of its build removed, and advice on its regions."""
    from pipeline.panel.record import read_record
    from pipeline.panel.summary import describe_panel

    summary, record = describe_panel(panel), read_record(panel)
    if as_json:
        tables = {"by_region": record.regions, "steps": record.steps, "advice": record.advice}
        print_json({**asdict(summary), "path": panel, **tables})
        return
    say(
        f"Panel {summary.name} {summary.version}: {summary.references:,} references in "
        f"{summary.regions} regions, {summary.snps:,} SNPs",
        f"Checksum {summary.checksum}",
        "",
    )
    regions = record.regions.to_dict("records")
    print_table(regions, ["region", "continent", "candidates", "references"])
    say("")
    steps = record.steps.to_dict("records")
    print_table(steps, ["step", "samples_removed", "snps_removed", "samples_left", "snps_left"])
    if len(record.advice):
        say("", *record.advice["advice"])
    say("", f"The decision on each candidate is in {panel / 'samples.tsv'}")


app.command()(compare)
