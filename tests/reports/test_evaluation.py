"""The evaluations' pages in a real Chromium, with awkward and long names throughout."""

from dataclasses import replace

import pandas as pd
import pytest

from pipeline import api
from tests.panels import build, source
from tests.reports.browsing import assert_well_made, visit
from tests.reports.reading import AWKWARD, read, rows, text

pytestmark = pytest.mark.slow

LONG = "The_valleys_and_high_pastures_between_the_two_great_rivers"
MISLABELLED = f"{AWKWARD}wrong"
PAGES = ["known", "pedigrees", "relatives", "replicates", "batch-effect", "leave-one-out"]
PAGES += ["compare", "compare-without-truth", "new"]


@pytest.fixture(scope="module")
def evaluated(simulated_lab, tmp_path_factory):
    """A folder that holds one for each of `PAGES`. One of `new`'s candidates fails."""
    home = tmp_path_factory.mktemp("evaluated")
    lab = replace(simulated_lab, home=home)
    labels = pd.read_csv(lab.folder / "references/samples.tsv", sep="\t")
    labels = labels[["sample_id", "region", "continent"]].groupby("region").head(14)
    references = lab.people(slice(None), source="references/references.bed").select(labels.index)
    names = dict(zip(labels["region"].unique(), [AWKWARD, LONG], strict=False))
    labels = labels.replace(names)
    genotypes = references.variants, references.calls
    build(home / "old", source(home, "old", *genotypes, labels), refine=False)
    labels.iloc[0] = [MISLABELLED, *labels.query("region == @LONG").iloc[0, 1:]]
    build(home / "new", source(home, "new", *genotypes, labels), qc={"pca_deviations": 1000})

    people = lab.people(slice(0, 30))
    first = people.samples["sample_id"][3]
    people = replace(people, samples=people.samples.replace({first: AWKWARD}))
    again = people.select(slice(2, 5))
    plates = lab.plate("P1", people), lab.plate("P2", again) | {"name": AWKWARD}
    lab.submit("night", *plates, panel=home / "new", estimate={"bootstrap": 0})

    truth = pd.read_csv(lab.folder / "truth.tsv", sep="\t", index_col=0)
    truth = truth.rename(index={first: AWKWARD}, columns=names)
    truth.to_csv(home / "truth.csv")
    births = truth.idxmax(axis=1).rename("region").reset_index().assign(generation=1)
    parents = pd.concat(births.assign(ancestor=parent) for parent in ("father", "mother"))
    parents.to_csv(home / "trees.csv", index=False)

    batch, panels = (lab.workspace, "night"), (home / "old", home / "new")
    api.evaluate_pedigrees(*batch, home / "trees.csv", home / "pedigrees")
    api.evaluate_relatives(*batch, output=home / "relatives")
    api.evaluate_replicates(lab.workspace, output=home / "replicates")
    api.evaluate_batch_effect(*batch, people=2, run_sizes=[4], output=home / "batch-effect")
    api.evaluate_leave_one_out(home / "new", home / "leave-one-out")
    api.compare_panels(*panels, genotypes=home / "P2.bed", output=home / "compare-without-truth")
    api.compare_panels(*panels, output=home / "compare")
    api.evaluate_known(*batch, home / "truth.csv", home / "known")
    return home


def tsv(path):
    return pd.read_csv(path, sep="\t")


@pytest.mark.parametrize("name", PAGES)
def test_pages_fit_and_keep_names_as_text(chromium, evaluated, name):
    page = read(evaluated / name / "report.html")
    # The batch effect names only the people that it drew.
    assert AWKWARD in text(page) or name == "batch-effect"
    assert all(AWKWARD in text(bold) for bold in page.iter("b") if "$(id)" in text(bold))
    assert_well_made(chromium, evaluated / name / "report.html")


def test_precision_and_recall_equal_the_table(evaluated):
    page, regions = read(evaluated / "known/report.html"), tsv(evaluated / "known/regions.tsv")
    figures = page.findall(".//section[@id='regions']//figure")
    for figure, measure in zip(figures, ["precision", "recall"], strict=True):
        assert rows(figure) == {
            row["region"]: [f"{row[measure]:.0%}"] for _, row in regions.iterrows()
        }


def test_the_comparison_equals_its_summary(evaluated):
    page, summary = read(evaluated / "compare/report.html"), tsv(evaluated / "compare/summary.tsv")
    assert rows(page.find("header")) == {
        level: [str(people), *(f"{share:z.1%}" for share in shares), method]
        for level, people, *shares, method in summary.to_numpy()
    }


def test_the_panel_report_shows_where_a_wrong_label_belongs(chromium, evaluated):
    tab = visit(chromium, evaluated / "new/report.html", 390)
    figure = tab.locator("#leave-one-out figure", has_text=MISLABELLED)
    assert figure.locator("th").all_inner_texts()[:2] == [LONG, AWKWARD]
    widths = figure.locator(".bar i").evaluate_all("bars => bars.map(bar => bar.offsetWidth)")
    assert widths[1] > 3 * widths[0]


def test_a_long_name_leaves_room_for_the_grid_on_a_phone(chromium, evaluated):
    tab = visit(chromium, evaluated / "leave-one-out/report.html", 390)
    assert tab.locator(".grid tbody th", has_text=LONG).bounding_box()["width"] < 180
