import re

import numpy as np
import pandas as pd
import pytest

from cli.text.person import describe_person
from pipeline import api
from pipeline.reports.chromosomes import Painting, Segment, paintings
from pipeline.reports.person import Person, person_page
from pipeline.workspace.lookup import sample_result
from tests.reports.reading import checked, read, rows, text

pytestmark = pytest.mark.slow

SEGMENTS = [
    Segment(1, "1", 1001, 1500, "North", 0.95, "C", 1),
    Segment(1, "1", 1501, 2000, "North", 0.89, "C", 1),
    Segment(2, "1", 1001, 2000, "East", 1, "East", 1),
    Segment(1, "2", 1, 100, "West", 0.3, "C", 0.6),
    Segment(1, "2", 101, 250, "South", 0.95, "C", 1),  # The range for South reaches 0%.
    Segment(2, "2", 1, 250, "East", 0.8, "East", 0.8),
]
SIDES = [{"North": 0.5, "South": 0.334, "East": 0.166}, {"West": 0.004, "East": 0.996}]


def page_of(atlas, certainty=0.97):
    regions = np.array([[0.25, 0.17, 0, 0.58], [0.2, 0, 0, 0.5], [0.3, 0.3, 0.1, 0.6]])
    continents = np.array([[0.42, 0.58], [0.4, 0.5], [0.5, 0.6]])
    painting = Painting(SEGMENTS, SIDES, certainty)
    return checked(person_page(Person("X", 10_000, regions, continents, painting=painting), atlas))


def test_a_region_is_painted_only_where_it_is_sure(atlas):
    first, second = page_of(atlas).findall(".//section[@id='chromosomes']//svg")

    def bars(svg):
        """Each label's left, top, right and height."""
        return {text(p): [int(n) for n in re.findall(r"\d+", p.get("d"))[:4]] for p in svg}

    assert bars(first) == {
        "North": [0, 0, 500, 10],
        "C, region not sure": [500, 3, 1000, 4],
        "East": [0, 12, 1000, 10],
    }
    assert bars(second) == {
        "Not sure": [0, 3, 100, 4],
        "C, region not sure": [100, 3, 250, 4],
        "Probably East": [0, 15, 250, 4],
    }
    assert second.get("style") == "width:25.0%"


def test_each_side_adds_up_and_names_only_sure_regions(atlas):
    assert rows(page_of(atlas).find(".//section[@id='sides']")) == {
        "C": ["83%", "0%"],
        "of which North": ["50%", "0%"],
        "East": ["17%", "100%"],
    }


@pytest.mark.parametrize(
    ("certainty", "words"),
    [(1, "about 99 times in 100"), (0.6, "This split is not sure"), (np.nan, "sides look alike")],
)
def test_the_page_says_how_sure_the_split_is(atlas, certainty, words):
    assert words in text(page_of(atlas, certainty))


def test_two_assays_of_one_id_keep_their_own_paintings():
    who = pd.DataFrame({"sample_id": "A", "plate": ["P1", "P2"], "side_certainty": [0.6, 0.9]})
    segments = pd.concat([who, pd.DataFrame(SEGMENTS[:2])], axis=1)
    parents = who.assign(side=[1, 2], region=["North", "South"], estimate=1.0)
    assert paintings(segments, parents, who) == {
        ("A", "P1"): Painting(SEGMENTS[:1], [{"North": 1}, {}], 0.6),
        ("A", "P2"): Painting(SEGMENTS[1:2], [{}, {"South": 1}], 0.9),
    }


def test_the_page_and_show_give_the_sides_of_parents_tsv(night, folder):
    results = api.read_results(folder)
    continent = results.ancestry["region_continent"].to_series()
    for sample in results.samples.query("page != ''").itertuples():
        page = read(folder / sample.page)
        own = results.parents[results.parents["sample_id"] == sample.sample_id]
        exact = own.groupby([own["region"].map(continent), "side"])["estimate"].sum().unstack()
        shown = rows(page.find(".//section[@id='sides']"))
        printed = describe_person(sample_result(night.workspace, sample.sample_id))
        lines = [line.split() for line in printed]
        for name, shares in exact[exact.max(axis=1) >= 0.01].iterrows():
            assert [int(cell[:-1]) for cell in shown[name]] == pytest.approx([*100 * shares], abs=1)
            assert [*name.split(), *shown[name]] in lines
        drawn = [text(label) for label in page.findall(".//section[@id='chromosomes']//div/b")]
        segments = results.segments[results.segments["sample_id"] == sample.sample_id]
        assert drawn == list(segments["chromosome"].unique())
