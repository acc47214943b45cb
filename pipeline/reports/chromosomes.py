"""The painted chromosomes and the two sides, as the personal page shows them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from pipeline.reports.pages import whole_percentages
from pipeline.reports.regions import LEAST_SHOWN, Palette

SURE = 0.9
"""The probability from which a segment is shown as its region."""
LIKELY = 0.7
"""The probability from which it is shown as its continent. Under this it is left grey."""

_UNSURE_COLOUR = "#b6bec6"
_STEPS = 1000  # Along the longest chromosome, which is at most about 1,000 pixels.


class Segment(NamedTuple):
    """A row of segments.tsv, less the person."""

    side: int
    chromosome: str
    start: int
    end: int
    region: str
    probability: float
    continent: str
    continent_probability: float


@dataclass(frozen=True)
class Painting:
    """One person's painting.

    Attributes:
        sides: The estimates of parents.tsv for side 1 and side 2, by region.
        side_certainty: Where the sides differ, the chance that they are the right way round.
    """

    segments: Sequence[Segment]
    sides: Sequence[Mapping[str, float]]
    side_certainty: float


class Paint(NamedTuple):
    """What a segment is shown as: a region, a continent, or (with no `code`) nothing."""

    code: str
    colour: str
    is_region: bool


@dataclass(frozen=True)
class Chromosome:
    """`length` is a fraction of the longest. `paths` is SVG path data, `steps` wide and 22 high."""

    name: str
    length: float
    steps: int
    paths: dict[Paint, str]


def paintings(
    segments: pd.DataFrame, parents: pd.DataFrame, samples: pd.DataFrame
) -> dict[tuple[str, str], Painting]:
    """Return each painted sample's painting, by sample ID and plate, from the result tables."""
    stretches = defaultdict[tuple[str, str], list[Segment]](list)
    for sample_id, plate, *row in _rows(segments, *Segment._fields):
        stretches[sample_id, plate].append(Segment(*row))
    sides = {key: [dict[str, float](), {}] for key in stretches}
    for sample_id, plate, side, region, estimate in _rows(parents, "side", "region", "estimate"):
        sides[sample_id, plate][side - 1][region] = estimate
    certainty = {(who, plate): each for who, plate, each in _rows(samples, "side_certainty")}
    return {key: Painting(stretches[key], sides[key], certainty[key]) for key in stretches}


def chromosomes(
    segments: Sequence[Segment], colours: Palette, doubtful: Collection[str]
) -> list[Chromosome]:
    """Lay out each chromosome, from its first painted base to its last, with side 1 on top.

    A region is a thick bar. A continent, or an unsure stretch, is a thin one, so that the two can
    be told apart without colour. The `doubtful` regions, whose ranges reach 0%, are shown only as
    their continents, so that the picture claims no more than the table.
    """
    by_name = defaultdict[str, list[Segment]](list)
    for segment in segments:
        by_name[segment.chromosome].append(segment)
    spans = {
        name: (min(each.start for each in own), max(each.end for each in own) + 1)
        for name, own in by_name.items()
    }
    scale = _STEPS / max(stop - start for start, stop in spans.values())
    drawn = []
    for name, (start, stop) in spans.items():
        paths = defaultdict[Paint, str](str)
        for segment in by_name[name]:
            paint = _paint(segment, colours, doubtful)
            left, right = (round(scale * (at - start)) for at in (segment.start, segment.end + 1))
            top, height = (0, 10) if paint.is_region else (3, 4)
            paths[paint] += f"M{left} {12 * (segment.side - 1) + top}H{right}v{height}H{left}z"
        steps = max(round(scale * (stop - start)), 1)
        drawn.append(Chromosome(name, steps / _STEPS, steps, paths))
    return drawn


def side_rows(
    sides: Sequence[Mapping[str, float]], colours: Palette, sure: Collection[str]
) -> dict[str, tuple[list[int], dict[str, list[int]]]]:
    """Return each continent's percentage of each side, and that of its regions which are `sure`.

    A side's continents add up to 100. Those too small for a row are pooled under an empty code.
    """
    totals = {
        continent: [sum(side.get(region, 0) for region in regions) for side in sides]
        for continent, regions in colours.members.items()
    }
    shown = [code for code, shares in totals.items() if max(shares) >= LEAST_SHOWN]
    shown.sort(key=lambda code: totals[code], reverse=True)
    columns = [[totals[code][side] for code in shown] for side in range(len(sides))]
    percents = [whole_percentages([*column, max(1 - sum(column), 0)]) for column in columns]
    rows = {}
    for code, *whole in zip([*shown, ""], *percents, strict=True):
        regions = {
            region: [
                min(round(100 * s.get(region, 0)), n) for s, n in zip(sides, whole, strict=True)
            ]
            for region in colours.members.get(code, ())
            if region in sure and region != code
        }
        if any(whole):
            rows[code] = whole, regions
    return rows


def certainty_in_words(certainty: float | None) -> str:
    """Say how far the split into sides can be trusted, given samples.tsv's `side_certainty`."""
    if certainty is None or pd.isna(certainty):
        return "The two sides look alike."
    right = f"{min(int(100 * certainty), 99)} times in 100"
    if certainty >= SURE:
        return f"Where the sides differ, a stretch is on the right one about {right}."
    return (
        f"This split is not sure: where the sides differ, a stretch is on the right one about "
        f"{right}, and a guess would get 50."
    )


def _paint(segment: Segment, colours: Palette, doubtful: Collection[str]) -> Paint:
    if segment.probability >= SURE and segment.region not in doubtful:
        return Paint(segment.region, colours.regions[segment.region], True)
    if segment.continent_probability >= LIKELY:
        return Paint(segment.continent, colours.continents[segment.continent], False)
    return Paint("", _UNSURE_COLOUR, False)


def _rows(table: pd.DataFrame, *columns: str) -> Iterable[tuple[Any, ...]]:
    return zip(*(table[name].tolist() for name in ("sample_id", "plate", *columns)), strict=True)
