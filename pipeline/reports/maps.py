"""Regions on a world map, in Miller's projection and centred wherever they are."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from markupsafe import Markup

from pipeline.arrays import Floats
from pipeline.panel.polygons import TIERS, Feature
from pipeline.reports.axes import at
from pipeline.reports.blocks import asset, small_print
from pipeline.reports.labels import Label, place_labels
from pipeline.reports.markup import Content, join, tag

# Map units in the 360 degrees of longitude. Paths are written in whole units.
_WORLD = 7200
_ASPECT = 2
_LEAST_WIDTH = _WORLD / 4
_MARGIN = 1.25
_TIER_OPACITY = 0.36
_CORE_TO_RADIUS = 0.6
_ANTARCTICA = "010"
_DESK_PIXELS, _PHONE_PIXELS = 670, 320


@dataclass(frozen=True)
class Shape:
    """A region, ready to draw, in map units.

    Attributes:
        tiers: SVG path data, outermost first. A marker has none.
        centre: Where its name or marker goes.
        radius: How far from there its name keeps.
        extent: Points that a view of it must include; (points, 2).
    """

    tiers: list[str]
    centre: Floats
    radius: float
    extent: Floats


def project_regions(features: Iterable[Feature]) -> dict[str, Shape]:
    """The shape of each region in a panel's GeoJSON features."""
    shapes: dict[str, Shape] = {}
    for feature in features:
        name, geometry = feature["properties"]["region"], feature["geometry"]
        if geometry["type"] == "Point":
            point = _project(np.array([geometry["coordinates"]], float))
            shapes[name] = Shape([], point[0], 0, point)
            continue
        rings = [_project(np.array(ring)) for part in geometry["coordinates"] for ring in part]
        outer = shapes.get(name)
        tiers = [*(outer.tiers if outer else ()), "".join(map(_path, rings))]
        extent = outer.extent if outer else np.concatenate(rings)
        core = max(rings, key=len)
        radius = float(np.ptp(core, axis=0).min()) * _CORE_TO_RADIUS
        shapes[name] = Shape(tiers, core.mean(axis=0), radius, extent)
    return shapes


def region_map(
    shapes: Mapping[str, Shape],
    colours: Mapping[str, str],
    shares: Mapping[str, float] = {},
    tier: int = 0,
) -> Markup:
    """A map with its key, or nothing if no region to be shown has a shape.

    Args:
        shares: If given, only these regions are shown, and small shares are drawn faintly. Earlier
            regions lie on top, and are the first to be labelled.
        tier: If given, from 1, only this tier is drawn.
    """
    shown = {name: shapes[name] for name in shares or colours if name in shapes}
    if not shown:
        return Markup()
    weights = {name: min(0.5 + 2.5 * shares.get(name, 1), 1) for name in shown}
    left, top, width = _view(np.concatenate([shape.extent for shape in shown.values()]))
    height = width / _ASPECT
    areas = (
        _area(name, shape.tiers, colours[name], weights[name], tier)
        for name, shape in reversed(shown.items())
    )
    world = tag("g", _land(), areas, id="world", fill_rule="evenodd")
    beyond = (tag("use", href="#world", x=shift) for shift in (-_WORLD, _WORLD))
    labels = []
    for name, shape in shown.items():
        x, y = shape.centre - (left, top)
        labels.append(Label(name, x % _WORLD / width, y / height, shape.radius / width))
    pins = (
        tag(
            "circle",
            tag("title", n),
            cx=at(x),
            cy=at(y),
            r=f"{7 * weights[n]:.1f}",
            fill=colours[n],
        )
        for n, x, y, _ in reversed(labels)
        if not shown[n].tiers
    )
    drawing = tag(
        "svg",
        tag("svg", beyond, world, viewBox=f"{left:.0f} {top:.0f} {width:.0f} {height:.0f}"),
        tag("g", pins, class_="pins"),
        (
            tag("g", place_labels(labels, pixels, pixels / _ASPECT, gap=10), class_=kind)
            for kind, pixels in (("on-desk", _DESK_PIXELS), ("on-phone", _PHONE_PIXELS))
        ),
        class_="map",
        role="img",
        aria_label=f"Map of {', '.join(shown)}",
    )
    return join(drawing, small_print(_key(list(shown.values()), tier)))


def _area(name: str, tiers: Sequence[str], colour: str, weight: float, only: int) -> Content:
    paths = [tag("path", d=path) for path in (tiers[only - 1 : only] if only else tiers)]
    opacity = _TIER_OPACITY * weight * (2 if only else 1)
    return paths and tag("g", tag("title", name), paths, fill=colour, fill_opacity=f"{opacity:.2f}")


def _key(shapes: Sequence[Shape], tier: int) -> Iterator[str]:
    if any(shape.tiers for shape in shapes):
        nested = "Shading is darkest where the reference people are most like the region. "
        yield f"Each region is drawn at tier {tier} of {len(TIERS)}. " if tier else nested
    if not all(shape.tiers for shape in shapes):
        yield "A dot is where the panel places a reference group, which may not be its homeland. "
    yield "Map outlines: Natural Earth."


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
