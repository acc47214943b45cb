"""Linkage disequilibrium within populations, and thinning by it.

Thinning each population by itself, and keeping the SNPs that all of them keep, strips a panel:
r-squared is about 1/n by chance alone, and each population keeps another SNP of a linked pair.
Instead, calls are centred on their own population's mean and then pooled, so that differences
between populations are not taken for linkage, and each pair of SNPs is settled once.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.arrays import Calls, Flags, Floats

_TILE = 64
# About one unlinked pair in 16,000 has a correlation of this many standard errors.
_CHANCE_ERRORS = 4
# A SNP's sum of squares is about its number of rare alleles, and a very few coincide by chance.
_MIN_SQUARES = 3


@dataclass(frozen=True)
class Covariation:
    """How neighbouring SNPs vary together within populations.

    Attributes:
        products: `[i, k]` sums the centred calls at SNP i times those at SNP i + k, over people.
            A missing call counts as its population's mean.
        freedom: The people, less one for each population.
    """

    products: Floats
    freedom: int

    @classmethod
    def within(cls, populations: Iterable[Calls], window: int) -> Self:
        """Of each SNP with the others that fit in a `window` that it starts."""
        return cls.pooled(
            cls(_band_products(_centred(calls), window), calls.shape[1] - 1)
            for calls in populations
        )

    @classmethod
    def pooled(cls, parts: Iterable[Self]) -> Self:
        return reduce(lambda a, b: cls(a.products + b.products, a.freedom + b.freedom), parts)

    def linked(self, limit: float) -> Flags:
        """Whether r-squared is above `limit` and above chance; `[i, k]` is SNPs i and i + k + 1."""
        reach = self.products.shape[1] - 1
        squares = np.where(self.products[:, 0] >= _MIN_SQUARES, self.products[:, 0], np.inf)
        later = sliding_window_view(np.pad(squares[1:], (0, reach), constant_values=np.inf), reach)
        r_squared = self.products[:, 1:] ** 2 / (squares[:, None] * later)
        return np.asarray(r_squared > max(limit, _CHANCE_ERRORS**2 / max(self.freedom, 1)))


def thin(linked: Flags, priority: Floats) -> Flags:
    """SNPs to keep so that no linked pair is left, taking those of highest `priority` first."""
    snps, reach = linked.shape
    # Padded at both ends, so that every SNP has `reach` neighbours on each side.
    free = np.ones(snps + 2 * reach, np.bool_)
    unlinked = np.ones((snps, 2 * reach + 1), np.bool_)
    for step in range(1, min(reach, snps) + 1):
        unlinked[:, reach + step] = ~linked[:, step - 1]
        unlinked[step:, reach - step] = ~linked[:-step, step - 1]
    for snp in np.argsort(-priority, kind="stable").tolist():
        if free[snp + reach]:
            free[snp : snp + 2 * reach + 1] &= unlinked[snp]
    return free[reach:-reach]


def _centred(calls: Calls) -> Floats:
    called = calls >= 0
    values = np.maximum(calls, 0).astype(np.float32)
    values -= (values.sum(axis=1) / np.maximum(called.sum(axis=1, dtype=np.int32), 1))[:, None]
    values *= called
    return values


def _band_products(values: Floats, window: int) -> Floats:
    """`[i, k]` is the dot product of rows i and i + k, and 0 past the last row."""
    tiles = -(-len(values) // _TILE)
    width = _TILE + window - 1
    # Rows are one longer than they are filled, so that reading them so shifts each to its diagonal.
    sheared = np.zeros((tiles, _TILE * (width + 1)), np.float32)
    for tile, start in enumerate(range(0, len(values), _TILE)):
        block = values[start : start + _TILE] @ values[start : start + width].T
        sheared[tile, : _TILE * width].reshape(_TILE, width)[: len(block), : block.shape[1]] = block
    return sheared.reshape(tiles * _TILE, width + 1)[: len(values), :window]
