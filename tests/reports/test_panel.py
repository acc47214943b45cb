import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline.panel.panel import describe_panel, open_panel
from pipeline.panel.record import read_record
from pipeline.panel.relatives import IbdLimits
from pipeline.panel.settings import PanelThresholds
from pipeline.reports.pages import macro
from pipeline.reports.panel import panel_page
from tests.panels import build, source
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


def test_unrelated_people_share_nothing_whatever_their_populations_background():
    # Half the SNPs do not vary, so a parent and child show an IBD1 and an IBD2 of a half.
    ibd1, ibd2 = np.array([0.5, 0, 0, 0]), np.full(4, 0.5)
    excess = IbdLimits.above(ibd1, ibd2, PanelThresholds()).excess(ibd1, ibd2)
    assert excess["ibd1_excess"].tolist() == [1, 0, 0, 0]
    assert not excess["ibd2_excess"].any()


def test_names_clusters_and_relatives_reach_the_report(simulated_lab, tmp_path):
    labels = pd.read_csv(simulated_lab.folder / "references/samples.tsv", sep="\t")
    labels = labels.groupby("region").head(14)
    first, second, *_ = labels.drop_duplicates("continent")["region"]
    people = simulated_lab.people(slice(None), source="references/references.bed").select(
        labels.index
    )
    merged = labels[["sample_id", "region"]].replace({second: first})
    (tmp_path / "regions.csv").write_text(f"region,name\n{first},Two peoples\n")
    calls, twins = np.array(people.calls[:, :]), list(labels["sample_id"][-2:])
    calls[:, -1] = calls[:, -2]
    genotypes = source(tmp_path, "all", people.variants, calls, merged)
    build(tmp_path / "panel", genotypes, regions=tmp_path / "regions.csv")

    names = open_panel(tmp_path / "panel").regions.set_index("region")["name"]
    assert names[names != ""].to_dict() == {first: "Two peoples"}
    page = read(tmp_path / "panel/report.html")
    assert rows(page.find(".//section[@id='regions']//table"))[first][0] == "Two peoples"
    (link,) = page.findall(".//section[@id='advice']//a[.='See the clusters.']")
    clusters = page.find(f".//div[@id='{link.get('href')[1:]}']")
    assert {"Cluster 1", "Cluster 2"} <= {text(each) for each in clusters.iter("text")}
    truth = labels.set_index("sample_id")["region"]
    found = {(truth[who], cluster) for who, (cluster, _) in rows(clusters).items()}
    assert len(found) == len(dict(found)) == len({cluster for _, cluster in found}) == 2

    (pair,) = read_record(tmp_path / "panel").ibd_pairs.query("related").to_dict("records")
    assert [pair["sample_id"], pair["other_id"]] == twins
    assert (pair["ibd1_excess"], pair["ibd2_excess"]) == pytest.approx((0, 1), abs=0.01)
    assert rows(page.find(".//section[@id='relatives']"))[twins[0]][-2:] == ["0.000", "1.000"]
