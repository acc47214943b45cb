"""What an assay says about itself, with no panel: call rate, heterozygosity and sex."""

import numpy as np
import pandas as pd

from pipeline.arrays import Calls, Flags, Integers, spans
from pipeline.genotypes.dataset import ABSENT, AUTOSOMES, Genotypes
from pipeline.qc.sex import hemizygous_x, infer_sex
from pipeline.qc.thresholds import Thresholds

_TILE_SNPS = 8192  # Stays in cache, and its sums fit 16 bits.
_LAYERS = 32  # Rows that are added as bytes; any number up to 255 gives the same sums.
# Real people are tens of times more heterozygous than this, on any array.
HAPLOID_HETEROZYGOSITY = 0.002
# A diploid person with this many calls has some dozens of heterozygous ones.
_FEWEST_HAPLOID_CALLS = 200


def array_metrics(genotypes: Genotypes, thresholds: Thresholds) -> pd.DataFrame:
    """A row per sample, in one pass over the calls. A rate with nothing to count is NaN.

    Columns:
        call_rate: Calls over the autosomal probes in that person's own file. In a file that places
            no SNP on an autosome, the unplaced SNPs stand in.
        heterozygosity: Heterozygous calls over autosomal calls.
        x_heterozygosity: The same on X, outside the pseudoautosomal regions.
        y_call_rate: Calls over the probes on Y.
        pseudo_haploid: Whether there are next to no heterozygous calls.
        calls: How many autosomal calls there are.
        inferred_sex, single_x, x_erased: See `infer_sex`.
    """
    contig = genotypes.variants["contig"]
    autosomal = contig.isin(AUTOSOMES).to_numpy(bool)
    groups = (
        autosomal if autosomal.any() else (contig == "0").to_numpy(bool),
        hemizygous_x(genotypes.variants),
        (contig == "Y").to_numpy(bool),
    )
    autosomes, x, y = (
        pd.DataFrame(counts.T, columns=["probes", "calls", "heterozygous"])
        for counts in _count_groups(genotypes, groups)
    )
    metrics = pd.DataFrame(
        {
            "call_rate": autosomes["calls"] / autosomes["probes"],
            "heterozygosity": autosomes["heterozygous"] / autosomes["calls"],
            "x_heterozygosity": x["heterozygous"] / x["calls"],
            "y_call_rate": y["calls"] / y["probes"],
        }
    )
    metrics["pseudo_haploid"] = is_pseudo_haploid(autosomes["calls"], autosomes["heterozygous"])
    evidence = metrics.assign(
        x_calls=x["calls"], x_call_rate=x["calls"] / x["probes"], y_probes=y["probes"]
    )
    return metrics.assign(calls=autosomes["calls"]).join(infer_sex(evidence, thresholds))


def is_pseudo_haploid(calls: Integers, heterozygous: Integers) -> Flags:
    """Who has next to no heterozygous calls, given their counts on the autosomes."""
    homozygous = heterozygous < HAPLOID_HETEROZYGOSITY * calls
    return np.asarray(homozygous & (calls >= _FEWEST_HAPLOID_CALLS))


def _count_groups(genotypes: Genotypes, groups: tuple[Flags, ...]) -> Integers:
    """Probes, calls and heterozygous calls in each group of SNPs, shaped (groups, 3, samples)."""
    counts = np.zeros((len(groups), 3, len(genotypes.samples)), np.int64)
    for rows, block in genotypes.blocks():
        for tile in spans(len(block), _TILE_SNPS):
            calls = block[tile]
            for total, group in zip(counts, groups, strict=True):
                member = group[rows][tile]
                # Copying rows costs more than counting them, so only a minority is ever copied.
                if member.all():
                    total += _count(calls)
                elif 2 * np.count_nonzero(member) > len(member):
                    total += _count(calls) - _count(calls[~member])
                elif member.any():
                    total += _count(calls[member])
    return counts


def _count(calls: Calls) -> Integers:
    return np.array(
        [_column_sums(calls != ABSENT), _column_sums(calls >= 0), _column_sums(calls == 1)]
    )


def _column_sums(flags: Flags) -> Integers:
    """`flags.sum(axis=0)`, ten times faster: layers of rows are first added as single bytes."""
    rows, columns = len(flags) // _LAYERS, flags.shape[1]
    layers = flags[: _LAYERS * rows].view(np.uint8).reshape(_LAYERS, rows, columns)
    layered = layers.sum(axis=0, dtype=np.uint8).sum(axis=0, dtype=np.uint16)
    return np.asarray(layered + flags[_LAYERS * rows :].sum(axis=0))
