"""The `components` stage: each estimated sample's place on the panel's principal components."""

import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from pipeline.batch.kinship import Kinship
from pipeline.batch.plan import Batch
from pipeline.batch.sample_qc import Part
from pipeline.codes import Status
from pipeline.panel.loaded import PanelHandle
from pipeline.panel.projection import Axes, project, read_axes, reference_scores
from pipeline.results import COMPONENTS

type _Job = tuple[Part, Mapping[int, Sequence[int]]]
"""A part, and for each of its rows that is wanted, the references who are its relatives."""

_READING = threading.Lock()


def project_samples(
    batch: Batch, samples: pd.DataFrame, kinship: Kinship, parts: Sequence[Part]
) -> dict[str, Any]:
    """Return the fields `components` and `reference_components` of `BatchResults`, if any."""
    estimated = samples.loc[samples["status"] == Status.ESTIMATED, ["sample_id", "plate"]]
    if estimated.empty:
        return {}
    relatives = kinship.in_panel.groupby("row")["panel_row"].agg(sorted)
    jobs = [
        (part, {row: relatives.get(row, []) for row in rows})
        for part in parts
        if len(rows := estimated.index.intersection(part.rows))
    ]
    references = batch.stages.submit("components", _references, batch.panel)
    tasks = [batch.stages.submit("components", _project, job, batch.panel) for job in jobs]
    table, *scores = batch.stages.gather("components", [references, *tasks])
    return {
        "components": estimated.join(pd.concat(scores)).reset_index(drop=True),
        "reference_components": table,
    }


def _project(job: _Job, handle: PanelHandle) -> pd.DataFrame:
    part, relatives = job
    calls = part.cohort.load().bits[np.array(list(relatives)) - part.rows.start]
    scores = project(calls, list(relatives.values()), _axes(handle), handle.load().panel)
    return pd.DataFrame(scores.round(5), list(relatives), COMPONENTS)


def _references(handle: PanelHandle) -> pd.DataFrame:
    return reference_scores(_axes(handle), handle.load().panel)


def _axes(handle: PanelHandle) -> Axes:
    with _READING:
        return _read_axes(handle)


@lru_cache(maxsize=2)
def _read_axes(handle: PanelHandle) -> Axes:
    return read_axes(handle.path, handle.load().panel)
