"""From measurements and people's decisions to each sample's and plate's status."""

import pandas as pd

from pipeline.batch.plan import Batch
from pipeline.codes import BLANK_ROLES, Kind
from pipeline.genotypes.align import overlap_floor
from pipeline.qc.plates import PlateVerdict, check_plate
from pipeline.qc.samples import sample_reasons, sample_status
from pipeline.workspace.ledger.review import Decision

_PASSED = PlateVerdict(held=False)


def judge(
    batch: Batch, samples: pd.DataFrame, identity_reasons: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The samples with `status`, `reasons` and `cleared`, and a row for each physical plate.

    A sample's own failure comes before its plate's hold, so clearing the plate does not clear it.
    """
    assert batch.plan.panel
    thresholds, snps = batch.plan.settings.qc, batch.plan.panel.snps
    floor = overlap_floor(snps)
    reasons = sample_reasons(samples, thresholds, floor).join(identity_reasons)
    decisions = batch.ledger.review.standing(samples["digest"].unique())
    plates, verdicts = [], {}
    failures = reasons.to_numpy()
    for name, plate in samples.groupby("plate", sort=False):
        digest, label, downloads = plate.iloc[0][["digest", "sheet_plate", "from_downloads"]]
        found = _PASSED if downloads else check_plate(plate, reasons.loc[plate.index], thresholds)
        decision = decisions.get((digest, Kind.PLATE, label))
        status, note = _plate_status(found, decision)
        codes = ";".join(found.reasons) if status == "held" else ""
        plates.append((name, status, codes, note, len(plate), digest, label))
        fate = "recollect" if decision and decision.action == "recollect" else "held"
        for row, sample_id, role in plate[["sample_id", "role"]].itertuples():
            failed = list(reasons.columns[failures[row]])
            own = decisions.get((digest, Kind.SAMPLE, sample_id))
            verdicts[row] = _sample_verdict(role, failed, own, fate if status == "held" else None)

    judged = samples.join(
        pd.DataFrame(verdicts.values(), list(verdicts), ["status", "reasons", "cleared"])
    )
    short = reasons["too_few_snps"] & (judged["note"] == "")
    judged.loc[short, "note"] = [
        f"{used:,} of the panel's {snps:,} SNPs are usable; an estimate needs {floor:,}"
        for used in judged["snps_used"][short]
    ]
    columns = ["plate", "status", "reasons", "note", "samples", "digest", "sheet_plate"]
    return judged, pd.DataFrame(plates, columns=columns)


def _plate_status(found: PlateVerdict, decision: Decision | None) -> tuple[str, str]:
    if decision and decision.action == "recollect":
        return "held", f"{found.note} {decision.user} sent it for recollection.".strip()
    if found.held and decision and decision.clears(found.reasons):
        return "passed", f"{found.note} {decision.user} cleared it."
    return "held" if found.held else "passed", found.note


def _sample_verdict(
    role: str, failed: list[str], decision: Decision | None, plate_fate: str | None
) -> tuple[str, str, str]:
    """Status, open reasons and cleared reasons."""
    cleared = [code for code in failed if decision and decision.clears([code])]
    remaining = [code for code in failed if code not in cleared]
    if role in BLANK_ROLES:
        status = "blank"
    elif plate_fate == "recollect" or (decision and decision.action == "recollect"):
        status = "recollect"
    else:
        status = plate_fate if plate_fate and not remaining else sample_status(remaining)
    return status, ";".join(remaining), ";".join(cleared)
