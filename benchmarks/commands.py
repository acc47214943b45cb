"""Time every command and every function of `pipeline.api`, at three sizes.

    uv run python -m benchmarks.commands [--only GROUP ...] [--peer PATH/TO/fastmixture2]

A cell is wall seconds (CPU seconds), and the peak resident GB of all the job's processes together.
A command's time includes start-up. A function's is that of a first call, once it is imported.
"""

import argparse
import inspect
import logging
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from benchmarks.fit import time_peer
from benchmarks.inputs import WELLS, Inputs, scenario
from benchmarks.jobs import GROUPS, SUBMIT, Group, Job
from benchmarks.processes import Cost, run_call, run_command
from cli.main import app
from pipeline import api
from pipeline.genotypes.align import align
from pipeline.panel.loaded import PanelHandle
from pipeline.panel.panel import describe_panel

# Between them, these compile the kernels.
_WARM_UP = "demo .", "evaluate batch-effect simulated --run-size 8", "evaluate replicates"

type Costs = dict[Job, list[Cost]]
"""Each job's cost at each size."""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--folder", type=Path, help="keep the inputs here, or use them again")
    parser.add_argument("--seed", type=int, default=7919, help="of the simulated genotypes")
    parser.add_argument("--peer", type=Path, help="fastmixture2, to time beside one plate")
    options = parser.parse_args()
    if lacking := without_jobs():
        sys.exit(f"Add a job to benchmarks/jobs.py for: {', '.join(lacking)}.")
    logging.getLogger("pipeline").setLevel(logging.ERROR)
    with TemporaryDirectory() as name:
        scratch = Path(name)
        inputs = Inputs((options.folder or scratch).absolute() / str(options.seed), options.seed)
        for command in _WARM_UP:
            run_command(command.split(), scratch)
        for title in options.only:
            group = GROUPS[title]
            commands, calls = (measure(group, inputs, calls=calls) for calls in (False, True))
            print_table(title, group, commands, calls)
            if SUBMIT in commands:
                print_plate(commands[SUBMIT], inputs, options.peer)


def without_jobs() -> list[str]:
    """The commands and public functions that no job times."""
    jobs = [job for group in GROUPS.values() for job in group.jobs]
    called = {job.call.func for job in jobs if job.call}
    return [
        *(
            name.strip()
            for name in _commands(typer.main.get_command(app))
            if not any(f"{job.command} ".startswith(name) for job in jobs)
        ),
        *(
            f"api.{name}"
            for name, function in inspect.getmembers(api, inspect.isfunction)
            if name in api.__all__ and function not in called
        ),
    ]


def _commands(command: object, words: str = "") -> Iterator[str]:
    if not hasattr(command, "commands"):
        yield words
        return
    for name, subcommand in command.commands.items():
        yield from _commands(subcommand, f"{words}{name} ")


def measure(group: Group, inputs: Inputs, *, calls: bool) -> Costs:
    """Run the group's commands, or else its calls."""
    costs: Costs = {job: [] for job in group.jobs if (job.call if calls else job.command)}
    for size in group.sizes if costs else ():
        # Made in another process, so that the forks of this one stay small.
        run_call(partial(inputs.folder, group.make, size), Path())
        lab = scenario(size, inputs.seed)
        fields = {"size": size, "plates": lab.plates, "wells": lab.plate_size, "seed": lab.seed}
        with inputs.bench() as folder:
            shutil.copytree(inputs.folder(group.make, size), folder, symlinks=True)
            for job, row in costs.items():
                if job.before:
                    run_command(job.before.split(), folder)
                words = job.command.format(**fields).split()
                given = partial(job.given, size, inputs.seed)
                row.append(
                    run_call(job.call, folder, given) if calls else run_command(words, folder)
                )
    return costs


def print_table(title: str, group: Group, commands: Costs, calls: Costs) -> None:
    print(f"| {title}, {group.unit} |", *(f"{size:,} |" for size in group.sizes))
    print("|---" * (len(group.sizes) + 1) + "|")
    for job in group.jobs:
        if job.command:
            _print_row(f"`{job.command}` {job.note}", commands[job])
        if job.call:
            name = next(name for name in api.__all__ if getattr(api, name) is job.call.func)
            _print_row(f"`api.{name}` {job.note}", calls[job])
    print(flush=True)


def _print_row(label: str, costs: list[Cost]) -> None:
    cells = (f"{cost.wall:.2f} ({cost.cpu:.1f}), {cost.memory / 1e9:.2f} |" for cost in costs)
    print(f"| {label.strip()} |", *cells)


def print_plate(submits: list[Cost], inputs: Inputs, peer: Path | None) -> None:
    """A plate's marginal cost, and the peer's fit and bootstrap alone, at the panel's SNPs."""
    _, plate, ten = submits
    print(f"Each further plate takes {(ten.cpu - plate.cpu) / 9:.2g} CPU seconds.\n", flush=True)

    def compare() -> None:
        loaded = PanelHandle(inputs.panel, describe_panel(inputs.panel).checksum).load()
        genotypes, variants = inputs.plates(WELLS)[0].load(), loaded.panel.variants
        aligned = replace(genotypes, variants=variants, calls=align(genotypes, variants).calls)
        theirs = time_peer(peer.absolute(), aligned, loaded.reference)
        print(f"The peer takes {theirs:.3g} s: {theirs / plate.wall:.1f} times a plate.\n")

    if peer:
        run_call(compare, Path())


if __name__ == "__main__":
    main()
