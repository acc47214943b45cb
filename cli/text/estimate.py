"""What `pipeline estimate` says. Its reader has a file and a question, and runs no lab."""

import textwrap
from pathlib import Path
from typing import Any

import pandas as pd

from cli.text.person import ancestry_lines
from pipeline.batch.transient import Estimated
from pipeline.codes import PlateStatus, Reason, Role, Status
from pipeline.genotypes.align import UNKNOWN_BASES, VARIANTS_ONLY
from pipeline.qc.delivery import NO_OVERLAP, SMALL_OVERLAP
from pipeline.reports.regions import display_names
from pipeline.results import RANGED, BatchResults, groups_table, shares_table

_WIDTH = 88
_PERSON = ["sample_id", "plate"]
_AGAIN = "Download it again; if that changes nothing, ask the company that made it."
_CAUSES: dict[str, str] = {
    Reason.CALL_RATE: "Too many of the file's markers have no result, which happens when a test "
    "has gone badly. The rest cannot be trusted; ask the company to repeat the test.",
    Reason.HETEROZYGOSITY: "The file looks like the DNA of more than one person, or has many "
    "wrong results. Ask the company to repeat the test.",
    Reason.TOO_FEW_SNPS: "The file has too few of the markers that the panel uses.",
    Reason.POOR_FIT: "The file's results do not look like those of any real person, as if it had "
    "been edited or converted wrongly. Use it as it was downloaded.",
    Reason.FILLED_CALLS: "Markers that were never tested seem to have been filled in with the "
    "reference genome's letters, which would distort the answer. Use the original file.",
    Reason.INCOMPLETE: f"Part of the file is missing. {_AGAIN}",
    Reason.UNUSABLE_FILE: "The file cannot be used.",
    Reason.SEX_MISMATCH: "The sex that the file states is not that of its DNA, so it may be "
    "someone else's. If it is the right person's, remove the stated sex.",
    Reason.SEX_UNCHECKED: "The file states a sex, and has too few results on the X chromosome to "
    "confirm it. If it is the right person's, remove the stated sex.",
    Reason.PARENT_MISMATCH: "The file names a parent or child whose DNA says otherwise, so either "
    "may be someone else's. If they are the right people's, remove the stated parents.",
    Reason.NOT_CONVERGED: "No mix of the panel's regions could be fitted to this DNA.",
}
# What a batch tells a lab, which can build a panel or call genotypes, and what to say instead.
_FOR_A_PERSON = {
    SMALL_OVERLAP: "the file is cut short, or is from a small test such as one of health markers "
    "or of the Y chromosome; use the whole raw data of an ancestry test",
    NO_OVERLAP: "its markers are not those of a usual test of human DNA, or it has been converted; "
    "use the raw data as it was downloaded",
    VARIANTS_ONLY: "the file lists only where this person differs from the reference genome, which "
    "would distort the answer; ask the company for a gVCF, or for raw data in 23andMe's format",
    UNKNOWN_BASES: "the file does not say which letters this person has where they match the "
    "reference genome; ask the company for raw data in 23andMe's format",
    "SNPs are usable": "markers are usable",
}
_OTHERS_FAILED = "So many other people in this file fail the checks that it cannot be trusted."


def summarise(
    estimated: Estimated, regions: pd.DataFrame, truth: pd.Series | None = None
) -> dict[str, Any]:
    """The command's JSON, given the panel's `regions` and an example person's true shares."""
    results, names = estimated.results, display_names(regions)
    tables = _named_shares(results, regions, names)
    shares = {
        (level, *key): own.drop(columns=_PERSON)
        for level, table in tables.items()
        for key, own in table.groupby(_PERSON)
    }
    people = [
        {
            "sample_id": row.sample_id,
            "file": row.plate,
            "estimated": row.status == Status.ESTIMATED,
            "reasons": list(filter(None, row.reasons.split(";"))),
            "explanation": _explain(row),
            "snps_used": row.snps_used,
            "page": estimated.pages.get(row.Index),
            "panel_fit": row.panel_fit,
            "pseudo_haploid": bool(row.pseudo_haploid),
            "label": row.label,
        }
        | {level: shares.get((level, row.sample_id, row.plate), pd.DataFrame()) for level in tables}
        for row in results.samples.itertuples()
    ]
    failed = results.plates[results.plates["status"] == PlateStatus.FAILED]
    summary = {
        "panel": results.provenance["panel"],
        "people": people,
        "failed": list(map(_failure, failed["plate"], failed["reasons"])),
    }
    if truth is not None:
        summary["truth"] = {names[str(code)]: share for code, share in truth.items()}
    return summary


def _named_shares(
    results: BatchResults, regions: pd.DataFrame, names: dict[str, str]
) -> dict[str, pd.DataFrame]:
    """Everyone's continents, sure groups of regions, and regions, largest first."""
    continents, own = shares_table(results.ancestry, "continent"), shares_table(results.ancestry)
    own["continent"] = own["region"].map(regions.set_index("region")["continent"])
    groups = groups_table(results.ancestry)
    groups["name"] = [
        " or ".join(names[code] for code in codes.split(";")) for codes in groups["regions"]
    ]
    tables = {
        "continents": continents.assign(name=continents["continent"].map(names)),
        "groups": groups,
        "regions": own.assign(name=own["region"].map(names)),
    }
    return {
        level: table.filter(
            [*_PERSON, "region", "group", "regions", "continent", "name", *RANGED]
        ).sort_values("estimate", ascending=False, kind="stable")
        for level, table in tables.items()
    }


def _explain(sample: Any) -> str:
    """Why a row of samples.tsv has no estimate, or else what there is to know about it."""
    causes = [
        _CAUSES.get(code, f"It fails the check {code}.")
        for code in filter(None, sample.reasons.split(";"))
    ]
    if not causes and sample.status != Status.ESTIMATED:
        causes = [_OTHERS_FAILED]
    note = _reworded(sample.note).rstrip(".")
    return " ".join([*causes, *([f"{note[0].upper()}{note[1:]}."] if note else [])])


def _failure(file: str, cause: str) -> dict[str, str]:
    """Why a file gave nobody an estimate, naming it as it was typed."""
    cause = _reworded(cause).replace(str(Path(file).absolute()), file)
    return {"file": file, "cause": cause if Path(file).name in cause else f"{file}: {cause}"}


def _reworded(cause: str) -> str:
    for for_a_lab, for_a_person in _FOR_A_PERSON.items():
        cause = cause.replace(for_a_lab, for_a_person)
    return cause


def describe(summary: dict[str, Any]) -> list[str]:
    """A `summarise` as lines of text."""
    panel, lines = summary["panel"], []
    if truth := summary.get("truth"):
        parts = ", ".join(f"{share:.0%} {name}" for name, share in truth.items())
        lines += [*_wrap(f"This person is made up from the panel, and is truly {parts}."), ""]
    for person in summary["people"]:
        who = person["sample_id"] + ("" if truth else f" ({person['file']})")
        if person["estimated"]:
            lines.append(f"{who}, compared at {person['snps_used']:,} markers")
            groups = person["groups"]
            shares = person["continents"], person["regions"], groups
            lines += ancestry_lines(person | {"role": Role.CUSTOMER}, *shares)
            lines += [*_wrap(person["explanation"]), f"Page: {person['page']}", ""]
        else:
            lines += [f"{who}: no estimate", *_wrap(person["explanation"]), ""]
    if summary["people"]:
        about = f"Reference panel: {panel['name']}, version {panel['version']}."
        if panel["lacks"]:
            about += (
                f" It has nobody from {panel['lacks']}. Such ancestry is shown as the most similar"
                " regions that it has."
            )
        lines += _wrap(about)
    return lines


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, break_on_hyphens=False)
