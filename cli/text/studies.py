"""Ancient-DNA studies, analysed or planned."""

import textwrap
from math import isnan
from types import SimpleNamespace
from typing import TYPE_CHECKING

from cli import terminal
from pipeline.authenticity.design import Design

if TYPE_CHECKING:
    import pandas as pd

_MEANINGS = (
    "gamma: the chance that a positive sample is at least partly sample DNA.",
    "gamma2: the chance that it is sample DNA alone.",
)
_WIDTH = 100


def print_studies(studies: list[SimpleNamespace], level: float, assumptions: list[str]) -> None:
    """A table, a paragraph on each study, and the assumptions."""

    def with_limits(estimate: float, low: float, high: float) -> str:
        return "not estimable" if isnan(estimate) else f"{estimate:.3f} ({low:.3f}-{high:.3f})"

    terminal.print_table(
        {
            "study": row.study,
            "samples": f"{row.sample_positives}/{row.samples}",
            "extraction blanks": f"{row.extraction_blank_positives}/{row.extraction_blanks}",
            "PCR blanks": f"{row.pcr_blank_positives}/{row.pcr_blanks}",
            "gamma": with_limits(row.gamma, row.gamma_low, row.gamma_high),
            "gamma2": with_limits(row.gamma2, row.gamma2_low, row.gamma2_high),
            "P": f"{row.p_value:.2g}",
            "exact P": f"{row.exact_p_value:.2g}",
            "verdict": row.verdict,
        }
        for row in studies
    )
    for row in studies:
        rates = {"success": row.success_rate}
        if row.pcr_blanks:
            rates["contamination at extraction"] = row.extraction_contamination
            rates["at PCR set-up"] = row.pcr_contamination
        else:
            rates["contamination at extraction or PCR set-up"] = row.extraction_contamination
        shown = (f"{k} {'not estimable' if isnan(v) else f'{v:.3f}'}" for k, v in rates.items())
        terminal.say("", f"{row.study}: {row.verdict}")
        _paragraph(row.explanation, "  ")
        _paragraph(f"Rates: {'; '.join(shown)}.", "  ")
    terminal.say("", *_MEANINGS, f"In brackets: {100 * level:g}% profile-likelihood intervals.")
    terminal.say("", "Assumptions")
    for assumption in assumptions:
        _paragraph(assumption, "- ")


def print_plan(design: Design, sizes: "pd.DataFrame") -> None:
    terminal.say(
        f"Wanted: a lower {100 * design.level:g}% confidence limit of {design.lower_limit} or more."
    )
    headings = {
        "best": "The smallest study, if every sample is positive and every blank clean",
        "expected": f"The smallest study with a chance of {design.probability} at the given rates",
        "given": "A study of the given size",
    }
    for case, rows in sizes.drop(columns="case").groupby(sizes["case"], sort=False):
        filled = [name for name in rows if (rows[name].notna() & (rows[name] != "")).any()]
        terminal.say("", headings[case])
        terminal.print_table(rows.to_dict("records"), filled)
    terminal.say("", *_MEANINGS)
    if design.success is not None:
        terminal.say(
            "probability: the chance of reaching the wanted limit at the given rates.",
            "verdict_probability: the chance of a verdict that rules out contamination.",
        )


def _paragraph(text: str, first_indent: str) -> None:
    terminal.say(*textwrap.wrap(text, _WIDTH, initial_indent=first_indent, subsequent_indent="  "))
