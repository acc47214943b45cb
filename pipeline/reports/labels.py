"""Names written beside the things that they name, so that colour is never the only key."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from pipeline.reports.axes import at
from pipeline.reports.markup import tag

_LETTER, _CAPITAL, _LINE = 6.4, 8.8, 15
_LONGEST = 28

type _Area = tuple[float, float, float, float]


class Label(NamedTuple):
    """`x` and `y` are shares of the chart's width and height, from its top left."""

    text: str
    x: float
    y: float


def place_labels(labels: Sequence[Label], width: float, height: float, gap: int = 8) -> Markup:
    """SVG text for a chart of at least this many pixels, `gap` pixels clear of every point.

    Earlier labels choose first, and one that finds no room is left out.
    """
    points = [(label.x * width, label.y * height) for label in labels]
    taken = [(x - gap / 2, y - gap / 2, x + gap / 2, y + gap / 2) for x, y in points]
    texts = []
    for label, (x, y) in zip(labels, points, strict=True):
        text = label.text if len(label.text) <= _LONGEST else label.text[: _LONGEST - 1] + "…"
        length = sum(_LETTER if letter.islower() or letter == " " else _CAPITAL for letter in text)
        for dx, dy in _offsets(length, gap):
            area = (
                x + dx - length / 2,
                y + dy - _LINE / 2,
                x + dx + length / 2,
                y + dy + _LINE / 2,
            )
            inside = min(area[:2]) >= 0 and area[2] <= width and area[3] <= height
            if inside and not any(_overlap(area, other) for other in taken):
                taken.append(area)
                # Text is anchored at the end next to its point, as its length is only a guess.
                side = (dx > 0) - (dx < 0)
                place = {"x": at(label.x), "y": at(label.y), "dx": round(dx - side * length / 2)}
                anchor = ("middle", "start", "end")[side]
                texts.append(tag("text", text, **place, dy=round(dy + 4), text_anchor=anchor))
                break
    return tag("g", texts, class_="labels")


def _offsets(length: float, gap: int) -> Iterator[tuple[float, float]]:
    """Where a label's centre may lie from its point, best first."""
    across, down = gap + length / 2, gap + _LINE / 2
    yield from ((across, 0), (-across, 0), (0, -down), (0, down))
    yield from ((x * (across - gap / 2), y * (down - 2)) for x in (1, -1) for y in (-1, 1))


def _overlap(a: _Area, b: _Area) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
