import numpy as np
import pandas as pd
import pytest

from pipeline.genotypes.read import read_genotypes
from pipeline.qc.delivery import missing_stretches

LENGTHS = np.linspace(240, 40, 22).astype(int)
PANEL = pd.DataFrame(
    [(str(n), at * 100_000) for n, length in enumerate(LENGTHS, 1) for at in range(10 * length)],
    columns=["contig", "position"],
)


def stretches(lacking, density=1.0, panel=PANEL):
    chance = np.random.default_rng(0).random((len(panel), 50)) < density
    calls = np.where(chance & ~np.asarray(lacking)[:, None], 1, -1).astype(np.int8)
    return set(missing_stretches(calls, panel))


@pytest.mark.parametrize(
    ("lacking", "named"),
    [
        ("contig == '22'", "chromosome 22"),
        ("contig in ['2', '20', '21', '22']", "chromosomes 2, 20 to 22"),
        ("contig != '1'", "chromosomes 2 to 22"),
        ("contig == '22' and position >= 30e6", "chromosome 22 from 30 Mb"),
        ("contig == '3' and 40e6 <= position < 60e6", "chromosome 3 from 40 to 60 Mb"),
        ("contig == '6' and 25e6 <= position < 35e6", ""),
        ("position >= 0", ""),
    ],
)
def test_missing_stretches_are_named(lacking, named):
    assert stretches(PANEL.eval(lacking)) == {named}


@pytest.mark.parametrize("density", [0.001, 0.01, 0.1, 0.5])
def test_a_sparse_sample_has_no_missing_stretch(density):
    assert stretches(np.zeros(len(PANEL), bool), density) == {""}


def test_a_sparse_sample_that_is_cut_short_has():
    (named, *_) = stretches(PANEL["contig"].astype(int) > 15, 0.05)
    assert named.endswith("16 to 22")


def test_a_panel_of_some_chromosomes_asks_only_for_those():
    panel = PANEL[PANEL["contig"].isin(["21", "22"])]
    assert stretches(np.zeros(len(panel), bool), panel=panel) == {""}


@pytest.mark.slow
def test_one_real_array_has_no_missing_stretch_on_another(data):
    array, sequenced = (read_genotypes(data / name) for name in ("dense/lwk.bed", "1kg/1kg.bed"))
    places = [
        pd.MultiIndex.from_frame(g.variants[["contig", "position"]]) for g in (array, sequenced)
    ]
    for panel, own, other in ((array, *places), (sequenced, *places[::-1])):
        calls = np.where(own.isin(other), 1, -1).astype(np.int8)[:, None]
        assert (calls > 0).sum() > 1000
        assert missing_stretches(calls, panel.variants) == [""]
