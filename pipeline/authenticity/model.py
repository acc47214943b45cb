"""The Spencer-Howe model: its likelihood, profile intervals and tests, for many studies at once.

Three independent events each make a tube positive: the sample's own DNA amplifies (the paper's
theta1), a contaminant from extraction does (theta2), or one from PCR set-up does (theta3). The
chances that a PCR blank, an extraction blank and a sample are positive can therefore be any three
rates in rising order, and we work with those rates. Of a positive sample, `gamma` is the chance
that it is at least partly sample DNA, which is one minus the odds ratio of extraction blanks to
samples; `gamma2`, that it is sample DNA alone, is one minus their risk ratio.

A study with one kind of control is one with no PCR blanks.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import chdtri, gammaln

from pipeline.arrays import Flags, Floats, Integers
from pipeline.errors import UsageError

type Measure = Literal["gamma", "gamma2"]

MEASURES: tuple[Measure, ...] = ("gamma", "gamma2")

_HALVINGS = 40  # Finds a limit to within 1e-12.


@dataclass(frozen=True)
class Tubes:
    """One kind of tube: how many each study ran, and how many of those were positive."""

    total: Integers
    positive: Integers

    def __add__(self, other: "Tubes") -> "Tubes":
        return Tubes(self.total + other.total, self.positive + other.positive)

    def __getitem__(self, studies: Flags) -> "Tubes":
        return Tubes(self.total[studies], self.positive[studies])

    @property
    def rate(self) -> Floats:
        """The share that were positive; NaN where none were run."""
        return _ratio(self.positive, self.total)

    @property
    def log_ways(self) -> Floats:
        """The log of the binomial coefficient."""
        orders = gammaln(self.positive + 1) + gammaln(self.total - self.positive + 1)
        return np.asarray(gammaln(self.total + 1) - orders)

    def log_likelihood(self, rate: Floats) -> Floats:
        """The binomial log-likelihood without its coefficient, taking 0 log 0 as 0."""
        negative = self.total - self.positive
        with np.errstate(divide="ignore"):
            hits = np.log(np.where(self.positive > 0, rate, 1.0))
            misses = np.log1p(-np.where(negative > 0, rate, 0.0))
        return np.asarray(self.positive * hits + negative * misses)


@dataclass(frozen=True)
class Counts:
    """The outcomes of some studies. Every array is shaped (studies,)."""

    samples: Tubes
    extraction: Tubes
    pcr: Tubes

    @staticmethod
    def of(*columns: Integers | int) -> "Counts":
        """From the total and the positives of each kind of tube, in turn. Numbers are repeated."""
        arrays = np.broadcast_arrays(*map(np.atleast_1d, columns))
        return Counts(Tubes(*arrays[0:2]), Tubes(*arrays[2:4]), Tubes(*arrays[4:6]))

    def __getitem__(self, studies: Flags) -> "Counts":
        return Counts(self.samples[studies], self.extraction[studies], self.pcr[studies])

    @property
    def controlled(self) -> Flags:
        """Whether samples can be set against extraction blanks. PCR blanks are no substitute."""
        return (self.samples.total > 0) & (self.extraction.total > 0)


@dataclass(frozen=True)
class Rates:
    """The chance that each kind of tube is positive. What follows from 0/0 is NaN."""

    samples: Floats
    extraction: Floats
    pcr: Floats

    @property
    def success(self) -> Floats:
        """theta1: the chance that a sample's own DNA amplifies."""
        return _ratio(self.samples - self.extraction, 1 - self.extraction)

    @property
    def extraction_contamination(self) -> Floats:
        """theta2. Without PCR blanks it stands for contamination from either step."""
        pcr = np.nan_to_num(self.pcr)
        return _ratio(self.extraction - pcr, 1 - pcr)

    def authenticity(self, measure: Measure) -> Floats:
        """gamma (equation 4) or gamma2."""
        authentic = self.success if measure == "gamma" else self.samples - self.extraction
        return _ratio(authentic, self.samples)


def fit_rates(counts: Counts) -> Rates:
    """The maximum-likelihood rates; NaN for a kind of tube that was not run.

    Neighbouring kinds whose raw rates are out of order are pooled, which is what the branches of
    equations 8 and 12 to 14 come to. This is the max-min form of that isotonic regression.
    """
    samples, extraction, pcr = counts.samples, counts.extraction, counts.pcr
    blanks, extracts = (pcr + extraction).rate, (extraction + samples).rate
    every = (pcr + extraction + samples).rate
    return Rates(
        samples=np.maximum(samples.rate, np.maximum(extracts, every)),
        extraction=np.maximum(np.minimum(extraction.rate, extracts), np.minimum(blanks, every)),
        pcr=np.minimum(pcr.rate, np.minimum(blanks, every)),
    )


def likelihood_ratio(counts: Counts) -> Floats:
    """R of equation 10, for the hypothesis that no positive is authentic.

    It is the same for both measures, and 0 where the estimate is 0 or undefined.
    """
    best = fit_rates(counts)
    rising = best.samples > best.extraction
    statistic = np.zeros(len(rising))
    statistic[rising] = deviance(counts[rising], "gamma", 0.0)
    return statistic


def fisher_p_value(samples: Tubes, blanks: Tubes) -> Floats:
    """Fisher's one-sided test: the chance that samples get at least this many of the positives."""
    # Sum whichever tail leads away from the mode, where the terms die out fast. Samples get fewer
    # positives exactly when blanks get more.
    p_value = np.ones(len(samples.total))
    ahead = samples.rate > blanks.rate
    behind = ~ahead & (samples.positive > 0) & (blanks.positive < blanks.total)
    p_value[ahead] = _hypergeometric_tail(samples[ahead], blanks[ahead])
    p_value[behind] -= _hypergeometric_tail(
        Tubes(blanks.total, blanks.positive + 1)[behind],
        Tubes(samples.total, samples.positive - 1)[behind],
    )
    return p_value


def _hypergeometric_tail(gaining: Tubes, losing: Tubes) -> Floats:
    """The probability of this table and of all with more positives in `gaining`.

    `scipy.stats.hypergeom.sf` gives the same, but importing it doubles the time of a command that
    analyses one study.
    """
    first = np.exp(gaining.log_ways + losing.log_ways - (gaining + losing).log_ways)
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


def deviance(counts: Counts, measure: Measure, value: Floats | float) -> Floats:
    """The left side of equation 11 at 0 <= `value` < 1, for controlled studies."""
    drop = _log_likelihood(counts, fit_rates(counts)) - _profile(counts, measure, value)
    return np.maximum(2 * drop, 0)


def critical_deviance(level: float) -> float:
    """The `level` quantile of chi-squared on one degree of freedom."""
    if not 0 < level < 1:
        raise UsageError(f"the level is {level:g}; give a fraction between 0 and 1, such as 0.95")
    return float(chdtri(1, 1 - level))


def interval(counts: Counts, measure: Measure, level: float) -> tuple[Floats, Floats]:
    """The profile-likelihood limits of equation 11; 0 and 1 where there is no estimate."""
    critical = critical_deviance(level)
    estimate = fit_rates(counts).authenticity(measure)
    low, high = np.zeros_like(estimate), np.ones_like(estimate)
    # The profile at 1 is either the maximum or minus infinity, so only an estimate of 1 reaches it.
    for limit, inside in ((low, likelihood_ratio(counts) > critical), (high, estimate < 1)):
        limit[inside] = _bisect(counts[inside], measure, estimate[inside], limit[inside], critical)
    return low, high


def _bisect(
    counts: Counts, measure: Measure, accepted: Floats, rejected: Floats, critical: float
) -> Floats:
    floor = _log_likelihood(counts, fit_rates(counts)) - critical / 2
    below_one = np.nextafter(1.0, 0.0)
    for _ in range(_HALVINGS):
        middle = np.minimum((accepted + rejected) / 2, below_one)
        holds = _profile(counts, measure, middle) >= floor
        accepted, rejected = np.where(holds, middle, accepted), np.where(holds, rejected, middle)
    return accepted


def _profile(counts: Counts, measure: Measure, value: Floats | float) -> Floats:
    """The greatest log-likelihood among the rates that give `measure` this value.

    The note under equation 7 (theta1 = gamma when theta2 = 0) is not followed: equation 4 puts
    that point at gamma = 1, and the paper's own limits come out only when it is left there.
    """
    solve = _given_gamma if measure == "gamma" else _given_gamma2
    samples, blanks = solve(counts.samples, counts.extraction, value)
    pcr = counts.pcr.rate
    disordered = pcr > blanks
    if disordered.any():
        pooled = solve(counts.samples, counts.extraction + counts.pcr, value)
        samples, blanks = np.where(disordered, pooled, (samples, blanks))
        pcr = np.where(disordered, blanks, pcr)
    return _log_likelihood(counts, Rates(samples, blanks, pcr))


def _given_gamma(samples: Tubes, blanks: Tubes, gamma: Floats | float) -> tuple[Floats, Floats]:
    """The likeliest rates of samples and blanks at a fixed odds ratio: a quadratic's root."""
    odds_ratio, positives = 1 - gamma, samples.positive + blanks.positive
    linear = blanks.total * odds_ratio + samples.total - positives * gamma
    root = np.sqrt(linear**2 + 4 * blanks.total * gamma * positives * odds_ratio)
    # Two forms of the same root, each used where it does not cancel.
    blank_rate = np.where(
        linear > 0,
        _ratio(2 * positives * odds_ratio, linear + root),
        _ratio(root - linear, 2 * blanks.total * gamma),
    ).clip(0, 1)
    return np.minimum(blank_rate / (odds_ratio + gamma * blank_rate), 1), blank_rate


def _given_gamma2(samples: Tubes, blanks: Tubes, gamma2: Floats | float) -> tuple[Floats, Floats]:
    """The likeliest rates of samples and blanks at a fixed risk ratio: a quadratic's root."""
    risk_ratio, both = 1 - gamma2, samples + blanks
    linear = risk_ratio * (blanks.total + samples.positive) + samples.total + blanks.positive
    root = np.sqrt(np.maximum(linear**2 - 4 * risk_ratio * both.total * both.positive, 0))
    sample_rate = np.minimum(2 * both.positive / (linear + root), 1)
    return sample_rate, risk_ratio * sample_rate


def _log_likelihood(counts: Counts, rates: Rates) -> Floats:
    return (
        counts.samples.log_likelihood(rates.samples)
        + counts.extraction.log_likelihood(rates.extraction)
        + counts.pcr.log_likelihood(rates.pcr)
    )


def _ratio(above: Floats | Integers, below: Floats | Integers) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(above / below)
