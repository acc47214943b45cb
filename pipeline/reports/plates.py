"""Plate maps: each well's status, call rate and excess heterozygosity.

These are SVG from a template, not matplotlib figures: at 25 ms or more a figure, the maps of 100
plates would take over 7 s, and their wells could not link to their samples.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from pipeline.codes import Action, PlateStatus, Reason, Status
from pipeline.qc.wells import LAYOUTS, place_wells
from pipeline.reports.pages import Row, percent_down
from pipeline.reports.regions import ALERT, NEUTRAL

_SHADES = ("#e0edf0", "#a9cdd6", "#62a0b6", "#2b6a8f")
# Where the shades change, as fractions of the way to a limit of QC.
_STEPS = (0.1, 0.2, 0.6)


class Look(NamedTuple):
    """How a well is drawn. `sign` tells it from the others without colour."""

    label: str
    colour: str
    sign: str = ""


_STATUSES: dict[str, Look] = {
    Status.ESTIMATED: Look("Estimated", "#a9cdd6"),
    Status.REVIEW: Look("For review", "#c77c02", "?"),
    Status.HELD: Look("Held", "#77709c", "\N{EN DASH}"),
    Status.RECOLLECT: Look("To recollect", ALERT, "\N{MULTIPLICATION SIGN}"),
    Status.BLANK: Look("Blank", "#f1f1ee"),
}
# What takes the place of a sample's status once it has one of these decisions.
_DECIDED: dict[str, Look] = {
    Action.RECOLLECT: Look("Sent for recollection", "#8a5a52", "\N{MULTIPLICATION SIGN}"),
    Reason.SUPERSEDED: Look("Superseded", NEUTRAL, "\N{EN DASH}"),
}
_FAILS, _UNMEASURED = Look("Fails", ALERT, "!"), Look("Not measured", "#ffffff")


@dataclass(frozen=True)
class WellMap:
    """One measure over a plate: the legend, and each sample's look and value."""

    title: str
    legend: Sequence[Look]
    wells: Sequence[tuple[Look, str]]


@dataclass(frozen=True)
class PlateView:
    """A plate as the report draws it.

    Attributes:
        shape: The plate's rows and columns. It has no rows if no sample has a well.
        places: Each sample's row and column. Those with no well follow, in rows below the plate.
        counts: How many samples have each status.
    """

    plate: Row
    samples: list[Row]
    shape: tuple[int, int]
    places: list[tuple[int, int]]
    counts: dict[Look, int]
    maps: list[WellMap]


def count_statuses(samples: Iterable[Row]) -> dict[Look, int]:
    """Return how many samples have each status, with those already decided counted apart."""
    tally = Counter(map(_status, samples))
    return {look: tally[look] for look in (*_STATUSES.values(), *_DECIDED.values()) if tally[look]}


def _status(sample: Row) -> Look:
    decided = sample["status"] != Status.BLANK and _DECIDED.get(sample["decision"])
    return decided or _STATUSES[sample["status"]]


def failed_check(samples: pd.DataFrame, reason: Reason) -> pd.Series:
    """Return which samples failed a check, whether or not someone has since cleared them."""
    return (";" + samples["reasons"] + ";" + samples["cleared"] + ";").str.contains(f";{reason};")


def plate_views(
    samples: pd.DataFrame, plates: pd.DataFrame, limits: Mapping[str, float]
) -> list[PlateView]:
    """Return the plates that were read: held ones first, then those with most flagged samples."""
    missing, excess = 1 - limits["call_rate"], limits["heterozygosity_excess"]
    measures = {
        "Call rate": _shade(samples, "call_rate", Reason.CALL_RATE, 1, -missing),
        "Excess heterozygosity": _shade(
            samples, "heterozygosity_excess", Reason.HETEROZYGOSITY, 0, excess
        ),
    }
    records, on_plate = samples.to_dict("records"), samples.groupby("plate").indices
    views = []
    for plate in plates[plates["plate"].isin(on_plate)].to_dict("records"):
        rows = on_plate[plate["plate"]]
        members = [records[row] for row in rows]
        status = [(_status(s), f"{s['status']} {s['reasons']}".strip()) for s in members]
        counts = count_statuses(members)
        maps = [WellMap("Status", list(counts), status)]
        for title, (legend, wells) in measures.items():
            own = [wells[row] for row in rows]
            unmeasured = [_UNMEASURED] * any(look == _UNMEASURED for look, _ in own)
            maps.append(WellMap(title, legend + unmeasured, own))
        layout = _layout([sample["well"] for sample in members])
        views.append(PlateView(plate, members, *layout, counts, maps))
    return sorted(views, key=_urgency, reverse=True)


def _urgency(view: PlateView) -> tuple[bool, int]:
    on_hold = view.plate["status"] == PlateStatus.HELD and not view.plate["decision"]
    return on_hold, sum(bool(s["reasons"]) and not s["decision"] for s in view.samples)


def _shade(
    samples: pd.DataFrame, column: str, reason: Reason, best: float, to_limit: float
) -> tuple[list[Look], list[tuple[Look, str]]]:
    """The legend of a measure that fails at `best + to_limit`, and each well's look and value."""
    good, bad = ("≥", "<") if to_limit < 0 else ("≤", ">")
    edges = [f"{100 * (best + to_limit * step):.3g}%" for step in _STEPS]
    looks = list(map(Look, [good + edges[0], *(bad + edge for edge in edges)], _SHADES))

    def look(value: float, failed: bool) -> Look:
        depth = sum(abs(to_limit) * step < (value - best) * sign for step in _STEPS)
        return _FAILS if failed else _UNMEASURED if math.isnan(value) else looks[depth]

    sign = math.copysign(1, to_limit)
    values = zip(samples[column], failed_check(samples, reason), strict=True)
    return [*looks, _FAILS], [(look(value, fails), percent_down(value)) for value, fails in values]


def _layout(wells: Sequence[str]) -> tuple[tuple[int, int], list[tuple[int, int]]]:
    (rows, columns), places = place_wells(wells)
    if all(place is None for place in places):
        rows, columns = 0, max(LAYOUTS[0][1], math.ceil(math.sqrt(1.5 * len(wells))))
    first = (rows + bool(rows)) * columns
    spare = iter(range(first, first + len(wells)))
    return (rows, columns), [divmod(next(spare) if at is None else at, columns) for at in places]
