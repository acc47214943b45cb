"""A batch's samples on the panel's principal components, drawn over its references."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from pipeline.reports.charts import MARKERS, Axis, Chart, Series, scatter_panels, scatter_plot
from pipeline.reports.pages import counted
from pipeline.reports.regions import INK, palette
from pipeline.results import COMPONENTS, BatchResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def component_plots(results: BatchResults) -> list[Chart]:
    """Return the report's plots of the first four components, with references by continent."""
    references = results.reference_components
    colours = palette(references["region"], references["continent"]).continents
    looks = {
        continent: (colour, MARKERS[number % len(MARKERS)])
        for number, (continent, colour) in enumerate(colours.items())
    }
    mark = "region's mean" if references["region"].is_unique else "reference"
    samples = counted(len(results.components), "sample")
    caption = f"Each coloured mark is a {mark}. Crosses: {samples}."
    return [
        scatter_plot(f"{x.label} and {y.label}", caption, series, x, y)
        for series, x, y in _plots(results, "continent", looks)
    ]


def components_figure(results: BatchResults, width: float) -> Figure | None:
    """Return the same plots as one figure, `width` inches wide, with references by region.

    It is None if there are fewer than two components.
    """
    references = results.reference_components
    colours = palette(references["region"], references["continent"])
    looks = {
        region: (colours.regions[region], MARKERS[number % len(MARKERS)])
        for members in colours.members.values()
        for number, region in enumerate(members)
    }
    plots = list(_plots(results, "region", looks))
    size = 7 if references["region"].is_unique else 3
    return scatter_panels(plots, width, size) if plots else None


def _plots(
    results: BatchResults, level: str, looks: Mapping[str, tuple[str, str]]
) -> Iterator[tuple[list[Series], Axis, Axis]]:
    """The first four components, two by two. With only three, the second is in both plots.

    Args:
        level: The column that divides the references into series.
        looks: Each series' colour and marker.
    """
    references, samples = results.reference_components, results.components
    names = [name for name in COMPONENTS[:4] if samples[name].notna().any()]
    if len(names) == 3:
        names.insert(-1, names[-2])
    rows = references.groupby(level).indices
    for x, y in zip(names[::2], names[1::2], strict=False):
        xs, ys = references[x].to_numpy(), references[y].to_numpy()
        series = [Series(n, xs[rows[n]], ys[rows[n]], *look) for n, look in looks.items()]
        series.append(Series("Samples", samples[x], samples[y], INK, "+"))
        yield series, Axis(x.upper()), Axis(y.upper())
