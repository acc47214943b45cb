"""Minority clusters of real people become sources; wrong labels and admixed people do not."""

import numpy as np
import pandas as pd
import pytest

from pipeline.panel.clusters import distinct_groups
from pipeline.panel.panel import open_panel
from pipeline.panel.record import read_record
from tests.panels import build, real_calls, source, thousand_genomes


def test_finns_among_tuscans_are_kept_as_a_source_and_faulty_clusters_are_not(
    data, tmp_path, lean_builds
):
    groups = [
        ("TSI", slice(100), "South"),
        ("FIN", slice(12), "South"),
        ("GBR", slice(30), "Britain"),
        ("YRI", slice(30), "Nigeria"),
        ("YRI", slice(30, 34), "Britain"),
        ("ASW", slice(4), "Nigeria"),
    ]
    calls = [real_calls(data, truth)[:, some] for truth, some, _ in groups]
    sizes = [part.shape[1] for part in calls]
    labels = pd.DataFrame(groups, columns=["truth", "some", "region"]).drop(columns="some")
    labels = labels.loc[labels.index.repeat(sizes)].assign(
        sample_id=np.arange(sum(sizes)).astype(str)
    )
    variants = thousand_genomes(data)[0].variants.assign(position=lambda table: table.index + 1)
    build(tmp_path / "panel", source(tmp_path, "all", variants, np.hstack(calls), labels))

    panel = open_panel(tmp_path / "panel")
    outcome = read_record(tmp_path / "panel").samples.merge(labels[["sample_id", "truth"]])
    clusters = outcome[outcome["status"] == "kept"].groupby(["region", "truth", "cluster"]).size()
    assert clusters["South", "FIN", 2] >= 11
    assert clusters["South", "TSI", 1] >= 95
    assert set(clusters["Britain"].index) == {("GBR", 0)}
    assert set(clusters["Nigeria"].index.get_level_values("cluster")) == {0}
    assert list(panel.regions["region"][panel.source_region]).count("South") == 2
    assert (panel.counts.called.max(axis=0) == 2 * np.bincount(panel.sample_region)).all()


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        pytest.param((0, 0.1, 0), True, id="drifted"),
        pytest.param((0.3, 0, 0), False, id="wrong label"),
        pytest.param((0.15, 0, 0), False, id="admixed"),
        pytest.param((0, 0.02, 0), False, id="noise"),
        pytest.param((-0.1, 0.25, 0), True, id="far, and nearest to its own region"),
        pytest.param((0, 0, 0.4), False, id="as far from a neighbour"),
    ],
)
def test_a_cluster_needs_drift_of_its_own(place, expected):
    points = np.array([(0, 0, 0), place, (0.3, 0, 0), (0.08, -0.05, 0)])
    fst = ((points[:, None] - points) ** 2).sum(axis=2)
    distinct = distinct_groups(fst, np.array([0, 0, 1, 2]), np.array([50, 6, 50, 50]), 20_000)
    assert distinct.tolist() == [True, expected, True, True]


@pytest.mark.parametrize(("offset", "expected"), [((0, 0.1, 0), False), ((0, -0.1, 0), True)])
def test_minorities_of_two_regions_that_are_alike_are_no_sources(offset, expected):
    points = np.array([(0, 0, 0), (0, 0.1, 0), (0.08, 0, 0), np.add((0.08, 0, 0), offset)])
    fst = ((points[:, None] - points) ** 2).sum(axis=2)
    distinct = distinct_groups(fst, np.array([0, 0, 1, 1]), np.array([50, 9, 50, 9]), 20_000)
    assert distinct.tolist() == [True, expected, True, expected]
