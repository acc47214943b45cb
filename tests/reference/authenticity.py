"""Spencer and Howe's method by numerical search over their own parameters, one study at a time.

A study is (samples, positives, extraction blanks, positives, PCR blanks, positives). Nothing here
uses pooling or a closed form, except `printed_estimates`.
"""

from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import xlog1py, xlogy
from scipy.stats import binom

from pipeline.authenticity.analysis import COUNTS, analyse
from pipeline.authenticity.verdicts import Verdict

SUPPORTED = (Verdict.SOME, Verdict.MIXED, Verdict.UNDECIDED, Verdict.AUTHENTIC)
"""The verdicts that rule out contamination as the whole explanation."""


def analysed(studies, level=0.95):
    """The product's analysis of some studies."""
    counts = pd.DataFrame(list(studies), columns=COUNTS)
    return analyse(counts.assign(study=counts.index.astype(str)), level)


def log_likelihood(study, theta1, theta2, theta3):
    extraction = 1 - (1 - theta2) * (1 - theta3)
    rates = (1 - (1 - theta1) * (1 - extraction), extraction, theta3)
    groups = zip(study[::2], study[1::2], rates, strict=True)
    return sum(xlogy(b, p) + xlog1py(n - b, -p) for n, b, p in groups)


def maximum(study):
    return _search(lambda *thetas: log_likelihood(study, *thetas), 3)


def profile(study, measure, value):
    """The greatest log-likelihood with gamma or gamma2 at `value`, which is below 1."""

    def constrained(rate, pcr_share):
        # Both coordinates span the feasible region, so that the search meets no wall.
        extraction = rate * (1 if measure == "gamma" else 1 - value)
        theta3 = extraction * pcr_share
        theta2 = (extraction - theta3) / (1 - theta3)
        if measure == "gamma":
            theta1 = value * extraction / (1 - value * (1 - extraction))  # Equation 6.
        else:
            theta1 = value * extraction / ((1 - value) * (1 - extraction))
        return log_likelihood(study, np.minimum(theta1, 1), theta2, theta3)

    return _search(constrained, 2)


def _search(function, dimensions):
    """The maximum over the unit cube, on a grid that closes in on its best point."""
    centre, reach = np.full(dimensions, 0.5), 0.5
    for _ in range(60):
        axes = [np.linspace(x - reach, x + reach, 13).clip(1e-14, 1 - 1e-14) for x in centre]
        values = function(*np.meshgrid(*axes, indexing="ij"))
        best = np.unravel_index(values.argmax(), values.shape)
        centre, reach = [axis[i] for axis, i in zip(axes, best, strict=True)], reach * 0.65
    return values.max()


def printed_estimates(ns, bs, ne, be, np_, bp):
    """theta2, theta3, gamma and gamma2 as equations 12 to 14 print them; NaN for 0/0."""

    def over(a, b):
        return a / b if b else np.nan

    c1 = Fraction(bp, np_) > Fraction(be, ne)
    c2 = Fraction(be, ne) > Fraction(bs, ns)
    c3 = Fraction(be + bp, ne + np_) > Fraction(bs, ns)
    c4 = Fraction(bp, np_) > Fraction(be + bs, ne + ns)
    if not c1 and not c2:
        return (
            over(bp * ne - be * np_, ne * (bp - np_)),
            bp / np_,
            over(be * ns - bs * ne, bs * (be - ne)),
            over(bs * ne - be * ns, bs * ne),
        )
    if c1 and not c2 and not c3:
        lead = bs * (ne + np_) - ns * (be + bp)
        gamma = over(-lead, bs * (be + bp - ne - np_))
        return 0, (be + bp) / (ne + np_), gamma, over(lead, bs * (ne + np_))
    if not c1 and c2 and not c4:
        return over(bp * (ne + ns) - np_ * (be + bs), (bp - np_) * (ne + ns)), bp / np_, 0, 0
    return 0, (be + bp + bs) / (ne + np_ + ns), 0, 0


def every_outcome(samples, blanks, pcr_blanks=0, level=0.95):
    """The analysis of each result that a study of this size could have."""
    positives = product(range(samples + 1), range(blanks + 1), range(pcr_blanks + 1))
    return analysed(((samples, s, blanks, e, pcr_blanks, p) for s, e, p in positives), level)


def chances(outcomes, theta1, theta2, theta3=0.0):
    """The probability of each outcome, on the last axis; the rates may be columns."""
    extraction = 1 - (1 - theta2) * (1 - theta3)
    rates = (1 - (1 - theta1) * (1 - extraction), extraction, theta3)
    counts = outcomes[list(COUNTS)].to_numpy().T
    each = [binom.pmf(b, n, p) for n, b, p in zip(counts[::2], counts[1::2], rates, strict=True)]
    return each[0] * each[1] * each[2]


def error_rates(samples, blanks):
    """Exact sizes of the tests and coverage of the 95% intervals, over a grid of true rates."""
    outcomes = every_outcome(samples, blanks)
    under_null = chances(outcomes, 0.0, np.arange(1, 200)[:, None] / 200)
    rejections = {
        "lrt": outcomes["p_value"] < 0.05,
        "exact": outcomes["exact_p_value"].round(12) <= 0.05,
        "verdict": outcomes["verdict"].isin(SUPPORTED),
    }
    rates = {name: (under_null @ rejects.to_numpy()).max() for name, rejects in rejections.items()}

    grid = np.array(list(product(range(1, 50), range(1, 26)))) / 50
    theta1, theta2 = grid[:, :1], grid[:, 1:]
    gamma = theta1 / (theta1 + theta2 - theta1 * theta2)
    weights = chances(outcomes, theta1, theta2)
    for measure, truth in (("gamma", gamma), ("gamma2", gamma * (1 - theta2))):
        low, high = outcomes[[f"{measure}_low", f"{measure}_high"]].to_numpy().T
        coverage = (weights * ((low <= truth) & (truth <= high))).sum(axis=1)
        rates |= {f"{measure}_mean": coverage.mean(), f"{measure}_least": coverage.min()}
    return rates
