import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pydantic import ValidationError

from pipeline import api
from pipeline.errors import InputError, UsageError
from pipeline.files import faults
from pipeline.genotypes.align import align
from pipeline.genotypes.genetic_map import detect_build
from pipeline.panel.builtin import BUILT_IN_PANEL
from pipeline.panel.builtin.rebuild import NEW, OLD, lift
from pipeline.panel.panel import open_panel
from pipeline.simulation.world import simulate_world

SITES = simulate_world(200, sex_chromosomes=False).variants.rename(columns={"contig": "CHROM"})
COPIES = np.random.default_rng(0).integers(0, 41, (len(SITES), 2))
COUNTS = SITES.assign(AC_North=COPIES[:, 0], AN_North=40, South_AC=COPIES[:, 1], South_AN=40)
FREQUENCIES = SITES.assign(North=(COPIES[:, 0] / 40).round(3), AF_South=COPIES[:, 1] / 40)


def build(folder, table, regions=None):
    table.to_csv(folder / "counts.csv", index=False)
    given = {"counts": str(folder / "counts.csv")}
    if regions:
        (folder / "regions.csv").write_text(regions)
        given["regions"] = str(folder / "regions.csv")
    api.build_panel(api.PanelSettings(name="c", version="1", output=folder / "panel", **given))
    return open_panel(folder / "panel")


@pytest.mark.parametrize(
    ("table", "regions"), [(COUNTS, None), (FREQUENCIES, "region,people\nnorth,20\nSouth,20")]
)
def test_counts_and_frequencies_give_the_same_panel_in_any_order(tmp_path, table, regions):
    panel = build(tmp_path, table[::-1], regions)
    assert list(panel.regions["region"]) == ["North", "South"]
    assert list(panel.variants["id"]) == list(SITES["id"])
    assert_array_equal(panel.counts.alternate, COPIES)
    assert (panel.counts.called == 40).all()
    assert len(panel.samples) == len(panel.bits) == 0
    assert list(api.panel_record(tmp_path / "panel").regions["references"]) == [20, 20]


def test_an_empty_cell_is_no_calls_and_both_builds_are_kept(tmp_path):
    table = COUNTS.drop(columns="position").assign(
        AC_North=COUNTS["AC_North"].astype("Int64").mask(COUNTS.index == 3),
        position_grch38=SITES["position"] + 7,
        position_grch37=SITES["position"],
    )
    panel = build(tmp_path, table)
    assert list(panel.counts.called[3]) == [0, 40]
    assert_array_equal(panel.variants["other_position"], panel.variants["position"] + 7)


@pytest.mark.parametrize(
    ("table", "regions", "cause"),
    [
        (COUNTS.assign(AC_North=41), None, "line 2: AC_North is '41'; that is more"),
        (COUNTS.drop(columns="AN_North"), None, "AC_North has no AN column"),
        (COUNTS.drop(columns="AC_North"), None, "AN_North has no AC or AF column"),
        (COUNTS.assign(AC_North=1, AN_North=2), None, "North has the counts of under 2 people"),
        (COUNTS.drop(columns="position"), None, "needs a column position"),
        (SITES, None, "has no counts"),
        (FREQUENCIES.assign(North=55), "region,people\nNorth,9\nSouth,9", "write a share"),
        (FREQUENCIES, "region,people\nNroth,9\nSouth,9", "no column for region Nroth"),
        (FREQUENCIES, "region,people\nNorth,\nSouth,9", "North has no AN column"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, table, regions, cause):
    with pytest.raises(InputError, match=cause):
        build(tmp_path, table, regions)


def test_what_needs_people_is_refused(tmp_path):
    with pytest.raises(ValidationError, match="`drop` is about people"):
        api.PanelSettings(name="c", version="1", output=tmp_path, counts="c.csv", drop=["a"])
    with pytest.raises(UsageError, match="no people to leave out"):
        api.evaluate_leave_one_out(BUILT_IN_PANEL)
    with pytest.raises(UsageError, match="name the genotypes"):
        api.compare_panels(BUILT_IN_PANEL, BUILT_IN_PANEL)


def test_the_built_in_panel_is_whole_small_and_on_both_builds():
    assert not faults(BUILT_IN_PANEL)
    assert sum(path.stat().st_size for path in BUILT_IN_PANEL.rglob("*")) < 10e6
    variants = open_panel(BUILT_IN_PANEL).variants
    assert detect_build(variants) == "GRCh37"
    assert detect_build(variants.assign(position=variants["other_position"])) == "GRCh38"


def test_the_built_in_counts_are_those_of_real_people(data):
    panel, people = open_panel(BUILT_IN_PANEL), api.read_genotypes(data / "dense/lwk.bed")
    calls = align(people, panel.variants).calls
    typed = (calls >= 0).mean(axis=1) > 0.9
    observed = np.ma.masked_less(calls[typed], 0).mean(axis=1) / 2
    luhya = list(panel.regions["region"]).index("LWK")
    errors = observed - panel.counts.alternate[typed, luhya] / panel.counts.called[typed, luhya]
    assert typed.sum() > 25_000
    assert (np.abs(errors) > 0.15).mean() < 0.001


def test_a_snp_is_lifted_only_between_anchors_that_agree():
    anchors = pd.DataFrame({"chromosome": "1", NEW: [10, 20, 30], OLD: [110, 120, 135]})
    snps = pd.DataFrame({"chromosome": "1", NEW: [5, 15, 25, 35]})
    assert list(lift(snps, anchors)) == [0, 115, 0, 0]
