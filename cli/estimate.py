"""`pipeline estimate`: ancestry from a file, with no settings and no workspace."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from cli import terminal
from cli.options import AsJson, Output, file_option
from pipeline.errors import UsageError
from pipeline.execution.progress import Progress, unwatched
from pipeline.panel.builtin import BUILT_IN_PANEL


def estimate(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE...",
            help="Raw data from a DNA test, as downloaded, or genotypes in any other format.",
            show_default=False,
        ),
    ] = None,
    panel: Annotated[
        Path | None,
        typer.Option("--panel", metavar="DIR", help="A reference panel. [default: built in]"),
    ] = None,
    output: Output = None,
    manifest: Annotated[Path | None, file_option("--manifest", "For a Final Report.")] = None,
    example: Annotated[
        bool, typer.Option("--example", help="Try it on a person drawn from the panel.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print the ancestry of the people in some files, and write a page for each."""
    if example == bool(files):
        raise UsageError(
            "name files or give --example, not both"
            if example
            else "name a file, such as the .zip from a DNA test; or try --example"
        )
    from cli.text.estimate import describe, summarise
    from pipeline.batch.transient import estimate_files
    from pipeline.panel.loaded import PanelHandle
    from pipeline.panel.panel import describe_panel
    from pipeline.simulation.example import write_example

    folder = (panel or BUILT_IN_PANEL).absolute()
    handle, truth = PanelHandle(folder, describe_panel(folder).checksum), None
    with ExitStack() as stack:
        if not files:
            files = [Path(stack.enter_context(TemporaryDirectory()), "example.vcf")]
            truth = write_example(handle.load().panel, files[0])
        stack.enter_context(_without_batch_log())
        progress: Progress = unwatched
        if sys.stderr.isatty():
            progress = stack.enter_context(terminal.watching(transient=True))
        estimated = estimate_files(files, folder, output, manifest, progress)
    summary = summarise(estimated, handle.load().panel.regions, truth)
    if as_json:
        terminal.print_json(summary)
    else:
        terminal.say(*describe(summary))
    for failure in summary["failed"]:
        terminal.log.error("%s", failure["cause"])
    if summary["failed"]:
        raise typer.Exit(1)


@contextmanager
def _without_batch_log() -> Iterator[None]:
    """A batch's messages are for a lab. What they would say is in the summary."""
    logger = logging.getLogger("pipeline.batch")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
