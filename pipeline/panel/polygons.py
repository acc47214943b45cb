"""Regional polygons, as in the white paper's Figures 3.6 and 3.7.

A region's surface is the mean share of it among the references whose places are near a point.
Its tiers are contours of that surface, so each lies inside the one before.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.arrays import Floats
from pipeline.panel.labels import PLACE, distances_km
from pipeline.panel.panel import require_sound
from pipeline.panel.record import BuildRecord

OUTLINES_FILE = "regions.geojson"
TIERS = (0.1, 0.4, 0.75)
"""The contours, outermost first, as shares of the surface's peak."""

type Feature = dict[str, Any]
type _Polygons = list[list[list[list[float]]]]

_MIN_PLACED = 5
_BANDWIDTH_KM = (150.0, 700.0)
_NEIGHBOUR_DISTANCES = 1.25
_BANDWIDTH_SAMPLE = 500
_FAINTEST = 0.01
_REACH = 3.5
_CELLS_PER_BANDWIDTH = 3
_KM_PER_DEGREE = 111.2


def outline_regions(record: BuildRecord) -> list[Feature]:
    """GeoJSON features: a MultiPolygon per region and tier, or a Point at the region's centre.

    A region gets polygons if at least five of its references have places, and these are not all
    the same. One with no centre either has no feature. Shares are the leave-one-out estimates, or
    the labels if the panel was not refined.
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
    """A Point for each region whose centre is known."""
    return [
        _feature(region, "Point", [region["longitude"], region["latitude"]])
        for region in regions.dropna(subset=PLACE).to_dict("records")
    ]


def write_outlines(features: list[Feature], folder: Path) -> None:
    collection = {"type": "FeatureCollection", "features": features}
    text = json.dumps(collection, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    (folder / OUTLINES_FILE).write_text(text + "\n", encoding="utf-8")


def read_outlines(folder: Path, regions: pd.DataFrame) -> list[Feature]:
    """Those of the sealed panel in `folder`; for one written without any, its regions' markers."""
    require_sound(folder, only=OUTLINES_FILE)
    path = folder / OUTLINES_FILE
    return list(json.loads(path.read_bytes())["features"]) if path.exists() else markers(regions)


def _feature(region: dict[str, Any], kind: str, coordinates: object, **more: object) -> Feature:
    return {
        "type": "Feature",
        "properties": {"region": region["region"], "continent": region["continent"], **more},
        "geometry": {"type": kind, "coordinates": coordinates},
    }


def _bandwidth(places: Floats) -> float:
    """The usual distance to a near neighbour, which distant clusters and strays do not inflate."""
    some = places[:: -(-len(places) // _BANDWIDTH_SAMPLE)]
    distances = np.sort(distances_km(some, some), axis=1)
    usual = np.median(distances[:, round(len(some) ** 0.5)])
    return float(np.clip(_NEIGHBOUR_DISTANCES * usual, *_BANDWIDTH_KM))


def _tiers(places: Floats, shares: Floats, members: Floats) -> Iterator[tuple[float, _Polygons]]:
    """Each tier's level and polygons. The grid ends at the date line, as RFC 7946 asks."""
    from contourpy import FillType, contour_generator  # Batches only read outlines.

    bandwidth = _bandwidth(members)
    rows = round(180 * _KM_PER_DEGREE * _CELLS_PER_BANDWIDTH / bandwidth)
    latitudes, longitudes = np.linspace(-90, 90, rows + 1), np.linspace(-180, 180, 2 * rows + 1)
    sums = np.array([_sums(y, longitudes, places, shares, bandwidth) for y in latitudes])
    # Every point also has some neighbours with no share, so the surface fades where people end.
    surface = sums[:, 0] / (sums[:, 1] + len(members) ** 0.5 / 2)
    contours = contour_generator(longitudes, latitudes, surface, fill_type=FillType.OuterOffset)
    for level in surface.max() * np.array(TIERS) if surface.max() > _FAINTEST else ():
        filled: Any = contours.filled(level, 2)
        polygons = [
            [ring.round(3).tolist() for ring in np.split(points, offsets[1:-1])]
            for points, offsets in zip(*filled, strict=True)
        ]
        yield round(float(level), 4), polygons


def _sums(
    latitude: float, longitudes: Floats, places: Floats, shares: Floats, bandwidth: float
) -> Floats:
    """Along one parallel: the weighted sum of shares, and the sum of weights; (2, longitudes)."""
    sums, reach = np.zeros((2, len(longitudes))), _REACH * bandwidth / _KM_PER_DEGREE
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
