"""The pages in a real Chromium, for the simulated lab and for 1000 Genomes."""

import pandas as pd
import pytest

from pipeline import api
from pipeline.panel.record import read_record
from tests.reports.browsing import CHART_ROWS, TABLE_ROWS, assert_well_made
from tests.reports.reading import AWKWARD

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def real(data, tmp_path_factory):
    """A refined panel of 1000 Genomes, and a batch of admixed people."""
    home = tmp_path_factory.mktemp("real")
    source = {"genotypes": data / "1kg/1kg.bed", "samples": data / "accuracy/panel_samples.tsv"}
    panel = {"name": "1000 Genomes", "version": "1", "regions": data / "1kg/regions.tsv"}
    api.build_panel(api.PanelSettings(output=home / "panel", sources=[source], **panel))
    plates = [{"name": "admixed", "genotypes": data / "admixture/admixed.bed"}]
    api.submit(
        api.BatchSettings(name="real", panel=home / "panel", workspace=home / "w", plates=plates)
    )
    return home / "panel", home / "w/batches/real"


@pytest.fixture(params=["simulated", "real"])
def folders(request, night, folder):
    return request.getfixturevalue("real") if request.param == "real" else (night.panel, folder)


def tsv(path):
    return pd.read_csv(path, sep="\t", keep_default_na=False)


@pytest.mark.parametrize("width", [1100, 360])
def test_pages_fit_describe_their_charts_and_print(visit, folders, width):
    panel, batch = folders
    people = sorted((batch / "reports").iterdir(), key=lambda path: path.stat().st_size)
    for path in (panel / "report.html", batch / "report.html", *people[-2:]):
        tab = visit(path, width)
        assert_well_made(tab)
    assert tab.pdf(format="A4").count(b"/Type /Page\n") in (1, 2)


def test_personal_figures_equal_the_tables(visit, folders):
    batch = folders[1]
    samples = api.read_results(batch).samples.query("page != ''").tail(12)
    tables = tsv(batch / "ancestry.tsv"), tsv(batch / "continents.tsv")
    for sample in samples.query("sample_id.str.isalnum()").itertuples():
        tab = visit(batch / sample.page)
        for table, by, rows in zip(tables, ("region", "continent"), ("", ".total"), strict=True):
            own = table[(table["sample_id"] == sample.sample_id) & (table["estimate"] >= 0.005)]
            expected = {
                (row[by], f"{row['estimate']:.0%}", f"{row['low']:.0%} to {row['high']:.0%}")
                for row in own.to_dict("records")
            }
            selector = f"#regions .row{rows or ':not(.total, .head, .scale)'}"
            shown = set(map(tuple, tab.eval_on_selector_all(selector, CHART_ROWS)))
            assert shown
            assert shown == expected or (by == "continent" and shown < expected)


def test_the_batch_report_equals_samples_tsv(visit, folders):
    samples = api.read_results(folders[1]).samples
    tab = visit(folders[1] / "report.html")
    rows = tab.eval_on_selector_all("#plates tbody tr", TABLE_ROWS)
    assert {row[0]: (row[2], row[3], row[4]) for row in rows} == {
        row.sample_id: (row.status, row.reasons, f"{row.call_rate:.2%}")
        for row in samples.itertuples()
    }


def test_awkward_names_stay_text_and_their_links_work(visit, folder):
    tab = visit(folder / "report.html")
    tab.get_by_role("link", name=AWKWARD, exact=True).click()
    assert tab.inner_text("h1") == AWKWARD


def test_the_panel_report_equals_its_record(visit, real):
    record, tab = read_record(real[0]), visit(real[0] / "report.html")
    rows = tab.locator("#what-was-removed table").first.locator("tbody tr:not(.remark)")
    steps = record.steps[["step", "samples_removed", "samples_left", "snps_removed", "snps_left"]]
    assert rows.evaluate_all(TABLE_ROWS) == [
        [step, *(f"{count:,}" for count in counts)] for step, *counts in steps.to_numpy()
    ]
    own = record.leave_one_out.query("region == estimated_region")
    for number, stage in enumerate(("before", "after")):
        boxes = tab.locator("#leave-one-out .boxes").nth(number).locator(".row:not(.head, .scale)")
        means = own[own["stage"] == stage].groupby("region")["share"].mean()
        assert {name: mean for name, mean, _ in boxes.evaluate_all(CHART_ROWS)} == {
            name: f"{mean:.0%}" for name, mean in means.items()
        }
    assert tab.locator("#relatives .plot").count() == len(record.ibd_thresholds)
    # An outlier is marked on both of its group's plots.
    assert (
        tab.locator("#principal-components .marks svg").count() == 2 * record.pca["outlier"].sum()
    )
