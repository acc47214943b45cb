"""The review queue as the operator's report shows it: what waits for a decision, and why."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from pipeline.codes import UNCLEARABLE, PanelFit, PlateStatus, Reason, Status
from pipeline.reports.pages import Row, percent, percent_down
from pipeline.results import BatchResults


@dataclass(frozen=True)
class Queue:
    """Rows of plates.tsv and samples.tsv that wait for a person.

    Attributes:
        failed: Plates that could not be read or matched to the panel.
        held: Plates on hold, each with whether it is `clearable`, and whether it has a
            `corrected_layout`.
        samples: Flagged samples, each with its `findings`, its `duplicates`, whether it is
            `clearable`, and the held plates elsewhere that are its `likely_cause`.
    """

    failed: list[Row]
    held: list[Row]
    samples: list[Row]


def review_queue(results: BatchResults) -> Queue:
    """Return what is still undecided in a batch."""
    samples, plates = results.samples, results.plates.to_dict("records")
    waiting = [plate for plate in plates if not plate["decision"]]
    flagged = samples[(samples["reasons"] != "") & (samples["decision"] == "")]
    flagged = flagged[flagged["status"].isin([Status.REVIEW, Status.RECOLLECT])]
    corrected = set(results.corrected_layout["sample_plate"])
    duplicates = defaultdict[tuple[str, str], list[tuple[str, str]]](list)
    pairs = results.relatives[results.relatives["relationship"] == "duplicate"]
    for pair in pairs[pairs["other_source"] != "panel"].itertuples():
        one, other = (pair.sample_id, pair.plate), (pair.other_id, pair.other_plate)
        duplicates[one].append(other)
        duplicates[other].append(one)
    limits = results.provenance["settings"]["qc"]
    held = {plate["plate"] for plate in plates if plate["status"] == PlateStatus.HELD}
    conflicts = samples[samples["reasons"].str.contains(Reason.IDENTITY_CONFLICT)]
    namesakes = conflicts.groupby("sample_id")["plate"].agg(set).to_dict()

    def likely_cause(sample: Row) -> list[str]:
        """A mixed-up plate makes sound samples elsewhere, such as controls, look misidentified."""
        others = {plate for _, plate in duplicates[sample["sample_id"], sample["plate"]]}
        others |= namesakes.get(sample["sample_id"], set())
        return [] if sample["plate"] in held else sorted(others & held)

    return Queue(
        [plate for plate in waiting if plate["status"] == PlateStatus.FAILED],
        [
            plate
            | {
                "clearable": _is_clearable(plate),
                "corrected_layout": Reason.TURNED in plate["reasons"]
                and plate["plate"] in corrected,
            }
            for plate in waiting
            if plate["status"] == PlateStatus.HELD
        ],
        [
            sample
            | {
                "findings": findings(sample, limits),
                "duplicates": duplicates[sample["sample_id"], sample["plate"]],
                "clearable": _is_clearable(sample),
                "likely_cause": likely_cause(sample),
            }
            for sample in flagged.to_dict("records")
        ],
    )


def _is_clearable(row: Row) -> bool:
    return UNCLEARABLE.isdisjoint(row["reasons"].split(";"))


def findings(sample: Row, limits: Mapping[str, float]) -> str:
    """Say why a sample is flagged, with each measurement and its limit.

    Args:
        sample: A row of samples.tsv.
        limits: The batch's `qc` settings.
    """
    meanings: dict[str, str] = {
        Reason.CALL_RATE: f"call rate {percent_down(sample['call_rate'])}, under the limit "
        f"of {100 * limits['call_rate']:g}%",
        Reason.HETEROZYGOSITY: f"heterozygosity {percent(sample['heterozygosity_excess'], 2)} "
        f"above what its ancestry allows, as in mixed DNA (the limit is "
        f"{100 * limits['heterozygosity_excess']:g}%)",
        Reason.SEX_MISMATCH: "reported {reported_sex}, inferred {inferred_sex}".format(**sample),
        Reason.DUPLICATE: "same genome as another ID",
        Reason.IDENTITY_CONFLICT: "another assay of this ID has a different genome",
        Reason.PARENT_MISMATCH: "reported as a parent or a child of a sample whose DNA says "
        "otherwise, so either could have been swapped",
        Reason.WITHDRAWN: "a reviewer withdrew an earlier assay with this ID and this genome",
        Reason.TOO_FEW_SNPS: "too few usable SNPs",
        Reason.POOR_FIT: "calls fit the panel poorly, as with exchanged alleles or many errors",
        Reason.OUTSIDE_PANEL: "much of its ancestry fits no region of the panel"
        if sample["panel_fit"] == PanelFit.PARTLY_OUTSIDE
        else "from a population that the panel lacks"
        + ("" if sample["absent_continent"] else ", unless its calls are biased"),
        Reason.FILLED_CALLS: "missing calls seem to have been filled in",
        Reason.NOT_CONVERGED: "the fit did not converge",
        Reason.INCOMPLETE: "its file is incomplete",
        Reason.SEX_UNCHECKED: "its reported sex could not be checked",
        Reason.UNUSABLE_FILE: "its file cannot be used",
        Reason.HUMAN_BLANK: "a blank with a human genotype",
    }
    text = "; ".join(meanings.get(code, code) for code in sample["reasons"].split(";"))
    return text[:1].upper() + text[1:]
