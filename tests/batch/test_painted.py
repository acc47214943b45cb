from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.batch import fit, paint
from pipeline.batch.fit import NOT_PAINTED
from pipeline.evaluation.segments import read_true_segments, score_segments
from pipeline.genotypes.formats.plink import write_plink
from pipeline.panel.panel import open_panel
from pipeline.results import shares_table
from tests.lab import column, with_wrong_sex
from tests.panels import build


@pytest.fixture(scope="module")
def submitted(simulated_lab, tmp_path_factory):
    lab = replace(simulated_lab, home=tmp_path_factory.mktemp("painted"))
    return lab.submit("first", lab.plate("P", lab.people(range(8))))


def test_a_batch_is_painted_by_default(submitted):
    assert set(submitted.samples["method"]) == {"painted"}
    assert submitted.provenance["methods"] == ["painted"]
    assert {"phase", "paint", "bootstrap"} <= set(submitted.provenance["stage_seconds"])
    shares = shares_table(submitted.ancestry).set_index(["sample_id", "region"])
    assert shares[["bootstrap_mean", "bootstrap_sd"]].notna().all(axis=None)
    parents = submitted.parents
    np.testing.assert_allclose(parents.groupby(["sample_id", "side"])["estimate"].sum(), 1, 1e-4)
    means = parents.groupby(["sample_id", "region"])["estimate"].mean()
    np.testing.assert_allclose(means[shares.index], shares["estimate"], atol=1e-5)


def test_segments_tile_each_side_of_each_chromosome(submitted):
    sides = submitted.segments.groupby(["sample_id", "side", "chromosome"])
    assert sides.ngroups == 8 * 2 * 22
    before = sides["end"].shift()
    assert (submitted.segments["start"] == before + 1)[before.notna()].all()
    spans = sides.agg({"start": "min", "end": "max"}).groupby("chromosome").nunique()
    assert (spans == 1).all(axis=None)


def test_no_segment_is_sure_of_a_group_whose_range_reaches_zero(lab, monkeypatch, submitted):
    monkeypatch.setattr(fit, "may_be_no_mixture", lambda samples, *_: samples.index.to_numpy() == 1)
    results = lab.submit("first", lab.plate("P", lab.people(range(3))))
    doubted = results.samples["sample_id"][1]
    before, after = (each.segments.set_index("sample_id") for each in (submitted, results))
    for name in ("probability", "continent_probability"):
        assert before.loc[doubted, name].max() > 0.8
        assert after.loc[doubted, name].max() == 0.8
        assert after.drop(doubted)[name].max() > 0.8
    both = results.segments.merge(shares_table(results.ancestry))
    assert both.query("low == 0")["probability"].max() == 0.8


@pytest.mark.slow
def test_a_person_cleared_later_joins_the_painted_tables_in_order(lab, submitted):
    plate = lab.plate("P", with_wrong_sex(lab.people(range(8)), [2]))
    held_back = submitted.samples["sample_id"][2]
    first = lab.submit("first", plate)
    assert column(first, "method")[held_back] == ""
    assert held_back not in {*first.segments["sample_id"], *first.parents["sample_id"]}
    api.decide(lab.workspace, "clear", sample=held_back, reason="the sheet was wrong")
    again = api.resume(lab.workspace, "first")
    pd.testing.assert_frame_equal(again.segments, submitted.segments)
    pd.testing.assert_frame_equal(again.parents, submitted.parents)
    pd.testing.assert_series_equal(*(r.samples["side_certainty"] for r in (again, submitted)))


@pytest.mark.slow
def test_a_batch_resumes_from_its_paintings_and_forget_erases_them(lab, monkeypatch, submitted):
    def fail(*_):
        raise RuntimeError("stopped")

    plate = lab.plate("P", with_wrong_sex(lab.people(range(8)), [2]))
    with monkeypatch.context() as patch:
        patch.setattr(paint, "painted_estimates", fail)
        with pytest.raises(Exception, match="stopped"):
            lab.submit("first", plate)
    monkeypatch.setattr(paint, "paint", fail)
    gone = api.resume(lab.workspace, "first").samples["sample_id"][0]
    assert {"phase", "paint"} <= {p.name.split("-")[0] for p in lab.workspace.glob("work/*/*")}
    api.forget(lab.workspace, gone)
    assert not list(lab.workspace.glob("work/*/p[ah]*"))
    left = api.batch_results(lab.workspace, "first")
    assert left.segments["sample_id"].nunique() == left.parents["sample_id"].nunique() == 6


def test_the_other_methods_paint_nothing(lab):
    plate = lab.plate("P", lab.people(range(2)))
    results = lab.submit("first", plate, estimate={"method": "calibrated"})
    assert set(results.samples["method"]) == {"calibrated"}
    assert results.segments.empty
    assert results.parents.empty
    assert NOT_PAINTED not in results.provenance["notices"]


@pytest.mark.slow
def test_placeholder_positions_fall_back_to_calibrated_and_say_so(lab):
    def numbered(genotypes):
        rows = np.arange(len(genotypes.variants)) + 1
        return replace(genotypes, variants=genotypes.variants.assign(position=rows))

    (source,) = api.load_settings(lab.folder / "panel.yaml", api.PanelSettings).sources
    write_plink(numbered(api.read_genotypes(source.genotypes).load()), lab.home / "references")
    references = {"genotypes": lab.home / "references.bed", "samples": source.samples}
    build(lab.home / "panel", references, refine=False)
    plate = lab.plate("P", numbered(lab.people(range(2))))
    results = lab.submit("first", plate, panel=lab.home / "panel")
    assert set(results.samples["method"]) == {"calibrated"}
    assert NOT_PAINTED in results.provenance["notices"]
    assert results.segments.empty


@pytest.mark.slow
def test_real_people_are_painted_and_the_phase_of_a_file_paints_them_better(data, tmp_path):
    folder = data / "painting/1kg_chr22"
    references = {"genotypes": folder / "phased.bcf", "samples": folder / "references.tsv"}
    build(tmp_path / "panel", references, refine=False)
    panel = open_panel(tmp_path / "panel")
    continent = panel.regions.set_index("region")["continent"]
    truth = read_true_segments(folder / "truth_segments.tsv", list(continent.index))

    def errors(name):
        segments = api.estimate(folder / name, tmp_path / "panel").segments
        scores = score_segments(segments, truth, panel.variants, continent)[0]
        return scores.set_index("level")[["wrongly_painted", "wrong_with_sides"]]

    unphased, phased = errors("mixed.bed"), errors("mixed_true_phase.bcf")
    assert (unphased["wrongly_painted"] < [0.295, 0.012]).all()
    assert (phased < unphased).all(axis=None)
    assert (phased.loc["continent"] < unphased.loc["continent"] * [0.95, 0.75]).all()
