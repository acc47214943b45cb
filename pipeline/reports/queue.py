"""The review queue as the operator's report shows it: what waits for a decision, and why."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from pipeline.codes import UNCLEARABLE
from pipeline.reports.pages import Row, percent, percent_down
from pipeline.results import BatchResults


@dataclass(frozen=True)
class Queue:
    """Rows of plates.tsv and samples.tsv that wait for a person.

    Attributes:
        failed: Plates that could not be read.
        held: Plates on hold.
        rejected: The names of plates that were sent for recollection.
        samples: Flagged samples, each with its `findings`, its `duplicates` and whether it is
            `clearable`.
    """

    failed: list[Row]
    held: list[Row]
    rejected: set[str]
    samples: list[Row]


def review_queue(results: BatchResults) -> Queue:
    """Return what is still undecided in a batch."""
    samples, plates = results.samples, results.plates.to_dict("records")
    # A rejected plate stays `held`, but its sound samples have become `recollect`.
    sound = samples[samples["reasons"] == ""]
    rejected = set(sound["plate"][sound["status"] == "recollect"])
    rejected -= set(sound["plate"][sound["status"] == "held"])
    rejected &= {plate["plate"] for plate in plates if plate["status"] == "held"}
    flagged = samples[(samples["reasons"] != "") & samples["status"].isin(["review", "recollect"])]
    duplicates = defaultdict[tuple[str, str], list[tuple[str, str]]](list)
    pairs = results.relatives.query("relationship == 'duplicate' and other_source != 'panel'")
    for pair in pairs.itertuples():
        one, other = (pair.sample_id, pair.plate), (pair.other_id, pair.other_plate)
        duplicates[one].append(other)
        duplicates[other].append(one)
    limits = results.provenance["settings"]["qc"]
    return Queue(
        [plate for plate in plates if plate["status"] == "failed"],
        [plate for plate in plates if plate["status"] == "held" and plate["plate"] not in rejected],
        rejected,
        [
            sample
            | {
                "findings": findings(sample, limits),
                "duplicates": duplicates[sample["sample_id"], sample["plate"]],
                "clearable": UNCLEARABLE.isdisjoint(sample["reasons"].split(";")),
            }
            for sample in flagged[~flagged["plate"].isin(rejected)].to_dict("records")
        ],
    )


def findings(sample: Row, limits: Mapping[str, float]) -> str:
    """Say why a sample is flagged, with each measurement and its limit.

    Args:
        sample: A row of samples.tsv.
        limits: The batch's `qc` settings.
    """
    meanings = {
        "call_rate": f"call rate {percent_down(sample['call_rate'])}, under the limit of "
        f"{100 * limits['call_rate']:g}%",
        "heterozygosity": f"heterozygosity {percent(sample['heterozygosity_excess'], 2)} above "
        f"what its ancestry allows, as in mixed DNA (the limit is "
        f"{100 * limits['heterozygosity_excess']:g}%)",
        "sex_mismatch": f"reported {sample['reported_sex']}, inferred {sample['inferred_sex']}",
        "duplicate": "same genome as another ID",
        "identity_conflict": "another assay of this ID has a different genome",
        "too_few_snps": "too few usable SNPs",
        "poor_fit": "calls fit the panel poorly, as if alleles were exchanged",
        "not_converged": "the fit did not converge",
    }
    text = "; ".join(meanings.get(code, code) for code in sample["reasons"].split(";"))
    return text[:1].upper() + text[1:]
