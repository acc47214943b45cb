"""The six counts of a study, and which values are possible."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pipeline.arrays import Flags
from pipeline.errors import UsageError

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

REPEAT_RULE = (
    "Amplifications that share an extraction_id count as one extraction. A sample's is positive "
    "if more than half of them are, an extraction blank's if any is. Every PCR blank counts."
)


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
