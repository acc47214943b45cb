"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.workspace.layout import WORKSPACE_VARIABLE

if TYPE_CHECKING:
    from pipeline.execution.settings import ClusterSettings


Workspace = Annotated[
    Path,
    typer.Option(
        "--workspace", envvar=WORKSPACE_VARIABLE, metavar="DIR", help="The lab's workspace."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Painted = Annotated[
    bool,
    typer.Option(
        "--painted", help="Paint the references, in place of the quick calibrated method."
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Use this running Dask scheduler."),
]
Workers = Annotated[
    int | None,
    typer.Option("--workers", min=1, metavar="N", help="Workers to start. [default: one a core]"),
]
WorkspaceOverride = Annotated[
    Path | None,
    typer.Option("--workspace", metavar="DIR", help="Use this workspace, not the YAML file's."),
]
BatchName = Annotated[str, typer.Argument(metavar="BATCH", show_default=False)]
Output = Annotated[
    Path | None,
    typer.Option("--output", metavar="DIR", help="Write every table, and report.html, here."),
]


def file_option(name: str, purpose: str) -> Any:
    return typer.Option(name, metavar="FILE", help=purpose, show_default=False)


def cluster(scheduler: str | None, workers: int | None) -> "ClusterSettings":
    """The cluster that `--scheduler` and `--workers` ask for, where no file describes one."""
    from pipeline.execution.settings import ClusterSettings

    return ClusterSettings().overridden(scheduler, workers)
