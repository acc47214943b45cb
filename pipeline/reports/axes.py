"""Scales. Marks are placed in percentages: a chart fits any width, and its text keeps its size."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pipeline.reports.markup import Format, formatted

_MOST_INTERVALS = 5


@dataclass(frozen=True)
class Axis:
    title: str
    low: float = 0
    high: float = 1
    style: Format = ".0%"

    @classmethod
    def around(
        cls, title: str, values: ArrayLike, style: Format = "g", margin: float = 0.06
    ) -> "Axis":
        """The axis that holds all the finite values."""
        numbers = np.asarray(values, float)
        known = numbers[np.isfinite(numbers)]
        low, high = (float(known.min()), float(known.max())) if known.size else (0, 1)
        if low == high:
            high = low + (abs(low) / 10 or 1)
        return cls(title, low - margin * (high - low), high + margin * (high - low), style)

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return min(max((value - self.low) / (self.high - self.low), 0), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Round values, as their shares and labels."""
        least = (self.high - self.low) / _MOST_INTERVALS
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= least * (1 - 1e-9))
        numbers = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [(self.share(n * step), formatted(n * step, self.style)) for n in numbers]


def at(share: float) -> str:
    """A position or length in SVG or CSS."""
    return f"{round(100 * share, 2):g}%"


def short_count(value: float) -> str:
    """For ticks, which have little room at the edge of a phone.

    >>> short_count(500), short_count(2500), short_count(1_000_000)
    ('500', '2.5k', '1M')
    """
    unit, size = next((unit for unit in (("M", 1e6), ("k", 1e3)) if value >= unit[1]), ("", 1))
    return f"{value / size:g}{unit}"


def short_percent(value: float) -> str:
    """For ticks, whose decimals depend on the range."""
    return f"{100 * value:g}%"
