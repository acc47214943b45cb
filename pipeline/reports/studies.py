"""Ancient-DNA studies, from rows of authenticity.tsv."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from markupsafe import Markup

from pipeline.authenticity.verdicts import ASSUMPTIONS
from pipeline.reports import blocks
from pipeline.reports.axes import Axis
from pipeline.reports.bars import Bar, bars
from pipeline.reports.colours import ACCENT, NEUTRAL
from pipeline.reports.markup import Content, join

_MEASURES = {
    "gamma": ("At least partly sample DNA (\N{GREEK SMALL LETTER GAMMA})", ACCENT),
    "gamma2": ("Sample DNA alone (\N{GREEK SMALL LETTER GAMMA}\N{SUBSCRIPT TWO})", NEUTRAL),
}
_REACTIONS = {
    "sample": "samples",
    "extraction_blank": "extraction blanks",
    "pcr_blank": "PCR blanks",
}
_MOST_DRAWN = 50


def verdict(study: Mapping[str, Any]) -> Markup:
    """For the page of one of a study's samples."""
    return join(
        _study(study),
        blocks.small_print(
            "This describes the study as a whole, not this one sample. Contamination from "
            "excavation or handling cannot be detected this way, and counts as sample DNA."
        ),
    )


def study_figures(authenticity: pd.DataFrame) -> Iterator[Content]:
    if authenticity.empty:
        return
    for study in authenticity.head(_MOST_DRAWN).to_dict("records"):
        yield _study(study, f" Counts are from the {study['source']}.")
    if len(authenticity) > _MOST_DRAWN:
        yield blocks.paragraph(
            f"These are the first {_MOST_DRAWN} of {len(authenticity):,} studies; "
            "authenticity.tsv has them all."
        )
    yield blocks.fold("What these figures assume", blocks.bullets(ASSUMPTIONS), opened=True)


def _study(study: Mapping[str, Any], source: str = "") -> Markup:
    rows = [
        Bar(label, study[name], colour, study[f"{name}_low"], study[f"{name}_high"])
        for name, (label, colour) in _MEASURES.items()
    ]
    positives = ", ".join(
        f"{study[f'{kind}_positives']:,} of {study[f'{kind}s']:,} {label}"
        for kind, label in _REACTIONS.items()
    )
    heads = "Estimate", f"{100 * study['level']:g}% interval"
    return blocks.figure(
        f"{study['study']}: {study['verdict']}",
        blocks.paragraph(study["explanation"]),
        bars(rows, Axis("Chance, for a positive result", style="g"), ".3f", heads),
        caption=f"Positive: {positives}.{source}",
    )
