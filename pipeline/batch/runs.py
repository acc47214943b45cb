"""The `separate-runs` stage, and the bundles of runs that the stages of estimation work on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from pipeline.batch.kinship import Kinship
from pipeline.batch.plan import Batch
from pipeline.batch.sample_qc import Part
from pipeline.panel.loaded import PanelHandle
from pipeline.relatedness.runs import separate_runs

# Small runs share a task, and so the cost of reading their parts. Each has its own reference.
_RUNS_PER_TASK = 12


@dataclass(frozen=True)
class Run:
    """People who are fitted together (rows of the batch), and the references that they omit."""

    rows: tuple[int, ...]
    excluded: tuple[int, ...]


@dataclass(frozen=True)
class Bundle:
    """One task's runs, the parts that hold their people, and the panel."""

    runs: tuple[Run, ...]
    parts: tuple[Part, ...]
    panel: PanelHandle


def assign_runs(batch: Batch, samples: pd.DataFrame, kinship: Kinship) -> list[Run]:
    """Separate `samples`, some rows of the batch, into runs."""
    place = {row: number for number, row in enumerate(samples.index)}
    pairs = kinship.in_batch[["row", "other_row"]].to_numpy()
    related = [(place[a], place[b]) for a, b in pairs if a in place and b in place]
    references = kinship.in_panel.groupby("row")["panel_row"].agg(list)
    excluded = [frozenset(references.get(row, ())) for row in place]
    keys = (samples["plate"] + "\0" + samples["sample_id"]).tolist()
    rest = related, excluded, batch.plan.settings.estimate.run_size
    (numbers,) = batch.stages.map("separate-runs", separate_runs, [keys], *rest)
    return [
        Run(tuple(rows), tuple(sorted(excluded[place[rows[0]]])))
        for _, rows in sorted(samples.index.groupby(numbers).items())
    ]


def bundles(
    runs: Sequence[Run], parts: Sequence[Part], panel: PanelHandle, people: int
) -> Iterator[Bundle]:
    """Group consecutive runs, up to about this many `people` a bundle. No run is divided."""
    part_of = {row: part for part in parts for row in part.rows}
    groups: list[list[Run]] = [[]]
    for run in runs:
        size = sum(len(member.rows) for member in (*groups[-1], run))
        if groups[-1] and (size > people or len(groups[-1]) == _RUNS_PER_TASK):
            groups.append([])
        groups[-1].append(run)
    for group in groups:
        needed = {part_of[row].rows.start: part_of[row] for run in group for row in run.rows}
        yield Bundle(tuple(group), tuple(needed[start] for start in sorted(needed)), panel)
