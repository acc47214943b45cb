"""The `separate-runs`, `fit` and `bootstrap` stages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd
import xarray as xr

from pipeline.ancestry.estimate import Fit, Method, resample
from pipeline.batch.kinship import Kinship
from pipeline.batch.plan import Batch
from pipeline.batch.sample_qc import Part, load_assays, load_cohort
from pipeline.codes import Reason, Status
from pipeline.execution.checkpoint import Checkpoint
from pipeline.panel.fitting import fit_thinned
from pipeline.panel.panel import PanelHandle
from pipeline.relatedness.runs import separate_runs
from pipeline.results import BatchResults, labelled, no_ancestry

# Small runs share a task, and so the cost of reading their parts. A task is at most a plate's worth
# of work, and holds a copy of the reference for each of its runs.
_SAMPLES_PER_TASK = 96
_RUNS_PER_TASK = 12
_LABELS = ["sample_id", "plate"]


@dataclass(frozen=True)
class Run:
    """People who are fitted together (rows of the batch), and the references that they omit."""

    rows: tuple[int, ...]
    excluded: tuple[int, ...]


@dataclass(frozen=True)
class _Job:
    runs: tuple[Run, ...]
    parts: tuple[Part, ...]
    panel: PanelHandle
    method: Method


def estimate_ancestry(
    batch: Batch,
    samples: pd.DataFrame,
    kinship: Kinship,
    parts: Sequence[Part],
    earlier: BatchResults,
) -> tuple[pd.DataFrame, xr.Dataset]:
    """Estimate whoever passed and has no estimate in the `earlier` results.

    Returns:
        The samples with their `run`, and any who did not converge sent to review; and the
        ancestry of all who are `estimated`, in their order.
    """
    passed = samples[samples["status"] == Status.ESTIMATED]
    had = earlier.samples[earlier.samples["status"] == Status.ESTIMATED]
    places = pd.MultiIndex.from_frame(had[_LABELS]).get_indexer(
        pd.MultiIndex.from_frame(passed[_LABELS])
    )
    rows, places = list(passed.index[places >= 0]), places[places >= 0]
    run_of = dict(zip(rows, had["run"].iloc[places], strict=True))
    pieces = [earlier.ancestry.isel(sample=places).drop_vars(_LABELS)] if rows else []
    if len(waiting := passed.drop(rows)):
        runs = _assign_runs(batch, waiting, kinship)
        numbered = enumerate(runs, start=max(had["run"], default=0) + 1)
        fresh = {row: number for number, run in numbered for row in run.rows}
        estimates = _estimate_runs(batch, runs, parts)
        converged = estimates["converged"].to_numpy()
        pieces.append(estimates.drop_vars("converged").isel(sample=converged))
        rows += compress(fresh, converged)
        run_of |= fresh

    samples = samples.assign(run=pd.Series(run_of, dtype="Int64"))
    verdict = [str(Status.REVIEW), str(Reason.NOT_CONVERGED), ""]
    samples.loc[passed.index.difference(rows), ["status", "reasons", "decision"]] = verdict
    if not rows:
        return samples, no_ancestry()
    labels = {name: ("sample", samples[name][rows].to_numpy(object)) for name in _LABELS}
    return samples, _join(pieces).assign_coords(labels).isel(sample=np.argsort(rows))


def _assign_runs(batch: Batch, samples: pd.DataFrame, kinship: Kinship) -> list[Run]:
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


def _estimate_runs(batch: Batch, runs: Sequence[Run], parts: Sequence[Part]) -> xr.Dataset:
    """Everyone in `runs`, in that order, as `labelled` gives them."""
    settings, stages = batch.plan.settings.estimate, batch.stages
    part_of = {row: number for number, part in enumerate(parts) for row in part.rows}
    entries, fits, finals = [], [], {}
    for bundle in _bundles(runs):
        needed = sorted({part_of[row] for run in bundle for row in run.rows})
        job = _Job(bundle, tuple(parts[number] for number in needed), batch.panel, settings.method)
        entry = Checkpoint[xr.Dataset].of(batch.work, "bootstrap", job, settings)
        entries.append(entry)
        if not entry.exists():
            fits.append(stages.submit("fit", _fit, job))
            rest = fits[-1], batch.panel, settings.bootstrap, settings.seed
            finals[entry] = stages.submit("bootstrap", entry.compute, _resample, *rest)
    stages.release("fit", fits)
    return _join(stages.gather_saved("bootstrap", entries, finals))


def _join(datasets: Sequence[xr.Dataset]) -> xr.Dataset:
    return xr.concat(
        datasets, "sample", data_vars="minimal", coords="minimal", compat="override", join="exact"
    )


def _bundles(runs: Sequence[Run]) -> Iterator[tuple[Run, ...]]:
    bundle: tuple[Run, ...] = ()
    for run in runs:
        size = sum(len(member.rows) for member in (*bundle, run))
        if bundle and (size > _SAMPLES_PER_TASK or len(bundle) == _RUNS_PER_TASK):
            yield bundle
            bundle = ()
        bundle += (run,)
    yield bundle


def _fit(job: _Job) -> list[Fit]:
    loaded = job.panel.load()
    cohort, rows = load_cohort(job.parts)
    assays, fits = load_assays(job.parts), []
    for run in job.runs:
        people = np.searchsorted(rows, run.rows)
        calls = cohort.bits[people]
        fits.append(fit_thinned(loaded, calls, assays[people], job.method, run.excluded))
    return fits


def _resample(fits: list[Fit], panel: PanelHandle, resamples: int, seed: int) -> xr.Dataset:
    estimates = [resample(fit, resamples, seed) for fit in fits]
    return labelled(estimates, panel.load().panel.regions)
