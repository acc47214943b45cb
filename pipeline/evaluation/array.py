"""An array's call rate and concordance, SNP by SNP: the white paper's Table 2.1."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from pipeline.arrays import Calls, Flags, Integers
from pipeline.genotypes.align import align
from pipeline.genotypes.dataset import ABSENT, AUTOSOMES, MISSING, Genotypes

SNP = ["id", "contig", "position"]
COUNTS = ["assays", "calls", "pairs", "discordant"]
# The default thresholds for a poor SNP.
MIN_CALL_RATE = 0.95
MIN_CONCORDANCE = 0.99

# Bonferroni's bound on the chance of listing any SNP, if all fail at the same rate.
_FAMILYWISE_ALPHA = 0.05


@dataclass(frozen=True)
class ArrayPerformance:
    """The tables of `evaluate replicates`; see docs/evaluation.md.

    Attributes:
        summary: Table 2.1, for the autosomes and then for each other kind of contig.
        estimates: How far the replicates' ancestry estimates differ, by region and by continent.
        pairs: Each assay that repeats an earlier one.
        poor_snps: The rows of `snps` that are consistently poor, with their `reasons`.
        snps: A row per SNP.
    """

    summary: pd.DataFrame
    estimates: pd.DataFrame
    pairs: pd.DataFrame
    poor_snps: pd.DataFrame
    snps: pd.DataFrame


def callable_in(variants: pd.DataFrame, male: Flags) -> Flags:
    """Flag where a call is expected, shaped (variants, samples): on Y, only in the `male`."""
    return np.asarray((variants["contig"] != "Y").to_numpy()[:, None] | male)


def count_calls(genotypes: Genotypes, male: Flags) -> pd.DataFrame:
    """Return the columns `SNP` and `COUNTS` for each variant. The counts of pairs are zero."""
    assays, calls = np.zeros((2, len(genotypes.variants)), np.int64)
    for rows, block in genotypes.blocks():
        counted = callable_in(genotypes.variants.iloc[rows], male)
        assays[rows] = np.count_nonzero((block != ABSENT) & counted, axis=1)
        calls[rows] = np.count_nonzero((block >= 0) & counted, axis=1)
    return genotypes.variants[SNP].assign(assays=assays, calls=calls, pairs=0, discordant=0)


def compare_calls(ours: Genotypes, theirs: Genotypes) -> tuple[Flags, Flags]:
    """Compare two assays of the same people, in the same order.

    Returns:
        Where both are called, and where they are discordant. Each is shaped like `ours.calls`.
    """
    calls = ours.calls[:, :]
    if not (ours.merged or theirs.merged) and ours.variants.equals(theirs.variants):
        other = theirs.calls[:, :]
    elif ours.merged:
        other = np.full(calls.shape, MISSING, np.int8)
        for person, own in enumerate(calls.T):
            rows, alone = np.flatnonzero(own != ABSENT), slice(person, person + 1)
            other[rows, alone] = _align_to_plate(theirs.select(alone), ours.variants.iloc[rows])
    else:
        other = _align_to_plate(theirs, ours.variants)
    both = (calls >= 0) & (other >= 0)
    return both, both & (calls != other)


def _align_to_plate(genotypes: Genotypes, target: pd.DataFrame) -> Calls:
    """Align to a plate's variants, filling in the alleles that nobody on that plate carried.

    Otherwise a call of such an allele would become missing, and its discordance go uncounted.
    """
    target = target.reset_index(drop=True)
    named = genotypes.variants[genotypes.variants["id"] != ""].drop_duplicates("id")
    theirs = target[["id"]].merge(named, how="left")
    for unseen, seen in (("ref", "alt"), ("alt", "ref")):
        for same, other in (("ref", "alt"), ("alt", "ref")):
            borrowed = (
                (target[unseen] == "") & (target[seen] != "") & (theirs[same] == target[seen])
            )
            target[unseen] = target[unseen].mask(borrowed, theirs[other])
    return align(genotypes, target).calls


def add_counts(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Sum tables of `count_calls`, which may be of different arrays."""
    first = tables[0][SNP]
    if all(table[SNP].equals(first) for table in tables):
        return first.join(sum(table[COUNTS] for table in tables))
    return pd.concat(tables).groupby(SNP, sort=False, as_index=False).sum()


def snp_rates(counts: pd.DataFrame) -> pd.DataFrame:
    """Return a row per SNP, with its `call_rate` and `concordance`, each NaN if never measured."""
    snps = counts.groupby(SNP, sort=False, as_index=False).sum()
    return snps.assign(
        call_rate=snps["calls"] / snps["assays"], concordance=1 - snps["discordant"] / snps["pairs"]
    )


def summarise_snps(snps: pd.DataFrame, poor: pd.DataFrame) -> pd.DataFrame:
    """Average the rates over SNPs, as the white paper does, for each kind of contig."""
    kind = snps["contig"].mask(snps["contig"].isin(AUTOSOMES), "autosomes").replace("0", "unplaced")
    groups = snps.assign(poor=snps.index.isin(poor.index)).groupby(kind.rename("contigs"))
    summary = groups.agg(
        snps=("id", "size"),
        call_rate=("call_rate", "mean"),
        snps_compared=("concordance", "count"),
        concordance=("concordance", "mean"),
        poor_snps=("poor", "sum"),
    )
    return summary.sort_index(key=lambda kinds: kinds != "autosomes", kind="stable").reset_index()


def poor_snps(snps: pd.DataFrame, min_call_rate: float, min_concordance: float) -> pd.DataFrame:
    """Return the SNPs that are below a threshold, and fail significantly more than the rest."""
    failures = {
        "call_rate": (snps["assays"] - snps["calls"], snps["assays"], min_call_rate),
        "concordance": (snps["discordant"], snps["pairs"], min_concordance),
    }
    reasons = pd.Series("", snps.index, str)
    for name, (failed, trials, threshold) in failures.items():
        poor = (snps[name] < threshold) & _significant(failed.to_numpy(), trials.to_numpy())
        reasons[poor] += ";" + name
    return snps.assign(reasons=reasons.str[1:])[reasons != ""]


def snp_list(snps: pd.DataFrame) -> str:
    """Return a line per SNP, with its ID and position, as a panel's `exclude_snps` takes them."""
    places = (snps["contig"] + ":" + snps["position"].astype(str)).where(snps["position"] > 0, "")
    return "".join((snps["id"] + "\t" + places).str.strip() + "\n")


def _significant(failed: Integers, trials: Integers) -> Flags:
    """Flag the SNPs that failed at least twice, and fail a one-sided binomial test."""
    overall_rate = int(failed.sum()) / max(int(trials.sum()), 1)
    repeated = failed > 1
    p_value = np.ones(len(failed))
    p_value[repeated] = bdtrc(failed[repeated] - 1, trials[repeated], overall_rate)
    return p_value < _FAMILYWISE_ALPHA / len(failed)
