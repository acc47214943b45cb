"""Regional polygons, as in the white paper's Figures 3.6 and 3.7.

A region's surface is a kernel-weighted mean, over the map, of the references' shares of it. Its
tiers are nested contours of that surface.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.arrays import Floats
from pipeline.panel.labels import PLACE, distances_km
from pipeline.panel.panel import verify_panel
from pipeline.panel.record import BuildRecord

OUTLINES_FILE = "regions.geojson"
TIERS = (0.1, 0.4, 0.75)
"""The contours, outermost first, as shares of the surface's peak."""

type Feature = dict[str, Any]
type _Polygons = list[list[list[list[float]]]]

# These shape the drawing alone, and affect no estimate.
_MIN_PLACED = 5  # References with coordinates that a region needs for polygons.
_BANDWIDTH_KM = (150.0, 700.0)  # The limits on the Gaussian kernel's standard deviation.
_NEIGHBOUR_DISTANCES = 1.25  # The bandwidth, in median distances to a near neighbour.
_BANDWIDTH_SAMPLE = 500  # The most references used to choose it.
_MIN_PEAK = 0.01  # A lower surface is not drawn.
_KERNEL_CUTOFF = 3.5  # In bandwidths. The weight there is 0.002.
_CELLS_PER_BANDWIDTH = 3
_KM_PER_DEGREE = 111.2


def outline_regions(record: BuildRecord) -> list[Feature]:
    """Return GeoJSON features: a MultiPolygon per region and tier, or a Point at its centre.

    A region gets polygons if at least five of its references have coordinates, and these are not
    all the same. One with no centre either has no feature. Shares are the leave-one-out estimates,
    or the labels if the panel was not refined.
    """
    placed = record.samples[record.samples["status"] == "kept"].dropna(subset=PLACE)
    places, estimates = placed[PLACE].to_numpy(), record.leave_one_out_shares("after")
    features = []
    for region in record.regions.to_dict("records"):
        own = (placed["region"] == region["region"]).to_numpy()
        tiers = []
        if own.sum() >= _MIN_PLACED and np.ptp(places[own], axis=0).any():
            shares = estimates[region["region"]][placed["sample_id"]] if len(estimates) else own
            tiers = list(_tiers(places, np.asarray(shares, float), places[own]))
        for tier, (level, polygons) in enumerate(tiers, start=1):
            features.append(_feature(region, "MultiPolygon", polygons, tier=tier, share=level))
        if not tiers:
            features += markers(pd.DataFrame([region]))
    return features


def markers(regions: pd.DataFrame) -> list[Feature]:
    """Return a Point for each region whose centre is known."""
    return [
        _feature(region, "Point", [region["longitude"], region["latitude"]])
        for region in regions.dropna(subset=PLACE).to_dict("records")
    ]


def write_outlines(features: list[Feature], folder: Path) -> None:
    """Write the features into a draft panel's `folder`."""
    collection = {"type": "FeatureCollection", "features": features}
    text = json.dumps(collection, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    (folder / OUTLINES_FILE).write_text(text + "\n", encoding="utf-8")


def read_outlines(folder: Path, regions: pd.DataFrame) -> list[Feature]:
    """Read the features of the panel in `folder`. If it has none, return its regions' markers."""
    verify_panel(folder, only=OUTLINES_FILE)
    path = folder / OUTLINES_FILE
    return list(json.loads(path.read_bytes())["features"]) if path.exists() else markers(regions)


def _feature(region: dict[str, Any], kind: str, coordinates: object, **more: object) -> Feature:
    return {
        "type": "Feature",
        "properties": {"region": region["region"], "continent": region["continent"], **more},
        "geometry": {"type": kind, "coordinates": coordinates},
    }


def _bandwidth(places: Floats) -> float:
    """Choose a bandwidth from the median distance to the sqrt(n)-th nearest neighbour."""
    some = places[:: -(-len(places) // _BANDWIDTH_SAMPLE)]
    distances = np.sort(distances_km(some, some), axis=1)
    usual = np.median(distances[:, round(len(some) ** 0.5)])
    return float(np.clip(_NEIGHBOUR_DISTANCES * usual, *_BANDWIDTH_KM))


def _tiers(places: Floats, shares: Floats, members: Floats) -> Iterator[tuple[float, _Polygons]]:
    """Yield each tier's level and polygons. The grid ends at the date line, as RFC 7946 asks."""
    from contourpy import FillType, contour_generator  # Batches only read outlines.

    bandwidth = _bandwidth(members)
    rows = round(180 * _KM_PER_DEGREE * _CELLS_PER_BANDWIDTH / bandwidth)
    latitudes, longitudes = np.linspace(-90, 90, rows + 1), np.linspace(-180, 180, 2 * rows + 1)
    sums = np.array([_kernel_sums(y, longitudes, places, shares, bandwidth) for y in latitudes])
    # A pseudo-count in the denominator makes the surface fade where there are no references.
    surface = sums[:, 0] / (sums[:, 1] + len(members) ** 0.5 / 2)
    contours = contour_generator(longitudes, latitudes, surface, fill_type=FillType.OuterOffset)
    for level in surface.max() * np.array(TIERS) if surface.max() > _MIN_PEAK else ():
        filled: Any = contours.filled(level, 2)
        polygons = [
            [ring.round(3).tolist() for ring in np.split(points, offsets[1:-1])]
            for points, offsets in zip(*filled, strict=True)
        ]
        yield round(float(level), 4), polygons


def _kernel_sums(
    latitude: float, longitudes: Floats, places: Floats, shares: Floats, bandwidth: float
) -> Floats:
    """Return the weighted sum of shares, and the sum of weights, along one parallel."""
    sums, reach = np.zeros((2, len(longitudes))), _KERNEL_CUTOFF * bandwidth / _KM_PER_DEGREE
    near = np.abs(places[:, 0] - latitude) < reach
    if not shares[near].any():
        return sums
    places, shares = places[near], shares[near]
    meridians = np.unique(places[shares > 0, 1].round())
    apart = np.abs((longitudes[:, None] - meridians + 180) % 360 - 180).min(axis=1)
    columns = apart * np.cos(np.radians(min(abs(latitude) + reach, 90))) < reach + 0.5
    cells = np.stack(np.broadcast_arrays(latitude, longitudes[columns]), axis=1)
    weights = np.exp(-0.5 * (distances_km(cells, places) / bandwidth) ** 2)
    # A sum less its norm is 0 for a single term, so no ring is drawn round one person's place.
    sums[:, columns] = weights @ shares - np.sqrt(weights**2 @ shares**2), weights.sum(axis=1)
    return sums
