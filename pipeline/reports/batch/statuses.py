"""How a sample's status and reasons look and read."""

from typing import Any, NamedTuple

from pipeline.reports.colours import ALERT
from pipeline.reports.markup import formatted

type Row = dict[str, Any]
"""A row of samples.tsv or plates.tsv."""


class Status(NamedTuple):
    """`sign` tells it from the others without colour."""

    label: str
    colour: str
    sign: str = ""


STATUSES = {
    "estimated": Status("Estimated", "#a9cdd6"),
    "review": Status("For review", "#c77c02", "?"),
    "held": Status("Held", "#77709c", "\N{EN DASH}"),
    "recollect": Status("To recollect", ALERT, "\N{MULTIPLICATION SIGN}"),
    "blank": Status("Blank", "#f1f1ee"),
}


def findings(sample: Row) -> str:
    """Why a sample is flagged, with the evidence."""
    meanings = {
        "call_rate": f"call rate {formatted(sample['call_rate'], '.1%')}",
        "heterozygosity": f"heterozygosity {formatted(sample['heterozygosity_excess'], '.0%')} "
        "above what its ancestry allows, as in mixed DNA",
        "sex_mismatch": f"reported {sample['reported_sex']}, inferred {sample['inferred_sex']}",
        "duplicate": "same genome as another ID",
        "identity_conflict": "another assay of this ID has a different genome",
        "too_few_snps": "too few usable SNPs",
        "poor_fit": "calls fit the panel poorly, as if alleles were exchanged",
        "not_converged": "the fit did not converge",
    }
    text = "; ".join(meanings.get(code, code) for code in sample["reasons"].split(";"))
    return text[:1].upper() + text[1:]
