"""Whether two people are close relatives, where SNPs are too sparse to show single segments.

Relatives have few opposite homozygotes because some stretches have none. Children of two
continents, and mixtures of DNA, have few everywhere, which gives them the same KING kinship. The
test is the likelihood ratio of those two explanations for the same number of conflicts, summed over
every way in which the stretches could lie.
"""

import math

import numpy as np

from pipeline.arrays import Flags, Integers
from pipeline.compiled import kernel
from pipeline.relatedness.segments import Genome, Sites

# Chosen on people bred from 1000 Genomes. Unrelated children of two continents stayed under the
# first at 24,000 SNPs; they, and mixtures of DNA, under the second from 8,000.
SUGGESTIVE, CONCLUSIVE = 5.0, 10.0
"""The least `gap_evidence` beside a kinship that allows for ancestry, and beside KING's alone."""

# The share of the genome with a haplotype in common, and a stretch's mean centimorgans: for the
# third degree, the second, and siblings.
_RELATIONSHIPS = ((0.25, 30.0), (0.5, 45.0), (0.75, 70.0))
# Linked SNPs repeat one another, so a centimorgan counts for at most so many sites of each kind.
_MOST_SUPPORT, _MOST_CONFLICTS = 6, 3
# Strangers conflict at a third of their informative sites, or at this share across continents.
_MOST_RATE = 0.45


def gap_evidence(support: Sites, conflict: Sites, genome: Genome, error_rate: float) -> float:
    """The log-likelihood ratio that a pair's conflicts leave long gaps, against an even spread.

    Args:
        support, conflict: Where both are heterozygous, and where they are opposite homozygotes.
        genome: Where the SNPs lie.
        error_rate: The share of such sites that conflict on a shared haplotype.
    """
    starts, opens = genome.cells
    agree, clash = (
        np.add.reduceat(_flags(sites), starts, dtype=np.int64).clip(max=most)
        for sites, most in ((support, _MOST_SUPPORT), (conflict, _MOST_CONFLICTS))
    )
    rate = np.clip(clash.sum() / max(agree.sum() + clash.sum(), 1), error_rate, _MOST_RATE)
    return max(
        _log_ratio(agree, clash, opens, rate, error_rate, *relationship)
        for relationship in _RELATIONSHIPS
    )


def _flags(sites: Sites) -> Integers:
    return np.unpackbits(sites.view(np.uint8), bitorder="little")


@kernel
def _log_ratio(
    agree: Integers,
    clash: Integers,
    opens: Flags,
    rate: float,
    error_rate: float,
    share: float,
    length: float,
) -> float:
    """The forward algorithm over centimorgans, in and out of IBD, against an even `rate`."""
    outside_rate = min(rate / (1 - share), _MOST_RATE)
    leave, enter = 1 / length, share / (1 - share) / length
    total, inside = 0.0, share
    for cell in range(len(opens)):
        inside = share if opens[cell] else inside * (1 - leave) + (1 - inside) * enter
        shared = inside * (error_rate / rate) ** clash[cell]
        shared *= ((1 - error_rate) / (1 - rate)) ** agree[cell]
        apart = (1 - inside) * (outside_rate / rate) ** clash[cell]
        apart *= ((1 - outside_rate) / (1 - rate)) ** agree[cell]
        total, inside = total + math.log(shared + apart), shared / (shared + apart)
    return total
