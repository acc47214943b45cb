"""The `sample-qc` stage: measure each sample, align it to the panel and fit it roughly."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.ancestry.assays import Assays, PhredLikelihoods, transitions
from pipeline.ancestry.error_rates import fit_error_rates, rate_metrics
from pipeline.ancestry.shares import by_continent
from pipeline.arrays import Calls, Flags, Floats, Integers, spans
from pipeline.batch.ingest import Intake
from pipeline.batch.plan import Batch
from pipeline.codes import Reason, Role
from pipeline.execution.checkpoint import Checkpoint
from pipeline.genotypes.align import VARIANTS_ONLY, Aligned, align, overlap_floor
from pipeline.genotypes.dataset import MISSING
from pipeline.genotypes.packed import HAS_ALT, HAS_REF, pack, take_calls
from pipeline.genotypes.store import open_store
from pipeline.genotypes.variant_sites import FEW_PEOPLE, without_own_sites
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES
from pipeline.panel.loaded import LoadedPanel, PanelHandle
from pipeline.qc.absent_continents import absent_metrics
from pipeline.qc.delivery import beyond_chance, delivery_reasons, missing_stretches, overlap_cause
from pipeline.qc.homozygosity import run_metrics
from pipeline.qc.imputed import (
    FEW_IN_DOUBT,
    HETEROZYGOSITY_R2,
    holds_prior,
    imputation_r2,
    without_prior,
)
from pipeline.qc.low_coverage import (
    as_pseudo_haploid,
    called_from_few_reads,
    is_low_coverage,
    one_allele,
    pseudo_haploid_calls,
    snps_needed,
)
from pipeline.qc.metrics import array_metrics
from pipeline.qc.panel_distance import distance_metrics
from pipeline.qc.panel_fit import fit_metrics, low_coverage_heterozygosity, undamaged_heterozygosity
from pipeline.qc.probes import mark_unassayed
from pipeline.qc.thresholds import Thresholds
from pipeline.relatedness.kinship import Cohort
from pipeline.relatedness.segments import Genome
from pipeline.workspace.plates import array_has_x

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    """Consecutive samples of one stored plate: the unit of work.

    Attributes:
        columns: Their places in the store.
        rows: Their row numbers in the batch.
        ancient: The IDs of those who have that role.
        cohort: Where this stage leaves their aligned calls for the later ones.
        assays: Where it leaves their error rates and likelihoods.
    """

    store: Path
    columns: slice
    rows: range
    ancient: tuple[str, ...]
    cohort: Checkpoint[Cohort]
    assays: Checkpoint[Assays]


@dataclass(frozen=True)
class SampleQc:
    """The plates that can be estimated, and those that cannot.

    Attributes:
        samples: `Intake.samples` of the former, with the columns that `sample_reasons` and
            `delivery_reasons` take, and `snps_needed`, which is their `snp_floor`.
        alignment: A row per physical plate: the panel's SNPs by fate.
        failures: Why each failed plate did, in this stage or in `ingest`, by its name.
    """

    samples: pd.DataFrame
    parts: list[Part]
    alignment: pd.DataFrame
    failures: dict[str, str]


type _Measured = tuple[pd.DataFrame, dict[str, int]]


def measure_samples(batch: Batch, intake: Intake) -> SampleQc:
    """Measure every sample, and fail the plates whose files share too few SNPs with the panel."""
    if intake.samples.empty:
        return SampleQc(intake.samples, [], pd.DataFrame(columns=["plate"]), intake.failures)
    parts = list(_parts(batch, intake.samples))
    entries = [Checkpoint[_Measured].of(batch.work, "sample-qc", part.cohort) for part in parts]
    shared = batch.panel, batch.plan.settings.qc
    futures = {
        entry: batch.stages.submit("sample-qc", entry.compute, _measure, part, *shared)
        for entry, part in zip(entries, parts, strict=True)
        if not (entry.exists() and part.cohort.exists() and part.assays.exists())
    }
    measured = batch.stages.gather_saved("sample-qc", entries, futures)
    samples = intake.samples.join(pd.concat([own for own, _ in measured], ignore_index=True))
    samples["sex_check_due"] = _sex_check_due(batch, samples)
    fates = pd.DataFrame([fates for own, fates in measured for _ in range(len(own))])

    unmatched = _unmatched_plates(batch, samples)
    failures = dict(intake.failures)
    for digest, cause in unmatched.items():
        name = next(plate.name for plate in batch.plan.plates if plate.digest == digest)
        failures[name] = cause
        log.error("plate %s failed: %s", name, cause)
        batch.ledger.samples.remove(batch.id, digest)
    kept = ~samples["digest"].isin(list(unmatched))
    alignment = fates[kept].groupby(samples["plate"], sort=False).mean().round().astype(int)
    samples = samples[kept].reset_index(drop=True)
    return SampleQc(samples, list(_parts(batch, samples)), alignment.reset_index(), failures)


def load_cohort(parts: Sequence[Part]) -> tuple[Cohort, Integers]:
    """The parts' people as one cohort, and their row numbers in the batch."""
    together = Cohort.together([part.cohort.load() for part in parts])
    return together, np.concatenate([np.array(part.rows) for part in parts])


def load_assays(parts: Sequence[Part]) -> Assays:
    """How the calls of `load_cohort`'s people came about, in the same order."""
    return Assays.together([part.assays.load() for part in parts])


def fit_assays(
    aligned: Aligned, people: pd.DataFrame, panel: LoadedPanel, ancient: Sequence[str] = ()
) -> tuple[Cohort, Assays, pd.DataFrame]:
    """Fit people's error rates and rough ancestry, each on SNPs thinned from their own.

    Args:
        aligned: Their genotypes at the panel's SNPs. Its calls are overwritten.
        people: Their `sample_id`, `pseudo_haploid` and `low_coverage`.
        panel: What to fit them to.
        ancient: The IDs of ancient samples. Those that were `called_from_few_reads` are made
            pseudo-haploid. In the living, such calls are a failed assay.

    Returns:
        What the later stages take, and the columns of `fit_metrics`, `distance_metrics`,
        `rate_metrics` and `absent_metrics`, with `closest_continent`.
    """
    calls, sample_ids = aligned.calls, people["sample_id"]
    haploid, thin = people[["pseudo_haploid", "low_coverage"]].eq(True).to_numpy().T
    likelihoods, r2 = _use_likelihoods(aligned, thin, sample_ids, panel)
    calls[:, sample_ids.isin(aligned.refusals).to_numpy()] = MISSING  # So that no stage uses them.

    def fit(haploid: Flags) -> tuple[Cohort, Assays, pd.DataFrame]:
        for person in np.flatnonzero(haploid & ~thin):
            calls[:, person] = one_allele(calls[:, person], sample_ids.iloc[person])
        exact = Assays.exact(haploid, likelihoods, transitions(panel.panel.variants))
        return _fit(calls, exact, panel)

    cohort, assays, measured = fit(haploid)
    if (few := called_from_few_reads(assays) & sample_ids.isin(ancient).to_numpy()).any():
        cohort, assays, measured = fit(haploid | few)
    measured.loc[assays.haploid & (r2 < HETEROZYGOSITY_R2), "heterozygosity_excess"] = np.nan
    return cohort, assays, measured.assign(imputation_r2=r2)


def _fit(calls: Calls, exact: Assays, panel: LoadedPanel) -> tuple[Cohort, Assays, pd.DataFrame]:
    haploid, bits, rates, metrics = exact.haploid, pack(calls), exact.rates.copy(), []
    proportions = np.empty((len(exact), len(panel.panel.regions)))
    genome = Genome.of(panel.panel.variants)
    for rows, snps, reference in panel.subsets(bits):
        thinned = take_calls(bits[rows], snps)
        assays, shares = fit_error_rates(thinned, reference, exact[rows].at(snps))
        rates[rows], proportions[rows] = assays.rates, shares
        fits = fit_metrics(thinned, reference.frequencies, shares, haploid[rows])
        for special in undamaged_heterozygosity, low_coverage_heterozygosity:
            fits.update(special(thinned, reference.frequencies, shares, assays))
        fits = fits.join(distance_metrics(thinned, reference, genome.at(snps), shares, assays))
        metrics.append(fits.join(rate_metrics(thinned, reference, assays, shares)).set_axis(rows))
    used = np.bitwise_count(bits[:, HAS_ALT] | bits[:, HAS_REF]).sum(axis=1, dtype=np.int64)
    measured = pd.concat(metrics).sort_index().assign(snps_used=used)
    closest = by_continent(proportions, panel.panel.region_continent).argmax(axis=1)
    measured["closest_continent"] = panel.panel.regions["continent"].unique()[closest]
    assays = replace(exact, rates=rates)
    measured = measured.join(absent_metrics(calls, panel.world, proportions, assays))
    measured["may_be_foreign"] |= haploid & (measured["absent_share"] > 0)
    return Cohort(bits, proportions, haploid, assays.misread_share(calls)), assays, measured


def _use_likelihoods(
    aligned: Aligned, thin: Flags, sample_ids: pd.Series, panel: LoadedPanel
) -> tuple[list[PhredLikelihoods | None], Floats]:
    """Choose who is fitted on likelihoods, and give them a call in `aligned` at each of those.

    They are those whose coverage is `thin`, and those with many imputed genotypes in doubt.

    Returns:
        `Assays.likelihoods`, and the `imputation_r2` of each whose values held a prior, else NaN.
    """
    likelihoods: list[PhredLikelihoods | None] = [None] * len(thin)
    r2 = np.full(len(thin), np.nan)
    if aligned.likelihoods is None:
        return likelihoods, r2
    calls, prior = aligned.calls, panel.reference.frequencies.mean(axis=1)
    calls[:, thin] = pseudo_haploid_calls(
        calls[:, thin], aligned.likelihoods[:, thin], sample_ids[thin]
    )
    for person in range(len(thin)):
        phred = np.ascontiguousarray(aligned.likelihoods[:, person].T)
        doubtful = (calls[:, person] < 0) & phred.any(axis=0)
        if (
            thin[person] or doubtful.sum() > FEW_IN_DOUBT * (calls[:, person] >= 0).sum()
        ) and holds_prior(phred, prior):
            calls[doubtful, person] = phred[:, doubtful].argmin(axis=0)
            likelihoods[person], r2[person] = (
                without_prior(phred, prior),
                imputation_r2(phred, prior),
            )
        elif thin[person]:
            likelihoods[person] = phred
    return likelihoods, r2


def file_fault(sample: Any) -> str:
    """Why the file of a row of `SampleQc.samples` is unusable, given that it is."""
    return str(sample.refusal or ": ".join(filter(None, (sample.shortfall, sample.overlap_cause))))


def _parts(batch: Batch, samples: pd.DataFrame) -> Iterator[Part]:
    for digest, plate in samples.groupby("digest", sort=False):
        rows = range(plate.index[0], plate.index[-1] + 1)
        for columns in spans(len(rows), CHUNK_SAMPLES):
            own = plate[columns]
            ancient = tuple(own["sample_id"][own["role"] == Role.ANCIENT])
            inputs = digest, len(rows), columns, ancient, batch.plan.method_digest
            cohort = Checkpoint[Cohort].of(batch.work, "aligned", *inputs)
            assays = Checkpoint[Assays].of(batch.work, "assays", *inputs)
            store = batch.workspace.store(digest)
            yield Part(store, columns, rows[columns], ancient, cohort, assays)


def _sex_check_due(batch: Batch, samples: pd.DataFrame) -> pd.Series:
    """Whose reported sex is there to be checked.

    The sexes of an autosomal data set are only its pedigree's. They are more than that if a sheet
    gives other sexes or wells, or if the file has lost the X that its Y or its array implies.
    """
    reported = samples["reported_sex"] != ""
    stated = (samples["reported_sex"] != samples["sex"]) | (samples["well"] != "")
    due = reported & (stated | samples["has_x_or_y"])
    for digest in samples["digest"][reported & ~due].unique():
        if array_has_x(batch.workspace, digest, batch.ledger.plates.arrived_by(digest)):
            due |= reported & (samples["digest"] == digest)
    return due


def _unmatched_plates(batch: Batch, samples: pd.DataFrame) -> dict[str, str]:
    """Why, by digest, in each file whose calls are sound but give nobody enough SNPs."""
    floor = samples["snps_needed"]
    unusable = delivery_reasons(samples, batch.plan.settings.qc, floor)[Reason.UNUSABLE_FILE]
    estimable = samples["digest"][samples["snps_used"] >= floor]
    blamed = samples[unusable & (samples["refusal"] != VARIANTS_ONLY)]
    best = blamed[~blamed["digest"].isin(estimable)].sort_values("snps_used", kind="stable")
    return {row.digest: file_fault(row) for row in best.itertuples()}


def _measure(part: Part, handle: PanelHandle, thresholds: Thresholds) -> _Measured:
    loaded = handle.load()
    panel, reference = loaded.panel.variants, loaded.thinned
    # A short last part borrows its neighbours, to have company in which dead probes show.
    stop = part.columns.start + len(part.rows)
    own = slice(-len(part.rows), None)
    company = open_store(part.store).select(slice(max(stop - CHUNK_SAMPLES, 0), stop)).load()
    thin = is_low_coverage(company)
    assayed, alone = mark_unassayed(as_pseudo_haploid(company, thin))
    metrics = array_metrics(assayed, thresholds).assign(low_coverage=thin)
    metrics["pseudo_haploid"] |= thin
    unbiased, few_strangers = without_own_sites(company, metrics["pseudo_haploid"].to_numpy())
    metrics = metrics[own].reset_index(drop=True).assign(own_sites=unbiased is not company)
    genotypes = company.select(own)
    sample_ids = genotypes.samples["sample_id"]

    aligned = align(unbiased.select(own), panel, loaded.panel.source_counts.pooled)
    refusals = dict.fromkeys(sample_ids[few_strangers[own]], FEW_PEOPLE) | aligned.refusals
    aligned = replace(aligned, refusals=refusals)
    people = metrics.assign(sample_id=sample_ids)
    cohort, assays, fits = fit_assays(aligned, people, loaded, part.ancient)
    part.assays.save(assays)
    part.cohort.save(cohort)
    runs = run_metrics(genotypes, cohort.bits, panel, cohort.haploid)
    metrics = metrics.assign(pseudo_haploid=cohort.haploid).join(fits).join(runs)

    floor, contigs = overlap_floor(len(panel)), set(genotypes.variants["contig"].unique())
    # The few SNPs that a file of another build or species shares by chance are other SNPs.
    if beyond_chance(genotypes.variants, panel, aligned.counts):
        floor = int(min(floor, snps_needed(reference.frequencies)))
    short = metrics["snps_used"] < floor
    blamed = short.any() and aligned.counts["matched"] < floor
    cause = overlap_cause(genotypes.variants, panel, aligned.counts) if blamed else ""
    usable = f"{{:,}} of the panel's {len(panel):,} SNPs are usable; an estimate needs {floor:,}"
    return metrics.assign(
        sex=genotypes.samples["sex"],
        has_x_or_y=not contigs.isdisjoint("XY"),
        lacks_chromosomes=not contigs.issuperset(panel["contig"].unique()),
        missing_stretches=missing_stretches(aligned.calls, panel),
        alone_on_array=alone[own],
        refusal=sample_ids.map(lambda name: aligned.refusals.get(name, "")),
        snps_needed=floor,
        shortfall=metrics["snps_used"].map(usable.format).where(short, ""),
        overlap_cause=cause,
    ), aligned.counts
