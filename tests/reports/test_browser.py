"""The pages in Chromium and Firefox and as PDF, for the simulated lab and for 1000 Genomes."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from pipeline import api
from pipeline.panel.record import read_record
from pipeline.reports.regions import ACCENT, HUES
from pipeline.results import groups_table, shares_table
from tests.reports.browsing import assert_well_made, visit
from tests.reports.reading import AWKWARD, box_means, read, rows, shares, text

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def real(data, tmp_path_factory):
    """A small refined panel of 1000 Genomes, and a batch of admixed people."""
    home = tmp_path_factory.mktemp("real")
    labels = pd.read_csv(data / "accuracy/panel_samples.tsv", sep="\t")
    labels.groupby("region").head(20).to_csv(home / "samples.csv", index=False)
    source = {"genotypes": data / "1kg/1kg.bed", "samples": home / "samples.csv"}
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


def test_pages_fit_a_desk_a_phone_and_a_zoomed_phone(tab, folders):
    panel, batch = folders
    people = sorted((batch / "reports").iterdir(), key=lambda path: path.stat().st_size)
    for path in (panel / "report.html", batch / "report.html", *people[-2:]):
        assert_well_made(tab, path)


def test_every_personal_page_agrees_with_the_tables(folders):
    batch = folders[1]
    results = api.read_results(batch)
    regions, continents = (shares_table(results.ancestry, by) for by in ("region", "continent"))
    both = pd.concat([regions, continents.rename(columns={"continent": "region"})])
    tables = dict(list(both.groupby("sample_id")))
    groups = groups_table(results.ancestry).query("group != continent")
    for sample in results.samples.query("page != ''").itertuples():
        page = read(batch / sample.page)
        table = shares(page)
        assert sum(row[1] for row in table) == 100
        assert all(sum(row[1] for row in members) == total for _, total, _, members in table)
        sides = rows(page.find(".//section[@id='sides']"))
        wholes = [cells for name, cells in sides.items() if not name.startswith("of which")]
        assert [sum(int(cell[:-1]) for cell in side) for side in zip(*wholes, strict=True)] == [
            100,
            100,
        ]
        listed = [row[:2] for each in table for row in (each, *each[3]) if row[0]]
        own = tables[sample.sample_id]
        members = groups["regions"][groups["sample_id"] == sample.sample_id].str.split(";")
        notable = own["region"][own["estimate"] >= 0.005]
        assert {code for code, _ in listed} == {*notable, *members.explode()}
        exact = dict(zip(own["region"], 100 * own["estimate"], strict=True))
        assert all(abs(percent - exact[code]) <= 1 for code, percent in listed)
        mapped = [text(number) for number in page.findall(".//svg//text")]
        regions_listed = {row[0] for each in table for row in each[3]}
        assert len(set(mapped)) == len(regions_listed.intersection(notable))


def test_awkward_names_stay_text_and_their_links_work(chromium, folder):
    tab = visit(chromium, folder / "report.html")
    tab.locator("#samples").get_by_role("link", name=AWKWARD, exact=True).click()
    assert tab.inner_text("h1") == AWKWARD


def test_an_id_in_the_queue_leads_to_its_row_even_in_a_closed_fold(tab, folder):
    tab.goto((folder / "report.html").as_uri())
    tab.evaluate("""() => {
        document.querySelectorAll('#samples details').forEach(fold => fold.open = false);
        [...document.querySelectorAll('.entry a')].find(a => a.textContent == 'POOR').click();
        return new Promise(arrived => addEventListener('hashchange', () => arrived()));
    }""")
    assert tab.evaluate("() => document.querySelector(':target th').textContent") == "POOR"
    assert tab.evaluate("() => document.querySelector(':target').checkVisibility()")


def printed(tab, page, pdf, program):
    """Print a page as it opens, and return the text of each sheet."""
    tab.goto(page.as_uri())
    tab.pdf(path=pdf, format="A4")
    sheets = subprocess.check_output([program("pdftotext"), "-layout", pdf, "-"], text=True)
    return sheets.split("\f")[:-1]


def test_the_printed_report_has_its_folds_and_both_sexes(tab, folder, program, tmp_path):
    pdf, picture = tmp_path / "report.pdf", tmp_path / "sheet.png"
    sheets = printed(tab, folder / "report.html", pdf, program)
    assert "sex_mismatch" in "".join(sheets).partition("on it will stay")[2].partition("Sampl")[0]

    # With the sex check alone on the sheet, the sexes' colours can be nothing else.
    tab.evaluate("""() => {
        const plot = document.querySelectorAll('#sample-checks svg')[1];
        document.body.replaceChildren(plot);
    }""")
    tab.pdf(path=pdf, format="A4")
    for command in (
        [program("pdftoppm"), "-png", "-r", "150", "-singlefile", pdf, picture.with_suffix("")],
        [program("mutool"), "draw", "-q", "-r", "150", "-o", picture, pdf, "1"],
    ):
        subprocess.run(command, check=True)
        pixels = imread(picture)[..., :3]
        for colour in ACCENT, HUES[0]:
            rows, _ = np.nonzero(np.abs(pixels - to_rgb(colour)).max(axis=2) < 0.2)
            # The legend's key is one small mark; the samples are further up.
            assert np.ptp(rows) > 60, command[0]


def test_a_printed_personal_page_has_no_stray_sheet(tab, real, program, tmp_path):
    page = max((real[1] / "reports").iterdir(), key=lambda path: path.stat().st_size)
    sheets = printed(tab, page, tmp_path / "person.pdf", program)
    assert len(sheets) <= 4
    assert "What it is not" in sheets[-1]
    for sheet in sheets:
        if "% to " in sheet:
            assert f"Share of {page.stem} most like" in sheet


def test_the_panel_report_equals_its_record(real):
    record, page = read_record(real[0]), read(real[0] / "report.html")
    steps = record.steps[["step", "samples_removed", "samples_left", "snps_removed", "snps_left"]]
    assert rows(page.find(".//section[@id='what-was-removed']//table")) == {
        step: [f"{count:,}" for count in counts] for step, *counts in steps.to_numpy()
    }
    own = record.leave_one_out.query("region == estimated_region")
    figures = page.findall(".//section[@id='leave-one-out']//figure")
    for figure, stage in zip(figures, ("before", "after"), strict=False):
        means = own[own["stage"] == stage].groupby("region")["share"].mean()
        assert box_means(figure) == {name: f"{mean:.0%}" for name, mean in means.items()}
    # An outlier is marked on both of its group's plots.
    marked = page.findall(".//section[@id='principal-components']//title")
    assert len(marked) == 2 * record.pca["outlier"].sum()
