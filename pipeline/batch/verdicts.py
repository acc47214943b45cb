"""From measurements and reviewers' decisions to each sample's and each plate's status."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pipeline.batch.duplicates import Identities
from pipeline.batch.missing import missing_verdict
from pipeline.batch.plan import Batch
from pipeline.batch.sample_qc import file_fault
from pipeline.batch.supersede import is_superseded_plate, superseded_rows, withdrawal
from pipeline.codes import (
    BLANK_ROLES,
    FILE_REASONS,
    Action,
    Kind,
    PanelFit,
    PlateStatus,
    Reason,
    Status,
)
from pipeline.genotypes.variant_sites import OWN_SITES
from pipeline.qc.delivery import delivery_reasons
from pipeline.qc.imputed import LEAST_R2
from pipeline.qc.outside_panel import distance_notes, distance_reasons, panel_fit
from pipeline.qc.plates import PlateVerdict, check_plate
from pipeline.qc.samples import sample_reasons, sample_status
from pipeline.workspace.ledger.review import Decision
from pipeline.workspace.plates import Blanked
from pipeline.workspace.redaction import tombstone

_LONE_ARRAY = "no other sample in the file is from its array, so its call rate is unknown"
_DAMAGED_EARLIER_PLATE = PlateVerdict(
    (Reason.DUPLICATES_UNCHECKED,),
    "An earlier plate is damaged, so duplicates could not be ruled out; run `pipeline verify`.",
)
_EMPTIED_PLATE = PlateVerdict(
    (Reason.SHUFFLED,),
    "Its calls were erased, since any well could be a forgotten person's. Submit its genotypes "
    "with a corrected sheet, or send it for recollection.",
)
_MOSTLY_PRIOR = (
    "its dosages mostly repeat the imputation's allele frequencies; give likelihoods (PL or GL) "
    "without GP and DS"
)
_NO_X = "a sex was reported, but the file has too few calls on X to check it"


def reach_verdicts(
    batch: Batch,
    samples: pd.DataFrame,
    identities: Identities,
    missing: pd.DataFrame,
    notes: Mapping[str, str],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Apply the checks and the standing decisions.

    A sample's own failure comes before its plate's hold, so clearing the plate does not clear it.

    Args:
        missing: The table of that name.
        notes: What else to say of each plate, by digest.

    Returns:
        The samples with `status`, `reasons`, `cleared`, `decision`, `note` and `panel_fit`; and a
        row for each physical plate: plates.tsv's columns, `digest` and `sheet_plate`.
    """
    limits = batch.plan.settings.qc, samples["snps_needed"]
    reasons = sample_reasons(samples, *limits).join(identities.reasons)
    reasons = reasons.join(delivery_reasons(samples, *limits))
    samples = samples.assign(panel_fit=panel_fit(samples, limits[0]))
    outside = samples["panel_fit"] == PanelFit.OUTSIDE
    samples["closest_continent"] = samples["closest_continent"].where(outside, "")
    unsound = (samples["panel_fit"] == PanelFit.NOT_CHECKED) & (samples["absent_share"] > 0)
    samples.loc[unsound, ["absent_continent", "absent_share"]] = "", np.nan
    reasons = reasons.join(distance_reasons(samples, limits[0]))
    # Calls that cannot be used support no other finding.
    others = reasons.columns != Reason.UNUSABLE_FILE
    reasons.loc[reasons[Reason.UNUSABLE_FILE], others] = False
    note = _notes(samples, reasons, distance_notes(samples, reasons, limits[0]))
    samples = samples.assign(duplicate_check=identities.check, note=note)
    decisions = batch.ledger.review.standing(samples["digest"].unique())
    superseded = superseded_rows(batch, samples)

    plates, verdicts = [], []
    for name, plate in samples.groupby("plate", sort=False):
        digest, label, downloads = plate.iloc[0][["digest", "sheet_plate", "from_downloads"]]
        failed = reasons.loc[plate.index]
        found = PlateVerdict() if downloads else check_plate(plate, failed, limits[0])
        suspects = Blanked.read(batch.workspace.plates / digest).suspects
        if suspects and plate["sample_id"].map(tombstone).isin(suspects).any():
            found, failed, plate["note"] = _EMPTIED_PLATE, failed & False, ""
        found += missing_verdict(missing[missing["plate"] == name])
        if (plate["duplicate_check"] == "incomplete").any():
            found += _DAMAGED_EARLIER_PLATE
        row = _plate_verdict(found, decisions.get((digest, Kind.PLATE, label)))
        own = pd.DataFrame(
            [
                _sample_verdict(
                    list(failed.columns[flags]),
                    role in BLANK_ROLES,
                    decisions.get((digest, Kind.SAMPLE, sample_id)),
                    found.reasons,
                    row,
                )
                for sample_id, role, flags in zip(
                    plate["sample_id"], plate["role"], failed.to_numpy(), strict=True
                )
            ],
            plate.index,
        ).assign(note=plate["note"])
        own = withdrawal(own, superseded[plate.index])
        row = is_superseded_plate(own) or row
        row["note"] = f"{row['note']} {notes.get(digest, '')}".strip()
        plates.append(
            row | {"plate": name, "samples": len(plate), "digest": digest, "sheet_plate": label}
        )
        verdicts.append(own)
    samples = samples.drop(columns="note").join(pd.concat(verdicts))
    return samples.assign(human_blank=reasons[Reason.HUMAN_BLANK]), pd.DataFrame(plates)


def _notes(samples: pd.DataFrame, reasons: pd.DataFrame, first: pd.Series) -> pd.Series:
    """The cause in words, where a code is not enough. A later line overrules an earlier one."""
    stretches = samples["missing_stretches"]
    lacking = ("the file has no calls on " + stretches).where(stretches != "", _LONE_ARRAY)
    unusable = samples.apply(file_fault, axis=1)
    notes = (
        first.mask(reasons[Reason.SEX_UNCHECKED], _NO_X)
        .mask(reasons[Reason.POOR_FIT] & (samples["imputation_r2"] < LEAST_R2), _MOSTLY_PRIOR)
        .mask(reasons[Reason.TOO_FEW_SNPS], samples["shortfall"])
        .mask(reasons[Reason.INCOMPLETE], lacking)
        .mask(reasons[Reason.UNUSABLE_FILE], unusable)
    )
    thinned = samples["own_sites"] & (samples["refusal"] == "")
    return notes.mask(thinned, notes.where(notes == "", notes + "; ") + OWN_SITES)


def _plate_verdict(found: PlateVerdict, decision: Decision | None) -> dict[str, str]:
    """`status`, `reasons`, `decision` and `note`."""
    action, note = "", found.note
    if decision and decision.action == Action.RECOLLECT:
        action, note = decision.action, f"{note} {decision.user} sent it for recollection."
    elif decision and found.held and decision.clears(found.reasons):
        action, note = decision.action, f"{note} {decision.user} cleared it."
    held = action == Action.RECOLLECT or (found.held and not action)
    return {
        "status": str(PlateStatus.HELD if held else PlateStatus.PASSED),
        "reasons": ";".join(found.reasons) if held else "",
        "decision": str(action),
        "note": note.strip(),
    }


def _sample_verdict(
    failed: Sequence[Reason],
    is_blank: bool,
    decision: Decision | None,
    plate_reasons: Sequence[Reason],
    plate: Mapping[str, str],
) -> dict[str, str]:
    """`status`, `reasons`, `cleared` and `decision`."""
    cleared = [code for code in failed if decision and decision.clears([code])]
    held = plate["status"] == PlateStatus.HELD
    # A fault of the file that is its whole plate's takes one decision, on the plate.
    shared = FILE_REASONS.intersection(plate_reasons)
    remaining = [code for code in failed if code not in cleared and code not in shared]
    # While part of the file is missing, a lack of calls says nothing about the DNA.
    if Reason.INCOMPLETE in remaining or (held and Reason.INCOMPLETE in shared):
        remaining = [c for c in remaining if c not in (Reason.CALL_RATE, Reason.TOO_FEW_SNPS)]
    rejected = Action.RECOLLECT in (plate["decision"], decision and decision.action)
    if is_blank and (rejected or not remaining):
        status = Status.BLANK
    elif rejected:
        status = Status.RECOLLECT
    else:
        status = Status.HELD if held and not remaining else sample_status(remaining)
    action = Action.RECOLLECT if rejected else Action.CLEAR if cleared and not remaining else ""
    return {
        "status": str(status),
        "reasons": ";".join(remaining),
        "cleared": ";".join(cleared),
        "decision": str(action),
    }
