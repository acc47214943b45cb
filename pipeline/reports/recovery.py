"""Where people of known origin are placed: the white paper's Figures 3.4, 3.5, 5.2 and 5.3.

`shares` has a row per person and a column per region. `origins` is each row's own region.
"""

import pandas as pd
from markupsafe import Markup

from pipeline.reports.axes import Axis
from pipeline.reports.bars import Bar, Box, bars, box_plots
from pipeline.reports.blocks import columns, figure, fold
from pipeline.reports.colours import Palette
from pipeline.reports.grids import confusion_grid
from pipeline.reports.markup import counted

_MOST_OTHERS = 4
_LEAST_OTHER = 0.005
_MOST_PEOPLE = 50


def own_share_boxes(shares: pd.DataFrame, origins: pd.Series, colours: Palette) -> Markup:
    """How much of their own region each region's members get."""
    boxes = [
        Box(region, members[region], colours.regions[region])
        for region, members in _members(shares, origins, colours).items()
    ]
    return box_plots(boxes, Axis("Share of own region"))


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
        fold("Where the rest goes, region by region", destination_boxes(*members)),
    ]


def failure_bars(shares: pd.DataFrame, origins: pd.Series, colours: Palette) -> Markup:
    """A fold of each failed candidate's own share, and where most of the rest goes."""
    figures = []
    for sample_id, row in shares.head(_MOST_PEOPLE).iterrows():
        shown = main_regions(row, origins[sample_id])
        chart = bars([Bar(name, row[name], colours.regions[name]) for name in shown], Axis("Share"))
        figures.append(figure(sample_id, chart, caption=f"Labelled {origins[sample_id]}"))
    which = "first " * (len(figures) < len(shares)) + counted(len(figures), "person", "people")
    return fold(f"The {which} who failed", columns(figures))


def main_regions(means: pd.Series, own: str) -> list[str]:
    """Their own region and the few others that a group gets most of, given its mean shares."""
    others = means.drop(own).nlargest(_MOST_OTHERS)
    return [own, *others.index[others >= _LEAST_OTHER]]


def _members(shares: pd.DataFrame, origins: pd.Series, colours: Palette) -> dict[str, pd.DataFrame]:
    groups = dict(list(shares.groupby(origins.to_numpy())))
    return {region: groups[region] for region in colours.regions if region in groups}
