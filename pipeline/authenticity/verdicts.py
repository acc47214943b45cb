"""What a study's figures come to, in plain words."""

import math
from collections.abc import Mapping
from enum import StrEnum
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats
from pipeline.authenticity.model import Counts, Rates, critical_deviance, likelihood_ratio

ALMOST_CERTAIN = 0.95
"""The lower limit that the paper calls almost certain. Its 0.96 is 0.9552 rounded up."""

MOST = 0.5
"""The share of positives that are sample DNA alone which tells pure from contaminated."""

ASSUMPTIONS = (
    "Each sample and each extraction blank is an independent extraction, handled alike.",
    "Sample DNA is whatever was in the sample before the experiment began, so contamination from "
    "excavation or handling counts as authentic.",
    "Sample DNA and contaminants amplify independently. PCR inhibitors make the estimates too low, "
    "and carrier effects make them too high.",
    "A positive that is known to be a contaminant is counted as a negative.",
    "The figures describe the study as a whole, not any one sample, and the intervals are "
    "approximate.",
)

REPEAT_RULE = (
    "Amplifications that share an extraction_id count as one extraction. A sample's is positive "
    "if more than half of them are, an extraction blank's if any is. Every PCR blank counts."
)


class Verdict(StrEnum):
    """Every verdict. A study gets the first that applies."""

    NOT_ESTIMABLE = "cannot be estimated yet"
    NO_POSITIVES = "no positive samples"
    NOT_REPLICATED = "not replicated"
    NOT_RULED_OUT = "contamination not ruled out"
    SOME = "some positives authentic"
    MIXED = "authentic but contaminated"
    UNDECIDED = "sample DNA present, purity unknown"
    AUTHENTIC = "authentic"


def rules_out_contamination(counts: Counts, exact_p_value: Floats, level: float) -> Flags:
    """Whether contamination is not the whole explanation: two positives, and both tests passed.

    The likelihood-ratio test is passed exactly when the lower limits are above 0.
    """
    # Small studies hit the threshold exactly (3/3 against 0/3 is 1/20); rounding must not decide.
    exact = exact_p_value <= (1 - level) * (1 + 1e-9)
    asymptotic = likelihood_ratio(counts) > critical_deviance(level)
    return (counts.samples.positive >= 2) & exact & asymptotic


def study_verdicts(
    counts: Counts, limits: Mapping[str, Floats], exact_p_value: Floats, level: float
) -> NDArray[np.str_]:
    """Each study's verdict, from the confidence `limits` of gamma and gamma2.

    The estimates have no say: gamma's is 1 for 10/10 samples against 9/10 blanks, and gamma2's is
    1 for any study whose one blank was clean.
    """
    rules = {
        Verdict.NOT_ESTIMABLE: ~counts.controlled,
        Verdict.NO_POSITIVES: counts.samples.positive == 0,
        Verdict.NOT_REPLICATED: counts.samples.positive == 1,
        Verdict.NOT_RULED_OUT: ~rules_out_contamination(counts, exact_p_value, level),
        Verdict.SOME: limits["gamma_low"] < ALMOST_CERTAIN,
        Verdict.MIXED: limits["gamma2_high"] < MOST,
        Verdict.UNDECIDED: limits["gamma2_low"] < MOST,
    }
    return np.select(list(rules.values()), [v.value for v in rules], Verdict.AUTHENTIC.value)


def likelier_source(counts: Counts, rates: Rates) -> NDArray[np.str_]:
    """The step with the higher estimated rate of contamination. It takes both kinds of blank."""
    blanks = counts.extraction + counts.pcr
    lead = np.round(rates.extraction_contamination - rates.pcr, 12)
    rules = {
        "none seen": blanks.rate == 0,
        "extraction": lead > 0,
        "PCR set-up": (lead < 0) | (rates.pcr == 1),
        "both alike": lead == 0,
    }
    return np.select(list(rules.values()), list(rules), "unknown")


def explain(study: SimpleNamespace) -> str:
    """The verdict in full sentences. `study` is a row of the analysis."""
    return f"{_conclusion(study)} {_contamination(study)}".strip()


def _conclusion(study: SimpleNamespace) -> str:
    if study.samples == 0:
        return "Nothing can be estimated yet: the study has no samples."
    if study.extraction_blanks == 0:
        return (
            "Nothing can be estimated yet: without extraction blanks, sample DNA cannot be told "
            "from contamination during extraction. PCR blanks are no substitute."
        )
    if study.verdict == Verdict.NO_POSITIVES:
        return "No sample was positive, so there is no result to authenticate."
    if study.verdict == Verdict.NOT_REPLICATED:
        return (
            "Only one extraction was positive. However clean the blanks, a result needs at least "
            "two independent positive extractions."
        )
    exact = f"exact P = {study.exact_p_value:.2g}"
    if study.verdict == Verdict.NOT_RULED_OUT:
        return f"Contamination alone could explain every positive: {_doubt(study, exact)}."
    opening = {
        Verdict.SOME: "Contamination alone is unlikely to explain the positives",
        Verdict.MIXED: "Positives almost certainly hold sample DNA, but most hold contaminant too",
        Verdict.UNDECIDED: "Positives almost certainly hold sample DNA, but there are too few "
        "blanks to tell whether most hold contaminant too",
        Verdict.AUTHENTIC: "Positives almost certainly hold sample DNA",
    }[study.verdict]
    return (
        f"{opening} ({exact}). With {100 * study.level:g}% confidence, the chance that a positive "
        f"is at least partly sample DNA is {_floor(study.gamma_low)} or more, and the chance that "
        f"it is sample DNA alone is {_floor(study.gamma2_low)} or more."
    )


def _doubt(study: SimpleNamespace, exact: str) -> str:
    if math.isnan(study.gamma):
        return "every extraction blank was positive too, so gamma cannot be estimated"
    if study.gamma_low == 0:
        return f"samples were not clearly positive more often than blanks ({exact})"
    return (
        f"the lower limit of {_floor(study.gamma_low)} rests on a large-sample approximation that "
        f"the exact test does not bear out ({exact}), so run more samples and blanks"
    )


def _contamination(study: SimpleNamespace) -> str:
    if study.extraction_blanks + study.pcr_blanks == 0:
        return ""
    return {
        "none seen": "No blank was positive.",
        "unknown": "Blanks show contamination; it takes both kinds of blank to find its source.",
        "both alike": "Blanks show contamination, from extraction and PCR set-up alike.",
    }.get(
        study.likelier_source,
        f"Blanks show contamination, and its likelier source is {study.likelier_source}.",
    )


def _floor(limit: float) -> str:
    """A lower limit as a percentage, never rounded up."""
    return f"{math.floor(1000 * limit) / 10:g}%"
