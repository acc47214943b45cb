import json
from dataclasses import replace

import pandas as pd
import pytest

from pipeline.panel.panel import describe_panel
from pipeline.panel.record import read_record
from pipeline.reports.pages import macro
from pipeline.reports.panel import panel_page
from tests.reports.reading import box_means, checked, read, rows, text


def test_an_unrefined_panel_has_a_map_and_claims_no_accuracy(simulated_lab):
    page, record = read(simulated_lab.panel / "report.html"), read_record(simulated_lab.panel)
    assert "has not been measured" in text(page)
    features = json.loads((simulated_lab.panel / "regions.geojson").read_bytes())["features"]
    assert {each["properties"]["region"] for each in features} == set(record.regions["region"])
    assert all(rule in text(page) for rule in record.steps["rule"])


def test_leave_one_out_is_shown_before_and_after_removal(simulated_lab):
    record = read_record(simulated_lab.panel)
    own, other = record.regions["region"][:2]
    kept, failed = record.samples["sample_id"][record.samples["region"] == own][:2]
    estimates = [
        ("before", kept, own, own, 0.9),
        ("before", failed, own, own, 0.1),
        ("before", failed, own, other, 0.9),
        ("after", kept, own, own, 0.8),
        ("after", kept, own, other, 0.2),
    ]
    estimates = pd.DataFrame(estimates, columns=record.leave_one_out.columns)
    record = replace(record, leave_one_out=estimates)
    page = checked(panel_page(describe_panel(simulated_lab.panel), record, []))
    assert "80.0% of their own region on average, or 50.0% before" in text(page)
    before, after, grid, rest, failure = page.findall(".//section[@id='leave-one-out']//figure")
    assert [box_means(figure)[own] for figure in (before, after)] == ["50%", "80%"]
    assert sorted(cell.text for cell in grid.findall(".//tbody//td") if cell.text) == ["20", "80"]
    assert box_means(rest)[other] == "20%"
    assert failed in text(failure)
    assert rows(failure) == {own: ["10%"], other: ["90%"]}


@pytest.mark.parametrize(
    ("change", "error", "verdict"),
    [
        (-0.03, 0.01, "is better by more than chance"),
        (0.03, 0.01, "is worse by more than chance"),
        (-0.03, 0.02, "could be chance"),
        (-0.03, float("nan"), "could be chance"),
        (0.0001, 0.00001, "equally well"),
    ],
)
def test_a_comparison_weighs_the_change_against_its_error(change, error, verdict):
    assert verdict in macro("evaluations.html", "verdict", change, error)
