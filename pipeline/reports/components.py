"""A batch's samples on the panel's principal components, drawn over its references."""

from typing import Any

import pandas as pd

from pipeline.reports.charts import (
    MARKERS,
    Axis,
    Chart,
    Series,
    house_style,
    new_axes,
    scatter_plot,
    with_legend,
)
from pipeline.reports.pages import counted
from pipeline.reports.regions import INK, palette
from pipeline.results import COMPONENTS, BatchResults

_TITLE = "Principal components"
_GAP = 0.13  # Between two plots, as a share of their joint width.


def component_plots(results: BatchResults) -> list[Chart]:
    """Return the report's plots of the first four components, with references by continent."""
    references, samples = results.reference_components, results.components
    colours = palette(references["region"], references["continent"]).continents
    charts = []
    for x, y in _pairs(samples):
        series = [
            Series(name, rows[x], rows[y], colours[name], MARKERS[number % len(MARKERS)])
            for number, (name, rows) in enumerate(references.groupby("continent"))
        ]
        series.append(Series("This batch", samples[x], samples[y], INK, "+"))
        axes = Axis(x.upper()), Axis(y.upper())
        title = f"{x.upper()} and {y.upper()}"
        charts.append(scatter_plot(title, _caption(results), series, *axes))
    return charts


@house_style()
def components_figure(results: BatchResults, width: float) -> Chart | None:
    """Return `component_plots` as one lettered figure, with references by region.

    Args:
        results: It is None if they have fewer than two components.
        width: In inches.
    """
    references, samples = results.reference_components, results.components
    if not (pairs := _pairs(samples)):
        return None
    colours, regions = palette(references["region"], references["continent"]), {}
    for members in colours.members.values():
        for number, name in enumerate(members):
            look: dict[str, Any] = {
                "color": colours.regions[name],
                "marker": MARKERS[number % len(MARKERS)],
            }
            regions[name] = references[references["region"] == name], look
    labels, size = [*regions, "Samples"], 7 if _are_means(references) else 3
    whole = new_axes(width, 2.7, left=0.7, bottom=0.5, labels=labels, top=0.3)
    whole.set_axis_off()
    pitch = (1 + _GAP) / len(pairs)
    points: dict[str, Any] = {"linestyle": "", "markersize": size, "markeredgewidth": 0}
    for place, (x, y) in enumerate(pairs):
        axes = whole.inset_axes((place * pitch, 0, pitch - _GAP, 1))
        axes.set(xlabel=x.upper(), ylabel=y.upper())
        keys = [axes.plot(own[x], own[y], **look, **points)[0] for own, look in regions.values()]
        keys += axes.plot(samples[x], samples[y], "+", color=INK, ms=4, markeredgewidth=0.6)
        axes.set_title("ab"[place], loc="left", fontweight="bold")
        axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
    figure = with_legend(whole, keys, labels)
    return Chart(_TITLE, _caption(results), figure, {})


def _pairs(samples: pd.DataFrame) -> list[tuple[str, str]]:
    """The first four components, two by two. With only three, the second is in both pairs."""
    names = [name for name in COMPONENTS[:4] if samples[name].notna().any()]
    if len(names) == 3:
        names.insert(-1, names[-2])
    return list(zip(names[::2], names[1::2], strict=False))


def _are_means(references: pd.DataFrame) -> bool:
    return bool(references["region"].is_unique)


def _caption(results: BatchResults) -> str:
    references = results.reference_components
    ground = "region's mean" if _are_means(references) else "reference"
    return (
        f"Each coloured mark is a {ground}. Crosses: {counted(len(results.components), 'sample')}."
    )
