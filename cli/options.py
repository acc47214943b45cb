"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_WORKSPACE = Path("workspace")

Workspace = Annotated[
    Path,
    typer.Option(
        "--workspace", envvar="PIPELINE_WORKSPACE", metavar="DIR", help="The lab's workspace."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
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
