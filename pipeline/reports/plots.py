"""Charts with two axes: scatter plots, and the stacked bars of the white paper's Figure 4.8."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from pipeline.arrays import Floats
from pipeline.reports.axes import Axis, at
from pipeline.reports.colours import NEUTRAL
from pipeline.reports.labels import Label, place_labels
from pipeline.reports.markup import Content, tag

# Points are snapped to a grid of this many steps, which bounds a plot's size.
_STEPS = 500
_CROWD = 400
_SMALLEST_PIXELS = 250, 210


@dataclass(frozen=True)
class Points:
    """One series. Rings and crosses are for the few that matter, and show `titles` on hover."""

    name: str
    x: ArrayLike
    y: ArrayLike
    colour: str = NEUTRAL
    shape: Literal["dot", "square", "ring", "cross"] = "dot"
    titles: Sequence[str] = ()


@dataclass(frozen=True)
class Limit:
    """A dashed line across the plot, at a value of `x` or of `y`."""

    axis: Literal["x", "y"]
    value: float


def scatter(
    series: Sequence[Points],
    x: Axis,
    y: Axis,
    description: str,
    limits: Sequence[Limit] = (),
    names: Sequence[tuple[str, float, float]] = (),
    diagonal: bool = False,
) -> Markup:
    """A scatter plot, with a key to the series that have names.

    Args:
        description: What it shows, for those who cannot see it.
        names: Texts to write on it, each with its x and y.
        diagonal: Whether to draw a dashed line from corner to corner.
    """
    placed = [(points, list(_shares(points, x, y))) for points in series]
    size = 4 if sum(len(shares) for _, shares in placed) > _CROWD else 6
    dots = (_dots(*each, size) for each in placed if each[0].shape in ("dot", "square"))
    marks = (_marks(*each) for each in placed if each[0].shape in ("ring", "cross"))
    rules = (
        _upright(x.share(limit.value)) if limit.axis == "x" else _level(y.share(limit.value))
        for limit in limits
    )
    labels = [Label(text, x.share(across), 1 - y.share(up)) for text, across, up in names]
    content = (
        tag("g", (_upright(s) for s, _ in x.ticks), (_level(s) for s, _ in y.ticks), class_="mesh"),
        (
            tag("text", label, x=at(s), y="100%", dy=16, text_anchor="middle")
            for s, label in x.ticks
        ),
        tag("g", rules, tag("line", y1="100%", x2="100%") if diagonal else None, class_="limit"),
        _stretched(dots, _STEPS, _STEPS, "dots"),
        marks,
        place_labels(labels, *_SMALLEST_PIXELS),
    )
    keys = (
        tag("span", tag("i", class_=f"key {each.shape}", style=f"color:{each.colour}"), each.name)
        for each, shares in placed
        if each.name and shares
    )
    return tag("div", _frame(content, x.title, y, description), tag("div", keys, class_="legend"))


def stacked_bars(
    shares: Floats,
    colours: Sequence[str],
    groups: Mapping[str, int],
    title: str,
    description: str,
) -> Markup:
    """A thin upright bar for each row of `shares`, whose columns have these colours.

    `groups` names consecutive stretches of rows, by their lengths. `title` is the x axis's.
    """
    edges = np.rint(_STEPS * (1 - np.pad(shares, ((0, 0), (1, 0))).cumsum(axis=1))).astype(int)
    paths = []
    for colour, bottoms, tops in zip(colours, edges.T[:-1], edges.T[1:], strict=True):
        bars = (f"M{n} {tops[n]}h1V{bottoms[n]}h-1z" for n in np.flatnonzero(bottoms > tops))
        paths.append(tag("path", d="".join(bars), fill=colour))
    bounds = np.cumsum([0, *groups.values()]) / len(shares)
    # Each name has a box of its own, which cuts it short rather than let it run into the next.
    names = (
        tag("span", name, title=name, style=f"width:{at(size / len(shares))}")
        for name, size in groups.items()
    )
    content = (
        _stretched(paths, len(shares), _STEPS, "stack"),
        tag("g", map(_upright, bounds[1:-1]), class_="divide"),
        tag("foreignObject", tag("div", names, class_="groups"), y="100%", width="100%", height=22),
    )
    return _frame(content, title, Axis("Estimated share"), description)


def _frame(content: Content, x_title: str, y: Axis, description: str) -> Markup:
    ticks = (
        tag("text", label, y=at(1 - share), x=-6, dy=4, text_anchor="end")
        for share, label in y.ticks
    )
    canvas = tag("svg", ticks, content, role="img", aria_label=description)
    return tag("div", tag("span", y.title), canvas, tag("span", x_title), class_="plot")


def _stretched(content: Content, width: int, height: int, kind: str) -> Markup:
    box = f"0 0 {width} {height}"
    return tag("svg", content, viewBox=box, preserveAspectRatio="none", class_=kind)


def _shares(points: Points, x: Axis, y: Axis) -> Iterator[tuple[int, float, float]]:
    """Each known point's number, and its place from the top left."""
    across, up = np.asarray(points.x, float), np.asarray(points.y, float)
    for number in np.flatnonzero(np.isfinite(across + up)).tolist():
        yield number, x.share(across.item(number)), 1 - y.share(up.item(number))


def _dots(points: Points, shares: Sequence[tuple[int, float, float]], size: int) -> Markup:
    """A dot is the cap of a stroke of no length, which stays round when the plot is stretched."""
    moves = dict.fromkeys(f"M{x * _STEPS:.0f} {y * _STEPS:.0f}h0" for _, x, y in shares)
    cap = "round" if points.shape == "dot" else "square"
    return tag(
        "path", d="".join(moves), stroke=points.colour, stroke_width=size, stroke_linecap=cap
    )


def _marks(points: Points, shares: Sequence[tuple[int, float, float]]) -> Markup:
    cross = tag("path", d="M-4-4l8 8m0-8l-8 8")
    shape = tag("circle", r=4.5) if points.shape == "ring" else cross
    marks = (
        tag(
            "svg",
            tag("title", points.titles[n]) if points.titles else None,
            shape,
            x=at(x),
            y=at(y),
        )
        for n, x, y in shares
    )
    return tag("g", marks, stroke=points.colour, class_="marks")


def _upright(share: float) -> Markup:
    return tag("line", x1=at(share), x2=at(share), y2="100%")


def _level(share: float) -> Markup:
    return tag("line", y1=at(1 - share), y2=at(1 - share), x2="100%")
