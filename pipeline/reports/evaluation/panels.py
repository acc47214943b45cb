"""A panel's leave-one-out evaluation, and two panels side by side."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from pipeline.evaluation.comparison import SIDES, PanelComparison
from pipeline.evaluation.recovery import LeaveOneOut
from pipeline.evaluation.truth import origins
from pipeline.panel.panel import PanelSummary
from pipeline.reports import blocks, recovery
from pipeline.reports.axes import Axis
from pipeline.reports.bars import Box, box_plots
from pipeline.reports.colours import Palette
from pipeline.reports.evaluation.tables import PRECISION, RECALL, colours_of, shown, skipped_section
from pipeline.reports.markup import Content, counted

_STANDARD_ERRORS = 2


def leave_one_out_page(
    panel: PanelSummary,
    result: LeaveOneOut,
    stages: Mapping[str, tuple[pd.DataFrame, pd.Series]],
    continent: pd.Series,
) -> str:
    """`stages` has the shares and the labels `before` and `after` removal."""
    colours, (before, after) = colours_of(continent), result.summary.to_dict("records")
    removed = before["people"] - after["people"]
    boxes = recovery.before_and_after(stages["before"], stages["after"], colours)
    worst = result.people[result.people["stage"] == "after"].sort_values("own_share")
    return blocks.page(
        "Leave-one-out",
        f"{panel.name} {panel.version}",
        blocks.lede(
            f"Left out in turn, {counted(after['people'], 'reference')} get "
            f"{after['own_share']:.1%} of their own region and {after['own_continent']:.1%} of "
            "their own continent. ",
            f"Before the {removed:,} who failed this test were removed, it was "
            f"{before['own_share']:.1%} and {before['own_continent']:.1%}."
            if removed
            else "Nobody was removed for failing this test.",
        ),
        blocks.section("Own region", boxes, shown(result.regions)),
        blocks.section("Where the rest goes", recovery.where_it_goes(*stages["after"], colours)),
        blocks.section(
            "People", blocks.fold("Lowest first", shown(worst.drop(columns="stage"), "people.tsv"))
        ),
    )


def comparison_page(
    panels: Sequence[PanelSummary],
    result: PanelComparison,
    shares: Sequence[pd.DataFrame],
    truth: pd.DataFrame | None,
) -> str:
    """`panels` and `shares` are the old and the new. The shares are by common region."""
    colours = colours_of(result.regions.set_index("region")["continent"])
    names = [f"{panel.name} {panel.version}" for panel in panels]
    sizes = pd.DataFrame(
        {"panel": side.capitalize(), "name": name}
        | {size: getattr(panel, size) for size in ("regions", "references", "snps")}
        for side, name, panel in zip(SIDES, names, panels, strict=True)
    )
    mapping = result.mapping[result.mapping["region"] != result.mapping["compared_as"]]
    moved = result.people.sort_values("moved", ascending=False)
    return blocks.page(
        "Panel comparison",
        " against ".join(reversed(names)),
        blocks.lede(_finding(result.summary.iloc[0])),
        shown(result.summary),
        blocks.section("Panels", shown(sizes), shown(mapping)),
        blocks.section(
            "Regions",
            shown(result.regions),
            blocks.small_print(
                "The mean is of a region's estimated share, over everyone.",
                None if truth is None else f" Recall: {RECALL} Precision: {PRECISION}",
            ),
        ),
        blocks.section("People of one region", _side_by_side(shares, truth, colours)),
        blocks.section("People", blocks.fold("Most moved first", shown(moved, "people.tsv"))),
        skipped_section(result.skipped),
    )


def _finding(overall: pd.Series) -> str:
    people = counted(overall["people"], "person", "people")
    finding = f"In {people}, {overall['moved']:.1%} of ancestry moves to another region."
    if "change" not in overall:
        return finding
    change = overall["change"]
    verdict = "That difference could be chance."
    if abs(change) > _STANDARD_ERRORS * overall["change_error"]:
        verdict = f"The new one is {'better' if change < 0 else 'worse'} by more than chance."
    if round(change, 3) == 0:
        verdict = "They do equally well."
    return (
        f"{finding} The old panel mis-assigns {overall['old_misassigned']:.1%}, "
        f"and the new one {overall['new_misassigned']:.1%}. {verdict}"
    )


def _side_by_side(
    shares: Sequence[pd.DataFrame], truth: pd.DataFrame | None, colours: Palette
) -> Iterator[Content]:
    """The white paper's Figure 5.1 for each region, with the same rows for both panels."""
    if truth is None or not (single := (origin := origins(truth)) != "").any():
        return
    titles = [f"{side.capitalize()} panel" for side in SIDES]
    singles = ((each[single], origin[single]) for each in shares)
    yield recovery.own_share_figures(dict(zip(titles, singles, strict=True)), colours)
    yield blocks.heading("Where the rest goes, region by region")
    for region in filter(set(origin).__contains__, colours.regions):
        sides = [each[origin == region] for each in shares]
        means = pd.concat([side.mean() for side in sides], axis=1).max(axis=1)
        rows = recovery.main_regions(means, region)
        boxes = ([Box(name, side[name], colours.regions[name]) for name in rows] for side in sides)
        figures = (
            blocks.figure(title, box_plots(each, Axis("Estimated share")))
            for title, each in zip(titles, boxes, strict=True)
        )
        people = counted(len(sides[0]), "person", "people")
        yield blocks.fold(f"{region}, {people}", blocks.columns(figures))
