"""Principal components of genotypes, a block of SNPs at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from pipeline.arrays import Bits, Floats, spans
from pipeline.compiled import kernel
from pipeline.genotypes.packed import HAS_ALT, HAS_REF, WORD
from pipeline.panel.bits import BitSource

INDEPENDENT_SHARE = 0.5
"""Thinning leaves some linkage, so noise acts as if there were only this share of the SNPs."""

# A subgroup larger than the remainder widens the spread, and so is never called outlying.
_USUAL = 0.85
_IN_STANDARD_DEVIATIONS = NormalDist().inv_cdf((1 + _USUAL) / 2)


def usual_spread(deviations: Floats) -> Floats:
    """A robust standard deviation of each column, given deviations from its middle."""
    reach = np.quantile(np.abs(deviations), _USUAL, axis=0, method="lower")
    return np.asarray(reach / _IN_STANDARD_DEVIATIONS)


# Up to this many people, forming the whole relationship matrix is the faster way.
_EXACT_PEOPLE = 1000
_SPARE_DIRECTIONS = 14
_MAX_PASSES = 12
_TOLERANCE = 5e-3

_READ_BYTES = 2**27
_BLOCK_CALLS = 2**21


@dataclass(frozen=True)
class Components:
    """The leading eigenpairs of XX'/snps, where X holds (g - 2p) / sqrt(2p(1 - p)), 0 if missing.

    Attributes:
        scores: Eigenvectors times the roots of their eigenvalues, shaped (people, components). On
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
        """How many components stand above the largest that noise gives (Marchenko and Pastur)."""
        people = len(self.scores)
        others = people - 2 - np.arange(len(self.eigenvalues))
        noise = (self.total - self.eigenvalues.cumsum()) / np.maximum(others, 1)
        edge = (1 + np.sqrt(people) * self.noise) ** 2
        return int(((self.eigenvalues > edge * noise) & (others > 0)).cumprod().sum())


def principal_components(bits: BitSource, count: int, min_frequency: float = 0) -> Components:
    """At most `count` components, from the SNPs whose rarer allele exceeds `min_frequency`.

    Each component's largest score is positive. Memory grows with the people, not their square.
    """
    people, count = bits.shape[0], min(count, bits.shape[0] - 1)
    copies = _column_sums(bits, 1, 0)
    frequency = copies / np.maximum(2 * _column_sums(bits, 0, -1), 1)
    used = np.minimum(frequency, 1 - frequency) > min_frequency
    snps = int(used.sum())
    scale = used / np.sqrt(np.where(used, 2 * frequency * (1 - frequency) * snps, 1))

    def blocks() -> Iterator[Floats]:
        return _blocks(bits, scale, 2 * frequency * scale)

    if people <= _EXACT_PEOPLE:
        relationship = np.zeros((people, people), np.float32)
        for block in blocks():
            relationship += block @ block.T
        values, vectors = _leading(relationship, count)
        total = float(relationship.trace())
    else:
        values, vectors = _krylov(blocks, people, count)
        total = sum(float(np.vdot(block, block)) for block in blocks())
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)])
    return Components(vectors * np.sqrt(values), values, total, snps)


def _leading(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(matrix.astype(np.float64))
    return values[::-1][:count].clip(0), vectors[:, ::-1][:, :count]


def _krylov(
    blocks: Callable[[], Iterator[Floats]], people: int, count: int
) -> tuple[Floats, Floats]:
    """Block Lanczos: the best eigenpairs within the span of a random start and its products."""
    directions: Floats = np.random.default_rng(0).normal(size=(people, count + _SPARE_DIRECTIONS))
    basis, products = np.empty((2, people, 0))
    for _ in range(_MAX_PASSES):
        # Once leaves rounding errors that grow from pass to pass.
        for _ in range(2):
            directions = np.linalg.qr(directions - basis @ (basis.T @ directions)).Q
        single, product = directions.astype(np.float32), np.zeros(directions.shape, np.float32)
        for block in blocks():
            product += block @ (single.T @ block).T
        basis, products = np.hstack([basis, directions]), np.hstack([products, product])
        values, mixtures = _leading(basis.T @ products, count)
        vectors, directions = basis @ mixtures, product
        errors = np.linalg.norm(products @ mixtures - vectors * values, axis=0)
        if (errors <= _TOLERANCE * values).all():
            break
    return values, vectors


def _column_sums(bits: BitSource, scale: float, shift: float) -> Floats:
    everywhere = np.ones(bits.shape[2] * WORD)
    ones = np.ones(bits.shape[0], np.float32)
    return np.concatenate([ones @ b for b in _blocks(bits, scale * everywhere, shift * everywhere)])


def _blocks(bits: BitSource, scale: Floats, shift: Floats) -> Iterator[Floats]:
    """Each call times its SNP's `scale`, less its `shift`; shaped (people, some SNPs)."""
    people, planes, words = bits.shape
    for read in spans(words, max(1, _READ_BYTES // (people * planes * 8))):
        held = bits[:, :, read]
        for some in spans(held.shape[2], max(4, _BLOCK_CALLS // (people * WORD))):
            snps = slice((read.start + some.start) * WORD, (read.start + some.stop) * WORD)
            block = np.empty((people, snps.stop - snps.start), np.float32)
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
