"""From studies' counts to estimates, tests and verdicts."""

from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from pipeline.arrays import Flags
from pipeline.authenticity import model
from pipeline.authenticity.verdicts import explain, likelier_source, study_verdicts
from pipeline.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

type Columns = Mapping[str, Any]
"""Equally long columns by name: a DataFrame, or a dict of lists or arrays."""

COUNTS = (
    "samples",
    "sample_positives",
    "extraction_blanks",
    "extraction_blank_positives",
    "pcr_blanks",
    "pcr_blank_positives",
)
MAX_COUNT = 10_000_000
TALLIES = {"ancient": COUNTS[0:2], "extraction_blank": COUNTS[2:4], "pcr_blank": COUNTS[4:6]}
"""For each role, the names of its total and of its positives."""


def analyse(counts: "pd.DataFrame", level: float = 0.95) -> "pd.DataFrame":
    """Estimate how likely each study's positives are to be authentic (Spencer and Howe 2004).

    `counts` has a row per study, with `study` and `COUNTS` (PCR blanks are optional), and `level`
    is the confidence level. The result has the same rows and columns, and also:

    - `gamma` and `gamma2`, each with `_low` and `_high`, its profile-likelihood limits at `level`;
    - `lrt` and `p_value`, the likelihood-ratio test that no positive is authentic, and
      `exact_p_value`, Fisher's one-sided test of samples against extraction blanks;
    - `verdict`, one of `verdicts.Verdict`;
    - `success_rate`, `extraction_contamination` and `pcr_contamination`: theta1 to theta3;
    - `likelier_source`, `level` and `explanation`.

    An estimate that the counts do not determine is NaN, and its limits are 0 and 1. That includes
    a study with no samples or no extraction blanks so far. Impossible counts are a UsageError.

    >>> import pandas as pd
    >>> counts = pd.DataFrame([["bones", 5, 5, 5, 0]], columns=["study", *COUNTS[:4]])
    >>> analyse(counts)["verdict"].item()
    'authentic'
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
    exact = model.fisher_p_value(tubes.samples, tubes.extraction)
    results |= {
        "lrt": statistic,
        "p_value": chdtrc(1, statistic),
        "exact_p_value": exact,
        "verdict": study_verdicts(tubes, results, exact, level),
        "success_rate": rates.success,
        "extraction_contamination": rates.extraction_contamination,
        "pcr_contamination": rates.pcr,
        "likelier_source": likelier_source(tubes, rates),
        "level": np.full_like(exact, level),
    }
    return results | {"explanation": np.array([explain(row) for row in rows(results)], object)}


def check_counts(
    studies: Columns, place: Callable[[int], str], *, need_samples: bool = False
) -> None:
    """Refuse counts that no experiment could give. `place` names a row, given its position."""
    if lacking := [column for column in ("study", *COUNTS) if column not in studies]:
        raise UsageError(f"the counts have no column named {', '.join(lacking)}; add it")
    counts = {column: np.asarray(studies[column], dtype=float) for column in COUNTS}

    def refuse(bad: Flags, column: str, remedy: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            study, value = str(list(studies["study"])[row]), counts[column][row]
            shown = "empty" if np.isnan(value) else f"{value:.15g}"
            raise UsageError(f"{place(row)} (study {study!r}): {column} is {shown}; {remedy}")

    for column, count in counts.items():
        refuse(count > MAX_COUNT, column, f"a count may be at most {MAX_COUNT:,}")
        refuse((count < 0) | (count != count.round()), column, "write a whole number, 0 or more")
    for total, positives in TALLIES.values():
        refuse(counts[positives] > counts[total], positives, f"it cannot exceed {total}")
    if need_samples:
        refuse(counts["samples"] == 0, "samples", "a study needs at least one sample")


def rows(results: Columns) -> Iterator[SimpleNamespace]:
    """Each study of `analyse_columns`, with the columns as attributes."""
    for values in zip(*(column.tolist() for column in results.values()), strict=True):
        yield SimpleNamespace(**dict(zip(results, values, strict=True)))
