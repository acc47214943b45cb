"""Where people of known origin are placed: the white paper's Figures 3.4, 3.5, 5.2 and 5.3.

`shares` has a row per person and a column per region. `origins` is each row's own region.
"""

from collections.abc import Mapping

import pandas as pd
from markupsafe import Markup

from pipeline.reports.axes import Axis
from pipeline.reports.bars import BOX_KEY, Bar, Box, bars, box_plots
from pipeline.reports.blocks import columns, figure, fold, small_print
from pipeline.reports.colours import Palette
from pipeline.reports.grids import confusion_grid
from pipeline.reports.markup import counted

_MOST_OTHERS = 4
_LEAST_OTHER = 0.005
_MOST_PEOPLE = 50


def own_share_figures(
    sides: Mapping[str, tuple[pd.DataFrame, pd.Series]], colours: Palette
) -> list[Markup]:
    """How much of their own region each region's members get. `sides` are by title."""
    figures = []
    for title, (shares, origins) in sides.items():
        boxes = [
            Box(region, members[region], colours.regions[region])
            for region, members in _members(shares, origins, colours).items()
        ]
        chart = box_plots(boxes, Axis("Share of own region"))
        figures.append(figure(title, chart, caption=counted(len(shares), "person", "people")))
    return [columns(figures) if figures[1:] else figures[0], small_print(BOX_KEY)]


def before_and_after(
    before: tuple[pd.DataFrame, pd.Series], after: tuple[pd.DataFrame, pd.Series], colours: Palette
) -> list[Markup]:
    """`own_share_figures` of both stages, or of one if nobody was removed."""
    if len(before[0]) == len(after[0]):
        return own_share_figures({"": after}, colours)
    return own_share_figures({"Before removal": before, "After removal": after}, colours)


def mean_share_grid(shares: pd.DataFrame, origins: pd.Series, colours: Palette) -> Markup:
    """The mean share, in percent, that each region's members get of every region."""
    means = {region: rows.mean() for region, rows in _members(shares, origins, colours).items()}
    grid = pd.DataFrame(means).T.filter(list(colours.regions))
    return confusion_grid(grid, "own region", "estimate", colours.regions)


def destination_boxes(shares: pd.DataFrame, origins: pd.Series, colours: Palette) -> Markup:
    """A figure for each region: its members' own share, and where most of the rest goes."""
    figures = []
    for region, members in _members(shares, origins, colours).items():
        shown = main_regions(members.mean(), region)
        boxes = [Box(name, members[name], colours.regions[name]) for name in shown]
        caption = counted(len(members), "person", "people")
        figures.append(figure(region, box_plots(boxes, Axis("Estimated share")), caption=caption))
    return columns(figures)


def where_it_goes(shares: pd.DataFrame, origins: pd.Series, colours: Palette) -> list[Markup]:
    """The confusion between regions, and each region's boxes in a fold."""
    members = shares, origins, colours
    caption = "The mean percentage that each region's members get of every region."
    return [
        figure("Confusion between regions", mean_share_grid(*members), caption=caption),
        fold(
            "Where the rest goes, region by region",
            small_print(BOX_KEY),
            destination_boxes(*members),
        ),
    ]


def failure_bars(shares: pd.DataFrame, origins: pd.Series, colours: Palette) -> Markup:
    """A fold of each failed candidate's own share, and where most of the rest goes."""
    figures = []
    for sample_id, row in shares.head(_MOST_PEOPLE).iterrows():
        shown = main_regions(row, origins[sample_id])
        chart = bars([Bar(name, row[name], colours.regions[name]) for name in shown], Axis("Share"))
        figures.append(figure(sample_id, chart, caption=f"Labelled {origins[sample_id]}"))
    which = "first " * (len(figures) < len(shares)) + counted(len(figures), "person", "people")
    key = "Each one's estimate when left out: the region of their label, then the largest others."
    return fold(f"The {which} who failed", small_print(key), columns(figures))


def main_regions(means: pd.Series, own: str) -> list[str]:
    """Their own region and the few others that a group gets most of, given its mean shares."""
    others = means.drop(own).nlargest(_MOST_OTHERS)
    return [own, *others.index[others >= _LEAST_OTHER]]


def _members(shares: pd.DataFrame, origins: pd.Series, colours: Palette) -> dict[str, pd.DataFrame]:
    groups = dict(list(shares.groupby(origins.to_numpy())))
    return {region: groups[region] for region in colours.regions if region in groups}
