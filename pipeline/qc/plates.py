"""The verdict on a whole plate (section 2 of the white paper)."""

from dataclasses import dataclass

import pandas as pd

from pipeline.codes import BLANK_ROLES
from pipeline.qc.sex import FEMALE, MALE
from pipeline.qc.thresholds import Thresholds
from pipeline.qc.wells import opposite_wells

_PLATE_REASONS = ["sex_mismatch", "heterozygosity"]
_STANDARD_PLATE = 96


@dataclass(frozen=True)
class PlateVerdict:
    """Whether a plate is held, the reason codes that held it, and any note for the operator."""

    held: bool
    reasons: tuple[str, ...] = ()
    note: str = ""


def check_plate(
    samples: pd.DataFrame, reasons: pd.DataFrame, thresholds: Thresholds
) -> PlateVerdict:
    """Hold a plate on which too many samples have a sex conflict or high heterozygosity.

    Args:
        samples: One physical plate, as `sample_reasons` takes it, with `well` (may be empty).
        reasons: Its rows of `sample_reasons`.
    """
    counted = reasons[_PLATE_REASONS]
    failures = int(counted.any(axis=1).sum())
    allowed = thresholds.plate_failures * max(len(samples), _STANDARD_PLATE) // _STANDARD_PLATE
    held, notes = failures > allowed, []
    if held:
        notes.append(
            f"{failures} of {len(samples)} samples have a sex conflict or high heterozygosity; "
            f"the limit is {allowed}."
        )
        if _turning_explains(samples, int(counted["sex_mismatch"].sum()), allowed):
            notes.append("Turning the plate by 180 degrees would explain the sex conflicts.")
    # Background noise can give a blank many calls, but only human DNA follows the panel.
    blanks = samples[samples["role"].isin(BLANK_ROLES)]
    if human := int((blanks["panel_agreement"] >= thresholds.panel_agreement).sum()):
        notes.append(f"{human} of {len(blanks)} blanks gave a human genotype.")
    codes = tuple(code for code in counted if held and counted[code].any())
    return PlateVerdict(held, codes, " ".join(notes))


def _turning_explains(samples: pd.DataFrame, conflicts: int, allowed: int) -> bool:
    """Whether each well's DNA has the sex reported for the opposite well.

    A turned plate may have a stray conflict of its own, but nearly all must go. Wells that face
    nothing known count for neither side.
    """
    reported, inferred = samples["reported_sex"].tolist(), samples["inferred_sex"].tolist()
    wells = samples["well"].fillna("").tolist()
    # Listed by rows or by columns, a full plate that is turned round is in reverse order.
    opposites = opposite_wells(wells) if any(wells) else reversed(range(len(wells)))
    resolved = remaining = 0
    for well, opposite in enumerate(opposites):
        if opposite is not None and {inferred[well], reported[opposite]} <= {MALE, FEMALE}:
            if inferred[well] != reported[opposite]:
                remaining += 1
            elif reported[well] in (MALE, FEMALE) and reported[well] != inferred[well]:
                resolved += 1
    return remaining <= allowed and resolved > max(conflicts / 2, 4 * remaining, allowed)
