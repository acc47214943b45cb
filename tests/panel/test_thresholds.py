"""Thresholds that follow a group's own background, and advice on regions."""

import numpy as np
import pandas as pd
import pytest

from pipeline.ancestry.frequencies import count_alleles
from pipeline.genotypes.packed import pack
from pipeline.panel.advice import hudson_fst, indistinct_regions, split_region
from pipeline.panel.leave_one_out import measure_recovery
from pipeline.panel.relatives import IbdLimits, screen_pairs
from pipeline.panel.settings import PanelThresholds
from tests.reference import panel as twin

FST = np.array([[0, 0.0003, 0.01], [0.0003, 0, 0.01], [0.01, 0.01, 0]])


def test_ibd_limits_follow_the_background():
    noise = np.random.default_rng(0).normal(0, 0.01, (2, 1000))
    outbred = IbdLimits.above(*noise.clip(0), PanelThresholds())
    isolate = IbdLimits.above(0.2 + 5 * noise[0], 0.3 + noise[1], PanelThresholds())
    ibd1, ibd2 = np.array([0.27, 0.02, 0.7]), np.array([0.0, 0.31, 0.3])
    assert outbred.exceeded(ibd1, ibd2).tolist() == [True, True, True]
    assert isolate.exceeded(ibd1, ibd2).tolist() == [False, False, True]


def test_the_screen_on_some_snps_keeps_third_degree_relatives():
    rng = np.random.default_rng(0)
    first, second = rng.random((2, 70_000, 60)) < rng.uniform(0.05, 0.5, (70_000, 1))
    first[:17_500, 30:] = first[:17_500, :30]
    bits = pack(first.astype(np.int8) + second)
    pairs = screen_pairs(bits, bits, np.triu(np.ones((60, 60), bool), 1), ibd1=0.18)
    assert pairs[["first", "second"]].to_numpy().tolist() == [[n, n + 30] for n in range(30)]


def test_a_share_lost_to_a_close_neighbour_is_no_failure_but_to_a_distinct_region_is():
    region = np.repeat([0, 1, 2], 100)
    estimated = region.copy()
    estimated[:35], estimated[35:45], estimated[299] = 1, 2, 0
    shares = np.eye(3)[estimated]
    failed = measure_recovery(shares, region, FST, 20_000, PanelThresholds()).failed
    assert np.flatnonzero(failed).tolist() == [*range(35, 45), 299]
    (advice,) = indistinct_regions(shares, region, FST, ["GBR", "CEU", "FIN"])
    assert advice[:4] == ("indistinct", "GBR", "CEU", pytest.approx(0.35))
    assert advice.advice.endswith("Consider merging them.")
    (advice,) = indistinct_regions(shares, region, FST, ["GBR", "CEU", "FIN"], to_split=["CEU"])
    assert advice.advice.endswith("Split CEU first, then compare them again.")


def test_a_region_whose_members_all_do_badly_loses_none():
    region = np.repeat([0, 1, 2], 50)
    shares = np.eye(3)[np.where(region == 2, 0, region)]
    assert not measure_recovery(shares, region, FST, 100_000, PanelThresholds()).failed.any()


def test_fst_is_hudson_s_on_the_snps_that_both_regions_call():
    rng = np.random.default_rng(0)
    region = np.repeat([0, 1, 2], [2, 9, 20])
    calls = rng.binomial(2, rng.random((300, 3))[:, region]).astype(np.int8)
    calls[rng.random(calls.shape) < 0.3] = -1
    counts = count_alleles(calls, region, 3)
    columns = list(zip(counts.alternate.T, counts.called.T, strict=True))
    expected = [[twin.hudson_fst(*a, *b) * (a is not b) for b in columns] for a in columns]
    np.testing.assert_allclose(hudson_fst(counts), expected)


def test_clusters_are_advised_on_but_a_cline_is_not():
    rng = np.random.default_rng(0)
    populations = pd.Series(["Italy"] * 70 + ["Greece"] * 30)
    cline, clusters = rng.random(100), rng.normal(8 * (populations == "Greece"))
    assert not list(split_region("South", cline[:, None], populations))
    (advice,) = split_region("South", np.column_stack([cline, clusters]), populations)
    assert (
        "30 people (mostly Greece) and 70 people (mostly Italy) on its component 2" in advice.advice
    )
