"""Whether two people are close relatives, and how close, on SNPs too sparse to show segments.

Relatives have few opposite homozygotes because some stretches have none. Children of two
continents, and mixtures of DNA, have few everywhere, which gives them the same KING kinship. The
test is the likelihood ratio of those two explanations for the same number of conflicts, summed over
every way in which the stretches could lie. The same sum says how much of the genome they cover.
"""

import math

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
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
# Between two children of two continents, the least share is a little over this.
_LEAST_RATE = 0.2
# The shares of sites that conflict by error alone, with one haplotype in common and with two.
_ERRORS = 0.015, 0.025
# Unshared stretches are about this long in centimorgans, whatever share of the genome they make.
_APART_CM, _ROUNDS = 22, 8


def gap_evidence(support: Sites, conflict: Sites, genome: Genome, error_rate: float) -> float:
    """The log-likelihood ratio that a pair's conflicts leave long gaps, against an even spread.

    Args:
        support, conflict: Where both are heterozygous, and where they are opposite homozygotes.
        genome: Where the SNPs lie.
        error_rate: The share of such sites that conflict on a shared haplotype.
    """
    agree = _by_cell(support, genome, _MOST_SUPPORT)
    clash = _by_cell(conflict, genome, _MOST_CONFLICTS)
    rate = np.clip(clash.sum() / max(agree.sum() + clash.sum(), 1), error_rate, _MOST_RATE)
    even = clash.sum() * math.log(rate) + agree.sum() * math.log1p(-rate)
    gapped = (
        _sum_paths(agree, clash, genome.cells[1], error_rate, apart, share, length)[0]
        for share, length in _RELATIONSHIPS
        for apart in [min(rate / (1 - share), _MOST_RATE)]
    )
    return float(max(gapped) - even)


def gap_shares(
    support: Sites, conflict: Sites, different: Sites, genome: Genome
) -> tuple[float, float]:
    """The shares of a related pair's genome with at least one haplotype in common, and with two.

    They come from where the conflicts lie and not from their number, so ancestry does not matter.

    Args:
        different: Where their calls differ at all.
    """
    agree, opens = _by_cell(support, genome, _MOST_SUPPORT), genome.cells[1]
    opposite = _by_cell(conflict, genome, _MOST_CONFLICTS)
    unlike = _by_cell(different, genome, _MOST_SUPPORT)
    seen, shares = agree + unlike > 0, []
    for clash, error_rate in zip((opposite, unlike), _ERRORS, strict=True):
        share, inside = 0.5, np.full(len(agree), 0.5)
        for _ in range(_ROUNDS):
            apart = max((1 - inside) @ clash / ((1 - inside) @ (agree + clash) + 1), _LEAST_RATE)
            length = _APART_CM / (1 - share)
            inside = _sum_paths(agree, clash, opens, error_rate, apart, share, length)[1]
            share = np.clip(inside[seen].mean(), 0.01, 0.99)
        shares.append(float(inside[seen].mean()))
    return shares[0], min(shares)


def _by_cell(sites: Sites, genome: Genome, most: int) -> Integers:
    flags = np.unpackbits(sites.view(np.uint8), bitorder="little")
    return np.asarray(np.add.reduceat(flags, genome.cells[0], dtype=np.int64).clip(max=most))


@kernel
def _sum_paths(
    agree: Integers,
    clash: Integers,
    opens: Flags,
    inside_rate: float,
    outside_rate: float,
    share: float,
    length: float,
) -> tuple[float, Floats]:
    """The forward-backward algorithm over centimorgans, in and out of IBD.

    Returns the log-likelihood, and each centimorgan's chance of being in.
    """
    leave, enter = 1 / length, share / (1 - share) / length
    before, inside = np.full(len(opens), share), np.empty(len(opens))
    total = 0.0
    for cell in range(len(opens)):
        if not opens[cell]:
            before[cell] = inside[cell - 1] * (1 - leave) + (1 - inside[cell - 1]) * enter
        shared = before[cell] * inside_rate ** clash[cell] * (1 - inside_rate) ** agree[cell]
        apart = (1 - before[cell]) * outside_rate ** clash[cell] * (1 - outside_rate) ** agree[cell]
        total, inside[cell] = total + math.log(shared + apart), shared / (shared + apart)
    for cell in range(len(opens) - 1, 0, -1):
        if not opens[cell]:
            stays, leaves = inside[cell] / before[cell], (1 - inside[cell]) / (1 - before[cell])
            inside[cell - 1] *= (1 - leave) * stays + leave * leaves
    return total, inside
