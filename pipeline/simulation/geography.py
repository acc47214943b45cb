"""The simulated regions: where they lie, how they descend from one another, and their sizes.

Names and places make reports readable, and sizes follow Table 3.1 of the white paper. The
genotypes are invented: they say nothing about the people who live there.
"""

import numpy as np
import pandas as pd

from pipeline.arrays import Integers

ROOT = "root"

BRANCHES = {
    "Africa": (ROOT, 0.015),
    "West Africa": ("Africa", 0.010),
    "Eurasia": (ROOT, 0.130),
    "West Eurasia": ("Eurasia", 0.050),
    "Europe": ("West Eurasia", 0.015),
    "West Asia": ("West Eurasia", 0.008),
    "East Eurasia": ("Eurasia", 0.060),
    "Oceania": ("East Eurasia", 0.050),
}
"""Each ancestral population's parent and its drift from it, parents first.

Fst between two populations is about half the drift on the path between them.
"""

# Ordered so that the first few already hold both distant continents and close neighbours.
_REGIONS = (
    ("Great Britain", "Europe", 53.0, -1.5, "Europe", 0.001, 111),
    ("Nigeria", "Africa", 9.0, 8.0, "West Africa", 0.003, 67),
    ("East Asia", "Asia", 33.0, 114.0, "East Eurasia", 0.060, 394),
    ("Italy and Greece", "Europe", 41.0, 17.0, "Europe", 0.008, 171),
    ("South Asia", "Asia", 21.0, 78.0, "Eurasia", 0.030, 161),
    ("Andes", "America", -12.0, -74.0, "East Eurasia", 0.160, 131),
    ("Finland", "Europe", 63.0, 27.0, "Europe", 0.012, 59),
    ("Cameroon and Congo", "Africa", 1.0, 15.0, "West Africa", 0.008, 115),
    ("Near East", "West Asia", 31.0, 39.0, "West Asia", 0.008, 141),
    ("Eastern Europe", "Europe", 52.0, 25.0, "Europe", 0.004, 432),
    ("Scandinavia", "Europe", 61.0, 13.0, "Europe", 0.002, 232),
    ("Ivory Coast and Ghana", "Africa", 7.5, -3.0, "West Africa", 0.003, 99),
    ("Ireland", "Europe", 53.3, -8.0, "Europe", 0.002, 138),
    ("Iberia", "Europe", 40.0, -4.0, "Europe", 0.004, 81),
    ("Caucasus", "West Asia", 42.0, 44.5, "West Asia", 0.008, 58),
    ("Western Europe", "Europe", 48.5, 5.0, "Europe", 0.001, 166),
    ("Benin and Togo", "Africa", 8.5, 1.8, "West Africa", 0.002, 60),
    ("Central Europe", "Europe", 48.0, 17.0, "Europe", 0.009, 189),
    ("Southern Africa", "Africa", -22.0, 22.0, "Africa", 0.090, 35),
    ("Senegal", "Africa", 14.5, -14.5, "West Africa", 0.008, 28),
    ("North Africa", "Africa", 32.0, 3.0, "West Eurasia", 0.020, 26),
    ("Central Asia", "Asia", 42.0, 67.0, "East Eurasia", 0.010, 26),
    ("Melanesia", "Oceania", -6.5, 146.0, "Oceania", 0.100, 18),
    ("Polynesia", "Oceania", -14.0, -172.0, "Oceania", 0.050, 18),
    ("Southeastern Africa", "Africa", -15.0, 34.0, "Africa", 0.010, 18),
    ("Mali", "Africa", 14.0, -6.0, "West Africa", 0.005, 16),
)
_COLUMNS = ["region", "continent", "latitude", "longitude", "branch", "drift", "weight"]

SMALLEST_REGION = 2


def choose_regions(count: int) -> pd.DataFrame:
    """A row for each of `count` regions. Past 26, regions gain numbered neighbours.

    Columns: region, continent, latitude, longitude, description, branch (a key of `BRANCHES`),
    drift (from that branch) and weight (relative size).
    """
    lap, row = np.divmod(np.arange(count), len(_REGIONS))
    regions = pd.DataFrame([_REGIONS[index] for index in row], columns=_COLUMNS)
    regions["region"] += [f" {number + 1}" if number else "" for number in lap]
    regions["latitude"] += (2 * np.sin(lap) * (lap > 0)).round(2)
    regions["longitude"] += (2 * np.cos(lap) * (lap > 0)).round(2)
    regions["description"] = "Simulated population, placed in " + regions["region"]
    return regions


def apportion(weights: np.typing.ArrayLike, total: int) -> Integers:
    """Whole numbers in proportion to `weights` that add up to `total`, each within 1 of exact."""
    cumulative = np.asarray(weights, float).cumsum()
    ends: Integers = np.rint(total * cumulative / cumulative[-1]).astype(np.int64)
    return np.diff(ends, prepend=0)


def reference_regions(regions: pd.DataFrame, references: int) -> Integers:
    """The region of each of `references` people, in order, with at least two in every region."""
    spare = references - SMALLEST_REGION * len(regions)
    return np.repeat(np.arange(len(regions)), SMALLEST_REGION + apportion(regions["weight"], spare))
