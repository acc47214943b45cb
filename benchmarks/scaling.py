"""How a batch scales with plates and workers, and `status` with the size of the ledger.

    uv run python -m benchmarks.scaling --plates 100

Each batch is `pipeline submit` on a new workspace. The gain from a second worker is in wall time,
so it needs an idle machine. One and two workers take turns, since a shared machine's speed drifts.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks.processes import Cost, run_command
from pipeline.api import build_panel
from pipeline.files import remove
from pipeline.simulation.scenario import Scenario, Simulation, simulate
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger.database import connect

LEDGER_SAMPLES = 1_000_000
LEDGER_BATCHES = 1_000


@dataclass(frozen=True)
class Measured:
    """`stages` is wall seconds by stage."""

    plates: int
    workers: int
    cost: Cost
    stages: dict[str, float]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plates", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=2, help="on a quarter of the plates")
    parser.add_argument("--snps", type=int, default=700_000)
    parser.add_argument("--panel-snps", type=int, help="by default 100,000, or 2/3 of --snps")
    parser.add_argument("--references", type=int, default=3_000)
    parser.add_argument("--regions", type=int, default=26)
    parser.add_argument("--folder", type=Path, help="keep the simulated lab here, or use it again")
    options = parser.parse_args()
    sizes = options.snps, options.panel_snps, options.regions, options.references, options.plates
    with TemporaryDirectory() as scratch:
        lab = prepare(options.folder or Path(scratch), Scenario(*sizes, ancient=0, faults=False))
        workspace, few = Path(scratch, "workspace"), max(options.plates // 4, 2)
        submit(lab, workspace, 1, 1)  # Compiles the kernels.
        rounds = [[submit(lab, workspace, few, n) for n in (1, 2)] for _ in range(options.rounds)]
        rounds.append([submit(lab, workspace, options.plates, n) for n in (1, 2)])
        report(*rounds[-2], *rounds[-1])
        for one, two in rounds:
            gain = one.cost.wall / two.cost.wall
            print(f"On {one.plates} plates, two workers are {gain:.2f} times as fast as one.")
        time_status(workspace)


def prepare(folder: Path, scenario: Scenario) -> Simulation:
    if not (lab := Simulation.at(folder)).batch.exists():
        build_panel(simulate(folder, scenario).panel)
    return lab


def submit(lab: Simulation, workspace: Path, plates: int, workers: int) -> Measured:
    settings = yaml.safe_load(lab.batch.read_text())
    file = lab.batch.with_name("scaling.yaml")
    file.write_text(yaml.safe_dump(settings | {"plates": settings["plates"][:plates]}))
    remove(workspace)
    cost = run_command(["submit", str(file), f"--workspace={workspace}", f"--workers={workers}"])
    provenance = Workspace(workspace).results(settings["name"]) / "provenance.json"
    return Measured(plates, workers, cost, json.loads(provenance.read_text())["stage_seconds"])


def report(*runs: Measured) -> None:
    rows = {
        "Wall seconds": [run.cost.wall for run in runs],
        "CPU seconds a plate": [run.cost.cpu / run.plates for run in runs],
        "Wall seconds a plate": [run.cost.wall / run.plates for run in runs],
        **{
            f"of which `{stage}`": [run.stages.get(stage, 0) / run.plates for run in runs]
            for stage in runs[0].stages
        },
        "of which outside the stages": [
            (run.cost.wall - sum(run.stages.values())) / run.plates for run in runs
        ],
        "Submitter's memory, GiB": [run.cost.own_memory / 2**30 for run in runs],
        "Largest worker's memory, GiB": [run.cost.child_memory / 2**30 for run in runs],
    }
    print("| Plates x workers |", *(f"{run.plates} x {run.workers} |" for run in runs))
    print("|---" * (len(runs) + 1) + "|")
    for label, values in rows.items():
        print(f"| {label} |", *(f"{value:.3g} |" if value else "|" for value in values))


def time_status(workspace: Path) -> None:
    """Fill the ledger with copies of its one batch, and time the command on it."""
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
    with connect(Workspace.open(workspace).ledger) as ledger, ledger.transaction():
        ledger.run(
            f"""{numbers} INSERT INTO batches (name, plan, state, counts, submitted, finished)
            SELECT 'copy-' || i, plan, state, counts, submitted, finished FROM n, batches""",
            LEDGER_BATCHES,
        )
        ledger.run(
            f"""{numbers} INSERT INTO samples (batch, digest, sample_id, plate, sheet_plate,
                reported_sex, well, role, study, extraction_id, status)
            SELECT 2 + i % ?, printf('%032x', i / 96), 'S' || i, 'P' || (i / 96), '',
                '', '', 'customer', '', '', 'estimated' FROM n""",
            LEDGER_SAMPLES,
            LEDGER_BATCHES,
        )
    for words in (["status"], ["status", "copy-1"]):
        cost = run_command([*words, f"--workspace={workspace}"])
        print(
            f"`pipeline {' '.join(words)}` with {LEDGER_SAMPLES:,} samples in {LEDGER_BATCHES:,}",
            f"batches: {cost.wall:.2f} s ({cost.cpu:.2f} CPU s).",
        )


if __name__ == "__main__":
    main()
