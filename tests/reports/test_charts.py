from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.reports import blocks
from pipeline.reports.axes import Axis
from pipeline.reports.bars import Bar, Box, bars, box_plots, ribbon
from pipeline.reports.colours import HUES, palette
from pipeline.reports.grids import confusion_grid
from pipeline.reports.labels import Label, place_labels
from pipeline.reports.maps import project_regions, region_map
from pipeline.reports.plots import Points, scatter, stacked_bars
from tests.reports.reading import AWKWARD, chart_rows, of_class, parse, text

# Linear RGB as seen with each dichromacy (Machado, Oliveira and Fernandes 2009).
SIGHTS = {
    "typical": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def cielab(colour, sight):
    linear = (np.array(list(bytes.fromhex(colour[1:]))) / 255) ** 2.2
    to_xyz = np.array([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]])
    x, y, z = np.cbrt(to_xyz @ (np.array(SIGHTS[sight]) @ linear).clip(0, 1))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def least_difference(pairs, sight):
    return min(np.linalg.norm(cielab(a, sight) - cielab(b, sight)) for a, b in pairs)


@pytest.mark.parametrize("sight", SIGHTS)
def test_continents_and_neighbouring_shades_differ_for_colour_blind_readers(sight):
    assert least_difference(combinations(HUES, 2), sight) > 12
    for size in (2, 5, 9):
        colours = palette(map(str, range(10, 10 + 8 * size)), np.repeat(list("ABCDEFGH"), size))
        for members in colours.members.values():
            shades = [colours.regions[name] for name in members]
            assert least_difference(pairwise(shades), sight) > 8


@pytest.mark.parametrize("continents", [1, 6, 26])
def test_26_regions_have_their_own_colours_in_any_order(continents):
    regions, homes = [f"R{n}" for n in range(26)], [f"C{n % continents}" for n in range(26)]
    colours = palette(regions, homes)
    assert len(set(colours.regions.values())) == 26
    assert palette(regions[::-1], homes[::-1]) == colours


@given(st.lists(st.integers(-(10**6), 10**6)), st.sampled_from([1e-9, 1e-3, 1, 1e3]))
def test_an_axis_holds_its_values_and_has_a_few_ticks(numbers, scale):
    values = [scale * number for number in numbers]
    axis = Axis.around("x", [*values, np.nan])
    assert all(axis.low < value < axis.high for value in values)
    assert 2 <= len(axis.ticks) <= 6


def test_marks_lie_where_their_figures_say():
    chart = parse(bars([Bar("a", 0.3, low=0.1, high=0.45), Bar("b", np.nan)], Axis("x", 0, 0.5)))
    assert chart_rows(chart) == {"a": ("30%", "10% to 45%"), "b": ("\N{EN DASH}", "")}
    assert [bar.get("width") for bar in chart.iter("rect")] == ["60%"]
    assert [of_class(chart, "bracket")[0][0].get(end) for end in ("x1", "x2")] == ["20%", "90%"]

    chart = parse(box_plots([Box("a", np.linspace(0, 1, 101) ** 2), Box("b", [])], Axis("x")))
    assert chart_rows(chart)["a"] == ("34%", "6% to 56%")
    assert of_class(chart, "median")[0].get("x1") == "25%"
    assert len(list(chart.iter("circle"))) == 8  # Ten are outside, and three coincide.

    series = [Points("a", [0.2, np.nan], [0.9, 0]), Points("b", [0.5], [0.25], shape="ring")]
    chart = parse(scatter(series, Axis("x"), Axis("y"), "about"))
    assert of_class(chart, "dots")[0][0].get("d") == "M100 50h0"
    assert of_class(chart, "marks")[0][0].attrib == {"x": "50%", "y": "75%"}

    chart = parse(stacked_bars(np.array([[0.2, 0.8], [0, 1]]), "ab", {"g": 2}, "x", "about"))
    assert [path.get("d") for path in chart.iter("path")] == [
        "M0 400h1V500h-1z",
        "M0 0h1V400h-1zM1 0h1V500h-1z",
    ]


def test_labels_at_one_point_take_different_sides_until_there_is_no_room():
    placed = parse(place_labels([Label(f"Name {n}", 0.5, 0.5) for n in range(12)], 300, 200))
    sides = [(label.get("dx"), label.get("dy")) for label in placed.iter("text")]
    assert 3 <= len(set(sides)) == len(sides) < 12


def point(name, longitude, latitude):
    geometry = {"type": "Point", "coordinates": [longitude, latitude]}
    return {"properties": {"region": name}, "geometry": geometry}


@pytest.mark.parametrize("longitudes", [(-10, 30), (170, -170), (179, -140), (-120, 0, 140)])
def test_a_map_takes_the_short_way_round(longitudes):
    shapes = project_regions(point(str(x), x, -15) for x in longitudes)
    drawn = parse(region_map(shapes, dict.fromkeys(shapes, "#000")))
    pins = {text(pin): float(pin.get("cx")[:-1]) for pin in drawn.iter("circle")}
    assert sorted(pins, key=pins.get) == list(shapes)
    assert all(5 < across < 95 for across in pins.values())


def test_a_long_table_says_what_it_leaves_out():
    table = parse(blocks.table(pd.DataFrame({"n": [1000, 2, 3]}), limit=2, source="all.tsv"))
    assert [cell.text for cell in table.iter("td")] == ["1,000", "2"]
    assert "2 of 3 rows; all.tsv" in text(table)


def test_text_stays_text_in_every_block():
    def page(name):
        axis, colours = Axis(name), {name: "#000000"}
        ring = Points(name, [0.5], [0.5], shape="ring", titles=[name])
        content = (
            blocks.table(pd.DataFrame({name: [name]}), remarks=[name]),
            blocks.fold(blocks.line(name, name, name), blocks.command([name], name)),
            blocks.figure(name, blocks.legend(colours, name), caption=name),
            bars([Bar(name, 1)], axis, heads=[name]),
            ribbon({name: 1}, colours, "g"),
            confusion_grid(pd.DataFrame({name: [1]}, [name]), name, name, colours),
            scatter([ring], axis, axis, name, names=[(name, 0.01, 0.5)]),
            stacked_bars(np.ones((1, 1)), ["#000"], {name: 1}, name, name),
            region_map(project_regions([point(name, 0, 0)]), colours),
        )
        return parse(
            blocks.page(name, name, blocks.facts({name: name}), blocks.section(name, content))
        )

    plain, awkward = page("X" * len(AWKWARD)), page(AWKWARD)
    assert [(e.tag, e.keys()) for e in awkward.iter()] == [(e.tag, e.keys()) for e in plain.iter()]
    # The command alone spells it differently, in quotes.
    assert text(awkward).count(AWKWARD) == text(plain).count("X" * len(AWKWARD)) - 1
