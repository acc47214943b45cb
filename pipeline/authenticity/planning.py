"""How many samples and blanks a study needs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

from pipeline.arrays import Flags, Floats, Integers
from pipeline.authenticity.design import MAX_SAMPLES, Design
from pipeline.authenticity.model import (
    MEASURES,
    Counts,
    Measure,
    Rates,
    critical_deviance,
    deviance,
    fisher_p_value,
    fit_rates,
    interval,
)
from pipeline.authenticity.verdicts import rules_out_contamination
from pipeline.errors import UsageError

_NEGLIGIBLE = 1e-13
"""Outcomes rarer than this are left out of a sum. Together they come to less than 1e-8."""

_SCREEN = 16
"""With the blanks' outcomes in this many groups, most sizes are dismissed at little cost."""

type _Goal = Callable[[Counts], Flags]


def plan(design: Design) -> pd.DataFrame:
    """Find the smallest study that meets a design. Returns a row for each case and measure.

    `case` is `best` (every sample positive and every blank clean), `expected` (the design's rates)
    or `given` (the design's own number of samples, at its rates if it has any). `samples`,
    `extraction_blanks` and `pcr_blanks` are the smallest study that meets the design, and are
    missing, with a `note`, if there is none. `best_lower_limit` is that study's limit in the best
    case. `probability` is its chance of reaching the wanted limit, and `verdict_probability` of a
    verdict that rules out contamination.

    Outcomes are whole numbers, so a slightly larger study can have a slightly lower probability.

    >>> int(plan(Design(lower_limit=0.95))["samples"][0])
    5
    """
    best = {measure: _smallest_in_best_case(design, measure) for measure in MEASURES}
    if best["gamma"] is None:
        raise UsageError(
            f"a lower limit of {design.lower_limit} takes more than {MAX_SAMPLES:,} samples even "
            "in the best case, and a plan may have no more; ask for less, or for more blanks"
        )
    rows = [_row(design, "best", measure, best[measure]) for measure in MEASURES]
    if design.success is not None:
        rows += [_expected_row(design, measure, best[measure]) for measure in MEASURES]
    if design.samples is not None:
        rows += [_row(design, "given", measure, design.samples) for measure in MEASURES]
    sizes = ["samples", "extraction_blanks", "pcr_blanks"]
    figures = ["best_lower_limit", "probability", "verdict_probability"]
    table = pd.DataFrame(rows, columns=["case", "measure", *sizes, *figures, "note"])
    return table.astype(dict.fromkeys(sizes, "Int64") | dict.fromkeys(figures, float))


def outcome(design: Design, samples: Integers | int, positives: Integers | int) -> Counts:
    """Studies of the design's shape, with every blank clean."""
    # Rounded first, or 50 samples at 1.1 blanks each would need 56.
    blanks = np.ceil(np.round(np.multiply(samples, design.blanks_per_sample), 9)).clip(1)
    pcr_blanks = blanks * (design.pcr_contamination is not None)
    return Counts.of(samples, positives, blanks.astype(int), 0, pcr_blanks.astype(int), 0)


def expected_rates(design: Design) -> Rates:
    """The chance that each kind of tube is positive; the best case if the design expects none."""
    pcr = design.pcr_contamination or 0
    extraction = 1 - (1 - (design.contamination or 0)) * (1 - pcr)
    samples = 1 - (1 - (design.success or 1)) * (1 - extraction)
    return Rates(np.asarray(samples), np.asarray(extraction), np.asarray(pcr))


def chance_of_limit(design: Design, measure: Measure, samples: int) -> float:
    """The exact probability that a study of this size reaches the wanted lower limit."""
    return _chance(design, samples, partial(_reaches, design, measure))


def chance_of_verdict(design: Design, samples: int) -> float:
    """The exact probability that its verdict rules out contamination."""

    def goal(counts: Counts) -> Flags:
        exact_p_value = fisher_p_value(counts.samples, counts.extraction)
        return rules_out_contamination(counts, exact_p_value, design.level)

    return _chance(design, samples, goal)


def _reaches(design: Design, measure: Measure, counts: Counts) -> Flags:
    # A limit lies above a value just when that value is rejected from below: no search is needed.
    rejected = deviance(counts, measure, design.lower_limit) >= critical_deviance(design.level)
    return rejected & (fit_rates(counts).authenticity(measure) > design.lower_limit)


def _chance(design: Design, samples: int, goal: _Goal, groups: int | None = None) -> float:
    """The summed probability of the outcomes that meet `goal`.

    A positive sample never hinders a goal, and a positive blank never helps. So each outcome of
    the blanks has a least number of positive samples that meets it, found by bisection, and
    contributes a binomial tail. With `groups`, each kind of blank's outcomes are merged into that
    many runs, each judged by its cleanest member, and the result is an upper bound.
    """
    rates, shape = expected_rates(design), outcome(design, samples, 0)
    blanks, pcr_blanks = shape.extraction.total.item(), shape.pcr.total.item()
    extraction, extraction_chances = _likely(_binomial(blanks, float(rates.extraction)), groups)
    pcr, pcr_chances = _likely(_binomial(pcr_blanks, float(rates.pcr)), groups)
    positives, chances = _likely(_binomial(samples, float(rates.samples)))

    def least(extraction: Integers, pcr: Integers, low: Integers, high: Integers) -> Integers:
        """Where in `positives` the goal is first met, known to be from `low` to `high`."""
        while (rows := np.flatnonzero(low < high)).size:
            middle = (low[rows] + high[rows]) // 2
            met = goal(
                Counts.of(
                    samples, positives[middle], blanks, extraction[rows], pcr_blanks, pcr[rows]
                )
            )
            high[rows[met]], low[rows[~met]] = middle[met], middle[~met] + 1
        return high

    # PCR blanks seldom matter, so their cleanest and dirtiest outcomes bracket the rest tightly.
    ends = np.repeat(pcr[[0, -1]], len(extraction))
    anywhere = np.zeros_like(ends), np.full_like(ends, len(positives))
    cleanest, dirtiest = least(np.tile(extraction, 2), ends, *anywhere).reshape(2, -1)
    pairs, weights = _likely(np.outer(extraction_chances, pcr_chances).ravel())
    row, column = np.divmod(pairs, len(pcr))
    first = least(extraction[row], pcr[column], cleanest[row], dirtiest[row])
    tails = np.append(chances[::-1].cumsum()[::-1], 0)
    return min(float(weights @ tails[first]), 1.0)


def _binomial(total: int, rate: float) -> Floats:
    """The probabilities of 0 to `total` positives."""
    return np.asarray(np.diff(bdtr(np.arange(total + 1), total, rate), prepend=0))


def _likely(chances: Floats, groups: int | None = None) -> tuple[Integers, Floats]:
    """The outcomes that are not negligible, or the first of each run of them, and their chances."""
    kept = np.flatnonzero(chances > _NEGLIGIBLE)
    if groups:
        _, firsts = np.unique(np.floor(chances.cumsum()[kept] * groups), return_index=True)
        return kept[firsts], np.add.reduceat(chances[kept], firsts)
    return kept, chances[kept]


def _smallest_in_best_case(design: Design, measure: Measure) -> int | None:
    sizes = np.arange(1, MAX_SAMPLES + 1)
    enough = sizes[_reaches(design, measure, outcome(design, sizes, sizes))]
    return int(enough[0]) if enough.size else None


def _expected_row(design: Design, measure: Measure, best_case: int | None) -> dict[str, Any]:
    truth = float(expected_rates(design).authenticity(measure))
    if truth <= design.lower_limit:
        note = f"no size is enough: at these rates {measure} itself is only {truth:.3f}"
        return _row(design, "expected", measure, None) | {"note": note}

    def enough(samples: int) -> bool:
        goal = partial(_reaches, design, measure)
        chances = (_chance(design, samples, goal, groups) for groups in (_SCREEN, None))
        return all(chance >= design.probability for chance in chances)

    # The chance rises in a saw-tooth, so bisection could miss the smallest size.
    sizes = range(best_case, MAX_SAMPLES + 1) if best_case and enough(MAX_SAMPLES) else ()
    return _row(design, "expected", measure, next(filter(enough, sizes), None))


def _row(design: Design, case: str, measure: Measure, samples: int | None) -> dict[str, Any]:
    row: dict[str, Any] = {"case": case, "measure": measure, "note": ""}
    if samples is None:
        return row | {"note": f"takes more than {MAX_SAMPLES:,} samples, the limit of a plan"}
    perfect = outcome(design, samples, samples)
    row |= {
        "samples": samples,
        "extraction_blanks": perfect.extraction.total.item(),
        "pcr_blanks": perfect.pcr.total.item(),
        "best_lower_limit": interval(perfect, measure, design.level)[0].item(),
    }
    verdict = chance_of_verdict(design, samples)
    if design.success is not None:
        limit = chance_of_limit(design, measure, samples)
        row |= {"probability": limit, "verdict_probability": verdict}
    if verdict == 0:
        row["note"] = "too small for a verdict that rules out contamination"
    return row
