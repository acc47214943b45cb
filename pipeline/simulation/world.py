"""Populations: an array's SNPs, their linkage, and their frequencies in every region.

Linkage disequilibrium follows a block model. In each block of SNPs, a founder's haplotype is one
random point on a circle, and each SNP's alternate allele is an arc as long as its frequency.
Alleles whose arcs overlap travel together, and every frequency stays exact.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.arrays import Floats, Integers
from pipeline.simulation.genome import place_snps
from pipeline.simulation.geography import BRANCHES, ROOT, choose_regions

_BLOCK_BASES = 50_000
_ARC_SCATTER = 0.15
# Linked SNPs share a history, so this much of the variance of their drift is common to the block.
_SHARED_DRIFT = 0.6


@dataclass(frozen=True)
class World:
    """Some regions and an array that genotypes them.

    Attributes:
        regions: A row per region; see `choose_regions`.
        variants: A row per SNP, in genome order; see `Genotypes`.
        frequencies: The true frequencies of `alt`, shaped (variants, regions).
        probe: Each SNP's row on the full array.
        tract: The tract that each SNP is inherited with.
        block: Each SNP's linkage block.
        arc: The middle of each SNP's arc, in turns.
    """

    regions: pd.DataFrame
    variants: pd.DataFrame
    frequencies: Floats
    probe: Integers
    tract: Integers
    block: Integers
    arc: Floats

    def select(self, rows: slice | Integers) -> "World":
        """A smaller array, of these ascending rows. People have the same genotypes on both."""
        return World(
            self.regions,
            self.variants.iloc[rows].reset_index(drop=True),
            self.frequencies[rows],
            self.probe[rows],
            self.tract[rows],
            self.block[rows],
            self.arc[rows],
        )


def simulate_world(
    snps: int, regions: int = 26, seed: int = 0, *, sex_chromosomes: bool = True
) -> World:
    """An array of `snps` common SNPs, with frequencies that drift down a tree of populations."""
    rng = np.random.default_rng([seed, snps])
    table = choose_regions(regions)
    variants, tract = place_snps(snps, sex_chromosomes, rng)
    gap = np.diff(variants["position"].to_numpy(), prepend=0)
    new_block = (gap > rng.exponential(_BLOCK_BASES, snps)) | (np.diff(tract, prepend=-1) > 0)
    block = np.cumsum(new_block) - 1
    blocks = int(new_block.sum())

    def linked_noise() -> Floats:
        shared = rng.standard_normal(blocks, dtype=np.float32)[block]
        own = rng.standard_normal(snps, dtype=np.float32)
        return np.asarray(_SHARED_DRIFT**0.5 * shared + (1 - _SHARED_DRIFT) ** 0.5 * own)

    # On the scale asin(sqrt(p)), drift F adds a variance of F / 4 whatever the frequency. An allele
    # that is lost or fixed stays so.
    def drifted(angle: Floats, drift: float) -> Floats:
        step = drift**0.5 / 2 * linked_noise() * ((angle > 0) & (angle < np.pi / 2))
        return np.asarray(np.clip(angle + step, 0, np.pi / 2))

    ancestral = 0.5 + 0.45 * np.tanh(0.9 * linked_noise())
    angles: dict[str, Floats] = {ROOT: np.arcsin(np.sqrt(ancestral))}
    for branch, (parent, drift) in BRANCHES.items():
        angles[branch] = drifted(angles[parent], drift)
    arc = _ARC_SCATTER * rng.standard_normal(snps)
    frequencies = np.empty((snps, regions), np.float32)
    for column, (branch, drift) in enumerate(zip(table["branch"], table["drift"], strict=True)):
        frequencies[:, column] = np.sin(drifted(angles[branch], drift)) ** 2
    return World(table, variants, frequencies, np.arange(snps), tract, block, arc)
