from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.files import read_listing
from pipeline.genotypes.align import align
from pipeline.genotypes.packed import pack
from pipeline.panel.panel import open_panel
from pipeline.panel.projection import AXES_FILE, find_axes, project, read_axes, reference_scores
from pipeline.results import COMPONENTS


@pytest.fixture(scope="module")
def europe(data, tmp_path_factory, lean_builds):
    """A panel of half of three European populations, and the other half's calls and regions."""
    genotypes = api.read_genotypes(data / "1kg/1kg.bed")
    labels = pd.read_csv(data / "1kg/samples.tsv", sep="\t")
    labels = labels[labels["region"].isin(["FIN", "GBR", "TSI"])]
    references, held_out = labels[::2], labels[1::2]
    genotypes = genotypes.named(labels["sample_id"]).load()
    # Placeholder positions spare the build its phasing.
    variants = genotypes.variants.assign(position=np.arange(len(genotypes.variants)) + 1)
    genotypes, folder = replace(genotypes, variants=variants), tmp_path_factory.mktemp("europe")
    api.build_panel(genotypes, references, output=folder / "panel", refine=False)
    panel = open_panel(folder / "panel")
    calls = align(genotypes.named(held_out["sample_id"]), panel.variants).calls
    return panel, calls, held_out["region"]


@pytest.mark.parametrize("missing", [0, 0.6])
@pytest.mark.parametrize("counts_only", [False, True])
def test_held_out_people_fall_on_their_regions_references(europe, missing, counts_only):
    panel, calls, regions = europe
    panel = replace(panel, samples=panel.samples[:0]) if counts_only else panel
    calls = np.where(np.random.default_rng(0).random(calls.shape) < missing, -1, calls)
    axes = find_axes(panel)
    scores = project(pack(calls), [()] * len(regions), axes, panel)
    home = reference_scores(axes, panel).groupby("region")["pc1"].mean()[regions].to_numpy()
    slope = scores[:, 0] @ home / (home @ home)
    assert slope == pytest.approx(1, abs=0.06)
    assert slope * axes.shrinkage[0] < 0.7, "a plain projection would have passed"
    assert np.isnan(scores).all(axis=0).sum() == (len(COMPONENTS) - 2 if counts_only else 0)


def test_a_reference_falls_on_their_own_place(europe):
    panel, *_ = europe
    axes, rows = find_axes(panel), np.arange(len(panel.samples))
    own, scores = axes.scores[:, 0], project(panel.bits, rows[:, None], axes, panel)[:, 0]
    assert scores @ own / (own @ own) == pytest.approx(1, abs=0.1)


def test_a_build_stores_the_axes_that_a_batch_would_compute(europe):
    panel, *_ = europe
    folder = panel.stored.store.parent
    assert AXES_FILE in read_listing(folder)
    np.testing.assert_allclose(
        read_axes(folder, panel).loadings, find_axes(panel).loadings, atol=1e-6
    )
