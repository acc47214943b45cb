"""An example person, drawn from a panel's allele frequencies, for someone with no file to try."""

from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.panel.panel import Panel

# About as many as a consumer's array shares with the built-in panel.
_SNPS = 25_000
_CM_PER_CROSSOVER = 100


def write_example(panel: Panel, path: Path) -> pd.Series:
    """Write the VCF of someone with a parent from one region and grandparents from two others.

    The regions are spread over the panel's table, and so over its continents.

    Returns:
        The true share of each region in the person's genome, by its code.
    """
    rng, regions = np.random.default_rng(0), len(panel.regions)
    parent, *grandparents = np.array([0.2, 0.45, 0.67]) * regions // 1
    snps = np.sort(rng.permutation(len(panel.variants))[:_SNPS])
    variants = panel.variants.iloc[snps].reset_index(drop=True)

    # Each chromosome starts on either grandparent's side, and changes side at each crossover.
    cm = np.zeros(len(snps)) if panel.centimorgans is None else panel.centimorgans[snps]
    crossovers = rng.poisson(np.diff(cm, prepend=0).clip(0) / _CM_PER_CROSSOVER)
    starts = ~variants["contig"].duplicated().to_numpy()
    crossovers[starts] = rng.integers(2, size=starts.sum())
    origins = np.stack([np.full(len(snps), parent), np.take(grandparents, crossovers.cumsum() % 2)])
    origins = origins.astype(int)

    counts = panel.counts
    frequencies = counts.alternate[snps, origins] / np.maximum(counts.called[snps, origins], 1)
    calls = (rng.random(origins.shape) < frequencies).sum(axis=0, dtype=np.int8)
    person = pd.DataFrame({"sample_id": ["example"], "sex": ""})
    write_vcf(Genotypes(variants, person, calls[:, None]), path)
    return pd.Series(panel.regions["region"].to_numpy()[origins.ravel()]).value_counts(True)
