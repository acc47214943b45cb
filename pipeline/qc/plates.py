"""The verdict on a whole plate (section 2 of the white paper)."""

from dataclasses import dataclass

import pandas as pd

from pipeline.qc.sex import FEMALE, MALE
from pipeline.qc.thresholds import Thresholds
from pipeline.qc.wells import opposite_wells

_PLATE_REASONS = ["sex_mismatch", "heterozygosity"]
_STANDARD_PLATE = 96


@dataclass(frozen=True)
class PlateVerdict:
    """Whether a plate is held; if so, the reason codes that held it and a note for the operator."""

    held: bool
    reasons: tuple[str, ...] = ()
    note: str = ""


def check_plate(
    samples: pd.DataFrame, reasons: pd.DataFrame, thresholds: Thresholds
) -> PlateVerdict:
    """Hold a plate on which too many samples have a sex conflict or high heterozygosity.

    Args:
        samples: One physical plate, with `reported_sex`, `inferred_sex` and `well` (may be empty).
        reasons: Its rows of `sample_reasons`.
    """
    counted = reasons[_PLATE_REASONS]
    failures = int(counted.any(axis=1).sum())
    allowed = thresholds.plate_failures * max(len(samples), _STANDARD_PLATE) // _STANDARD_PLATE
    if failures <= allowed:
        return PlateVerdict(held=False)
    note = (
        f"{failures} of {len(samples)} samples have a sex conflict or high heterozygosity; "
        f"the limit is {allowed}."
    )
    if _turning_explains(samples, int(counted["sex_mismatch"].sum()), allowed):
        note += " Turning the plate by 180 degrees would explain the sex conflicts."
    return PlateVerdict(True, tuple(code for code in counted if counted[code].any()), note)


def _turning_explains(samples: pd.DataFrame, conflicts: int, allowed: int) -> bool:
    """Whether each well's DNA has the sex reported for the opposite well.

    A turned plate may have a stray conflict of its own, but nearly all must go. Wells that face
    nothing known count for neither side.
    """
    reported, inferred = samples["reported_sex"].tolist(), samples["inferred_sex"].tolist()
    resolved = remaining = 0
    for well, opposite in enumerate(opposite_wells(samples["well"].fillna("").tolist())):
        if opposite is not None and {inferred[well], reported[opposite]} <= {MALE, FEMALE}:
            if inferred[well] != reported[opposite]:
                remaining += 1
            elif reported[well] in (MALE, FEMALE) and reported[well] != inferred[well]:
                resolved += 1
    return remaining <= allowed and resolved > max(conflicts / 2, 4 * remaining, allowed)
