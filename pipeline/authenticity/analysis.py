"""From studies' counts to estimates, tests and verdicts."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pipeline.authenticity import model
from pipeline.authenticity.distributions import chi_squared_tail, fisher_p_value
from pipeline.authenticity.studies import COUNTS, Columns, check_counts
from pipeline.authenticity.verdicts import explain, judge, likelier_source

if TYPE_CHECKING:
    import pandas as pd


def analyse(counts: "pd.DataFrame", level: float = 0.95) -> "pd.DataFrame":
    """A row for each row of `counts`, which has `study` and `COUNTS` (PCR blanks are optional).

    To those columns it adds:

    - `gamma` and `gamma2`, each with `_low` and `_high`, its profile-likelihood limits at `level`;
    - `lrt` and `p_value`, the likelihood-ratio test that no positive is authentic, and
      `exact_p_value`, Fisher's one-sided test of samples against extraction blanks;
    - `verdict`, one of `verdicts.Verdict`;
    - `success_rate`, `extraction_contamination` and `pcr_contamination`: theta1 to theta3;
    - `likelier_source`, `level` and `explanation`.

    An estimate that the counts do not determine is NaN, and its limits are 0 and 1. That includes
    a study with no samples or no extraction blanks so far. Impossible counts are a UsageError.
    """
    import pandas as pd

    return pd.DataFrame(analyse_columns(counts, level))


def analyse_columns(counts: Columns, level: float) -> dict[str, NDArray[Any]]:
    """`analyse` without pandas, whose import takes longer than all else in a one-study command."""
    if "study" in counts and not set(COUNTS[4:]) & set(counts):
        counts = {**counts, **dict.fromkeys(COUNTS[4:], np.zeros(len(counts["study"])))}
    check_counts(counts, lambda row: f"row {row + 1}")
    results = {"study": np.asarray(counts["study"], dtype=object)}
    results |= {name: np.asarray(counts[name], dtype=np.int64) for name in COUNTS}
    tubes = model.Counts.of(*(results[name] for name in COUNTS))
    rates = model.fit_rates(tubes)
    for measure in model.MEASURES:
        low, high = model.interval(tubes, measure, level)
        estimate = rates.authenticity(measure)
        results |= {measure: estimate, f"{measure}_low": low, f"{measure}_high": high}
    statistic = model.likelihood_ratio(tubes)
    exact = fisher_p_value(tubes.samples, tubes.extraction)
    results |= {
        "lrt": statistic,
        "p_value": chi_squared_tail(statistic),
        "exact_p_value": exact,
        "verdict": judge(tubes, results["gamma_low"], results["gamma2"], exact, level),
        "success_rate": rates.success,
        "extraction_contamination": rates.extraction_contamination,
        "pcr_contamination": rates.pcr,
        "likelier_source": likelier_source(tubes, rates),
        "level": np.full_like(exact, level),
    }
    return results | {"explanation": np.array([explain(row) for row in rows(results)], object)}


def rows(results: Columns) -> Iterator[SimpleNamespace]:
    """Each study of `analyse_columns`, with the columns as attributes."""
    for values in zip(*(column.tolist() for column in results.values()), strict=True):
        yield SimpleNamespace(**dict(zip(results, values, strict=True)))
