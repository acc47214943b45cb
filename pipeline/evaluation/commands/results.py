"""The inputs and outputs of evaluations: batches' estimates, and TSV tables with a report."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import pandas as pd

from pipeline.errors import UsageError
from pipeline.evaluation.accuracy import Ranged
from pipeline.files import new_files
from pipeline.panel.loaded import PanelHandle
from pipeline.panel.panel import Panel, describe_panel
from pipeline.results import ANCESTRY_STORE, PREFIXES, RANGED, BatchResults, read_results
from pipeline.tables import write_table
from pipeline.workspace.lookup import batch_results

type Batch = BatchResults | Path | str
"""Results, the folder that holds them, or the name of a batch in the workspace."""

type Batches = Batch | Sequence[Batch]


@dataclass(frozen=True)
class Estimated:
    """Some batches' estimates. Someone estimated more than once counts by their last estimate.

    Attributes:
        batches: The batches that estimated anyone.
        ranges: By `region` and by `continent`, indexed by sample ID.
        continent: Each region's continent.
        absences: Why each of the others who were submitted has no estimate, by sample ID.
    """

    batches: list[BatchResults]
    ranges: dict[str, Ranged]
    continent: pd.Series
    absences: pd.Series

    @classmethod
    def of(cls, workspace: Path | str, batches: Batches) -> Self:
        """Read the batches, which must share a panel and have estimated someone."""
        given = [batches] if isinstance(batches, BatchResults | Path | str) else batches
        every = [_results(workspace, batch) for batch in given]
        useful = [results for results in every if results.ancestry.sizes["sample"]]
        if not useful:
            raise UsageError(
                f"nobody was estimated in {_names(every)}; `pipeline status` tells what happened"
            )
        if len({results.provenance["panel"]["checksum"] for results in useful}) > 1:
            raise UsageError(f"{_names(useful)} are on different panels; evaluate each by itself")

        def together(name: str) -> pd.DataFrame:
            rows = pd.concat(
                results.ancestry[name].to_pandas().set_axis(results.ancestry["sample_id"].values)
                for results in useful
            )
            return rows[~rows.index.duplicated("last")].rename_axis(index="sample_id", columns=None)

        ranges = {
            level: Ranged(*(together(prefix + name) for name in RANGED))
            for level, prefix in PREFIXES.items()
        }
        samples = pd.concat(results.samples for results in every)
        samples = samples.drop_duplicates("sample_id", keep="last").set_index("sample_id")
        absent = samples.drop(ranges["region"].estimate.index)
        why = "has no estimate (" + (absent["status"] + ": " + absent["reasons"]).str.rstrip(": ")
        return cls(useful, ranges, useful[0].ancestry["region_continent"].to_pandas(), why + ")")

    @property
    def shares(self) -> pd.DataFrame:
        return self.ranges["region"].estimate

    @property
    def segments(self) -> pd.DataFrame:
        """The painted segments of each person's last estimate."""
        later, tables = set[str](), []
        for results in reversed(self.batches):
            assays = pd.DataFrame({n: results.ancestry[n].values for n in ("sample_id", "plate")})
            last = assays.drop_duplicates("sample_id", keep="last")
            tables.append(results.segments.merge(last[~last["sample_id"].isin(later)]))
            later.update(last["sample_id"])
        return pd.concat(tables[::-1], ignore_index=True)

    @property
    def title(self) -> str:
        return _names(self.batches)

    @property
    def panel(self) -> PanelHandle:
        """The panel that they were estimated on, which must still be where it was."""
        provenance = self.batches[0].provenance
        path, checksum = Path(provenance["settings"]["panel"]), provenance["panel"]["checksum"]
        if describe_panel(path).checksum != checksum:
            raise UsageError(f"{path}: no longer the panel of {self.title}; restore it")
        return PanelHandle(path, checksum)


def excluded_references(panel: Panel, cells: Iterable[str]) -> list[int]:
    """Return the panel's rows of the references in some `excluded_references` of samples.tsv."""
    listed = f";{';'.join(cells)};"
    return [row for row, name in enumerate(panel.samples["sample_id"]) if f";{name};" in listed]


def _results(workspace: Path | str, batch: Batch) -> BatchResults:
    if isinstance(batch, BatchResults):
        return batch
    # A batch's name never has a slash in it.
    if isinstance(batch, str) and "/" not in batch:
        return batch_results(workspace, batch)
    if not Path(batch, ANCESTRY_STORE).is_dir():
        raise UsageError(f"{batch}: not a folder of results; give that, or a batch's name")
    return read_results(batch)


def _names(batches: Sequence[BatchResults]) -> str:
    return ", ".join(results.provenance["batch"] for results in batches)


@dataclass(frozen=True)
class Publisher:
    """Writes a result's fields `tables`, and the files `texts`, into `draft` if there is one."""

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
