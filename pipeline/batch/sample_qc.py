"""The `sample-qc` stage: measure each sample, align it to the panel and fit it roughly."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.ancestry.estimate import point_fit
from pipeline.arrays import spans
from pipeline.batch.plan import Batch
from pipeline.execution.checkpoint import Checkpoint
from pipeline.genotypes.align import align
from pipeline.genotypes.packed import pack, unpack
from pipeline.genotypes.store import open_store
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES
from pipeline.panel.panel import PanelHandle
from pipeline.qc.metrics import array_metrics
from pipeline.qc.panel_fit import fit_metrics
from pipeline.qc.thresholds import Thresholds
from pipeline.relatedness.kinship import Cohort


@dataclass(frozen=True)
class Part:
    """Consecutive samples of one stored plate: the unit of work.

    Attributes:
        columns: Their places in the store.
        rows: Their row numbers in the batch.
        cohort: Where this stage leaves their aligned calls for the later ones.
    """

    store: Path
    columns: slice
    rows: range
    cohort: Checkpoint[Cohort]


@dataclass(frozen=True)
class Checked:
    """`metrics` has a row per sample, and `alignment` a row per plate, of its SNPs by fate."""

    parts: list[Part]
    metrics: pd.DataFrame
    alignment: pd.DataFrame


type _Measured = tuple[pd.DataFrame, dict[str, int]]


def check_samples(batch: Batch, samples: pd.DataFrame) -> Checked:
    parts = list(_parts(batch, samples))
    entries = [Checkpoint[_Measured].of(batch.work, "sample-qc", part.cohort) for part in parts]
    shared = batch.panel, batch.plan.settings.qc
    futures = {
        entry: batch.stages.submit("sample-qc", entry.compute, _measure, part, *shared)
        for entry, part in zip(entries, parts, strict=True)
        if not (entry.exists() and part.cohort.exists())
    }
    measured = batch.stages.gather_saved("sample-qc", entries, futures)
    counts = pd.DataFrame(
        [counts for part, (_, counts) in zip(parts, measured, strict=True) for _ in part.rows]
    )
    alignment = counts.groupby(samples["plate"], sort=False).mean().round().astype(int)
    metrics = pd.concat([metrics for metrics, _ in measured], ignore_index=True)
    return Checked(parts, metrics, alignment.reset_index())


def recheck_references(
    batch: Batch, samples: pd.DataFrame, kinship: pd.DataFrame, parts: list[Part]
) -> pd.DataFrame:
    """The samples, with any that look contaminated measured again without their kin in the panel.

    Someone who makes up much of a small region looks too heterozygous for that region.
    """
    excessive = samples["heterozygosity_excess"] > batch.plan.settings.qc.heterozygosity_excess
    members = kinship[
        (kinship["reference"] != "") & kinship["first"].isin(samples.index[excessive])
    ]
    kin = members.groupby("first")["second"].agg(tuple)
    jobs = [
        (next(part for part in parts if row in part.rows), row, references, batch.panel)
        for row, references in kin.items()
    ]
    samples = samples.copy()
    for metrics in batch.stages.map_saved("sample-qc", _measure_again, jobs, batch.work):
        samples.update(metrics)
    return samples


def _measure_again(job: tuple[Part, int, tuple[int, ...], PanelHandle]) -> pd.DataFrame:
    part, row, references, handle = job
    person = part.cohort.load()[np.array([part.rows.index(row)])]
    reference = handle.load().without(references)
    calls = unpack(person.bits, len(reference.frequencies))
    proportions = point_fit(calls, reference)
    return fit_metrics(calls, reference.frequencies, proportions, person.haploid).set_axis([row])


def _parts(batch: Batch, samples: pd.DataFrame) -> Iterator[Part]:
    for digest, plate in samples.groupby("digest", sort=False):
        rows = range(plate.index[0], plate.index[-1] + 1)
        for columns in spans(len(rows), CHUNK_SAMPLES):
            inputs = digest, len(rows), columns, batch.plan.method_digest
            cohort = Checkpoint[Cohort].of(batch.work, "aligned", *inputs)
            yield Part(batch.workspace.store(digest), columns, rows[columns], cohort)


def _measure(part: Part, handle: PanelHandle, thresholds: Thresholds) -> _Measured:
    genotypes = open_store(part.store).select(part.columns).load()
    metrics = array_metrics(genotypes, thresholds)
    haploid = metrics["pseudo_haploid"].to_numpy()
    loaded = handle.load()
    aligned = align(genotypes, loaded.panel.variants)
    proportions = point_fit(aligned.calls, loaded.reference)
    part.cohort.save(Cohort(pack(aligned.calls), proportions, haploid))
    fit = fit_metrics(aligned.calls, loaded.reference.frequencies, proportions, haploid)
    refusal = genotypes.samples["sample_id"].map(lambda name: aligned.refusals.get(name, ""))
    fit["snps_used"] = fit["snps_used"].where(refusal == "", 0)
    return pd.concat([metrics, fit, refusal.rename("note")], axis=1), aligned.counts
