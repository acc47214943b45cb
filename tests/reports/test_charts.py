import re
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, pairwise

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread
from scipy.spatial import KDTree

from pipeline.reports.charts import (
    Axis,
    Series,
    ancestry_bar_plot,
    box_plot,
    save_figure,
    scatter_plot,
)
from pipeline.reports.maps import project_regions, region_map
from pipeline.reports.pages import table
from pipeline.reports.regions import HUES, display_names, palette
from tests.reports.reading import AWKWARD, box_means, parse, rows, text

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


def test_a_given_name_comes_before_that_of_1000_genomes():
    regions = {"region": ["GBR", "FIN", "X1"], "continent": "EUR", "name": ["Kent", "", ""]}
    names = display_names(pd.DataFrame(regions))
    assert names == {"EUR": "Europe", "GBR": "Kent", "FIN": "Finnish", "X1": "X1"}


def scatter(name, points=1):
    series = [
        Series(name, np.linspace(0, 1, points), np.linspace(0, 1, points)),
        Series("", [0.5], [0.25], names=[name]),
        Series("Unmeasured", [np.nan], [1]),
    ]
    return scatter_plot(name, name, series, Axis(name), Axis("y"))


@pytest.mark.parametrize("name", ["$1 or $2", r"$\nothing$", "_hidden", "<b>&amp;", "\u85cf\u65cf"])
def test_names_stay_text_in_every_chart(name):
    shares = pd.DataFrame({name: [1.0]})
    for chart, places in (
        (scatter(name), 3),
        (box_plot(name, name, {name: shares[name]}, ["#000"], name), 2),
        (ancestry_bar_plot(name, name, {name: shares}, {name: "#000"}), 2),
    ):
        (svg,) = parse(chart.svg())
        assert svg.get("aria-label") == f"{name}. {name}"
        assert [each.text for each in svg.iter()].count(name) == places
        assert "Unmeasured" not in text(svg)


def test_threads_draw_the_same_chart_and_leave_the_users_settings_alone():
    alone = scatter("a").svg()
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        before = dict(matplotlib.rcParams.copy())
        with ThreadPoolExecutor(4) as threads:
            assert set(threads.map(lambda name: scatter(name).svg(), "aaaa")) == {alone}
        assert dict(matplotlib.rcParams.copy()) == before


@pytest.mark.parametrize("marker", "o+x")
def test_a_point_of_any_shape_can_be_seen(marker, tmp_path):
    series = [Series("", [0.5], [0.5], "#ff0000", marker)]
    save_figure(scatter_plot("", "", series, Axis("x"), Axis("y")).figure, tmp_path / "plot.png")
    pixels = imread(tmp_path / "plot.png")
    assert (pixels[..., 0] - pixels[..., 1] > 0.5).sum() > 50


def test_a_crowd_of_points_does_not_swell_the_page():
    assert len(scatter("a", 100_000).svg()) < 50_000


def test_a_crowd_loses_only_marks_that_others_cover():
    rng = np.random.default_rng(0)
    below, above = rng.normal(0, 0.01, (2, 2, 2000))
    below[:, 0] = 1
    series = [Series("a", *below), Series("b", *above), Series("c", *above[:, :50], marker="+")]
    lines = scatter_plot("", "", series, Axis("x"), Axis("y")).figure.axes[0].lines
    drawn = np.concatenate([line.get_xydata() for line in lines[:2]])
    assert len(drawn) < 200
    assert KDTree(drawn).query(np.hstack([below, above]).T, p=np.inf)[0].max() < 0.01
    assert len(lines[2].get_xydata()) == 50


def test_a_box_plot_has_the_percentiles_and_the_mean():
    chart = box_plot("t", "", {"a": pd.Series(np.linspace(0, 1, 101) ** 2)}, ["#000"], "x")
    marks = {round(x, 4) for line in chart.figure.axes[0].lines[:-1] for x in line.get_xdata()}
    assert {0.0625, 0.25, 0.5625, 0.9025} <= marks
    assert box_means(parse(chart.svg())) == {"a": "34%"}


def test_the_bar_plot_stacks_each_persons_shares():
    shares = pd.DataFrame({"a": [0.2, 0], "b": [0.8, 1]})
    axes = ancestry_bar_plot("t", "", {"g": shares}, {"a": "#000", "b": "#888"}).figure.axes[0]
    found = [
        [patch.get_path().contains_point(point) for patch in axes.patches]
        for point in ((0.25, 0.19), (0.25, 0.21), (0.75, 0.01))
    ]
    assert found == [[True, False], [False, True], [False, True]]


def test_a_chart_is_saved_for_a_paper_with_real_text(tmp_path):
    figure = scatter("$1 or $2").figure
    for ending in "svg", "pdf":
        save_figure(figure, tmp_path / f"plot.{ending}")
    assert re.search(r"<text[^>]*>\$1 or \$2</text>", (tmp_path / "plot.svg").read_text())
    assert b"/CIDFontType2" in (tmp_path / "plot.pdf").read_bytes()


def points(places):
    return project_regions(
        {"properties": {"region": str(n)}, "geometry": {"type": "Point", "coordinates": place}}
        for n, place in enumerate(places)
    )


@pytest.mark.parametrize("longitudes", [(-10, 30), (170, -170), (179, -140), (-120, 0, 140)])
def test_a_map_takes_the_short_way_round(longitudes):
    shapes = points([x, -15] for x in longitudes)
    across = [marker.dot[0] for marker in region_map(shapes, dict.fromkeys(shapes, 0.1)).markers]
    assert across == sorted(across)
    assert all(18 < x < 342 for x in across)


@given(st.lists(st.tuples(st.integers(-180, 180), st.integers(-55, 70)), min_size=1, max_size=26))
def test_every_region_has_a_number_that_hides_nothing(places):
    shapes = points(places)
    markers = region_map(shapes, {name: 0.5 ** (int(name) + 1) for name in shapes}).markers
    assert [marker.region for marker in markers] == list(shapes)
    assert len({tuple(marker.label) for marker in markers}) == len(markers)
    for marker in markers:
        assert 0 <= marker.dot[0] <= 360
        assert 0 <= marker.dot[1] <= 200
        assert all(np.hypot(*np.subtract(marker.label, m.dot)) > m.radius + 9 for m in markers)


def test_a_dots_area_follows_its_share():
    large, small = region_map(points([(0, 0), (9, 9)]), {"0": 0.96, "1": 0.04}).markers
    assert (large.radius / small.radius) ** 2 == pytest.approx(24, rel=0.02)


def test_a_long_table_says_what_it_leaves_out():
    shown = parse(table(pd.DataFrame({"id": [AWKWARD, "b", "c"], "n": [1000, 2, 3]}), "all.tsv", 2))
    assert rows(shown) == {AWKWARD: ["1,000"], "b": ["2"]}
    assert "2 of 3 rows; all.tsv" in text(shown)
