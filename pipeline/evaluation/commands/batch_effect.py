"""`evaluate batch-effect`: fitting a batch's people again, in runs of different members."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.estimate import Method, resample
from pipeline.arrays import Floats
from pipeline.batch.sample_qc import fit_assays
from pipeline.codes import Status
from pipeline.errors import UsageError
from pipeline.evaluation.batch_effect import (
    PEOPLE,
    RUN_SIZES,
    BatchEffect,
    Run,
    fits_needed,
    measure_batch_effect,
    paintings_needed,
    plan_trials,
)
from pipeline.evaluation.commands.results import Estimated, excluded_references, publishing
from pipeline.execution.on_dask import open_stages
from pipeline.execution.progress import Progress, unwatched
from pipeline.execution.settings import ClusterSettings
from pipeline.genotypes.align import align
from pipeline.genotypes.store import open_store
from pipeline.panel.fitting import fit_thinned, painted_shares
from pipeline.panel.loaded import PanelHandle
from pipeline.panel.panel import open_panel
from pipeline.relatedness.kinship import Cohort
from pipeline.reports.evaluation import batch_effect_page
from pipeline.results import BatchResults
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import open_ledger

# Run-mates are chosen from this many times the largest run, so that there is a choice.
_POOL_RUNS = 4
_LARGE_SNPS = 50_000  # From this size of panel, a local cluster uses worker processes.


def evaluate_batch_effect(
    workspace: Path | str,
    batch: str,
    *,
    people: int = PEOPLE,
    run_sizes: Sequence[int] = RUN_SIZES,
    seed: int = 0,
    output: Path | str | None = None,
    cluster: ClusterSettings | None = None,
    progress: Progress = unwatched,
) -> BatchEffect:
    """Measure how far estimates move with the other members of their run, under each method.

    Args:
        workspace, batch: The batch whose people are fitted again.
        people: How many of them to test.
        run_sizes: The sizes of the runs that they are fitted in.
        seed: Chooses the people.
        output: A folder for the tables and report.html. By default nothing is written.
        cluster, progress: Where tasks run, and what to call as they finish.

    Example::

        api.evaluate_batch_effect("demo/workspace", "simulated", people=2, run_sizes=[8]).summary
    """
    if people < 1 or seed < 0 or min(run_sizes, default=0) < 2:
        raise UsageError("give 1 or more people, run sizes of 2 or more and a seed of 0 or more")
    opened, estimated = Workspace.open(workspace), Estimated.of(workspace, batch)
    pool = _unrelated(opened, estimated.batches[0]).head(max(people, _POOL_RUNS * max(run_sizes)))
    if len(pool) < 2:
        raise UsageError(f"batch {batch} has no two unrelated estimated people; choose another")
    handle, panel = estimated.panel, open_panel(estimated.panel.path)
    # Every run leaves out the same references, or they would be a second cause of change.
    excluded = excluded_references(panel, pool["excluded_references"])
    plates = [
        (opened.store(digest), rows[["sample_id", "pseudo_haploid", "low_coverage"]])
        for digest, rows in pool.groupby("digest", sort=False)
    ]
    sample_ids = [name for _, rows in plates for name in rows["sample_id"]]
    can_paint = panel.centimorgans is not None
    shared, large = [opened.root, handle.path], len(panel.variants) > _LARGE_SNPS
    with (
        publishing(BatchEffect, output) as publish,
        open_stages(cluster or ClusterSettings(), progress, shared, large=large) as stages,
    ):
        loading = stages.submit("align", _load, plates, handle)
        ((cohort, _),) = stages.gather("align", [loading])
        trials = plan_trials(cohort.proportions, people, run_sizes, seed)
        jobs = [*fits_needed(trials), *(paintings_needed(trials) if can_paint else [])]
        fits = stages.map("fit", _fit, jobs, loading, handle, excluded)
        estimates: dict[tuple[str, Run], Floats] = dict(zip(jobs, fits, strict=True))
        result = measure_batch_effect(trials, estimates, sample_ids, panel.region_continent)
        return publish(result, lambda: batch_effect_page(estimated.title, result))


def _unrelated(workspace: Workspace, results: BatchResults) -> pd.DataFrame:
    """Return rows of samples.tsv, with each plate's `digest`, for mutually unrelated people."""
    with open_ledger(workspace) as ledger:
        rows = ledger.samples.of_batch(ledger.batches.get(results.provenance["batch"]).id)
    stored = pd.DataFrame(map(vars, rows), columns=["sample_id", "plate", "digest"])
    samples = results.samples[results.samples["status"] == Status.ESTIMATED].merge(stored)
    pairs = results.relatives[results.relatives["other_source"] == "batch"]
    dropped = set[str]()
    for one, other in zip(pairs["sample_id"], pairs["other_id"], strict=True):
        if one not in dropped:
            dropped.add(other)
    return samples[~samples["sample_id"].isin(list(dropped))].drop_duplicates("sample_id")


def _load(plates: list[tuple[Path, pd.DataFrame]], handle: PanelHandle) -> tuple[Cohort, Assays]:
    loaded, fitted = handle.load(), []
    for store, people in plates:
        genotypes = open_store(store).named(people["sample_id"])
        aligned = align(genotypes, loaded.panel.variants, loaded.panel.source_counts.pooled)
        fitted.append(fit_assays(aligned, people, loaded)[:2])
    cohorts, assays = zip(*fitted, strict=True)
    return Cohort.together(cohorts), Assays.together(assays)


def _fit(
    job: tuple[Method | Literal["painted"], Run],
    pool: tuple[Cohort, Assays],
    handle: PanelHandle,
    excluded: list[int],
) -> Floats:
    (method, run), (cohort, assays), loaded = job, pool, handle.load()
    members = np.array(run)
    if method == "painted":
        return painted_shares(handle, cohort.bits[members], assays[members], excluded)
    fitted = fit_thinned(loaded, cohort.bits[members], assays[members], method, excluded)
    return resample(fitted, 0).regions.estimate
