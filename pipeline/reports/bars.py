"""Charts of one labelled row per thing. Labels and figures are ordinary text."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from pipeline.reports.axes import Axis, at
from pipeline.reports.colours import ACCENT
from pipeline.reports.markup import Content, Format, formatted, tag

BOX_KEY = "A box holds the middle half, its whiskers hold 90%, and the tick is the median."

# Drawn once each, outliers that share a thousandth of the axis look the same.
_OUTLIER_DECIMALS = 3


@dataclass(frozen=True)
class Bar:
    """A value, and its range if it has one. A `total` heads the bars that follow it."""

    label: Content
    value: float
    colour: str = ACCENT
    low: float = math.nan
    high: float = math.nan
    total: bool = False


@dataclass(frozen=True)
class Box:
    label: Content
    values: ArrayLike
    colour: str = ACCENT


def bars(rows: Sequence[Bar], axis: Axis, style: Format = "", heads: Sequence[str] = ()) -> Markup:
    """Bars from zero, with each range as a bracket beneath.

    Args:
        style: Of the figures beside the bars, if not that of the axis.
        heads: Titles of the values' and the ranges' columns.
    """
    style, lines = style or axis.style, []
    for row in rows:
        marks, extent = [], ""
        if not math.isnan(row.value):
            marks.append(_span(axis, 0, row.value, y=6, height=11, rx=2, fill=row.colour))
        if not math.isnan(row.low):
            marks.append(_bracket(axis, row.low, row.high, 22))
            extent = f"{formatted(row.low, style)} to {formatted(row.high, style)}"
        lines.append(_row(row.label, marks, formatted(row.value, style), extent, row.total))
    return _chart("bars", lines, axis, heads)


def box_plots(rows: Sequence[Box], axis: Axis, style: Format = "") -> Markup:
    """The median, the middle half, whiskers to the 5th and 95th percentiles, and dots beyond.

    The figure beside each is its mean, since a median hides a minority who get nothing.
    """
    style, lines = style or axis.style, []
    for row in rows:
        values = np.asarray(row.values, float)
        values = values[np.isfinite(values)]
        if not values.size:
            lines.append(_row(row.label, None, formatted(math.nan, style), ""))
            continue
        low, lower, median, upper, high = np.percentile(values, [5, 25, 50, 75, 95])
        beyond = values[(values < low) | (values > high)]
        dots = sorted({round(axis.share(value), _OUTLIER_DECIMALS) for value in beyond})
        middle = at(axis.share(median))
        marks = [
            _bracket(axis, low, high, 12),
            tag("g", (tag("circle", cx=at(x), cy=12, r=2) for x in dots), fill=row.colour),
            _span(axis, lower, upper, y=5, height=14, rx=2, fill=row.colour),
            tag("line", x1=middle, x2=middle, y1=2, y2=22, class_="median"),
        ]
        half = " to ".join(dict.fromkeys(formatted(end, style) for end in (lower, upper)))
        lines.append(_row(row.label, marks, formatted(values.mean(), style), half))
    return _chart("boxes", lines, axis, ("Mean", "Middle half"))


def ribbon(amounts: Mapping[str, float], colours: Mapping[str, str], style: Format) -> Markup:
    """One bar, divided in proportion."""
    labels = {name: f"{name} {formatted(size, style)}" for name, size in amounts.items() if size}
    parts = (
        tag("i", style=f"flex:{100 * amounts[name]:.1f};background:{colours[name]}", title=label)
        for name, label in labels.items()
    )
    return tag("span", parts, class_="ribbon", role="img", aria_label=", ".join(labels.values()))


def _span(axis: Axis, start: float, end: float, **attributes: object) -> Markup:
    left, right = sorted((axis.share(start), axis.share(end)))
    return tag("rect", x=at(left), width=at(right - left), **attributes)


def _bracket(axis: Axis, low: float, high: float, y: int) -> Markup:
    left, right = at(axis.share(low)), at(axis.share(high))
    ends = (tag("line", x1=x, x2=x, y1=y - 3, y2=y + 3) for x in (left, right))
    return tag("g", tag("line", x1=left, x2=right, y1=y, y2=y), ends, class_="bracket")


def _row(label: Content, marks: Content, value: str, extent: str, total: bool = False) -> Markup:
    return tag(
        "div",
        tag("span", label, class_="name", role="rowheader"),
        tag("svg", marks, class_="track", aria_hidden="true"),
        tag("span", value, class_="value", role="cell"),
        tag("span", extent, class_="extent", role="cell"),
        class_="row total" if total else "row",
        role="row",
    )


def _chart(kind: str, rows: Iterable[Markup], axis: Axis, heads: Sequence[str]) -> Markup:
    titles = (
        tag("span", title, class_=column, role="columnheader")
        for title, column in zip(("", *heads), ("name", "value", "extent"), strict=False)
    )
    ticks = (
        (
            tag("line", x1=at(share), x2=at(share), y2=4),
            tag("text", label, x=at(share), y=16, text_anchor="middle"),
        )
        for share, label in axis.ticks
    )
    scale = tag("svg", tag("line", x2="100%"), ticks, class_="track")
    foot = tag("div", scale, tag("span", axis.title), class_="row scale", aria_hidden="true")
    head = tag("div", titles, class_="row head", role="row") if heads else None
    return tag("div", head, rows, foot, class_=f"rows {kind}", role="table", aria_label=axis.title)
