"""The simulated world: regions, a SNP array, linkage disequilibrium and allele frequencies.

Frequencies drift down a tree of populations. Regions have real names and places so that reports
read well, and sizes from Table 3.1 of the white paper. The genotypes are invented: they say nothing
about the people who live there.

LD follows a block model. In each block of SNPs, a founder's haplotype is one random point on a
circle, and each SNP's alternate allele is an arc as long as its frequency. Alleles whose arcs
overlap are correlated, and every frequency stays exact.

With `shared_haplotypes`, each founder is also a mosaic of `ANCESTORS` ancestral haplotypes. In each
block the ancestors hold equal sectors of the circle, in random order, and a founder's point falls
in its ancestor's sector. Frequencies are still exact, and two copies of an ancestor differ at about
1% of SNPs.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.arrays import Floats, Integers
from pipeline.genotypes.dataset import AUTOSOMES

ROOT = "root"

BRANCHES = {
    "Africa": (ROOT, 0.015),
    "West Africa": ("Africa", 0.010),
    "Eurasia": (ROOT, 0.130),
    "West Eurasia": ("Eurasia", 0.050),
    "Europe": ("West Eurasia", 0.015),
    "West Asia": ("West Eurasia", 0.008),
    "East Eurasia": ("Eurasia", 0.060),
    "Oceania": ("East Eurasia", 0.050),
}
"""Each ancestral population's parent and its drift from it, parents first.

Fst between two populations is about half the drift on the path between them.
"""

# Ordered so that the first few already hold both distant continents and close neighbours.
_REGIONS = (
    ("Great Britain", "Europe", 53.0, -1.5, "Europe", 0.001, 111),
    ("Nigeria", "Africa", 9.0, 8.0, "West Africa", 0.003, 67),
    ("East Asia", "Asia", 33.0, 114.0, "East Eurasia", 0.060, 394),
    ("Italy and Greece", "Europe", 41.0, 17.0, "Europe", 0.008, 171),
    ("South Asia", "Asia", 21.0, 78.0, "Eurasia", 0.030, 161),
    ("Andes", "America", -12.0, -74.0, "East Eurasia", 0.160, 131),
    ("Finland", "Europe", 63.0, 27.0, "Europe", 0.012, 59),
    ("Cameroon and Congo", "Africa", 1.0, 15.0, "West Africa", 0.008, 115),
    ("Near East", "West Asia", 31.0, 39.0, "West Asia", 0.008, 141),
    ("Eastern Europe", "Europe", 52.0, 25.0, "Europe", 0.004, 432),
    ("Scandinavia", "Europe", 61.0, 13.0, "Europe", 0.002, 232),
    ("Ivory Coast and Ghana", "Africa", 7.5, -3.0, "West Africa", 0.003, 99),
    ("Ireland", "Europe", 53.3, -8.0, "Europe", 0.002, 138),
    ("Iberia", "Europe", 40.0, -4.0, "Europe", 0.004, 81),
    ("Caucasus", "West Asia", 42.0, 44.5, "West Asia", 0.008, 58),
    ("Western Europe", "Europe", 48.5, 5.0, "Europe", 0.001, 166),
    ("Benin and Togo", "Africa", 8.5, 1.8, "West Africa", 0.002, 60),
    ("Central Europe", "Europe", 48.0, 17.0, "Europe", 0.009, 189),
    ("Southern Africa", "Africa", -22.0, 22.0, "Africa", 0.090, 35),
    ("Senegal", "Africa", 14.5, -14.5, "West Africa", 0.008, 28),
    ("North Africa", "Africa", 32.0, 3.0, "West Eurasia", 0.020, 26),
    ("Central Asia", "Asia", 42.0, 67.0, "East Eurasia", 0.010, 26),
    ("Melanesia", "Oceania", -6.5, 146.0, "Oceania", 0.100, 18),
    ("Polynesia", "Oceania", -14.0, -172.0, "Oceania", 0.050, 18),
    ("Southeastern Africa", "Africa", -15.0, 34.0, "Africa", 0.010, 18),
    ("Mali", "Africa", 14.0, -6.0, "West Africa", 0.005, 16),
)
_COLUMNS = ["region", "continent", "latitude", "longitude", "branch", "drift", "weight"]

SMALLEST_REGION = 2


def choose_regions(count: int) -> pd.DataFrame:
    """Return a table of `count` regions. Past 26, regions gain numbered neighbours.

    Columns: region, continent, latitude, longitude, description, branch (a key of `BRANCHES`),
    drift (from that branch) and weight (relative size).
    """
    cycle, row = np.divmod(np.arange(count), len(_REGIONS))
    regions = pd.DataFrame([_REGIONS[index] for index in row], columns=_COLUMNS)
    regions["region"] += [f" {number + 1}" if number else "" for number in cycle]
    regions["latitude"] += (2 * np.sin(cycle) * (cycle > 0)).round(2)
    regions["longitude"] += (2 * np.cos(cycle) * (cycle > 0)).round(2)
    regions["description"] = "Simulated population, placed in " + regions["region"]
    return regions


def apportion(weights: np.typing.ArrayLike, total: int) -> Integers:
    """Split `total` into whole numbers in proportion to `weights`, each within 1 of exact."""
    cumulative = np.asarray(weights, float).cumsum()
    ends: Integers = np.rint(total * cumulative / cumulative[-1]).astype(np.int64)
    return np.diff(ends, prepend=0)


def reference_regions(regions: pd.DataFrame, references: int) -> Integers:
    """Return the region of each of `references` people, with at least two in every region."""
    spare = references - SMALLEST_REGION * len(regions)
    return np.repeat(np.arange(len(regions)), SMALLEST_REGION + apportion(regions["weight"], spare))


CONTIGS = (*AUTOSOMES, "X", "Y")
_MEGABASES = np.array(
    [249, 243, 198, 191, 180, 171, 159, 146, 141, 135, 135, 133, 115, 107, 102, 90, 81, 78, 59, 63,
     48, 51, 154, 28]
)  # fmt: skip
_AUTOSOMAL_MEGABASES = _MEGABASES[: len(AUTOSOMES)]
# SNPs on X and Y keep clear of the pseudoautosomal regions, where males are diploid.
_FIRST_POSITION = np.array([1] * len(AUTOSOMES) + [2_800_000] * 2)

# Tracts are inherited whole. With 1,000 on the 35 morgans of the autosomes, each is 3.5 cM.
AUTOSOMAL_TRACTS = 1000
_TRACTS = np.append(apportion(_AUTOSOMAL_MEGABASES, AUTOSOMAL_TRACTS), [50, 1])
TRACT_CONTIG = np.repeat(np.arange(len(CONTIGS)), _TRACTS)
TRACTS = len(TRACT_CONTIG)
X_TRACTS = slice(AUTOSOMAL_TRACTS, TRACTS - 1)
Y_TRACT = TRACTS - 1
MORGANS_PER_TRACT = 35 / AUTOSOMAL_TRACTS

_LETTERS = np.array(["AG", "CT", "GA", "TC", "AC", "GT", "CA", "TG", "AT", "TA", "CG", "GC"])
# Transitions, other transversions, and strand-ambiguous SNPs.
_LETTER_PROBABILITIES = np.repeat([0.75, 0.20, 0.05], 4) / 4


def place_snps(
    snps: int, sex_chromosomes: bool, rng: np.random.Generator
) -> tuple[pd.DataFrame, Integers]:
    """Return a variants table of `snps` rows in genome order, and each SNP's tract.

    With `sex_chromosomes`, 2.5% of the SNPs are on X and 0.25% on Y, as on common arrays. One SNP
    in twenty is strand-ambiguous.
    """
    on_x_and_y = [snps // 40, snps // 400] if sex_chromosomes else [0, 0]
    counts = np.append(apportion(_TRACTS[: len(AUTOSOMES)], snps - sum(on_x_and_y)), on_x_and_y)
    contig = np.repeat(np.arange(len(CONTIGS)), counts)
    rank = np.arange(snps) - (np.cumsum(counts) - counts)[contig]
    stride = (_MEGABASES * 1_000_000 - _FIRST_POSITION)[contig] // counts[contig]
    first_tract = np.cumsum(_TRACTS) - _TRACTS
    letters = rng.choice(len(_LETTERS), snps, p=_LETTER_PROBABILITIES)
    numbers = rng.permutation(1000 + np.cumsum(rng.integers(1, 60, snps)))

    def text(choices: object, chosen: Integers) -> object:
        return pd.array(choices, dtype="str").take(chosen)

    variants = pd.DataFrame(
        {
            "id": [f"rs{number}" for number in numbers.tolist()],
            "contig": text(CONTIGS, contig),
            "position": _FIRST_POSITION[contig] + rank * stride + rng.integers(stride),
            "ref": text([pair[0] for pair in _LETTERS], letters),
            "alt": text([pair[1] for pair in _LETTERS], letters),
        }
    )
    return variants, first_tract[contig] + rank * _TRACTS[contig] // counts[contig]


_BLOCK_BASES = 50_000  # The mean length of an LD block.
# The standard deviation of arcs' centres, in turns. Less gives stronger LD within a block.
_ARC_SCATTER = 0.15
# Linked SNPs share a history, so this much of the variance of their drift is common to the block.
_SHARED_DRIFT = 0.6

ANCESTORS = 64
"""Ancestral haplotypes at a locus. A region of 60 references then has copies of 85% of them."""
# A region has ancestors of its own in this many times its drift of the tracts, and elsewhere
# shares those of its branch. Neighbours then share most haplotypes, and isolates few.
_PRIVATE_TRACTS_PER_DRIFT = 50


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
        along_tract: How far each SNP is along its tract, from 0 to 1.
        lineage: A random key for the set of ancestral haplotypes of each tract and region, or
            None if founders share no haplotypes.
    """

    regions: pd.DataFrame
    variants: pd.DataFrame
    frequencies: Floats
    probe: Integers
    tract: Integers
    block: Integers
    arc: Floats
    along_tract: Floats
    lineage: NDArray[np.uint64] | None

    def select(self, rows: slice | Integers) -> "World":
        """Return the array of these ascending rows. People have the same genotypes on both."""
        return World(
            self.regions,
            self.variants.iloc[rows].reset_index(drop=True),
            self.frequencies[rows],
            self.probe[rows],
            self.tract[rows],
            self.block[rows],
            self.arc[rows],
            self.along_tract[rows],
            self.lineage,
        )


def simulate_world(
    snps: int,
    regions: int = 26,
    seed: int = 0,
    *,
    sex_chromosomes: bool = True,
    shared_haplotypes: bool = False,
) -> World:
    """Simulate an array of common SNPs, and their allele frequencies in each region.

    Args:
        snps, regions: How many of each.
        seed: The same arguments give the same world.
        sex_chromosomes: Whether some of the SNPs are on X and Y.
        shared_haplotypes: Whether unrelated people share haplotypes of a few centimorgans, as
            phasing and haplotype copying need. Otherwise LD blocks are independent.
    """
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
    probe = np.arange(snps)
    along_tract = (probe - np.searchsorted(tract, tract)) / np.bincount(tract)[tract]
    lineage = _lineages(table, rng) if shared_haplotypes else None
    return World(table, variants, frequencies, probe, tract, block, arc, along_tract, lineage)


def _lineages(regions: pd.DataFrame, rng: np.random.Generator) -> NDArray[np.uint64]:
    own, shared = rng.integers(2**64, size=(2, len(regions)), dtype=np.uint64)
    private_share = _PRIVATE_TRACTS_PER_DRIFT * regions["drift"].to_numpy()
    private = rng.random((TRACTS, len(regions))) < private_share
    return np.asarray(np.where(private, own, shared[regions["branch"].factorize()[0]]))
