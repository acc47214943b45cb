"""A batch's status in words, with where to look next."""

import shlex
from dataclasses import asdict
from pathlib import Path

import typer

from cli import terminal
from pipeline.codes import BatchState, Status
from pipeline.workspace.layout import default_workspace
from pipeline.workspace.status import BatchStatus

_SAMPLE_STATUSES = (Status.ESTIMATED, Status.REVIEW, Status.HELD, Status.RECOLLECT, Status.BLANK)
_RETRY = "Correct what failed and submit the same YAML file again; the other results are kept"
_RETRY_NIGHTLY = "A nightly run takes a failed plate again once it has been corrected in the inbox"


def show_status(status: BatchStatus, as_json: bool) -> None:
    if as_json:
        terminal.print_json(asdict(status))
    else:
        terminal.say(*describe(status))


def conclude(status: BatchStatus, as_json: bool) -> None:
    """Show how a batch ended, and exit with 1 unless all of it is done."""
    show_status(status, as_json)
    if status.state != BatchState.DONE:
        raise typer.Exit(1)


def describe(status: BatchStatus) -> list[str]:
    name, waiting = status.name, status.samples.keys() & {Status.REVIEW, Status.HELD}
    facts = {
        "Stage": stage(status),
        "Dashboard": status.dashboard,
        "Samples": counted({key: status.samples.get(key, 0) for key in _SAMPLE_STATUSES}),
        "Left out": status.left_out and f"{status.left_out:,}, for a forgotten ID",
        "Missing": status.missing_in_words,
        "Plates": counted(status.plates),
        "Studies": status.studies,
        "Results": status.results and nearby(status.results),
        "Report": status.results and nearby(status.results / "report.html"),
    }
    steps = []
    if status.state == BatchState.RUNNING:
        steps.append(command(status.workspace, "status", name, "--watch"))
    elif status.state not in (BatchState.DONE, BatchState.PARTIAL):
        steps.append(command(status.workspace, "resume", name))
    elif waiting:
        steps.append(command(status.workspace, "review", "list"))
    if status.state == BatchState.PARTIAL:
        steps.insert(0, _RETRY_NIGHTLY if status.is_nightly else _RETRY)
    return [
        f"Batch {name}: {status.state}",
        *(f"  {label:<10}{value}" for label, value in facts.items() if value),
        *(f"  {'Error':<10}{line}" for line in status.message.splitlines()),
        *(f"  {'Next':<10}{step}" for step in steps),
    ]


def stage(status: BatchStatus) -> str:
    return status.stage and f"{status.stage} {status.tasks_done}/{status.tasks}"


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)


def nearby(path: Path) -> str:
    """A path from the current folder, if it lies within it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def command(workspace: Path, *words: str) -> str:
    """A command that the user can paste, naming the workspace unless it is the default."""
    default = default_workspace().resolve()
    option = () if workspace == default else ("--workspace", nearby(workspace))
    return shlex.join(("pipeline", *words, *option))
