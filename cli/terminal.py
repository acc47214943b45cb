"""Results to standard output; progress and logs to standard error."""

import json
import logging
import math
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from pipeline.execution.progress import Progress

log = logging.getLogger("pipeline")

_SECONDS_BETWEEN_LINES = 10


class _StandardError(logging.Handler):
    """Looks the stream up at each message, because progress bars replace it while they show."""

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.capitalize()}: " if record.levelno > logging.INFO else ""
        typer.echo(printable(level + record.getMessage()), file=sys.stderr)


_HANDLER = _StandardError()


def show_logs() -> None:
    log.setLevel(logging.INFO)
    log.addHandler(_HANDLER)


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that an ID cannot steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(*lines: str) -> None:
    for line in lines:
        typer.echo(printable(line))


def print_json(value: Any) -> None:
    """Print plain data. A DataFrame within it becomes a list of rows, with null for NaN."""
    typer.echo(json.dumps(value, indent=2, ensure_ascii=False, default=_plain))


def print_table(
    rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None, decimals: int = 3
) -> None:
    """Print aligned columns, numbers to the right. Nothing is cut short to fit the terminal."""
    rows = list(rows)
    names = list(columns or (rows[0] if rows else ()))
    lines = [names, *([_cell(row[name], decimals) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    numeric = [any(isinstance(row[name], int | float) for row in rows) for name in names]
    for line in lines:
        cells = zip(line, widths, numeric, strict=True)
        say("  ".join(c.rjust(w) if right else c.ljust(w) for c, w, right in cells).rstrip())


def print_rows(rows: Sequence[Mapping[str, Any]], as_json: bool, if_none: str) -> None:
    if as_json:
        print_json(rows)
    elif rows:
        print_table(rows)
    else:
        say(if_none)


@contextmanager
def watching(transient: bool = False) -> Iterator[Progress]:
    """Show a workflow's progress: bars on a terminal, plain lines elsewhere.

    With `transient`, the bars are erased at the end.
    """
    if not sys.stderr.isatty():
        yield _progress_lines()
        return
    from rich import progress
    from rich.console import Console

    columns = ("{task.description:<14}", progress.BarColumn(), progress.MofNCompleteColumn())
    console = Console(stderr=True)
    bars = progress.Progress(
        *columns,
        progress.TimeElapsedColumn(),
        console=console,
        redirect_stdout=False,
        transient=transient,
    )
    tasks: dict[str, progress.TaskID] = {}

    def advance(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage)
        bars.update(tasks[stage], completed=done, total=total)

    with bars:
        yield advance


def _progress_lines() -> Progress:
    """A line as each stage starts and ends, and now and then while it moves."""
    last: dict[str, tuple[int, float]] = {}

    def advance(stage: str, done: int, total: int) -> None:
        shown, when = last.get(stage, (-1, -math.inf))
        due = done in (0, total) or time.monotonic() > when + _SECONDS_BETWEEN_LINES
        if due and done != shown:
            last[stage] = done, time.monotonic()
            typer.echo(f"{stage}: {done}/{total}", err=True)

    return advance


def _plain(value: Any) -> Any:
    if hasattr(value, "columns"):
        from pipeline.tables import records

        return records(value)
    return value.item() if hasattr(value, "item") else str(value)


def _cell(value: Any, decimals: int) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:z.{decimals}f}"
    return "" if value is None else printable(str(value))
