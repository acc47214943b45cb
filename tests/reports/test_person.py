import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import api
from pipeline.authenticity.verdicts import Verdict
from pipeline.reports.person import Atlas, Person, person_page
from tests.reports.reading import checked, of_class, read, shares, text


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
        for part in study["study"], "Is this ancient DNA authentic?":
            assert (part in words) == (sample.role == "ancient")


def page_of(atlas, estimates, margin=0.05, snps=10_000, continent_margin=None, **more):
    def ranged(values, margin):
        return (np.array(values) + np.array([[0], [-margin], [margin]])).clip(0, 1)

    totals = ranged([sum(estimates[:3]), estimates[3]], continent_margin or margin)
    return checked(person_page(Person("X", snps, ranged(estimates, margin), totals, **more), atlas))


def test_regions_are_grouped_by_continent_largest_first(atlas):
    page = page_of(atlas, [0.2, 0, 0.35, 0.45], margin=0.12)
    assert shares(page) == [
        ("C", 55, "43% to 67%", [("West", 35, "23% to 47%"), ("North", 20, "8% to 32%")]),
        ("East", 45, "33% to 57%", []),
    ]
    assert "South (could be up to 12%)" in text(page)
    assert not of_class(page, "map")
    spoken = [text(row[0]) for row in page.findall(".//tbody/tr")]
    assert spoken == ["Continent: C", "Region in C: West", "Region in C: North", "Region: East"]


@settings(max_examples=60)
@given(st.lists(st.sampled_from([0, 3, 4, 5, 6, 15, 125, 333, 995]), min_size=4, max_size=4))
def test_the_rows_add_up_and_each_is_within_a_point(atlas, weights):
    estimates = np.add(weights, 1e-9) / np.add(weights, 1e-9).sum()
    exact = dict(zip(atlas.continent, estimates, strict=True)) | {"C": estimates[:3].sum()}
    table = shares(page_of(atlas, estimates, margin=0.001))
    assert sum(percent for _, percent, *_ in table) == 100
    listed = []
    for *continent, regions in table:
        assert not regions or sum(percent for _, percent, _ in regions) == continent[1]
        listed += [row for row in (continent, *regions) if row[0]]
    assert {row[0] for row in listed} == {
        c for c, share in exact.items() if round(share, 6) >= 0.005
    }
    for code, percent, likely in listed:
        ends = [int(end) for end in re.findall(r"\d+", likely)]
        assert abs(percent - 100 * exact[code]) <= 1
        assert ends[0] <= percent <= ends[-1]
        assert len(set(ends)) == len(ends)


def test_the_headline_has_only_what_is_sure(atlas):
    page = page_of(atlas, [0, 0, 0.99, 0.01], margin=1, continent_margin=0.02)
    (headline,) = map(text, of_class(page, "lede"))
    assert "C (99%)" in headline
    assert "West" not in headline
    assert "not the region, for what is shown as West" in text(page)
    assert "East is a small share, and may be absent" in text(page)
    assert "firmest match is West (99%)" in text(page_of(atlas, [0, 0, 0.99, 0.01]))
    assert "No part of this estimate is certain" in text(page_of(atlas, [0, 0, 1, 0], margin=1))


@pytest.mark.parametrize("south", [0.25, 0])
def test_all_its_members_and_no_others_sit_under_a_groups_row(atlas, south):
    regions = np.array(
        [[0.6 - south, south, 0.3, 0.1], [0, 0, 0.28, 0.09], [0.62, 0.62, 0.32, 0.11]]
    )
    continents = np.array([[0.9, 0.1], [0.89, 0.09], [0.91, 0.11]])
    page = checked(person_page(Person("X", 10_000, regions, continents), atlas))
    body = of_class(page, "shares")[0].find("tbody")
    assert [(row.get("data-code"), row.get("class")) for row in body[1:]] == [
        ("North or South", "group"),
        ("North", "region member"),
        ("South", "region member"),
        ("West", "region"),
    ]
    assert "could be up to" not in text(page)


def test_names_replace_codes_everywhere(atlas):
    names = {"North": "Finnish", "South": "Tuscan", "West": "British", "East": "Dai", "C": "Europe"}
    words = text(page_of(replace(atlas, names=names), [0.6, 0, 0.37, 0.03]))
    assert all(name in words for name in names.values())
    assert not any(code in words.split() for code in names)


@pytest.mark.parametrize("verdict", Verdict)
def test_every_verdict_is_answered_in_plain_words(atlas, folder, verdict):
    (study,) = api.read_results(folder).authenticity.to_dict("records")
    page = page_of(atlas, [1, 0, 0, 0], study=study | {"verdict": verdict.value})
    answer = page.find(".//section[@id='authenticity']/p/b").text
    assert answer.startswith("Almost certainly") == (
        verdict in (Verdict.AUTHENTIC, Verdict.UNDECIDED)
    )
    assert f"Is the DNA its own? {answer}" in text(page)
    assert not re.search(r"\N{GREEK SMALL LETTER GAMMA}|gamma|\de-\d|\d\.\d{3}", text(page))


def test_close_regions_are_named_once_and_only_where_it_matters(atlas):
    sentence = "is hard to tell apart from"
    assert f"North {sentence} South" in text(page_of(atlas, [1, 0, 0, 0]))
    assert text(page_of(atlas, [0.5, 0.5, 0, 0])).count(sentence) == 1
    assert sentence not in text(page_of(atlas, [0, 0, 1, 0]))
    assert sentence not in text(page_of(atlas, [1, 0, 0, 0], snps=100_000))


def test_no_range_is_invented(atlas):
    page = page_of(atlas, [0, 0, 0.97, 0.03], margin=np.nan)
    assert shares(page)[1] == ("East", 3, "", [])
    assert "No ranges were calculated" in text(page)
    assert "ikely range" not in text(page)
    assert "firmest" not in text(page)


@pytest.mark.parametrize(
    ("role", "damage", "error", "said"),
    [
        ("customer", 0.05, 0.004, ["About 5.0% of the letters"]),
        ("customer", 0.05, 0.02, []),
        ("ancient", 0.001, 0.0001, ["was not found"]),
        ("ancient", 0, np.nan, []),
    ],
)
def test_damage_is_told_only_as_far_as_it_was_measured(atlas, role, damage, error, said):
    sample = {"role": role, "damage": damage, "damage_se": error}
    words = text(page_of(atlas, [1, 0, 0, 0], sample=sample))
    assert [
        each for each in ("About 5.0% of the letters", "was not found") if each in words
    ] == said


def test_poor_data_is_owned_up_to(atlas):
    sample = {"error_rate": 0.012, "error_rate_se": 0.001}
    words = text(page_of(atlas, [1, 0, 0, 0], snps=400, sample=sample))
    assert "About 1.2% of the readings" in words
    assert "Only 400 markers" in words
    assert "Only" not in text(page_of(atlas, [1, 0, 0, 0]))


def test_a_continents_only_region_is_not_the_headline_of_a_minor_share(atlas):
    regions = pd.DataFrame({"region": list(atlas.continent), "continent": [*"CCCD"]})
    atlas = Atlas.of(replace(atlas.panel, regions=regions.assign(description="")), [])
    minor, major = (page_of(atlas, [1 - share, 0, 0, share]) for share in (0.2, 0.8))
    assert "East" not in text(of_class(minor, "lede")[0])
    assert "East (80%)" in text(of_class(major, "lede")[0])
