"""Names written beside the things that they name, so that colour is never the only key."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from pipeline.reports.axes import at
from pipeline.reports.markup import tag

_LETTER, _CAPITAL, _LINE = 6.4, 8.8, 15
_LONGEST = 28
# A label this many pixels nearer to another point than to its own would be misread.
_DOUBT = 2
# Where a label may lie from its point, across and down, best first.
_SIDES = ((1, 0), (-1, 0), (0, -1), (0, 1), (1, -1), (1, 1), (-1, -1), (-1, 1))
_ANCHORS = {1: "start", 0: "middle", -1: "end"}

type _Area = tuple[float, float, float, float]


class Label(NamedTuple):
    """A text for a thing at `x` and `y`: shares of the chart's size, from its top left.

    `radius` is the thing's own, as a share of the width.
    """

    text: str
    x: float
    y: float
    radius: float = 0


def place_labels(labels: Sequence[Label], width: float, height: float, gap: int = 8) -> Markup:
    """SVG text for a chart of at least this many pixels, `gap` pixels clear of every point.

    Earlier labels choose first, and one that finds no room is left out.
    """
    points = [(label.x * width, label.y * height) for label in labels]
    taken = [_area(*point, gap, gap) for point in points]
    texts = []
    for name, x, y, radius in labels:
        text = name if len(name) <= _LONGEST else name[: _LONGEST - 1] + "…"
        length = sum(_LETTER if letter.islower() or letter == " " else _CAPITAL for letter in text)
        for across, down in _SIDES:
            clear = 1 if not (across and down) else 0.7
            edge = x + clear * across * radius, y + clear * down * radius * width / height
            dx, dy = clear * across * gap, down * (clear * gap + _LINE / 2)
            centre = edge[0] * width + dx + across * length / 2, edge[1] * height + dy
            area = _area(*centre, length, _LINE)
            inside = min(area[:2]) >= 0 and area[2] <= width and area[3] <= height
            own = _distance(area, x * width, y * height)
            plain = all(_distance(area, *point) > own - _DOUBT for point in points)
            if inside and plain and not any(_overlap(area, other) for other in taken):
                taken.append(area)
                place = {"x": at(edge[0]), "y": at(edge[1]), "dx": round(dx), "dy": round(dy + 4)}
                texts.append(tag("text", text, **place, text_anchor=_ANCHORS[across]))
                break
    return tag("g", texts, class_="labels")


def _area(x: float, y: float, width: float, height: float) -> _Area:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _distance(area: _Area, x: float, y: float) -> float:
    return math.hypot(max(area[0] - x, 0, x - area[2]), max(area[1] - y, 0, y - area[3]))


def _overlap(a: _Area, b: _Area) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
