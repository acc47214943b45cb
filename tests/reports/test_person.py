from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.panel.panel import open_panel
from pipeline.reports.person import Atlas, Person, person_page
from tests.reports.reading import chart_rows, of_class, parse, read, text


@pytest.fixture(scope="module")
def estimated(folder):
    samples = api.read_results(folder).samples
    return samples[samples["status"] == "estimated"]


def test_each_estimated_sample_has_its_own_small_page_which_names_nobody_else(folder, estimated):
    results = api.read_results(folder)
    assert {folder / page for page in estimated["page"]} == set((folder / "reports").iterdir())
    assert estimated["page"].str.lower().is_unique
    assert "report" in results.provenance["stage_seconds"]
    names = {*results.samples["sample_id"], *results.plates["plate"], "night"} - {"ab", "AB"}
    for sample in estimated.itertuples():
        page = read(folder / sample.page)
        assert text(page.find(".//h1")) == sample.sample_id
        assert {name for name in names if name in text(page)} <= {sample.sample_id}
        assert (folder / sample.page).stat().st_size < 300_000


def test_a_page_is_the_same_on_another_plate_in_another_batch(folder, lab):
    lab.submit("other", lab.plate("ELSEWHERE", lab.people([30, 7], ["NEW", "ORDINARY"])))
    page = "reports/ORDINARY.html"
    assert (lab.workspace / "batches/other" / page).read_bytes() == (folder / page).read_bytes()


def test_only_ancient_samples_carry_their_study_and_its_verdict(folder, estimated):
    (study,) = api.read_results(folder).authenticity.to_dict("records")
    assert set(estimated["role"]) == {"customer", "ancient"}
    for sample in estimated.itertuples():
        words = text(read(folder / sample.page))
        for part in ("study", "verdict", "explanation"):
            assert (study[part] in words) == (sample.role == "ancient")


@pytest.fixture(scope="module")
def atlas(simulated_lab):
    """North and South are close; East is its own continent; nothing has a place."""
    panel = open_panel(simulated_lab.panel)
    regions = {"region": ["North", "South", "West", "East"], "continent": [*"CCC", "East"]}
    made = Atlas.of(replace(panel, regions=pd.DataFrame(regions).assign(description="")), [])
    fst = np.full((4, 4), 0.05)
    fst[0, 1] = fst[1, 0] = 0.006
    return replace(made, fst=fst)


def page_of(atlas, shares, margin=0.05, snps=10_000):
    def ranged(values):
        return (np.array(values) + np.array([[0], [-margin], [margin]])).clip(0, 1)

    person = Person("X", snps, ranged(shares), ranged([sum(shares[:3]), shares[3]]))
    return parse(person_page(person, atlas)).find(".//main")


def test_regions_are_grouped_by_continent_largest_first(atlas):
    page = page_of(atlas, [0.2, 0, 0.35, 0.45], margin=0.12)
    assert list(chart_rows(page).items()) == [
        ("C", ("55%", "43% to 67%")),
        ("West", ("35%", "23% to 47%")),
        ("North", ("20%", "8% to 32%")),
        ("East", ("45%", "33% to 57%")),
    ]
    assert "South (could be up to 12%)" in text(page)
    assert not of_class(page, "map")


def test_close_regions_are_named_once_and_only_where_it_matters(atlas):
    sentence = "is hard to tell apart from"
    assert f"North {sentence} South" in text(page_of(atlas, [1, 0, 0, 0]))
    assert text(page_of(atlas, [0.5, 0.5, 0, 0])).count(sentence) == 1
    assert sentence not in text(page_of(atlas, [0, 0, 1, 0]))
    assert sentence not in text(page_of(atlas, [1, 0, 0, 0], snps=100_000))


def test_a_trace_is_called_doubtful_and_no_range_is_invented(atlas):
    assert "The range for East reaches 0%" in text(page_of(atlas, [0, 0, 0.97, 0.03]))
    page = page_of(atlas, [0, 0, 0.97, 0.03], margin=np.nan)
    assert chart_rows(page)["East"] == ("3%", "")
    assert "No ranges were calculated" in text(page)
    assert "ikely range" not in text(page)
