"""Spencer and Howe's Figures 1 to 3 for a design of one's own, and its chance of success."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pipeline.arrays import Floats, Integers
from pipeline.authenticity.design import MAX_SAMPLES, Design
from pipeline.authenticity.model import MEASURES, Counts, Measure, fit_rates, interval
from pipeline.authenticity.planning import chance_of_limit, expected_rates, outcome
from pipeline.reports.charts import house_style, save_figure

_GAMMA = "\N{GREEK SMALL LETTER GAMMA}"
_NAMES = {
    "gamma": f"{_GAMMA}: at least partly sample DNA",
    "gamma2": f"{_GAMMA}\N{SUBSCRIPT TWO}: sample DNA alone",
}
_COLOURS = {"gamma": "#0072B2", "gamma2": "#D55E00"}
_DASHES = {"gamma": "-", "gamma2": "--"}
_MAX_POINTS = 60


@house_style()
def draw(design: Design, plan: pd.DataFrame) -> dict[str, Figure]:
    """The figures by name. `plan` is what `planning.plan` gave for `design`.

    Figures 2 and 3 are for the design's own number of samples, or else the number planned for
    gamma.
    """
    sizes = plan.dropna(subset="samples")
    samples = int(sizes.loc[sizes["measure"] == "gamma", "samples"].iloc[-1])
    figures = {
        "figure1-size": _size(design, int(sizes.loc[sizes["case"] != "expected", "samples"].max())),
        "figure2-reproducibility": _reproducibility(design, samples),
        "figure3-contamination": _contamination(design, samples),
    }
    if design.success is not None:
        figures["probability"] = _probability(design, int(sizes["samples"].max()))
    return figures


def save(figures: dict[str, Figure], folder: Path, ending: str) -> list[Path]:
    """Write each figure into `folder` as `name.ending`, and return the paths."""
    paths = [folder / f"{name}.{ending}" for name in figures]
    for figure, path in zip(figures.values(), paths, strict=True):
        save_figure(figure, path)
    return paths


def _size(design: Design, largest: int) -> Figure:
    sizes = np.arange(1, _with_margin(largest) + 1)
    title = "Best case: every sample positive, every blank clean"
    return _lower_limits(design, outcome(design, sizes, sizes), sizes, _size_label(design), title)


def _reproducibility(design: Design, samples: int) -> Figure:
    positives = np.arange(samples + 1)
    counts = outcome(design, samples, positives)
    title = f"Some samples fail; all {counts.extraction.total[0]} extraction blanks are clean"
    return _lower_limits(design, counts, positives, f"Positive samples, of {samples}", title)


def _contamination(design: Design, samples: int) -> Figure:
    """As in the paper, a study beside one twice its size, with half the samples positive unless
    the design expects otherwise."""
    rate = 0.5 if design.success is None else float(expected_rates(design).samples)
    positives = max(round(rate * samples), 1)
    blanks = outcome(design, samples, 0).extraction.total.item()

    def studies(scale: int) -> Counts:
        dirty = np.arange(int(np.ceil(blanks * positives / samples)) * scale + 1)
        return Counts.of(samples * scale, positives * scale, blanks * scale, dirty, 0, 0)

    figure = Figure((10, 4.8), layout="constrained")
    figure.suptitle(
        f"{100 * design.level:g}% confidence limits when some blanks are positive, "
        f"and so are {positives / samples:.0%} of samples"
    )
    for axes, measure in zip(figure.subplots(1, 2), MEASURES, strict=True):
        for scale, dashes in ((1, "-"), (2, "--")):
            counts = studies(scale)
            label = f"{samples * scale} samples"
            limits = np.transpose(interval(counts, measure, design.level))
            lines = axes.plot(counts.extraction.rate, limits, dashes, color=_COLOURS[measure])
            lines[0].set_label(label)
        estimate = fit_rates(counts).authenticity(measure)
        axes.plot(counts.extraction.rate, estimate, color="black", linewidth=0.8, label="Estimate")
        _finish(axes, "Share of extraction blanks that are positive", _NAMES[measure])
    return figure


def _probability(design: Design, largest: int) -> Figure:
    sizes = np.unique(np.linspace(1, _with_margin(largest), _MAX_POINTS).round().astype(int))
    chances: dict[Measure, Floats] = {
        measure: np.array([chance_of_limit(design, measure, int(size)) for size in sizes])
        for measure in MEASURES
    }
    title = f"Chance of a lower limit of {design.lower_limit:g} or more, at the expected rates"
    return _curves(sizes, chances, design.probability, title, _size_label(design), "Probability")


def _lower_limits(design: Design, counts: Counts, x: Integers, x_label: str, title: str) -> Figure:
    limits = {measure: interval(counts, measure, design.level)[0] for measure in MEASURES}
    y_label = f"Lower {100 * design.level:g}% confidence limit"
    return _curves(x, limits, design.lower_limit, title, x_label, y_label)


def _curves(
    x: Integers,
    curves: dict[Measure, Floats],
    wanted: float,
    title: str,
    x_label: str,
    y_label: str,
) -> Figure:
    figure = Figure((7, 4.8), layout="constrained")
    figure.suptitle(title)
    axes = figure.subplots()
    marks = "." if len(x) <= _MAX_POINTS else ""
    for measure, y in curves.items():
        axes.plot(x, y, marks + _DASHES[measure], color=_COLOURS[measure], label=_NAMES[measure])
    axes.axhline(wanted, color="grey", linestyle=":", label=f"Wanted: {wanted:g}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    _finish(axes, x_label, y_label)
    return figure


def _finish(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xlabel=x_label, ylabel=y_label, ylim=(-0.02, 1.02))
    axes.grid()
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3, handlelength=2)


def _size_label(design: Design) -> str:
    return f"Samples (extraction blanks per sample: {design.blanks_per_sample:g})"


def _with_margin(samples: int) -> int:
    return min(max(10, samples * 5 // 4), MAX_SAMPLES)
