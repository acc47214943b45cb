"""Regions on a world map, in Miller's projection and centred wherever they are.

Every personal page has a map. Matplotlib would spend 25 ms or more on each, which is 2.4 s a plate;
here the outlines become SVG paths once, and a page costs under 1 ms.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from markupsafe import Markup

from pipeline.arrays import Floats
from pipeline.panel.polygons import Feature

# Map units in the 360 degrees of longitude. Paths are written in whole units.
_WORLD = 7200
# The drawing's size in pixels on a phone, and the side of the square that holds a region's number.
_WIDTH, _HEIGHT, _CELL = 360, 200, 20
_ASPECT = _WIDTH / _HEIGHT
# A view spans at least 90 degrees, and this much more than its regions, so that they have context.
_LEAST_WIDTH = _WORLD / 4
_MARGIN = 1.3
# The radius, in pixels, of the dot for a share of 100%, and of the smallest dot that can be seen.
_FULL_RADIUS, _LEAST_RADIUS = 13, 2
_ANTARCTICA = "010"


@dataclass(frozen=True)
class Shape:
    """A region's place, in map units.

    Attributes:
        tiers: SVG path data for its contours, outermost first. A point has none.
        centre: Where its dot goes.
        extent: Points that a view of it must include; (points, 2).
    """

    tiers: list[str]
    centre: Floats
    extent: Floats


@dataclass(frozen=True)
class Marker:
    """A region on one map: its contours, and where its dot and its number go, in pixels."""

    region: str
    tiers: list[str]
    dot: list[float]
    radius: float
    label: list[float]


@dataclass(frozen=True)
class RegionMap:
    """What the `region_map` macro draws. `view` is the left, top and width, in map units."""

    land: Markup
    view: tuple[float, float, float]
    markers: list[Marker]
    world: int = _WORLD
    size: tuple[int, int] = _WIDTH, _HEIGHT


def project_regions(features: Iterable[Feature]) -> dict[str, Shape]:
    """Return the shape of each region in a panel's GeoJSON features."""
    shapes: dict[str, Shape] = {}
    for feature in features:
        name, geometry = feature["properties"]["region"], feature["geometry"]
        if geometry["type"] == "Point":
            point = _project(np.array([geometry["coordinates"]], float))
            shapes[name] = Shape([], point[0], point)
            continue
        rings = [_project(np.array(ring)) for part in geometry["coordinates"] for ring in part]
        outer = shapes.get(name)
        tiers = [*(outer.tiers if outer else ()), "".join(map(_path, rings))]
        extent = outer.extent if outer else np.concatenate(rings)
        shapes[name] = Shape(tiers, max(rings, key=len).mean(axis=0), extent)
    return shapes


def region_map(shapes: Mapping[str, Shape], shares: Mapping[str, float]) -> RegionMap | None:
    """Lay out a map of the regions in `shares`, or return None if none has a place.

    A dot's area is in proportion to its share. Each region's number takes the nearest free cell of
    a grid, the largest share first, so that no number hides a dot or another number.
    """
    shown = sorted(filter(shapes.__contains__, shares), key=lambda region: -shares[region])
    if not shown:
        return None
    left, top, width = _view(np.concatenate([shapes[region].extent for region in shown]))
    dots = np.array([shapes[region].centre for region in shown]) - (left, top)
    dots[:, 0] %= _WORLD
    dots *= _WIDTH / width
    radii = np.maximum(_FULL_RADIUS * np.sqrt([shares[region] for region in shown]), _LEAST_RADIUS)
    cells = np.mgrid[_CELL / 2 : _WIDTH : _CELL, _CELL / 2 : _HEIGHT : _CELL].reshape(2, -1).T
    distances = np.linalg.norm(dots[:, None] - cells, axis=2)
    occupants = (distances < radii[:, None] + _CELL / 2).sum(axis=0)
    markers = []
    for region, dot, radius, distance in zip(shown, dots, radii, distances, strict=True):
        cell = np.lexsort((distance, occupants))[0]
        occupants[cell] += 1
        place = dot.round(1).tolist(), round(radius, 1), cells[cell].tolist()
        markers.append(Marker(region, shapes[region].tiers, *place))
    return RegionMap(_land(), (left, top, width), markers)


def _view(points: Floats) -> tuple[float, float, float]:
    """The left, top and width of a view that holds the points, across the date line if shorter."""
    xs = np.sort(points[:, 0])
    gaps = np.diff(xs, prepend=xs[-1] - _WORLD)
    # The familiar map is kept unless turning the globe saves much.
    gaps[0] *= 1.5
    first = gaps.argmax()
    span = (xs[first - 1] - xs[first]) % _WORLD if first else xs[-1] - xs[0]
    north, south = points[:, 1].min(), points[:, 1].max()
    width = float(np.clip(_MARGIN * max(span, _ASPECT * (south - north)), _LEAST_WIDTH, _WORLD))
    middle = (xs[first] + span / 2 + _WORLD / 2) % _WORLD - _WORLD / 2
    return float(middle - width / 2), float(north + south - width / _ASPECT) / 2, width


def _project(degrees: Floats) -> Floats:
    """(longitude, latitude) rows as map units, with y running south."""
    longitude, latitude = np.radians(degrees).T
    y = -1.25 * np.log(np.tan(np.pi / 4 + 0.4 * latitude))
    return np.asarray(np.stack([longitude, y], axis=1) * _WORLD / (2 * np.pi))


def _path(ring: Floats) -> str:
    steps = np.diff(np.rint(ring).astype(int), axis=0, prepend=0).ravel().tolist()
    start, rest = (" ".join(map(str, part)) for part in (steps[:2], steps[2:]))
    return f"M{start}l{rest}z".replace(" -", "-")


@cache
def _land() -> Markup:
    return Markup("".join(_path(_project(ring)) for ring in _country_rings()))


def _country_rings() -> Iterator[Floats]:
    """Decode the TopoJSON, whose arcs are quantised steps that neighbouring countries share."""
    topology = json.loads((files("pipeline.reports") / "countries-110m.json").read_bytes())
    scale, origin = topology["transform"]["scale"], topology["transform"]["translate"]
    arcs = [np.cumsum(arc, axis=0) * scale + origin for arc in topology["arcs"]]
    for country in topology["objects"]["countries"]["geometries"]:
        polygons = country["arcs"] if country["type"] == "MultiPolygon" else [country["arcs"]]
        for polygon in polygons if country.get("id") != _ANTARCTICA else ():
            for numbers in polygon:
                ring = np.concatenate([arcs[n] if n >= 0 else arcs[~n][::-1] for n in numbers])
                # Russia and Fiji jump from one side of the date line to the other.
                ring[:, 0] = np.unwrap(ring[:, 0], period=360)
                yield ring
