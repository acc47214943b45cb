"""Everyone's estimate at a glance."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from pipeline.reports import blocks
from pipeline.reports.colours import palette
from pipeline.reports.markup import Content
from pipeline.reports.plots import stacked_bars

_MOST_BARS = 800


def ancestry_bars(ancestry: xr.Dataset) -> Iterator[Content]:
    """Stacked bars, in order of each person's main continent, then region, then its share."""
    people = ancestry.sizes["sample"]
    if not people:
        return
    colours = palette(ancestry["region"].to_numpy(), ancestry["region_continent"].to_numpy())
    regions, continents = list(colours.regions), list(colours.continents)
    shares = ancestry["estimate"].to_pandas()[regions].to_numpy()
    home = ancestry["continent_estimate"].to_pandas()[continents].to_numpy().argmax(axis=1)
    order = np.lexsort((-shares.max(axis=1), shares.argmax(axis=1), home))
    drawn = order[np.linspace(0, people - 1, min(people, _MOST_BARS)).round().astype(int)]
    groups = Counter(continents[number] for number in home[drawn])
    caption = "Each upright bar is one sample."
    if len(drawn) < people:
        caption += f" An even {len(drawn):,} of the {people:,} are drawn."
    plot = stacked_bars(
        shares[drawn],
        list(colours.regions.values()),
        groups,
        "Samples, by main continent",
        "Each sample's shares, stacked; the table that follows sums them up",
    )
    yield blocks.figure(None, plot, blocks.region_legend(colours), caption=caption)
    summary = {
        "Region": regions,
        "Continent": [name for name, members in colours.members.items() for _ in members],
        "Mean share": shares.mean(axis=0),
        "Main region of": np.bincount(shares.argmax(axis=1), minlength=len(regions)),
    }
    yield blocks.fold("By region", blocks.table(pd.DataFrame(summary), {"Mean share": ".1%"}))
