"""Whether two people are close relatives, and how close, on SNPs too sparse to show segments.

Relatives have few opposite homozygotes because some stretches have none. Children of two
continents, and mixtures of DNA, have few everywhere, which gives them the same KING kinship. The
test is the likelihood ratio of those two explanations for the same number of conflicts, summed over
every way in which the stretches could lie. The same sum says how much of the genome they cover.
"""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Flags, Floats
from pipeline.compiled import kernel
from pipeline.relatedness.segments import Genome, Sites

# Chosen on people bred from 1000 Genomes. Unrelated children of two continents stayed under the
# first at 24,000 SNPs; they, and mixtures of DNA, under the second from 8,000.
SUGGESTIVE, CONCLUSIVE = 5.0, 10.0
"""The least `gap_evidence` beside a kinship that allows for ancestry, and beside KING's alone."""

# The share of the genome with a haplotype in common, and a stretch's mean centimorgans: for the
# third degree, the second, and siblings.
_RELATIONSHIPS = ((0.25, 30.0), (0.5, 45.0), (0.75, 70.0))
# Linked SNPs repeat one another, so a centimorgan counts for at most so many sites of each kind,
# or in all.
_MOST_SUPPORT, _MOST_CONFLICTS, _MOST_SITES = 6, 3, 8
# Strangers conflict at a third of their informative sites, or at this share across continents.
_MOST_RATE = 0.45
# Between two children of Africa and the Americas it is the least, at a little over this.
_LEAST_RATE = 0.17
MOST_ERRORS = 0.11
"""Only close relatives conflict at under this share of sites, as a parent and child do if 2% of
their calls are wrong."""
# Multiples of sound calls' error rate, and the log-likelihood that all but the first must gain.
_NOISE_LEVELS, _DOUBT_OF_NOISE = (1, 2.5, 5, 9), 3.0
# They must also hold over so many centimorgans, with this share of conflicts elsewhere. Unrelated
# children of two continents conflict as seldom as noisy relatives on an eighth of the genome.
_NOISY_CM, _NOISY_APART = 600, 0.26
# Unshared stretches are about this long in centimorgans, whatever share of the genome they make.
_APART_CM, _ROUNDS = 22, 8


def gap_evidence(support: Sites, conflict: Sites, genome: Genome, error_rate: float) -> float:
    """The log-likelihood ratio that a pair's conflicts leave long gaps, against an even spread.

    Args:
        support, conflict: Where both are heterozygous, and where they are opposite homozygotes.
        genome: Where the SNPs lie.
        error_rate: The share of such sites that conflict on a shared haplotype.
    """
    agree = _by_cell(support, genome).clip(max=_MOST_SUPPORT)
    clash = _by_cell(conflict, genome).clip(max=_MOST_CONFLICTS)
    rate = np.clip(clash.sum() / max(agree.sum() + clash.sum(), 1), error_rate, _MOST_RATE)

    def gapped(share: float, length: float) -> float:
        apart = min(rate / (1 - share), _MOST_RATE)
        return _sum_paths(agree, clash, genome.cells[1], error_rate, apart, share, length)[0]

    return max(gapped(*each) for each in _RELATIONSHIPS) - _even(agree, clash, rate)


@dataclass(frozen=True)
class Stretches:
    """The share of a genome on which two people match, and how often they conflict even there."""

    share: float
    error_rate: float


def fit_stretches(
    support: Sites, conflict: Sites, genome: Genome, least_error: float, known: float = 0.0
) -> Stretches:
    """Fit close relatives' stretches. Their share is exactly 1 if no gap beats an even spread.

    It comes from where the conflicts lie and not from their number, so ancestry does not matter.

    Args:
        support, conflict: The sites that speak for a match, and against one.
        least_error: The error rate of sound calls. Higher ones are taken only on evidence.
        known: The share of sites that conflict by the wrong calls that QC found.
    """
    agree, clash = (_by_cell(sites, genome) for sites in (support, conflict))
    rate, seen = float(clash.sum() / (agree + clash).sum()), agree + clash > 0
    agree, clash = (agree, clash) * (_MOST_SITES / (agree + clash).clip(_MOST_SITES))
    fits, unexplained = {}, (rate - known) / (1 - known)
    if unexplained < (MOST_ERRORS if np.count_nonzero(seen) >= _NOISY_CM else 4 * least_error):
        even = _even(agree, clash, max(rate, least_error))
        fits[Stretches(1, rate)] = even - _DOUBT_OF_NOISE * (unexplained > 4 * least_error)
    for noise in _NOISE_LEVELS:
        share, inside, error_rate = 0.5, np.full(len(agree), 0.5), noise * least_error + known
        for _ in range(_ROUNDS):
            apart = (1 - inside) @ clash / ((1 - inside) @ (agree + clash) + 1)
            apart = max(apart, _LEAST_RATE + known)
            model = error_rate, apart, share, _APART_CM / (1 - share)
            likelihood, inside = _sum_paths(agree, clash, genome.cells[1], *model)
            share = np.clip(inside[seen].mean(), 0.001, 0.99)
        stands_out = share * np.count_nonzero(seen) >= _NOISY_CM and apart >= _NOISY_APART + known
        if noise == 1 or stands_out:
            fits[Stretches(float(share), error_rate)] = likelihood - _DOUBT_OF_NOISE * (noise > 1)
    return max(fits, key=fits.__getitem__)


def _even(agree: Floats, clash: Floats, rate: float) -> float:
    return float(clash.sum() * math.log(rate) + agree.sum() * math.log1p(-rate))


def _by_cell(sites: Sites, genome: Genome) -> Floats:
    flags = np.unpackbits(sites.view(np.uint8), bitorder="little")
    return np.asarray(np.add.reduceat(flags, genome.cells[0], dtype=np.int64), np.float64)


@kernel
def _sum_paths(
    agree: Floats,
    clash: Floats,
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
    for_agree = math.log((1 - inside_rate) / (1 - outside_rate))
    for_clash = math.log(inside_rate / outside_rate)
    total = clash.sum() * math.log(outside_rate) + agree.sum() * math.log(1 - outside_rate)
    for cell in range(len(opens)):
        if not opens[cell]:
            before[cell] = inside[cell - 1] * (1 - leave) + (1 - inside[cell - 1]) * enter
        shared = before[cell] * math.exp(for_agree * agree[cell] + for_clash * clash[cell])
        apart = 1 - before[cell]
        total, inside[cell] = total + math.log(shared + apart), shared / (shared + apart)
    for cell in range(len(opens) - 1, 0, -1):
        if not opens[cell]:
            stays, leaves = inside[cell] / before[cell], (1 - inside[cell]) / (1 - before[cell])
            inside[cell - 1] *= (1 - leave) * stays + leave * leaves
    return float(total), inside
