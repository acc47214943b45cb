"""The three distributions that the method needs.

They are written out because importing scipy.stats takes longer than a whole command may.
"""

import math

import numpy as np

from pipeline.arrays import Floats, Integers
from pipeline.authenticity.model import Tubes

_erfc = np.vectorize(math.erfc, otypes=[float])
_log_gamma = np.vectorize(math.lgamma, otypes=[float])


def chi_squared_tail(statistic: Floats) -> Floats:
    """The upper tail on one degree of freedom."""
    return np.asarray(_erfc(np.sqrt(statistic / 2)))


def binomial(total: int, rate: float) -> Floats:
    """The probabilities of 0 to `total` positives."""
    positive = np.arange(total + 1)
    log_ways = np.append(0.0, np.log((total - positive[:-1]) / positive[1:]).cumsum())
    outcomes = Tubes(np.full_like(positive, total), positive)
    return np.asarray(np.exp(log_ways + outcomes.log_likelihood(np.asarray(rate))))


def fisher_p_value(samples: Tubes, blanks: Tubes) -> Floats:
    """Fisher's one-sided test: the chance that samples get at least this many of the positives."""
    # Sum whichever tail leads away from the mode, where the terms die out fast. Samples get fewer
    # positives exactly when blanks get more.
    p_value = np.ones(len(samples.total))
    ahead = samples.rate > blanks.rate
    behind = ~ahead & (samples.positive > 0) & (blanks.positive < blanks.total)
    p_value[ahead] = _tail(samples[ahead], blanks[ahead])
    p_value[behind] -= _tail(
        Tubes(blanks.total, blanks.positive + 1)[behind],
        Tubes(samples.total, samples.positive - 1)[behind],
    )
    return p_value


def _tail(gaining: Tubes, losing: Tubes) -> Floats:
    """The hypergeometric probability of this table and of all with more positives in `gaining`."""
    first = np.exp(_log_ways(gaining) + _log_ways(losing) - _log_ways(gaining + losing))
    term, total = np.ones_like(first), np.ones_like(first)
    active, moved = np.arange(len(first)), 0
    while active.size:
        gained, left = gaining.positive[active] + moved, losing.positive[active] - moved
        term *= (gaining.total[active] - gained) * left
        term /= (gained + 1) * (losing.total[active] - left + 1)
        total[active] += term
        alive = term > np.finfo(float).eps
        active, term, moved = active[alive], term[alive], moved + 1
    return np.asarray(first * total)


def _log_ways(tubes: Tubes) -> Floats:
    def log_factorial(count: Integers) -> Floats:
        distinct, position = np.unique(count, return_inverse=True)
        return np.asarray(_log_gamma(distinct + 1)[position])

    negative = tubes.total - tubes.positive
    return log_factorial(tubes.total) - log_factorial(tubes.positive) - log_factorial(negative)
