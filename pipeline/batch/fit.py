"""Estimating a batch's ancestry: the `fit` and `bootstrap` stages, or painting in their place."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd
import xarray as xr

from pipeline.ancestry.estimate import Fit, Method, resample
from pipeline.ancestry.shares import widened
from pipeline.batch.kinship import Kinship
from pipeline.batch.paint import can_paint, paint_runs, within_ranges
from pipeline.batch.plan import Batch
from pipeline.batch.runs import Bundle, Run, assign_runs, bundles
from pipeline.batch.sample_qc import Part, load_assays, load_cohort
from pipeline.codes import Reason, Status
from pipeline.execution.checkpoint import Checkpoint
from pipeline.panel.fitting import fit_thinned
from pipeline.panel.loaded import PanelHandle
from pipeline.qc.doubts import foreign_share
from pipeline.qc.outside_panel import may_be_no_mixture
from pipeline.qc.thresholds import Thresholds
from pipeline.results import COLUMNS, PREFIXES, RANGED, BatchResults, labelled, no_ancestry

log = logging.getLogger(__name__)

NOT_PAINTED = (
    "Chromosomes were not painted, because the panel's SNPs have no real positions. "
    "Ancestry was estimated by the calibrated method."
)

_SAMPLES_PER_TASK = 96
_LABELS = ["sample_id", "plate"]
# What this stage adds to the table of samples.
_ADDED = ["run", "method", "side_certainty"]


@dataclass(frozen=True)
class Estimated:
    """The fields of `BatchResults` that have these names."""

    ancestry: xr.Dataset
    segments: pd.DataFrame
    parents: pd.DataFrame


def estimate_ancestry(
    batch: Batch,
    samples: pd.DataFrame,
    kinship: Kinship,
    parts: Sequence[Part],
    earlier: BatchResults,
) -> tuple[pd.DataFrame, Estimated]:
    """Estimate whoever passed and has no estimate in the `earlier` results.

    Returns:
        The samples with their `run`, `method` and `side_certainty`, and any who did not converge
        sent to review; and the results of all who are `estimated`, in their order.
    """
    passed = samples[samples["status"] == Status.ESTIMATED]
    had = earlier.samples[earlier.samples["status"] == Status.ESTIMATED]
    places = pd.MultiIndex.from_frame(had[_LABELS]).get_indexer(
        pd.MultiIndex.from_frame(passed[_LABELS])
    )
    rows, places = list(passed.index[places >= 0]), places[places >= 0]
    added = [had[_ADDED].iloc[places].set_axis(rows)]
    pieces = [earlier.ancestry.isel(sample=places).drop_vars(_LABELS)] if rows else []
    kept = passed.loc[rows, _LABELS].assign(row=rows)
    segments, parents = (
        [table.merge(kept).drop(columns=_LABELS)] for table in (earlier.segments, earlier.parents)
    )
    if len(waiting := passed.drop(rows)):
        runs = assign_runs(batch, waiting, kinship)
        numbered = enumerate(runs, start=max(had["run"], default=0) + 1)
        run_of = {row: number for number, run in numbered for row in run.rows}
        method = batch.plan.settings.estimate.method
        if method == "painted" and not can_paint(batch):
            log.warning(NOT_PAINTED)
            method = "calibrated"
        fresh = pd.DataFrame({"run": pd.Series(run_of), "method": method})
        painted = []
        if method == "painted":
            painted = paint_runs(batch, runs, parts)
            estimates = _join([each.ancestry for each in painted])
            fresh = fresh.join(pd.concat(each.people for each in painted).set_index("row"))
            parents += [each.parents for each in painted]
        else:
            estimates = _fit_runs(batch, runs, parts, method)
        estimates = _allow_for_doubts(estimates, waiting.loc[list(run_of)], batch.plan.settings.qc)
        segments += [within_ranges(each.segments, estimates, list(run_of)) for each in painted]
        converged = estimates["converged"].to_numpy()
        pieces.append(estimates.drop_vars("converged").isel(sample=converged))
        rows += compress(run_of, converged)
        added.append(fresh)

    samples = samples.join(_stacked(added).reindex(columns=_ADDED))
    samples = samples.astype({"run": "Int64", "side_certainty": float})
    samples["method"] = samples["method"].astype("str").fillna("")
    verdict = [str(Status.REVIEW), str(Reason.NOT_CONVERGED), ""]
    samples.loc[passed.index.difference(rows), ["status", "reasons", "decision"]] = verdict
    labels = {name: ("sample", samples[name][rows].to_numpy(object)) for name in _LABELS}
    return samples, Estimated(
        _join(pieces).assign_coords(labels).isel(sample=np.argsort(rows))
        if rows
        else no_ancestry(),
        _in_order(segments, samples)[COLUMNS["segments"]],
        _in_order(parents, samples)[COLUMNS["parents"]],
    )


def _allow_for_doubts(estimates: xr.Dataset, samples: pd.DataFrame, qc: Thresholds) -> xr.Dataset:
    """Widen the ranges of those whom the panel may lack, or whose calls may not all be theirs."""
    continents = np.array([estimates[f"continent_{name}"] for name in RANGED])
    unsure = may_be_no_mixture(samples, continents[0], qc)
    foreign = foreign_share(samples, continents, unsure)
    absent = np.where(unsure, 1, samples["absent_most"])
    for prefix in PREFIXES.values():
        low, high = estimates[f"{prefix}low"], estimates[f"{prefix}high"]
        ends = widened(low.to_numpy(), high.to_numpy(), foreign, absent)
        estimates[low.name], estimates[high.name] = (low.dims, ends[0]), (high.dims, ends[1])
    return estimates


def _stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Empty tables are left out, so that they do not decide the columns' types."""
    return pd.concat([table for table in tables if len(table)] or tables)


def _in_order(tables: Sequence[pd.DataFrame], samples: pd.DataFrame) -> pd.DataFrame:
    """One table in the order of the samples, with their labels beside their `row`."""
    table = _stacked(tables).sort_values("row", kind="stable")
    return table.join(samples[_LABELS], on="row").reset_index(drop=True)


def _fit_runs(
    batch: Batch, runs: Sequence[Run], parts: Sequence[Part], method: Method
) -> xr.Dataset:
    """Everyone in `runs`, in that order, as `labelled` gives them."""
    settings, stages = batch.plan.settings.estimate, batch.stages
    entries, fits, finals = [], [], {}
    for bundle in bundles(runs, parts, batch.panel, _SAMPLES_PER_TASK):
        entry = Checkpoint[xr.Dataset].of(batch.work, "bootstrap", bundle, settings)
        entries.append(entry)
        if not entry.exists():
            fits.append(stages.submit("fit", _fit, bundle, method))
            rest = fits[-1], batch.panel, settings.bootstrap, settings.seed
            finals[entry] = stages.submit("bootstrap", entry.compute, _resample, *rest)
    stages.release("fit", fits)
    return _join(stages.gather_saved("bootstrap", entries, finals))


def _join(datasets: Sequence[xr.Dataset]) -> xr.Dataset:
    return xr.concat(
        datasets, "sample", data_vars="minimal", coords="minimal", compat="override", join="exact"
    )


def _fit(job: Bundle, method: Method) -> list[Fit]:
    loaded = job.panel.load()
    cohort, rows = load_cohort(job.parts)
    assays, fits = load_assays(job.parts), []
    for run in job.runs:
        people = np.searchsorted(rows, run.rows)
        calls = cohort.bits[people]
        fits.append(fit_thinned(loaded, calls, assays[people], method, run.excluded))
    return fits


def _resample(fits: list[Fit], panel: PanelHandle, resamples: int, seed: int) -> xr.Dataset:
    estimates = [resample(fit, resamples, seed) for fit in fits]
    return labelled(estimates, panel.load().panel.regions)
