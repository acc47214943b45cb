"""Each plate as a map of its wells, by status and by metric."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import pandas as pd
from markupsafe import Markup

from pipeline.qc.wells import LAYOUTS, place_wells
from pipeline.reports import blocks
from pipeline.reports.bars import ribbon
from pipeline.reports.batch.statuses import STATUSES, Row
from pipeline.reports.colours import ALERT
from pipeline.reports.markup import formatted, join, tag

_CELL = 22
_MOST_OPEN = 4
_MOST_ROWS = 400
_SHADES = ("#e0edf0", "#a9cdd6", "#62a0b6", "#2b6a8f")
# Where the shades change, as shares of the way to a limit of QC.
_STEPS = (0.1, 0.2, 0.6)
_EMPTY = "#e1e4e6"
_NO_VALUE = "#ffffff"


@dataclass(frozen=True)
class _Layout:
    """`places` is each sample's well, counted along the rows."""

    rows: int
    columns: int
    places: Sequence[int]
    by_well: bool

    def centre(self, place: int) -> tuple[int, int]:
        row, column = divmod(place, self.columns)
        return _CELL * (column + 1), _CELL * (row + 1)


@dataclass(frozen=True)
class _Metric:
    """Its shade deepens at each of `steps`, from good to bad. `reason` is its code for failure."""

    title: str
    column: str
    reason: str
    steps: Sequence[float]
    low_is_bad: bool

    def look(self, sample: Row) -> tuple[str, str]:
        """A well's colour and sign."""
        value = sample[self.column]
        if self.reason in sample["reasons"].split(";"):
            return ALERT, "!"
        passed = sum(value < step if self.low_is_bad else value > step for step in self.steps)
        return _NO_VALUE if math.isnan(value) else _SHADES[passed], ""

    @property
    def key(self) -> dict[str, str]:
        good, bad = ("≥", "<") if self.low_is_bad else ("≤", ">")
        steps = [f"{100 * step:.3g}%" for step in self.steps]
        labels = good + steps[0], *(bad + step for step in steps)
        return dict(zip(labels, _SHADES, strict=True)) | {"Fails": ALERT}


def plate_maps(samples: pd.DataFrame, plates: pd.DataFrame, limits: Mapping[str, float]) -> Markup:
    """A fold for each plate. Held plates come first, then those with most flagged samples."""
    on_plate = defaultdict[str, list[Row]](list)
    for sample in samples.to_dict("records"):
        on_plate[sample["plate"]].append(sample)
    missing, excess = 1 - limits["call_rate"], limits["heterozygosity_excess"]
    metrics = (
        _Metric("Call rate", "call_rate", "call_rate", [1 - missing * n for n in _STEPS], True),
        _Metric(
            "Excess heterozygosity",
            "heterozygosity_excess",
            "heterozygosity",
            [excess * n for n in _STEPS],
            False,
        ),
    )

    def urgency(plate: Row) -> tuple[bool, int]:
        flagged = sum(sample["reasons"] != "" for sample in on_plate[plate["plate"]])
        return plate["status"] != "held", -flagged

    read = [plate for plate in plates.to_dict("records") if plate["plate"] in on_plate]
    folds = (
        _plate(plate, on_plate[plate["plate"]], metrics, number < _MOST_OPEN)
        for number, plate in enumerate(sorted(read, key=urgency))
    )
    return blocks.shortened(folds, "plate")


def _plate(plate: Row, samples: list[Row], metrics: Sequence[_Metric], opened: bool) -> Markup:
    tally = Counter(sample["status"] for sample in samples)
    counts = {look.label: tally[name] for name, look in STATUSES.items() if tally[name]}
    colours = {look.label: look.colour for look in STATUSES.values() if look.label in counts}
    summary = blocks.line(
        (
            plate["plate"],
            tag("span", "held", class_="badge") if plate["status"] == "held" else None,
        ),
        None,
        ribbon(counts, colours, ","),
        ", ".join(f"{count:,} {label.lower()}" for label, count in counts.items()),
    )
    layout, names = _layout(samples), [f"{s['well']} {s['sample_id']}".strip() for s in samples]
    looks = [STATUSES[sample["status"]] for sample in samples]
    titles = [
        f"{n}: {s['status']} {s['reasons']}".strip() for n, s in zip(names, samples, strict=True)
    ]
    wells = [(look.colour, look.sign, title) for look, title in zip(looks, titles, strict=True)]
    figures = [_map(plate, "Status", layout, wells, colours)]
    for metric in metrics:
        wells = [
            (*metric.look(sample), f"{name}: {formatted(sample[metric.column], '.1%')}")
            for name, sample in zip(names, samples, strict=True)
        ]
        figures.append(_map(plate, metric.title, layout, wells, metric.key))
    unplaced = "Samples are drawn in the file's order, as their wells are not all known."
    return blocks.fold(
        summary,
        plate["note"] and blocks.small_print(plate["note"]),
        blocks.columns(figures, narrow=True),
        None if layout.by_well else blocks.small_print(unplaced),
        blocks.fold("Samples and their pages", _table(samples)),
        opened=opened,
    )


def _layout(samples: Sequence[Row]) -> _Layout:
    """The smallest plate that has every sample's well; failing that, a grid in the file's order."""
    (rows, columns), places = place_wells([sample["well"] for sample in samples])
    if len(known := [place for place in places if place is not None]) == len(samples):
        return _Layout(rows, columns, known, by_well=True)
    columns = max(LAYOUTS[0][1], math.ceil(math.sqrt(1.5 * len(samples))))
    return _Layout(math.ceil(len(samples) / columns), columns, range(len(samples)), by_well=False)


def _map(
    plate: Row,
    title: str,
    layout: _Layout,
    wells: Sequence[tuple[str, str, str]],
    key: dict[str, str],
) -> Markup:
    """`wells` has each sample's colour, sign and title."""
    marks = []
    for place, (colour, sign, text) in zip(layout.places, wells, strict=True):
        x, y = layout.centre(place)
        marks.append(tag("circle", tag("title", text), cx=x, cy=y, r=9.5, fill=colour))
        if sign:
            marks.append(tag("text", sign, x=x, y=y + 4, class_="sign"))
    if layout.by_well:
        empty = sorted(set(range(layout.rows * layout.columns)).difference(layout.places))
        centres = (layout.centre(place) for place in empty)
        marks += (tag("circle", cx=x, cy=y, r=1.5, fill=_EMPTY) for x, y in centres)
        marks += (tag("text", str(n + 1), x=_CELL * (n + 1), y=8) for n in range(layout.columns))
        marks += (
            tag("text", letter, x=4, y=_CELL * (n + 1) + 3)
            for n, letter in enumerate(ascii_uppercase[: layout.rows])
        )
    box = f"0 0 {_CELL * (layout.columns + 0.5):g} {_CELL * (layout.rows + 0.5):g}"
    about = f"{title} in each well of {plate['plate']}; the table that follows has the figures"
    drawing = tag("svg", marks, viewBox=box, class_="wells", role="img", aria_label=about)
    return blocks.figure(title, tag("div", drawing, blocks.legend(key)))


def _table(samples: Sequence[Row]) -> Markup:
    headings = {
        "well": "Well",
        "status": "Status",
        "reasons": "Reasons",
        "call_rate": "Call rate",
        "heterozygosity": "Heterozygosity",
        "heterozygosity_excess": "Excess",
        "reported_sex": "Reported sex",
        "inferred_sex": "Inferred sex",
    }
    names = [
        tag("a", s["sample_id"], href=s["page"]) if s["page"] else join(s["sample_id"])
        for s in samples
    ]
    rows = {"Sample": pd.Series(names, dtype=object)}
    rows |= {heading: [sample[name] for sample in samples] for name, heading in headings.items()}
    formats = {"Call rate": ".2%", "Excess": ".1%"}
    return blocks.table(pd.DataFrame(rows), formats, _MOST_ROWS, "samples.tsv")
