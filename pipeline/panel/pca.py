"""Principal component analysis (PCA) of packed genotypes, streamed a block of SNPs at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from pipeline.arrays import Bits, Floats, spans
from pipeline.compiled import kernel
from pipeline.genotypes.packed import HAS_ALT, HAS_REF, WORD
from pipeline.panel.bits import BitSource

INDEPENDENT_SHARE = 0.5
"""The effective number of independent SNPs, as a share of all: thinning leaves some LD."""

MIN_FREQUENCY = 0.05
"""A panel's PCA leaves out rarer alleles, whose few carriers would get their own component."""

# The quantile behind `robust_sd`. It lies above the median, so that a subgroup of over 15% of a
# population widens the estimate and is not removed as outliers.
_SPREAD_QUANTILE = 0.85
_SPREAD_Z = NormalDist().inv_cdf((1 + _SPREAD_QUANTILE) / 2)


def robust_sd(deviations: Floats) -> Floats:
    """Estimate each column's standard deviation from a quantile of its absolute `deviations`."""
    reach = np.quantile(np.abs(deviations), _SPREAD_QUANTILE, axis=0, method="lower")
    return np.asarray(reach / _SPREAD_Z)


# Up to this many samples, forming the whole relationship matrix is the faster way.
_MAX_EXACT_SAMPLES = 1000
# Block Lanczos: extra vectors in the block, the most passes over the calls, and the relative
# residual at which it stops. The tests compare the result with plink2's exact eigenvectors.
_OVERSAMPLING = 14
_MAX_PASSES = 12
_TOLERANCE = 5e-3

# Bound the memory of packed calls read at once, and of those decoded at once.
_READ_BYTES = 2**27
_BLOCK_CALLS = 2**21


@dataclass(frozen=True)
class Components:
    """The leading eigenpairs of XX'/snps, where X holds (g - 2p) / sqrt(2p(1 - p)), 0 if missing.

    Attributes:
        scores: Eigenvectors times the roots of their eigenvalues, shaped (samples, components). On
            this scale, two populations lie about 2 sqrt(Fst) apart.
        eigenvalues: Largest first.
        total: The sum of all the eigenvalues.
        snps: The SNPs that were used.
    """

    scores: Floats
    eigenvalues: Floats
    total: float
    snps: int

    @property
    def noise(self) -> float:
        """The standard deviation of a score that comes from the sampling of SNPs alone."""
        return float((INDEPENDENT_SHARE * max(self.snps, 1)) ** -0.5)

    @property
    def informative(self) -> int:
        """The number of leading eigenvalues above the Marchenko-Pastur upper edge."""
        samples = len(self.scores)
        others = samples - 2 - np.arange(len(self.eigenvalues))
        noise = (self.total - self.eigenvalues.cumsum()) / np.maximum(others, 1)
        edge = (1 + np.sqrt(samples) * self.noise) ** 2
        return int(((self.eigenvalues > edge * noise) & (others > 0)).cumprod().sum())


def principal_components(bits: BitSource, count: int, min_frequency: float = 0) -> Components:
    """Compute the leading principal components. Memory grows linearly with the samples.

    Args:
        bits: The samples' packed calls.
        count: The most components to return.
        min_frequency: Only SNPs whose minor allele frequency exceeds this are used.

    Returns:
        The components, each signed so that its largest score is positive.
    """
    samples, count = bits.shape[0], min(count, bits.shape[0] - 1)
    copies = _column_sums(bits, 1, 0)
    frequency = copies / np.maximum(2 * _column_sums(bits, 0, -1), 1)
    used = np.minimum(frequency, 1 - frequency) > min_frequency
    snps = int(used.sum())
    scale = used / np.sqrt(np.where(used, 2 * frequency * (1 - frequency) * snps, 1))

    def blocks() -> Iterator[Floats]:
        return standardised_blocks(bits, scale, 2 * frequency * scale)

    if samples <= _MAX_EXACT_SAMPLES:
        relationship = np.zeros((samples, samples), np.float32)
        for block in blocks():
            relationship += block @ block.T
        values, vectors = top_eigenpairs(relationship, count)
        total = float(relationship.trace())
    else:
        values, vectors = _block_lanczos(blocks, samples, count)
        total = sum(float(np.vdot(block, block)) for block in blocks())
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)])
    return Components(vectors * np.sqrt(values), values, total, snps)


def top_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """Return a symmetric matrix's `count` largest eigenvalues, and their vectors as columns."""
    values, vectors = np.linalg.eigh(matrix.astype(np.float64))
    return values[::-1][:count].clip(0), vectors[:, ::-1][:, :count]


def _block_lanczos(
    blocks: Callable[[], Iterator[Floats]], samples: int, count: int
) -> tuple[Floats, Floats]:
    """Find the leading eigenpairs of the relationship matrix without forming it.

    Decoding the calls is the main cost. This takes one pass over them per block of vectors, where
    `scipy.sparse.linalg.eigsh` takes one per vector.
    """
    directions: Floats = np.random.default_rng(0).normal(size=(samples, count + _OVERSAMPLING))
    basis, products = np.empty((2, samples, 0))
    for _ in range(_MAX_PASSES):
        # Orthogonalise twice: once leaves rounding errors that grow from pass to pass.
        for _ in range(2):
            directions = np.linalg.qr(directions - basis @ (basis.T @ directions)).Q
        single, product = directions.astype(np.float32), np.zeros(directions.shape, np.float32)
        for block in blocks():
            product += block @ (single.T @ block).T
        basis, products = np.hstack([basis, directions]), np.hstack([products, product])
        values, mixtures = top_eigenpairs(basis.T @ products, count)
        vectors, directions = basis @ mixtures, product
        errors = np.linalg.norm(products @ mixtures - vectors * values, axis=0)
        if (errors <= _TOLERANCE * values).all():
            break
    return values, vectors


def _column_sums(bits: BitSource, scale: float, shift: float) -> Floats:
    everywhere = np.ones(bits.shape[2] * WORD)
    ones = np.ones(bits.shape[0], np.float32)
    blocks = standardised_blocks(bits, scale * everywhere, shift * everywhere)
    return np.concatenate([ones @ block for block in blocks])


def standardised_blocks(bits: BitSource, scale: Floats, shift: Floats) -> Iterator[Floats]:
    """Yield `call * scale - shift`, 0 where missing, in blocks shaped (samples, some SNPs)."""
    samples, planes, words = bits.shape
    scale, shift = (np.pad(each, (0, words * WORD - len(each))) for each in (scale, shift))
    for read in spans(words, max(1, _READ_BYTES // (samples * planes * 8))):
        held = bits[:, :, read]
        for some in spans(held.shape[2], max(4, _BLOCK_CALLS // (samples * WORD))):
            snps = slice((read.start + some.start) * WORD, (read.start + some.stop) * WORD)
            block = np.empty((samples, snps.stop - snps.start), np.float32)
            factors = np.array([scale[snps], shift[snps]], np.float32)
            _decode(held[:, :, some].copy(), factors[0], factors[1], block)
            yield block


@kernel
def _decode(bits: Bits, scale: Floats, shift: Floats, out: Floats) -> None:
    for person in range(len(bits)):
        for word in range(bits.shape[2]):
            alt, ref = bits[person, HAS_ALT, word], bits[person, HAS_REF, word]
            for bit in range(WORD):
                snp = np.uint64(word * WORD + bit)
                mask = np.uint64(1) << np.uint64(bit)
                has_alt, has_ref = np.float32(alt & mask != 0), np.float32(ref & mask != 0)
                value = (np.float32(1) + has_alt - has_ref) * scale[snp] - shift[snp]
                out[person, snp] = (has_alt + has_ref - has_alt * has_ref) * value
