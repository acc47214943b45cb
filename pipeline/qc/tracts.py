"""Windows along the genome, and whether nearby ones lean the same way, as tracts make them do."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
from pipeline.relatedness.segments import Genome

# Tracts are sought between windows of 1 cM that are this far apart: beyond linkage disequilibrium,
# and within most tracts. At that distance, tracts 10 generations old keep this share of their sign,
# and so do the runs of homozygosity of first cousins' children.
_LAGS, _KEPT_AT_LAGS = range(2, 7), 0.65
# Without a genetic map there are this many windows, of equal numbers of SNPs.
_UNMAPPED_WINDOWS = 1000


@dataclass(frozen=True)
class Windows:
    """The windows of 1 cM that hold some of a panel's SNPs.

    Attributes:
        places: Where each lies in centimorgans, with chromosomes far apart.
        bounds: The start and stop of its SNPs.
        mapped: False if the SNPs have no real positions, so that no tract can show.
    """

    places: Integers
    bounds: Integers
    mapped: bool

    @classmethod
    def of(cls, genome: Genome) -> Self:
        snps = len(genome.cm)
        if genome.length:
            longest = int(genome.cm.max()) + _LAGS.stop
            whole = genome.chromosome * longest + genome.cm.astype(np.intp)
        else:
            whole = np.arange(snps) * _UNMAPPED_WINDOWS // snps
        places, starts = np.unique(np.maximum.accumulate(whole), return_index=True)
        return cls(places, np.column_stack([starts, [*starts[1:], snps]]), bool(genome.length))

    def sums(self, values: Floats | Flags) -> Floats:
        """Sum the last axis, of SNPs, by window. The windows come first in the result."""
        return np.add.reduceat(values, self.bounds[:, 0], axis=-1, dtype=np.float32).T

    def variance_in_tracts(self, scores: Floats, weights: Floats) -> tuple[float, float]:
        """The variance along the genome of a quantity that changes in tracts, with its error.

        Args:
            scores: Each window's estimate of the quantity's departure from its mean, times its
                weight: (windows, dimensions).
            weights: How much each window says, such as its number of calls.
        """
        leaning = np.zeros((self.places[-1] + 1, scores.shape[1]))
        weight = np.zeros(len(leaning))
        leaning[self.places], weight[self.places] = scores, weights
        products = np.concatenate([np.vecdot(leaning[lag:], leaning[:-lag]) for lag in _LAGS])
        pairs = _KEPT_AT_LAGS * sum(weight[lag:] @ weight[:-lag] for lag in _LAGS)
        if not (self.mapped and pairs):
            return 0.0, np.inf
        return float(products.sum() / pairs), float(np.linalg.norm(products) / pairs)

    def share_in_tracts(
        self, scores: Floats, information: Floats, shares: Floats, called: Floats
    ) -> tuple[float, float]:
        """How much of a fitted mixture lies in tracts, and the standard error of that.

        It is 1 if both sides are mixtures of these shares. It is 0 for a population that lies
        between the regions, and for the child of two unmixed parents.

        Args:
            scores: The log-likelihood's slope towards each region present, (windows, regions).
            information: Its curvature over the whole genome, (regions, regions).
            shares: The regions' fitted proportions.
            called: Each window's number of calls.
        """
        shown, error = self.variance_in_tracts(scores * np.sqrt(shares), called)
        expected = float(shares @ (information / called.sum()) ** 2 @ shares) / 2
        return (shown / expected, error / expected) if expected > 0 and error else (0.0, np.inf)
