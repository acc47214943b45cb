"""The checks of a whole plate (section 2 of the white paper), and the layout of a turned one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.arrays import Integers
from pipeline.codes import BLANK_ROLES, Reason
from pipeline.qc.samples import is_legible
from pipeline.qc.sex import NOT_CHECKED, sex_conflicts
from pipeline.qc.thresholds import Thresholds
from pipeline.qc.wells import opposite_wells

STANDARD_PLATE = 96
# When everyone is in the wrong well, half have a sex conflict on a plate of equal sexes, and 18% on
# one with nine women to each man. Slips of the pen give neither that share nor that many.
_SHUFFLED_SHARE, _FEWEST_SHUFFLED = 0.15, 8


@dataclass(frozen=True)
class PlateVerdict:
    """The reasons that hold a plate, if any, and a note for the operator."""

    reasons: tuple[Reason, ...] = ()
    note: str = ""

    @property
    def held(self) -> bool:
        return bool(self.reasons)

    def __add__(self, other: "PlateVerdict") -> "PlateVerdict":
        return PlateVerdict(self.reasons + other.reasons, f"{self.note} {other.note}".strip())


def check_plate(
    samples: pd.DataFrame, reasons: pd.DataFrame, thresholds: Thresholds
) -> PlateVerdict:
    """Hold a plate that looks mixed up or contaminated, or that could not be checked.

    Args:
        samples: One physical plate, as `sample_reasons` takes it, with `well` (may be empty).
        reasons: Its rows of `sample_reasons` and, if they are known, of `delivery_reasons`.
    """
    reasons = reasons.reindex(columns=list(Reason), fill_value=False)
    checks = _mix_up, _incomplete, _sex_unchecked, _withdrawn, _human_blanks
    return sum((check(samples, reasons, thresholds) for check in checks), PlateVerdict())


def turned_layout(samples: pd.DataFrame) -> Integers:
    """The row whose DNA each well has if the plate was turned by 180 degrees; -1 if unknown."""
    wells = samples["well"].fillna("").tolist()
    # Listed by rows or by columns, a full plate that is turned round is in reverse order.
    opposites = opposite_wells(wells) if any(wells) else reversed(range(len(wells)))
    return np.array([-1 if row is None else row for row in opposites])


def _mix_up(samples: pd.DataFrame, reasons: pd.DataFrame, thresholds: Thresholds) -> PlateVerdict:
    counted = reasons[[Reason.SEX_MISMATCH, Reason.HETEROZYGOSITY]]
    failures, conflicts = counted.any(axis=1).sum(), counted[Reason.SEX_MISMATCH].sum()
    allowed = thresholds.plate_failures * max(len(samples), STANDARD_PLATE) // STANDARD_PLATE
    legible = is_legible(samples, thresholds) & ~samples["role"].isin(BLANK_ROLES)
    compared = (
        legible & (samples["reported_sex"] != "") & (samples["inferred_sex"] != NOT_CHECKED)
    ).sum()
    many = conflicts > _SHUFFLED_SHARE * compared
    codes = tuple(Reason(code) for code in counted if counted[code].any())
    if failures <= allowed:
        # Where few sexes are reported, as for controls alone, those few speak for the plate.
        if many and 2 * compared < legible.sum():
            return PlateVerdict(
                codes, f"Only {compared} samples have a reported sex, and {conflicts} conflict."
            )
        return PlateVerdict()
    note = (
        f"{failures} of {len(samples)} samples have a sex conflict or high heterozygosity; "
        f"the limit is {allowed}."
    )
    if _turning_explains(samples, counted[Reason.SEX_MISMATCH], allowed):
        note += " Turning the plate by 180 degrees would explain the sex conflicts."
        return PlateVerdict((*codes, Reason.TURNED), note)
    if many and conflicts >= _FEWEST_SHUFFLED:
        note += " So many sex conflicts mean that the wells or the sheet's rows are out of order."
        return PlateVerdict((*codes, Reason.SHUFFLED), note)
    return PlateVerdict(codes, note)


def _turning_explains(samples: pd.DataFrame, conflicts: pd.Series, allowed: int) -> bool:
    """Whether each well's DNA has the sex reported for the opposite well.

    A turned plate may have a stray conflict of its own, but nearly all must go. Wells that face
    nothing known count for neither side.
    """
    facing = pd.Series(
        np.append(samples["reported_sex"].to_numpy(), "")[turned_layout(samples)], samples.index
    )
    remaining = sex_conflicts(facing, samples)
    resolved = conflicts & (facing != "") & ~remaining
    most = max(conflicts.sum() / 2, 4 * remaining.sum(), allowed)
    return bool(remaining.sum() <= allowed and resolved.sum() > most)


def _incomplete(
    samples: pd.DataFrame, reasons: pd.DataFrame, thresholds: Thresholds
) -> PlateVerdict:
    """Stretches that most samples lack are the plate's fault, and take one decision."""
    lacking = reasons[Reason.INCOMPLETE]
    sound = is_legible(samples, thresholds) & ~lacking & ~reasons[Reason.TOO_FEW_SNPS]
    if lacking.sum() <= sound.sum():
        return PlateVerdict()
    stretches = samples["missing_stretches"][lacking].mode().iloc[0]
    note = f"The file has no calls on {stretches}; submit all of it."
    return PlateVerdict((Reason.INCOMPLETE,), note) if stretches else PlateVerdict()


def _sex_unchecked(
    samples: pd.DataFrame, reasons: pd.DataFrame, thresholds: Thresholds
) -> PlateVerdict:
    unchecked = reasons[Reason.SEX_UNCHECKED].sum()
    reported = (is_legible(samples, thresholds) & (samples["reported_sex"] != "")).sum()
    if 2 * unchecked <= reported:
        return PlateVerdict()
    note = (
        f"Sexes were reported, but {unchecked} of {reported} could not be checked for want of "
        "calls on X, so a turned plate would not show; submit the file with its X or, if the "
        "array has none, set `require_sex_check: false`."
    )
    return PlateVerdict((Reason.SEX_UNCHECKED,), note)


def _withdrawn(
    samples: pd.DataFrame, reasons: pd.DataFrame, thresholds: Thresholds
) -> PlateVerdict:
    repeated = reasons[Reason.WITHDRAWN].sum()
    if repeated <= max(1, is_legible(samples, thresholds).sum() / 2):
        return PlateVerdict()
    note = f"{repeated} samples have the IDs and the genomes that a reviewer withdrew."
    return PlateVerdict((Reason.WITHDRAWN,), note)


def _human_blanks(
    samples: pd.DataFrame, reasons: pd.DataFrame, thresholds: Thresholds
) -> PlateVerdict:
    """Note them. One that faces a failed well holds the plate, which may have been turned."""
    human, blank = reasons[Reason.HUMAN_BLANK], samples["role"].isin(BLANK_ROLES)
    if not human.any():
        return PlateVerdict()
    note = f"{human.sum()} of {blank.sum()} blanks gave a human genotype."
    failed = np.append(~blank & ~is_legible(samples, thresholds), False)
    if (human & failed[turned_layout(samples)]).any():
        note += " The opposite well is empty, as if the plate had been turned by 180 degrees."
        return PlateVerdict((Reason.HUMAN_BLANK,), note)
    return PlateVerdict((), note)
