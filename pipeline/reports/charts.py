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
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from markupsafe import Markup, escape
from numpy.typing import ArrayLike

from pipeline.files import atomic
from pipeline.reports.regions import INK, NEUTRAL

if TYPE_CHECKING:
    from matplotlib.artist import Artist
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
_STYLE_LOCK = threading.RLock()
_ID = re.compile(r' id="|href="#|url\(#')

# Inches. Margins are fixed, as constrained layout takes a scatter plot from 25 ms to 63 ms, and a
# panel's report has about 70. A line of the legend, and a generous letter of it, are at 8.5 points.
_WIDTH = 4.0
_LEGEND_LINE, _LEGEND_LETTER, _LEGEND_KEY = 0.19, 0.072, 0.4
# A series with more marks than this is embedded as an image, which bounds the size of a page.
_MOST_POINTS, _MOST_BARS = 600, 3000
# A point with a tooltip is an artist of its own, which costs 1 ms.
_MOST_TOOLTIPS = 100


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

    with _STYLE_LOCK, matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        yield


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
    labels = [each.label for each in series if each.label]
    axes = new_axes(_WIDTH, 2.5, left=0.75, bottom=0.5, labels=labels)
    size = 3 if sum(np.size(each.x) for each in series) > _MOST_POINTS else 4.5
    keys: list[Artist] = []
    tooltips: dict[str, str] = {}
    for each in series:
        xs, ys = np.asarray(each.x, float), np.asarray(each.y, float)
        look: dict[str, Any] = {"linestyle": "", "marker": each.marker, "color": each.colour}
        if each.names:
            look |= {"ms": 8, "mew": 1.2, "mfc": "none"}
        elif each.marker in MARKERS:
            look |= {"ms": size, "mew": 0}
        else:  # A cross has no face: it is all edge.
            look |= {"ms": 6, "mew": 1}
        if 0 < len(each.names) <= _MOST_TOOLTIPS:
            for *point, name in zip(xs, ys, each.names, strict=True):
                tooltips[gid := f"point_{len(tooltips)}"] = name
                (line,) = axes.plot(*point, **look, gid=gid)
        else:
            (line,) = axes.plot(xs, ys, **look, alpha=0.8, rasterized=len(xs) > _MOST_POINTS)
        keys += [line] if each.label else []
    dashed: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 0.8, "alpha": 0.6}
    for axis, own, rule in (x, axes.xaxis, axes.axvline), (y, axes.yaxis, axes.axhline):
        for threshold in axis.thresholds:
            rule(threshold, **dashed)
        if axis.percent:
            own.set_major_formatter(lambda value, _: f"{round(100 * value, 6):zg}%")
    if diagonal:
        axes.axline((0, 0), slope=1, **dashed)
    axes.set(xlabel=x.label, ylabel=y.label, xlim=x.range, ylim=y.range)
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
    axes.grid()
    return Chart(title, caption, with_legend(axes, keys, labels), tooltips)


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
    axes = new_axes(
        width, 0.8 * len(groups), left=0.5 if scaled else 0.1, bottom=0.05, labels=list(colours)
    )
    pitch, bars = 1.45, []
    for strip, (name, members) in enumerate(groups.items()):
        shares = members[list(colours)].to_numpy()
        top = shares.cumsum(axis=1) - strip * pitch
        left = np.indices(shares.shape)[0] / len(shares)
        right, bottom = left + 1 / len(shares), top - shares
        corners = [(left, bottom), (right, bottom), (right, top), (left, top)]
        bars.append(np.transpose(corners, (2, 3, 0, 1)))
        axes.text(0, 1.1 - strip * pitch, textwrap.fill(name, 50, max_lines=1, placeholder="…"))
        for end in (0, 1) if scaled else ():
            axes.text(-0.01, end - strip * pitch, f"{end:.0%}", ha="right", va="center", size=7)
    rectangles = np.concatenate(bars)  # (person, region, corner, x and y)
    visible = np.ptp(rectangles[..., 1], axis=2) > 0.001
    keys: list[Artist] = []
    for region, colour in enumerate(colours.values()):
        outline = Outline.make_compound_path_from_polys(rectangles[visible[:, region], region])
        patch = PathPatch(outline, color=colour, lw=0, rasterized=visible.sum() > _MOST_BARS)
        keys.append(axes.add_artist(patch))
    axes.set(xlim=(0, 1), ylim=(pitch * (1 - len(groups)), pitch))
    axes.set_axis_off()
    return Chart(title, caption, with_legend(axes, keys, list(colours)), {})


def new_axes(
    width: float, height: float, left: float, bottom: float, labels: Sequence[str], top: float = 0.1
) -> Axes:
    """Axes of this height on a new figure, with these margins and room for a legend beneath."""
    from matplotlib.figure import Figure

    bottom += _LEGEND_LINE * -(-len(labels) // _legend_columns(width, labels)) + 0.1 * bool(labels)
    total = height + bottom + top
    figure = Figure((width, total))
    return figure.add_axes((left / width, bottom / total, 1 - (left + 0.2) / width, height / total))


def _legend_columns(width: float, labels: Sequence[str]) -> int:
    entry = _LEGEND_KEY + _LEGEND_LETTER * max(map(len, labels), default=0)
    return max(int(width / entry), 1)


def with_legend(axes: Axes, keys: Sequence[Artist], labels: Sequence[str]) -> Figure:
    """Return the figure of these axes, with a legend of as many columns as fit across it."""
    figure = axes.get_figure(root=True)
    assert figure
    if labels:
        shown = [label if len(label) <= 45 else label[:44] + "…" for label in labels]
        columns = _legend_columns(figure.get_figwidth(), labels)
        legend = figure.legend(keys, shown, loc="lower center", ncols=columns, borderaxespad=0)
        for key in legend.get_lines():
            key.set_markersize(6)
    return figure
