"""The commands, and how their failures reach the user."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer

from cli import (
    admixture,
    authenticity,
    batches,
    demo,
    evaluate,
    export,
    monitor,
    panel,
    records,
    review,
    simulate,
    terminal,
)
from pipeline import __version__
from pipeline.errors import PipelineError, UsageError

app = typer.Typer(
    name="pipeline",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    batches.submit,
    monitor.status,
    monitor.logs,
    monitor.cancel,
    batches.resume,
    batches.nightly,
    records.show,
    records.forget,
    records.verify,
    simulate.simulate,
):
    app.command()(command)
app.command(context_settings=admixture.CONTEXT)(admixture.admixture)
app.add_typer(review.app, name="review")
app.add_typer(panel.app, name="panel")
app.add_typer(evaluate.app, name="evaluate")
app.add_typer(authenticity.app, name="authenticity")
app.add_typer(export.app, name="export")


def _print_version(wanted: bool) -> None:
    if wanted:
        terminal.say(f"pipeline {__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Genotyping plates to ancestry estimates and ancient-DNA authenticity, on Dask."""
    terminal.show_logs()


def main() -> None:
    # Dask supplies the parallelism. Said before numpy loads, this also saves starting a pool.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting garbage among the libraries' objects, as they load and again at exit, would take
    # a quarter of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (PipelineError, OSError) as error:
        terminal.log.error("%s", error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
