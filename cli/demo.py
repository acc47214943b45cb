"""`pipeline demo`: a simulated lab, run through the ordinary commands."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from cli import batches, panel, records, terminal
from cli.text.batch import command


def demo(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("demo")) -> None:
    """Simulate a panel, plates and studies in DIR (default: demo), and process them."""
    from pipeline.simulation.scenario import BATCH_NAME, Scenario, Simulation, simulate
    from pipeline.workspace.lookup import batch_results

    lab, workspace = Simulation.at(folder), (folder / "workspace").resolve()
    if not (lab.batch.exists() and lab.truth.exists()):
        _announce(shlex.join(["pipeline", "simulate", str(folder)]))
        simulate(folder, Scenario())
    _announce(shlex.join(["pipeline", "panel", "build", str(lab.panel)]))
    panel.build(lab.panel)
    _announce(shlex.join(["pipeline", "submit", str(lab.batch)]))
    batches.submit(lab.batch, workspace)

    ancestry = batch_results(workspace, BATCH_NAME).ancestry
    most_mixed = ancestry["continent_estimate"].to_numpy().max(axis=1).argmin()
    sample = str(ancestry["sample_id"].to_numpy()[most_mixed])
    _announce(command(workspace, "show", sample))
    records.show(sample, workspace)


def _announce(line: str) -> None:
    terminal.say("", f"$ {line}")
