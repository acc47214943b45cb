"""The commands, and how their failures reach the user."""

import atexit
import gc
import os
import signal
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from cli import (
    admixture,
    authenticity,
    batches,
    demo,
    estimate,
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
from pipeline.errors import PipelineError, UsageError, require_local


class _Checked(TyperGroup):
    """Checks the words of every command, at any depth, before it runs."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        terminal.show_logs()
        command: Any = self
        words = args
        while isinstance(command, TyperGroup) and words:
            command, words = command.get_command(ctx, words[0]), words[1:]
        if command and not isinstance(command, TyperGroup):
            _check_words(command, words)
        return super().resolve_command(ctx, args)


def _check_words(command: Any, words: list[str]) -> None:
    """Refuse a repeated option, of which Typer would keep the last, and a URL given as a path."""
    context = command.make_context(command.name, list(words), resilient_parsing=True)
    *_, given = command.make_parser(context).parse_args(list(words))
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, TyperOption):
            is_switch = option.is_flag and not option.secondary_opts
            if not (option.multiple or option.count or is_switch):
                names = " or ".join((*option.opts, *option.secondary_opts))
                raise UsageError(f"{names} is given {times} times, and takes one value; keep one")
    for value in context.params.values():
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, Path):
                require_local(item)


app = typer.Typer(
    name="pipeline",
    cls=_Checked,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    estimate.estimate,
    demo.demo,
    batches.submit,
    monitor.status,
    monitor.logs,
    monitor.cancel,
    batches.resume,
    batches.nightly,
    records.show,
    records.relatives,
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


def main() -> None:
    # Dask supplies the parallelism. Said before numpy loads, this also saves starting a pool.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting garbage among the libraries' objects, as they load and again at exit, would take
    # a quarter of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Being told to stop, or losing the terminal without `nohup`, clears up as Ctrl-C does.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    run(sys.argv[1:])


def run(words: list[str]) -> None:
    """Run a command and exit. A failure that the product foresees is one line, not a traceback."""
    try:
        app(words)
    except (PipelineError, OSError) as error:
        terminal.log.error("%s", error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
