"""Evidence from allele frequencies once the linkage between neighbouring SNPs is taken out.

Linked SNPs repeat each other, so a sum over SNPs counts a common haplotype many times and a rare
one once. Here a block of genotypes is taken as Gaussian, with the mean that a pair of sources gives
it and the covariance that the panel's haplotypes show. That is linear discriminant analysis. It
needs no phase of the person, and on an array it nearly doubles the information on close regions.

Linkage differs between continents, so the covariance is kept for each group of close sources and
mixed to suit the person at each place. A person's missing SNPs are left out of it exactly.

The kernels work on `_LANES` blocks side by side, so they vectorise without reordering a sum.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Floats, Integers
from pipeline.compiled import exact_kernel, popcount, read_only
from pipeline.genotypes.packed import WORD
from pipeline.painting.haplotypes import Haplotypes
from pipeline.painting.windows import Windows

# The constants below were chosen for the separation of close populations in held-out people of
# HapMap 3 and 1000 Genomes, with 20 to 70 references each.
#
# SNPs in a block. 16 gave a tenth less information; 128 fitted the noise of small panels.
_BLOCK = 32
# Covariances fade over this many centimorgans, beyond which they are sampling noise.
_REACH = 1.0
# Each variance grows by this share and this amount, so that the matrix is safe to invert.
_RELATIVE_RIDGE, _RIDGE = 0.05, 0.005
# Each group's covariance takes this share from the mean of all groups, and more if the group is
# small: as much as this many haplotypes would add.
_POOLED_SHARE, _POOLED_HAPLOTYPES = 0.15, 16
# A source's haplotypes are read in sets of 64, and this many sets are enough.
_MOST_SETS = 3

_LANES = 64
_ENTRIES = _BLOCK * (_BLOCK + 1) // 2
_UNIT = 2.0**-15  # Of stored covariances, which lie within 0.5 of zero.


@dataclass(frozen=True)
class Linkage:
    """The covariance of alleles within blocks of SNPs. No block spans two windows.

    Attributes:
        snps: Each block's SNPs, padded with -1, (tiles, `_BLOCK`, `_LANES`).
        windows: Each block's window, (tiles, `_LANES`).
        covariances: Lower triangles by rows, in `_UNIT`s, (tiles, groups, `_ENTRIES`, `_LANES`).
        pooling: How much each group (row) takes from each group's covariance.
    """

    snps: Integers
    windows: Integers
    covariances: NDArray[np.int16]
    pooling: Floats


def measure_linkage(
    haplotypes: Haplotypes,
    members: list[Integers],
    source_group: Integers,
    windows: Windows,
    centimorgans: Floats,
) -> Linkage:
    """Measure the covariances within sources, and average them over each group.

    Args:
        haplotypes: The panel's.
        members: Each source's columns of `haplotypes`.
        source_group: Each source's group, numbered from 0.
        windows: The panel's.
        centimorgans: Of each SNP.
    """
    snps, block_window = _blocks(windows)
    sets = [
        (group, part)
        for group, columns in zip(source_group, members, strict=True)
        for part in np.array_split(columns, -(-len(columns) // WORD))[:_MOST_SETS]
    ]
    set_group = np.array([group for group, _ in sets], np.int64)
    sizes = np.array([len(part) for _, part in sets], np.int64)
    columns = np.array([np.resize(part, WORD) for _, part in sets], np.int64)
    freedom = np.bincount(set_group, sizes - 1)
    covariances = np.empty((len(snps), len(freedom), _ENTRIES, _LANES), np.int16)
    along = np.nan_to_num(centimorgans[snps] / _REACH).astype(np.float32)
    _covary(read_only(haplotypes), columns, sizes, set_group, freedom, snps, along, covariances)
    own = (1 - _POOLED_SHARE) * freedom / (freedom + _POOLED_HAPLOTYPES)
    pooling = np.diag(own) + np.outer(1 - own, np.sqrt(freedom) / np.sqrt(freedom).sum())
    return Linkage(snps, block_window, covariances, pooling)


def linkage_evidence(
    linkage: Linkage,
    frequencies: Floats,
    dosages: Floats,
    groups: Floats,
    error_rate: float,
) -> Floats:
    """The log-likelihood of each window under each pair of sources, less a constant a window.

    Args:
        linkage: The panel's.
        frequencies: Of the alternate allele, (sources, SNPs).
        dosages: One person's share of alternate alleles at every SNP, float32; NaN where missing.
        groups: Roughly how much of each window is from each group, (windows, groups).
        error_rate: The chance that a call is wrong.

    Returns:
        An array (windows, sources, sources), symmetric in the sources.
    """
    evidence = np.zeros((len(groups), len(frequencies), len(frequencies)))
    mixture = (groups @ linkage.pooling * _UNIT).astype(np.float32)
    ridge = np.float32(_RIDGE + error_rate)
    panel = linkage.snps, linkage.windows, linkage.covariances, read_only(frequencies)
    _discriminate(*panel, read_only(dosages), mixture, ridge, evidence)
    return evidence


def _blocks(windows: Windows) -> tuple[Integers, Integers]:
    """Cut each window into equal blocks, and lay those out as `Linkage` has them."""
    sizes = np.diff(windows.bounds)
    counts = -(-sizes // _BLOCK)
    window = np.repeat(np.arange(len(sizes)), counts)
    rank = np.arange(len(window)) - (np.cumsum(counts) - counts)[window]
    starts = windows.bounds[window] + rank * sizes[window] // counts[window]
    snps = starts[:, None] + np.arange(_BLOCK)
    snps[snps >= np.r_[starts[1:], windows.bounds[-1]][:, None]] = -1
    spare = -len(window) % _LANES
    snps = np.pad(snps, ((0, spare), (0, 0)), constant_values=-1).reshape(-1, _LANES, _BLOCK)
    lanes = np.pad(window, (0, spare), mode="edge").reshape(-1, _LANES)
    return np.ascontiguousarray(snps.transpose(0, 2, 1), np.int32), lanes.astype(np.int32)


@exact_kernel
def _covary(
    haplotypes: Haplotypes,
    columns: Integers,
    sizes: Integers,
    set_group: Integers,
    freedom: Floats,
    snps: Integers,
    along: Floats,
    covariances: NDArray[np.int16],
) -> None:
    carriers = np.zeros((_BLOCK, _LANES), np.uint64)
    counts = np.zeros((_BLOCK, _LANES), np.float32)
    sums = np.zeros((len(freedom), _ENTRIES, _LANES), np.float32)
    one = np.float32(1)
    for tile in range(len(snps)):
        sums[:] = 0
        for index, group in enumerate(set_group):
            _transpose(haplotypes, columns[index], sizes[index], snps[tile], carriers)
            share = one / np.float32(sizes[index])
            for i in range(_BLOCK):
                for lane in range(_LANES):
                    counts[i, lane] = popcount(carriers[i, lane])
                for j in range(i + 1):
                    entry = i * (i + 1) // 2 + j
                    for lane in range(_LANES):
                        both = np.float32(popcount(carriers[i, lane] & carriers[j, lane]))
                        sums[group, entry, lane] += both - counts[i, lane] * counts[j, lane] * share
        for group in range(len(freedom)):
            scale = np.float32(1 / (_UNIT * max(freedom[group], 1.0)))
            for i in range(_BLOCK):
                for j in range(i + 1):
                    entry = i * (i + 1) // 2 + j
                    for lane in range(_LANES):
                        # Cauchy's kernel is positive definite, so the product with it is too.
                        apart = along[tile, i, lane] - along[tile, j, lane]
                        value = sums[group, entry, lane] * scale / (one + apart * apart)
                        covariances[tile, group, entry, lane] = np.int16(np.rint(value))


@exact_kernel
def _transpose(
    haplotypes: Haplotypes, columns: Integers, size: int, snps: Integers, carriers: Haplotypes
) -> None:
    """Set one bit of `carriers` for each of the first `size` columns that has the SNP's allele."""
    words, loaded = np.zeros(WORD, np.uint64), -1
    for lane in range(_LANES):
        for i in range(_BLOCK):
            snp, bits = snps[i, lane], np.uint64(0)
            if snp >= 0:
                if snp // WORD != loaded:
                    loaded = snp // WORD
                    for h in range(size):
                        words[h] = haplotypes[loaded, columns[h]]
                shift = np.uint64(snp % WORD)
                for h in range(WORD):
                    bits |= ((words[h] >> shift) & np.uint64(1)) << np.uint64(h)
            carriers[i, lane] = bits


@exact_kernel
def _discriminate(
    snps: Integers,
    windows: Integers,
    covariances: NDArray[np.int16],
    frequencies: Floats,
    dosages: Floats,
    mixture: Floats,
    ridge: np.float32,
    evidence: Floats,
) -> None:
    """With r_k = dosage - f_k and covariance C, a pair scores -(r_a + r_b)' C^-1 (r_a + r_b) / 4.

    The residuals are appended to C as further rows, so that Cholesky's method whitens them.
    """
    sources, groups = len(frequencies), mixture.shape[1]
    rows = np.zeros((_BLOCK + sources + 3, _BLOCK, _LANES), np.float32)
    present = np.zeros((_BLOCK, _LANES), np.float32)
    own = np.zeros((_BLOCK, _LANES), np.float32)
    shares = np.zeros((groups, _LANES), np.float32)
    sums = np.zeros((4, _LANES), np.float32)
    for tile in range(len(snps)):
        for lane in range(_LANES):
            for group in range(groups):
                shares[group, lane] = mixture[windows[tile, lane], group]
        for i in range(_BLOCK):
            for j in range(i + 1):
                entry = i * (i + 1) // 2 + j
                for lane in range(_LANES):
                    rows[i, j, lane] = 0
                for group in range(groups):
                    for lane in range(_LANES):
                        stored = np.float32(covariances[tile, group, entry, lane])
                        rows[i, j, lane] += shares[group, lane] * stored
            for lane in range(_LANES):
                rows[i, i, lane] = rows[i, i, lane] * np.float32(1 + _RELATIVE_RIDGE) + ridge
            for lane in range(_LANES):
                snp = snps[tile, i, lane]
                called = snp >= 0 and not np.isnan(dosages[snp])
                present[i, lane], own[i, lane] = called, dosages[snp] if called else 0
        for k in range(sources):
            for i in range(_BLOCK):
                for lane in range(_LANES):
                    snp = np.uint32(max(snps[tile, i, lane], 0))
                    rows[_BLOCK + k, i, lane] = own[i, lane] - frequencies[k, snp]

        for j in range(_BLOCK):
            for i in range(j, _BLOCK + sources, 4):
                _four_products(rows, j, i, j, sums)
                if i == j:  # A missing SNP's column becomes zero, which leaves it out.
                    for lane in range(_LANES):
                        present[j, lane] /= np.sqrt(rows[j, j, lane] - sums[0, lane])
                for n in range(min(4, _BLOCK + sources - i)):
                    for lane in range(_LANES):
                        rest = rows[i + n, j, lane] - sums[n, lane]
                        rows[i + n, j, lane] = rest * present[j, lane]

        for a in range(sources):
            for b in range(0, a + 1, 4):
                _four_products(rows, _BLOCK + a, _BLOCK + b, _BLOCK, sums)
                for lane in range(_LANES):
                    for n in range(min(4, a + 1 - b)):
                        evidence[windows[tile, lane], a, b + n] += sums[n, lane]

    for products in evidence:
        for a in range(sources):
            for b in range(a):
                score = -(products[a, a] + products[b, b] + 2 * products[a, b]) / 4
                products[a, b] = products[b, a] = score
        for a in range(sources):
            products[a, a] = -products[a, a]


@exact_kernel
def _four_products(rows: Floats, row: int, first: int, length: int, sums: Floats) -> None:
    """In each lane, the inner products of `length` columns of `row` and of four other rows."""
    for lane in range(_LANES):
        sums[0, lane] = sums[1, lane] = sums[2, lane] = sums[3, lane] = 0
    for j in range(length):
        for lane in range(_LANES):
            value = rows[row, j, lane]
            sums[0, lane] += value * rows[first, j, lane]
            sums[1, lane] += value * rows[first + 1, j, lane]
            sums[2, lane] += value * rows[first + 2, j, lane]
            sums[3, lane] += value * rows[first + 3, j, lane]
