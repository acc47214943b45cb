"""LD thinning as a choice among the SNPs that a person has.

A panel keeps every SNP that passes QC, and which pairs of them are in linkage disequilibrium.
Methods that take SNPs as independent use a subset with no linked pair. Choosing it from a person's
own SNPs lets one panel serve any array.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Bits, Flags, Floats, Integers
from pipeline.compiled import kernel, read_only
from pipeline.genotypes.packed import HAS_ALT, HAS_REF

# People with this share of the panel's usual subset are fitted on it, together, which is several
# times as fast. A subset of their own would narrow their ranges by 5% at most.
_USUAL_SHARE = 0.9


@dataclass(frozen=True)
class Thinning:
    """Which of a panel's SNPs are linked, and which are preferred.

    Attributes:
        links: Bit `k` of row `i`, counting from the least, says that SNP `i + k + 1` is linked to
            SNP `i`. With no columns, nothing is thinned.
        order: The SNPs, best first.
    """

    links: NDArray[np.uint8]
    order: Integers

    @classmethod
    def of(cls, linked: Flags, priority: Floats) -> Self:
        """From `Covariation.linked`, preferring SNPs of higher `priority`."""
        order = np.argsort(-priority, kind="stable").astype(np.int32)
        return cls(np.packbits(linked, axis=1, bitorder="little"), order)

    @classmethod
    def none(cls, snps: int) -> Self:
        """The thinning that keeps every SNP."""
        return cls(np.zeros((snps, 0), np.uint8), np.arange(snps, dtype=np.int32))

    @cached_property
    def usual(self) -> Integers:
        """The subset of a person who has every SNP."""
        return self.among(np.ones(len(self.order), np.bool_))

    def among(self, available: Flags) -> Integers:
        """The `available` SNPs that are left when each, best first, removes those linked to it."""
        free = available.copy()
        if self.links.size:
            _remove_linked(read_only(self.links), read_only(self.order), free)
        return np.flatnonzero(free)

    def subsets(self, calls: Bits) -> Iterator[tuple[Integers, Integers]]:
        """Yield some people of these packed `calls`, and the SNPs that they are to be fitted on.

        A person's SNPs depend on their own calls alone. Most people get `usual` itself.
        """
        ordinary = []
        for person, planes in enumerate(calls):
            octets = (planes[HAS_ALT] | planes[HAS_REF]).view(np.uint8)
            called = np.unpackbits(octets, count=len(self.order), bitorder="little").view(np.bool_)
            if not self.links.size or called[self.usual].mean() >= _USUAL_SHARE or not called.any():
                ordinary.append(person)
            else:
                yield np.array([person]), self.among(called)
        if ordinary:
            yield np.array(ordinary), self.usual


@kernel
def _remove_linked(links: NDArray[np.uint8], order: Integers, free: Flags) -> None:
    for snp in order:
        if free[snp]:
            for step in range(8 * links.shape[1]):
                octet, bit = step >> 3, step & 7
                before, after = snp - step - 1, snp + step + 1
                if after < len(free) and links[snp, octet] >> bit & 1:
                    free[after] = False
                if before >= 0 and links[before, octet] >> bit & 1:
                    free[before] = False
