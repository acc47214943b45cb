"""An evaluation's files: a TSV for each of its tables, and report.html."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from pipeline.files import new_files
from pipeline.tables import write_table

PAGE = "report.html"

type Publish[T] = Callable[[T, Callable[[], str]], T]
"""Takes a result and a function that makes its page, and returns the result."""


@contextmanager
def publishing[T](kind: type[T], output: Path | str | None) -> Iterator[Publish[T]]:
    """Claim the names in `output` before the work starts. No file appears until all are made.

    `kind` is a dataclass of DataFrames. With no `output`, nothing is written.
    """
    if output is None:
        yield lambda result, page: result
        return
    dataclass: Any = kind
    files = {f"{table.name}.tsv": table.name for table in fields(dataclass)}
    with new_files(Path(output), [*files, PAGE]) as draft:

        def publish(result: T, page: Callable[[], str]) -> T:
            for file, table in files.items():
                write_table(getattr(result, table), draft / file)
            (draft / PAGE).write_text(page(), encoding="utf-8")
            return result

        yield publish
