"""Samples with known faults, and how often the checks err on them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pipeline.ancestry.estimate import point_fit
from pipeline.ancestry.frequencies import count_alleles
from pipeline.ancestry.reference import Reference, prepare_reference
from pipeline.arrays import Calls
from pipeline.genotypes.dataset import AUTOSOMES, MISSING, Genotypes
from pipeline.qc.metrics import array_metrics
from pipeline.qc.panel_fit import fit_metrics
from pipeline.qc.samples import sample_reasons
from pipeline.qc.thresholds import Thresholds


def cases(calls: Calls, rng: np.random.Generator) -> Iterator[tuple[str, str | None, Calls]]:
    """Each case's name, the reason code that it should get if any, and its calls."""
    order = rng.permutation(calls.shape[1])
    others = np.empty_like(calls)
    others[:, order] = calls[:, np.roll(order, 1)]
    both = (calls >= 0) & (others >= 0)

    def chance(share: float) -> np.ndarray:
        return rng.random(calls.shape, dtype=np.float32) < share

    def gamete(parent: Calls) -> Calls:
        return (parent + chance(0.5)) // 2

    yield "Clean", None, calls
    yield "Child of two of them", None, np.where(both, gamete(calls) + gamete(others), MISSING)
    yield "Pseudo-haploid", None, np.where(calls >= 0, 2 * gamete(calls), MISSING)
    mixed = both & (calls != others) & chance(0.3)
    yield "Mixture, 30% of differing sites", "heterozygosity", np.where(mixed, 1, calls)
    yield "Empty well", "call_rate", np.where(chance(0.6), MISSING, chance(0.9).view(np.int8))
    yield "SNPs out of order", "poor_fit", rng.permutation(calls)
    exchanged = chance(0.1) & (calls >= 0)
    yield "Alleles exchanged at 10% of SNPs", "poor_fit", np.where(exchanged, 2 - calls, calls)


def check(genotypes: Genotypes, reference: Reference) -> pd.DataFrame:
    """The reasons of customers whose calls are in the panel's order."""
    calls, thresholds = genotypes.calls[:, :], Thresholds()
    metrics = array_metrics(genotypes, thresholds)
    haploid = metrics["pseudo_haploid"].to_numpy()
    fit = fit_metrics(calls, reference.frequencies, point_fit(calls, reference), haploid)
    samples = pd.concat([metrics, fit], axis=1).assign(reported_sex="", role="customer")
    return sample_reasons(samples, thresholds, snp_floor=len(calls) // 2)


def error_counts(
    genotypes: Genotypes, labels: pd.Series, per_region: int | None = None
) -> pd.DataFrame:
    """People and errors by case. Someone whose label is NaN never joins the panel."""
    rng, rows = np.random.default_rng(0), []
    autosomal = genotypes.variants["contig"].isin(AUTOSOMES).to_numpy()
    variants, calls = genotypes.variants[autosomal], genotypes.calls[:, :][autosomal]
    for half in (0, 1):
        checked = np.arange(len(labels)) % 2 == half
        members = labels.reset_index(drop=True)[~checked].dropna()
        members = members.groupby(members).head(per_region or len(members))
        region, names = pd.factorize(members)
        counts = count_alleles(calls[:, members.index], region, len(names))
        reference = prepare_reference(counts, variants, np.arange(len(names)))
        for case, code, altered in cases(calls[:, checked], rng):
            reasons = check(Genotypes(variants, genotypes.samples[checked], altered), reference)
            wrong = ~reasons[code] if code else reasons.any(axis=1)
            rows.append((case, len(wrong), wrong.sum()))
    table = pd.DataFrame(rows, columns=["case", "people", "errors"])
    return table.groupby("case", sort=False).sum()
