"""Scatter plots, box plots and ancestry bar plots in matplotlib, for pages and for papers.

A chart is as wide as a phone, so its text stays legible wherever it is shown. Only `Figure`
objects are used, never pyplot. Matplotlib takes 0.3 s to import, so each function imports it late.
"""

from __future__ import annotations

import io
import re
import textwrap
import threading
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from markupsafe import Markup, escape
from numpy.typing import ArrayLike

from pipeline.files import atomic
from pipeline.reports.regions import INK, NEUTRAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MARKERS = "os^Dv<>p"
"""Shapes that tell series apart without colour."""

_STYLE: dict[Any, object] = {
    "font.family": "DejaVu Sans",
    "font.size": 9,
    "text.parse_math": False,  # A `$` in a name is a dollar sign.
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": NEUTRAL,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.unicode_minus": False,  # A PDF would embed the font a second time for it.
    "grid.color": "#eceef0",
    "xtick.color": "#58646f",
    "ytick.color": "#58646f",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.handlelength": 1,
    "legend.columnspacing": 1.2,
    "savefig.dpi": 300,
    "svg.fonttype": "none",  # Text stays text, which can be searched, copied and read aloud.
    "svg.hashsalt": "pipeline",
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
}
_STYLE_LOCK = threading.Lock()
_in_style = threading.local()
_ID = re.compile(r' id="|href="#|url\(#')

# Inches. Margins are fixed, as constrained layout takes a scatter plot from 25 ms to 63 ms, and a
# panel's report has about 70.
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 4.0, 0.75, 0.2, 0.1, 0.5
# A line of the legend, a generous letter of it, and a key with its margins, at 8.5 points.
_LEGEND_LINE, _LEGEND_LETTER, _LEGEND_KEY = 0.19, 0.072, 0.4
_LONGEST_LABEL = 45
# Above this many points, marks are small, and those that later ones cover are not drawn.
_CROWD = 600
# Cells along each side of a crowded plot. One is about as wide as a mark's radius.
_CELLS = 120
# A series with more marks than this is embedded as an image, which bounds the size of a page.
_MOST_POINTS, _MOST_BARS = 600, 3000
# A point with a tooltip is an artist of its own, which costs 1 ms.
_MOST_TOOLTIPS = 100
_DASHED: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 0.8, "alpha": 0.6}


@dataclass(frozen=True)
class Chart:
    """A figure with the words that go above it. Templates draw it with the `chart` macro.

    Attributes:
        tooltips: What to show on hovering over an artist, by its `gid`.
    """

    title: str
    caption: str
    figure: Figure
    tooltips: Mapping[str, str]

    def svg(self) -> Markup:
        """Return the figure as an `<svg>` element to put in a page."""
        text, description = io.StringIO(), f"{self.title}. {self.caption}"
        with house_style(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser has other fonts.
            self.figure.savefig(text, format="svg", dpi=200, transparent=True)

        def group(match: re.Match[str]) -> str:
            tooltip = self.tooltips.get(match[1])
            return f"<g><title>{escape(tooltip)}</title>" if tooltip else f"<g{match[2]}>"

        # What precedes the end of the style sheet is the header of a file, not of an element.
        drawing = text.getvalue().partition("</defs>")[2]
        drawing = re.sub(r'<g id="([\w.]+)"(/?)>', group, re.sub(r">\n\s*<", "><", drawing))
        # Markers and clip paths have IDs, which must differ from those of a page's other charts.
        own = f"{zlib.crc32(description.encode() + drawing.encode()):x}"
        drawing = re.sub(r"<[^>]+>", lambda tag: _ID.sub(rf"\g<0>c{own}", tag[0]), drawing)
        width, height = 72 * self.figure.get_size_inches()
        opening = Markup('<svg class="chart" viewBox="0 0 {:g} {:g}" role="img" aria-label="{}">')
        return opening.format(width, height, description) + Markup(drawing)


@dataclass(frozen=True)
class Series:
    """Points of one kind. One with no `label` is left out of the legend.

    Attributes:
        marker: A matplotlib marker.
        names: A tooltip for each point. Named points are the few that matter: they are drawn
            large and hollow, and may lie over another series.
    """

    label: str
    x: ArrayLike
    y: ArrayLike
    colour: str = NEUTRAL
    marker: str = "o"
    names: Sequence[str] = ()


@dataclass(frozen=True)
class Axis:
    """An axis's label and, optionally, its range and the values marked with a dashed line."""

    label: str
    range: tuple[float, float] | None = None
    percent: bool = False
    thresholds: Sequence[float] = ()


@contextmanager
def house_style() -> Iterator[None]:
    """Draw or save in the project's style, whatever the user's matplotlibrc says.

    Matplotlib's settings are global, so threads take turns, and the settings are put back.
    """
    import matplotlib

    if getattr(_in_style, "entered", False):  # Each entry checks every setting, which takes 3 ms.
        yield
        return
    with _STYLE_LOCK, matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        _in_style.entered = True
        try:
            yield
        finally:
            _in_style.entered = False


@house_style()
def save_figure(figure: Figure, *paths: Path) -> None:
    """Write a figure in the format that each path's ending names: .svg, .pdf or .png."""
    for path in paths:
        undated = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}.get(path.suffix)
        with atomic(path) as draft:
            figure.savefig(draft, format=path.suffix[1:], metadata=undated)


@house_style()
def scatter_plot(
    title: str, caption: str, series: Sequence[Series], x: Axis, y: Axis, diagonal: bool = False
) -> Chart:
    """Return a scatter plot of the series, with the line y = x if `diagonal`."""
    series = [each for each in series if np.isfinite(np.add(each.x, each.y)).any()]
    size = 3 if _is_crowded(series) else 4.5
    figure = _figure(_WIDTH, _TOP + 2.5 + _BOTTOM, [each for each in series if each.label])
    axes = _add_axes(figure, _LEFT, _TOP, _WIDTH - _LEFT - _RIGHT, 2.5)
    tooltips = _scatter(axes, series, x, y, size)
    if diagonal:
        axes.axline((0, 0), slope=1, **_DASHED)
    axes.grid()
    return Chart(title, caption, figure, tooltips)


@house_style()
def scatter_panels(
    panels: Sequence[tuple[Sequence[Series], Axis, Axis]], width: float, size: float
) -> Figure:
    """Return lettered scatter plots side by side, over the first one's legend, for a paper.

    Args:
        panels: Each plot's series and its x and y axes.
        width: In inches.
        size: Of a mark, in points.
    """
    top, height, pitch = 0.3, 2.7, width / len(panels)
    figure = _figure(width, top + height + _BOTTOM, panels[0][0])
    for place, (series, x, y) in enumerate(panels):
        axes = _add_axes(figure, _LEFT + place * pitch, top, pitch - _LEFT - _RIGHT, height)
        _scatter(axes, series, x, y, size)
        # Not bold, since embedding a second font in a PDF takes 70 ms.
        axes.text(0, 1.03, f"({chr(ord('a') + place)})", transform=axes.transAxes, size=11)
    return figure


def _scatter(axes: Axes, series: Sequence[Series], x: Axis, y: Axis, size: float) -> dict[str, str]:
    """Draw the series and label the axes. Return the tooltips, by their artists' `gid`."""
    tooltips: dict[str, str] = {}
    for each in _uncovered(series) if _is_crowded(series) else series:
        xs, ys, look = np.asarray(each.x, float), np.asarray(each.y, float), _look(each, size)
        if 0 < len(each.names) <= _MOST_TOOLTIPS:
            for *point, name in zip(xs, ys, each.names, strict=True):
                tooltips[gid := f"point_{len(tooltips)}"] = name
                axes.plot(*point, **look, gid=gid)
        else:
            axes.plot(xs, ys, **look, alpha=0.85, rasterized=len(xs) > _MOST_POINTS)
    for axis, own, rule in (x, axes.xaxis, axes.axvline), (y, axes.yaxis, axes.axhline):
        for threshold in axis.thresholds:
            rule(threshold, **_DASHED)
        if axis.percent:
            own.set_major_formatter(lambda value, _: f"{round(100 * value, 6):zg}%")
    axes.set(xlabel=x.label, ylabel=y.label, xlim=x.range, ylim=y.range)
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
    # Left to themselves, the labels and the title would measure every tick to find their places.
    width, height = np.divide(axes.bbox.size, axes.figure.dpi)
    axes.xaxis.set_label_coords(0.5, -0.28 / height)
    axes.yaxis.set_label_coords(-0.55 / width, 0.5)
    axes.set_title("", y=1)
    return tooltips


def _look(series: Series, size: float) -> dict[str, Any]:
    look = {"linestyle": "", "marker": series.marker, "color": series.colour}
    if series.names:
        return look | {"ms": 8, "mew": 1.2, "mfc": "none"}
    if series.marker in MARKERS:
        return look | {"ms": size, "mew": 0}
    return look | {"ms": min(1.4 * size, 6), "mew": min(size / 4.5, 1)}  # A cross is all edge.


def _is_crowded(series: Sequence[Series]) -> bool:
    return sum(np.size(each.x) for each in series) > _CROWD


def _uncovered(series: Sequence[Series]) -> list[Series]:
    """The series without the filled marks that a later one covers: most of a panel's references."""
    points = [np.column_stack([each.x, each.y]).astype(float) for each in series]
    every = pd.DataFrame(np.concatenate(points))
    cells = (_CELLS * (every - every.min()) / (every.max() - every.min())).round()
    sizes = [len(each) for each in points]
    filled = np.repeat([each.marker in MARKERS and not each.names for each in series], sizes)
    covered = cells.assign(filled=filled).duplicated(keep="last").to_numpy() & filled
    parts = zip(series, points, np.split(~covered, np.cumsum(sizes)[:-1]), strict=True)
    return [replace(each, x=own[shown, 0], y=own[shown, 1]) for each, own, shown in parts]


@house_style()
def box_plot(
    title: str, caption: str, shares: Mapping[str, pd.Series], colours: Sequence[str], label: str
) -> Chart:
    """Return a box for each named set of shares, with whiskers to the 5th and 95th percentiles.

    Each one's mean is written beside it, since a median hides a minority who get nothing.
    """
    from matplotlib.figure import Figure

    names = [textwrap.fill(name, 18, max_lines=3, placeholder="…") for name in shares]
    lines = max(name.count("\n") for name in names) + 1
    figure = Figure((_WIDTH, 0.8 + len(names) * (0.08 + 0.15 * lines)), layout="constrained")
    axes = figure.subplots()
    boxes = axes.boxplot(
        [values.dropna() for values in shares.values()],
        orientation="horizontal",
        tick_labels=names,
        whis=(5, 95),
        widths=0.6,
        patch_artist=True,
        medianprops={"color": INK, "linewidth": 1.5},
        flierprops={"markersize": 2.5, "markeredgewidth": 0},
    )
    for box, outliers, colour in zip(boxes["boxes"], boxes["fliers"], colours, strict=True):
        box.set(color=colour)
        outliers.set(markerfacecolor=colour)
    beside = axes.get_yaxis_transform()
    for row, values in enumerate(shares.values(), start=1):
        axes.text(1.17, row, f"{values.mean():.0%}", transform=beside, ha="right", va="center")
    axes.set_title("Mean", x=1.17, ha="right", fontsize="medium", pad=3)
    axes.set(xlabel=label, xlim=(-0.03, 1.03), ylim=(len(names) + 0.6, 0.4), xticks=[0, 0.5, 1])
    axes.xaxis.set_major_formatter("{x:.0%}")
    axes.grid(axis="x")
    return Chart(title, caption, figure, {})


@house_style()
def ancestry_bar_plot(
    title: str,
    caption: str,
    groups: Mapping[str, pd.DataFrame],
    colours: Mapping[str, str],
    width: float = _WIDTH,
) -> Chart:
    """Return the stacked bar plot of ADMIXTURE and STRUCTURE, with a strip for each group.

    Args:
        groups: Each strip's name and proportions: a row per person and a column per region.
        colours: Each region's colour, in the order of stacking.
        width: In inches. One that is wider than a phone has a scale.
    """
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path as Outline

    scaled = width > _WIDTH
    left, height = 0.5 if scaled else 0.1, 0.8 * len(groups)
    keys = [Series(region, (), (), colour, "s") for region, colour in colours.items()]
    figure = _figure(width, _TOP + height + 0.05, keys)
    axes = _add_axes(figure, left, _TOP, width - left - _RIGHT, height)
    pitch, bars = 1.45, []
    for strip, (name, members) in enumerate(groups.items()):
        shares = members[list(colours)].to_numpy()
        top = shares.cumsum(axis=1) - strip * pitch
        start = np.indices(shares.shape)[0] / len(shares)
        stop, bottom = start + 1 / len(shares), top - shares
        corners = [(start, bottom), (stop, bottom), (stop, top), (start, top)]
        bars.append(np.transpose(corners, (2, 3, 0, 1)))
        axes.text(0, 1.1 - strip * pitch, textwrap.fill(name, 50, max_lines=1, placeholder="…"))
        for end in (0, 1) if scaled else ():
            axes.text(-0.01, end - strip * pitch, f"{end:.0%}", ha="right", va="center", size=7)
    rectangles = np.concatenate(bars)  # (person, region, corner, x and y)
    visible = np.ptp(rectangles[..., 1], axis=2) > 0.001
    for region, colour in enumerate(colours.values()):
        outline = Outline.make_compound_path_from_polys(rectangles[visible[:, region], region])
        patch = PathPatch(outline, color=colour, lw=0, rasterized=visible.sum() > _MOST_BARS)
        axes.add_artist(patch)
    axes.set(xlim=(0, 1), ylim=(pitch * (1 - len(groups)), pitch))
    axes.set_axis_off()
    return Chart(title, caption, figure, {})


def _figure(width: float, height: float, keys: Sequence[Series]) -> Figure:
    """A figure with this many inches free at the top, above a legend of the series.

    The legend is a plain grid. Matplotlib's own measures each label many times over, which took a
    fifth of the time of a batch's report and figures.
    """
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    labels = [
        each.label if len(each.label) <= _LONGEST_LABEL else each.label[: _LONGEST_LABEL - 1] + "…"
        for each in keys
    ]
    entry = _LEGEND_KEY + _LEGEND_LETTER * max(map(len, labels), default=0)
    rows = -(-len(keys) // max(int(width / entry), 1))
    figure = Figure((width, height + _LEGEND_LINE * rows + 0.1 * bool(keys)))
    columns = [labels[first : first + rows] for first in range(0, len(keys), rows or 1)]
    widths = [_LEGEND_KEY + _LEGEND_LETTER * max(map(len, column)) for column in columns]
    lefts = np.cumsum([max(width - sum(widths), 0) / 2, *widths])
    inches = figure.dpi_scale_trans
    for number, (each, label) in enumerate(zip(keys, labels, strict=True)):
        x, y = lefts[number // rows] + 0.12, _LEGEND_LINE * (rows - number % rows - 0.4)
        look: dict[str, Any] = _look(each, 6) | {"ms": 6.5}
        figure.add_artist(Line2D([x], [y], transform=inches, **look))
        figure.text(x + 0.12, y - 0.04, label, transform=inches, size=8.5)
    return figure


def _add_axes(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Add axes, placed in inches from the figure's top left corner."""
    across, up = figure.get_size_inches()
    return figure.add_axes((left / across, 1 - (top + height) / up, width / across, height / up))
