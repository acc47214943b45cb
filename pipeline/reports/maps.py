"""Regions on a world map, in Miller's projection and centred wherever they are."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from markupsafe import Markup

from pipeline.arrays import Floats
from pipeline.panel.polygons import Feature
from pipeline.reports.axes import at
from pipeline.reports.blocks import asset
from pipeline.reports.labels import Label, place_labels
from pipeline.reports.markup import tag

CREDIT = "Map outlines: Natural Earth."

# Map units in the 360 degrees of longitude. Paths are written in whole units.
_WORLD = 7200
_ASPECT = 2
_LEAST_WIDTH = _WORLD / 4
_MARGIN = 1.35
_TIER_OPACITY = 0.34
_ANTARCTICA = "010"
_DESK_PIXELS, _PHONE_PIXELS = 670, 320


@dataclass(frozen=True)
class Shape:
    """A region, ready to draw, in map units.

    Attributes:
        tiers: SVG path data, outermost first. A marker has none.
        centre: Where its name or marker goes.
        extent: Points that a view of it must include; (points, 2).
    """

    tiers: list[str]
    centre: Floats
    extent: Floats


def project_regions(features: Iterable[Feature]) -> dict[str, Shape]:
    """The shape of each region in a panel's GeoJSON features."""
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


def region_map(
    shapes: Mapping[str, Shape], colours: Mapping[str, str], names: Sequence[str], tier: int = 0
) -> Markup:
    """A map of those named regions that have a shape, or nothing if none has.

    Earlier regions are drawn on top, and are the first to be labelled. Given a `tier`, from 1,
    only that one is drawn.
    """
    shown = {name: shapes[name] for name in names if name in shapes}
    if not shown:
        return Markup()
    left, top, width = _view(np.concatenate([shape.extent for shape in shown.values()]))
    height = width / _ASPECT
    opacity = _TIER_OPACITY * (2 if tier else 1)
    areas = (
        tag(
            "g",
            tag("title", name),
            (tag("path", d=d) for d in (shape.tiers[tier - 1 : tier] if tier else shape.tiers)),
            fill=colours[name],
        )
        for name, shape in reversed(shown.items())
        if shape.tiers
    )
    world = tag(
        "g", _land(), tag("g", areas, fill_opacity=opacity, fill_rule="evenodd"), id="world"
    )
    beyond = (tag("use", href="#world", x=shift) for shift in (-_WORLD, _WORLD))
    labels = [
        Label(name, (shape.centre[0] - left) % _WORLD / width, (shape.centre[1] - top) / height)
        for name, shape in shown.items()
    ]
    pins = (
        tag("circle", tag("title", name), cx=at(x), cy=at(y), r=6, fill=colours[name])
        for name, x, y in reversed(labels)
        if not shown[name].tiers
    )
    return tag(
        "svg",
        tag("svg", beyond, world, viewBox=f"{left:.0f} {top:.0f} {width:.0f} {height:.0f}"),
        tag("g", pins, class_="pins"),
        (
            tag("g", place_labels(labels, pixels, pixels / _ASPECT, gap=9), class_=kind)
            for kind, pixels in (("on-desk", _DESK_PIXELS), ("on-phone", _PHONE_PIXELS))
        ),
        class_="map",
        role="img",
        aria_label=f"Map of {', '.join(shown)}",
    )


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
    return np.stack([longitude, y], axis=1) * _WORLD / (2 * np.pi)


def _path(ring: Floats) -> str:
    steps = np.diff(np.rint(ring).astype(int), axis=0, prepend=0).ravel().tolist()
    start, rest = (" ".join(map(str, part)) for part in (steps[:2], steps[2:]))
    return f"M{start}l{rest}z".replace(" -", "-")


@cache
def _land() -> Markup:
    return tag("path", d="".join(_path(_project(ring)) for ring in _country_rings()), class_="land")


def _country_rings() -> Iterator[Floats]:
    """Decode the TopoJSON, whose arcs are quantised steps that neighbouring countries share."""
    topology = json.loads(asset("countries-110m.json"))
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
