"""From studies' counts to estimates, tests and verdicts."""

import numpy as np
import pandas as pd

from pipeline.authenticity import model
from pipeline.authenticity.distributions import chi_squared_tail, fisher_p_value
from pipeline.authenticity.studies import COUNTS, check_counts
from pipeline.authenticity.verdicts import explain, judge, likelier_source


def analyse(counts: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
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
    if not set(COUNTS[4:]) & set(counts):
        counts = counts.assign(**dict.fromkeys(COUNTS[4:], 0))
    check_counts(counts, lambda row: f"row {row + 1}")
    whole = {name: counts[name].to_numpy(np.int64) for name in COUNTS}
    tubes = model.Counts.of(*whole.values())
    rates = model.fit_rates(tubes)

    figures = {}
    for measure in model.MEASURES:
        low, high = model.interval(tubes, measure, level)
        estimate = rates.authenticity(measure)
        figures |= {measure: estimate, f"{measure}_low": low, f"{measure}_high": high}
    statistic = model.likelihood_ratio(tubes)
    exact = fisher_p_value(tubes.samples, tubes.extraction)
    results = pd.DataFrame(
        {
            "study": counts["study"].array,
            **whole,
            **figures,
            "lrt": statistic,
            "p_value": chi_squared_tail(statistic),
            "exact_p_value": exact,
            "verdict": judge(tubes, figures["gamma_low"], figures["gamma2"], exact, level),
            "success_rate": rates.success,
            "extraction_contamination": rates.extraction_contamination,
            "pcr_contamination": rates.pcr,
            "likelier_source": likelier_source(tubes, rates),
            "level": level,
        }
    )
    return results.assign(explanation=[explain(study) for study in results.itertuples()])
