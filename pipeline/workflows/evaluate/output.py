"""An evaluation's files: a TSV for each of its tables, and report.html."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from pipeline.files import new_files
from pipeline.tables import write_table


@dataclass(frozen=True)
class Publisher:
    """Writes into `draft`, if there is one. `tables` are a result's fields, and `texts` files."""

    draft: Path | None
    tables: list[str]
    texts: list[str]

    def __call__[T](self, result: T, *texts: Callable[[], str]) -> T:
        """Write the result, given functions that make its page and any other texts. Return it."""
        if self.draft:
            for table in self.tables:
                write_table(getattr(result, table), self.draft / f"{table}.tsv")
            for name, make in zip(self.texts, texts, strict=True):
                (self.draft / name).write_text(make(), encoding="utf-8")
        return result


@contextmanager
def publishing(kind: type[Any], output: Path | str | None, *more: str) -> Iterator[Publisher]:
    """Claim the names in `output` before the work starts. No file appears until all are made.

    Args:
        kind: The result's type, a dataclass of DataFrames.
        more: The names of texts besides the page.
    """
    tables, texts = [table.name for table in fields(kind)], ["report.html", *more]
    if output is None:
        yield Publisher(None, tables, texts)
        return
    with new_files(Path(output), [*(f"{table}.tsv" for table in tables), *texts]) as draft:
        yield Publisher(draft, tables, texts)
