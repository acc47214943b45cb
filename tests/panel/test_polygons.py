import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path

from pipeline.errors import StorageError
from pipeline.files import seal
from pipeline.panel.polygons import OUTLINES_FILE, outline_regions, read_outlines, write_outlines
from pipeline.panel.record import BuildRecord


def cloud(latitude, longitude, people=60, spread=1.5):
    places = np.random.default_rng(people).normal((latitude, longitude), spread, (people, 2))
    return np.column_stack([places[:, 0].clip(-90, 90), (places[:, 1] + 180) % 360 - 180])


def record_of(places, centre=(1.0, 2.0), gets=None, removed=()):
    """`places` by region; `gets[a, b]` is the share of b that members of a are estimated at."""
    rows = [(name, *place) for name, own in places.items() for place in own]
    samples = pd.DataFrame(rows, columns=["region", "latitude", "longitude"])
    samples = samples.assign(sample_id=samples.index.map("S{}".format), status="kept", reasons="")
    samples = samples.assign(explanation="", population="", continent="C", source=1, call_rate=1)
    samples.loc[list(removed), "status"] = "removed"
    regions = pd.DataFrame({"region": list(places), "latitude": centre[0], "longitude": centre[1]})
    regions = regions.assign(continent="C", description="", candidates=0, references=0)
    shares = pd.DataFrame(
        {"stage": "after", "sample_id": row.sample_id, "region": own}
        | {"estimated_region": other, "share": share}
        for (own, other), share in (gets or {}).items()
        for row in samples[samples["region"] == own].itertuples()
    )
    return BuildRecord(pd.DataFrame(), samples, regions, leave_one_out=shares)


def tiers_of(record, region="A"):
    return [f for f in outline_regions(record) if f["properties"]["region"] == region]


def rings(feature):
    return [np.array(ring) for polygon in feature["geometry"]["coordinates"] for ring in polygon]


def inside(feature, places):
    points = np.atleast_2d(places)[:, ::-1]
    return sum(Path(ring).contains_points(points) for ring in rings(feature)) % 2 == 1


@pytest.mark.parametrize("centre", [(52, 0), (-17, 180), (65, -179), (0, 0), (84, 30)])
def test_tiers_are_nested_round_the_members_anywhere_on_the_globe(centre):
    places = cloud(*centre)
    tiers = tiers_of(record_of({"A": places}))
    assert [tier["properties"]["tier"] for tier in tiers] == [1, 2, 3]
    probes = cloud(*centre, people=2000, spread=4)
    outer, middle, core = (inside(tier, probes) for tier in tiers)
    assert (outer >= middle).all()
    assert (middle >= core).all()
    assert outer.sum() > middle.sum() > core.sum() > 0
    assert inside(tiers[0], places).mean() > 0.95
    assert not inside(tiers[0], [(centre[0] - 20, centre[1] / 2 + 1), (-60, 90)]).any()


def test_polygons_are_cut_at_the_date_line_and_wound_as_geojson_asks():
    for tier in tiers_of(record_of({"A": cloud(-17, 180)})):
        east, west = sorted(rings(tier), key=lambda ring: -ring[0, 0])
        assert 170 < east[:, 0].min() < east[:, 0].max() == 180
        assert -180 == west[:, 0].min() < west[:, 0].max() < -170
        for x, y in (east.T, west.T):
            assert (x[0], y[0]) == (x[-1], y[-1])
            assert x[:-1] @ y[1:] > x[1:] @ y[:-1]


def test_outer_tiers_follow_estimated_shares_into_a_neighbour():
    places = {"A": cloud(52, -2), "B": cloud(46, 14, 61)}
    gets = {("A", "A"): 1, ("B", "B"): 0.75, ("B", "A"): 0.25}
    assert [inside(t, (46, 14))[0] for t in tiers_of(record_of(places, gets=gets))] == [1, 0, 0]
    assert not inside(tiers_of(record_of(places))[0], (46, 14))[0]


def test_neither_a_lone_member_nor_removed_candidates_are_outlined():
    places = np.vstack([cloud(10, 10, 6, 0.5), [(40, 60)], cloud(-30, 20, 10)])
    outer = tiers_of(record_of({"A": places}, removed=range(7, 17)))[0]
    assert list(inside(outer, [(10, 10), (40, 60), (-30, 20)])) == [True, False, False]


@pytest.mark.parametrize(
    "places",
    [
        cloud(10, 10, 4),
        [(10, 10)] * 30,
        [(np.nan, np.nan)] * 30,
        [(0, n * 60) for n in range(-2, 3)],
    ],
    ids=["few", "one place", "no places", "far apart"],
)
def test_without_enough_places_a_region_is_a_marker_or_nothing(places):
    (marker,) = outline_regions(record_of({"A": places}))
    assert marker["geometry"] == {"type": "Point", "coordinates": [2, 1]}
    assert outline_regions(record_of({"A": places}, centre=(np.nan, np.nan))) == []


def test_outlines_are_read_back_checked_and_optional(tmp_path):
    record = record_of({'"Å"': cloud(10, 10)})
    (tmp_path / "other").touch()
    seal(tmp_path)
    assert read_outlines(tmp_path, record.regions)[0]["geometry"]["type"] == "Point"
    write_outlines(outline_regions(record), tmp_path)
    seal(tmp_path)
    assert json.loads((tmp_path / OUTLINES_FILE).read_bytes())["type"] == "FeatureCollection"
    assert read_outlines(tmp_path, record.regions) == outline_regions(record)
    (tmp_path / OUTLINES_FILE).unlink()
    with pytest.raises(StorageError, match=OUTLINES_FILE):
        read_outlines(tmp_path, record.regions)
