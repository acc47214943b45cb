"""Estimates against known ancestry, and against pedigrees."""

from collections.abc import Iterator

import pandas as pd

from pipeline.evaluation.accuracy import Accuracy
from pipeline.evaluation.truth import origins
from pipeline.reports import blocks, recovery
from pipeline.reports.axes import Axis
from pipeline.reports.bars import Bar, bars
from pipeline.reports.colours import Palette
from pipeline.reports.evaluation.tables import PRECISION, RECALL, colours_of, shown, skipped_section
from pipeline.reports.markup import Content, counted
from pipeline.reports.plots import Points, scatter

_MISASSIGNED = "Mis-assigned ancestry is the share that would have to move for the two to agree."
_PEDIGREES = (
    "A pedigree shows where ancestors were born, not how much each handed down or where their own "
    "ancestors lived, so some disagreement is to be expected. "
)


def known_page(
    title: str, result: Accuracy, shares: pd.DataFrame, truth: pd.DataFrame, continent: pd.Series
) -> str:
    region, totals = _overall(result)
    return blocks.page(
        "Known ancestry",
        title,
        blocks.lede(
            f"In {counted(region['people'], 'person', 'people')} of known ancestry, "
            f"{region['misassigned']:.1%} is assigned to the wrong region, and "
            f"{totals['misassigned']:.1%} to the wrong continent."
        ),
        _summary(result),
        blocks.small_print(
            _MISASSIGNED,
            " A true share, whether zero or above, is covered if the likely range holds it, and "
            "the aim is 95%. The width is that of the ranges for true shares above zero.",
        ),
        *_details(result, shares.loc[truth.index], truth, colours_of(continent), "True"),
    )


def pedigrees_page(
    title: str, result: Accuracy, shares: pd.DataFrame, expected: pd.DataFrame, continent: pd.Series
) -> str:
    finding, *rest = pedigrees_summary(result)
    details = _details(
        result, shares.loc[expected.index], expected, colours_of(continent), "Pedigree"
    )
    return blocks.page("Pedigrees", title, blocks.lede(finding), rest, *details)


def pedigrees_summary(result: Accuracy) -> list[Content]:
    """The finding, as text, and its table."""
    region, totals = _overall(result)
    return [
        f"The estimates of {counted(region['people'], 'person', 'people')} agree with their "
        f"pedigrees on {1 - region['misassigned']:.1%} of ancestry by region, and on "
        f"{1 - totals['misassigned']:.1%} by continent.",
        _summary(result),
        blocks.small_print(_PEDIGREES, _MISASSIGNED),
    ]


def _summary(result: Accuracy) -> Content:
    """A group that holds everyone is not shown twice."""
    rows = result.summary
    return shown(rows[(rows["group"] == "all") | (rows["people"] < rows["people"].max())])


def _overall(result: Accuracy) -> list[pd.Series]:
    return [row for _, row in result.summary[result.summary["group"] == "all"].iterrows()]


def _details(
    result: Accuracy, shares: pd.DataFrame, truth: pd.DataFrame, colours: Palette, source: str
) -> list[blocks.Section]:
    worst = result.people.sort_values("misassigned", ascending=False)
    return [
        blocks.section("Regions", _regions(result, colours)),
        blocks.section("Shares", _shares(shares, truth, colours, source)),
        blocks.section("People of one region", _single_origin(shares, truth, colours)),
        blocks.section("People", blocks.fold("Furthest first", shown(worst, "people.tsv"))),
        skipped_section(result.skipped),
    ]


def _regions(result: Accuracy, colours: Palette) -> Iterator[Content]:
    def chart(measure: str, caption: str) -> Content:
        values = zip(result.regions["region"], result.regions[measure], strict=True)
        rows = [Bar(name, value, colours.regions[name]) for name, value in values]
        title = measure.capitalize()
        return blocks.figure(title, bars(rows, Axis(title)), caption=caption)

    yield blocks.columns(chart("precision", PRECISION), chart("recall", RECALL))
    yield blocks.fold("All figures", shown(result.regions), shown(result.continents))


def _shares(shares: pd.DataFrame, truth: pd.DataFrame, colours: Palette, source: str) -> Content:
    def plot(title: str, members: dict[str, list[str]], summed: bool) -> Content:
        def values(table: pd.DataFrame, regions: list[str]) -> pd.Series:
            return table[regions].sum(axis=1) if summed else table[regions].stack()

        series = [
            Points(name, values(truth, regions), values(shares, regions), colours.continents[name])
            for name, regions in members.items()
        ]
        axes = Axis(f"{source} share", -0.03, 1.03), Axis("Estimated share", -0.03, 1.03)
        caption = f"A dot for each person and {title.lower()}. On the line, the two agree."
        chart = scatter(series, *axes, caption, diagonal=True)
        return blocks.figure(f"By {title.lower()}", chart, caption=caption)

    return blocks.columns(
        plot("Region", colours.members, False), plot("Continent", colours.members, True)
    )


def _single_origin(
    shares: pd.DataFrame, truth: pd.DataFrame, colours: Palette
) -> Iterator[Content]:
    origin = origins(truth)
    if (single := origin != "").any():
        yield recovery.where_it_goes(shares[single], origin[single], colours)
