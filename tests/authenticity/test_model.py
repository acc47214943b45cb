from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pipeline.authenticity.analysis import COUNTS, MAX_COUNT
from tests.reference import authenticity as twin


def tubes(least, most):
    return st.integers(least, most).flatmap(lambda n: st.tuples(st.just(n), st.integers(0, n)))


def studies(most, least=1):
    groups = st.tuples(tubes(least, most), tubes(least, most), tubes(0, most))
    return groups.map(lambda three: sum(three, ()))


def test_cases_solved_by_brute_force():
    cases = pd.read_csv(Path(__file__).with_name("authenticity_cases.tsv"), sep="\t")
    found = twin.analysed(cases[list(COUNTS)].to_numpy())
    assert len(cases) == 41
    np.testing.assert_allclose(found[cases.columns], cases, atol=1e-4, rtol=0)


@settings(max_examples=40)
@given(studies(30), st.sampled_from([0.5, 0.9, 0.95, 0.999]))
def test_estimates_test_and_limits_agree_with_a_numerical_search(study, level):
    row = twin.analysed([study], level).iloc[0]
    peak, critical = twin.maximum(study), stats.chi2.ppf(level, 1)
    thetas = row[["success_rate", "extraction_contamination", "pcr_contamination"]].astype(float)
    assert twin.log_likelihood(study, *thetas.fillna(0)) == pytest.approx(peak, abs=1e-5)
    assert row.p_value == pytest.approx(stats.chi2.sf(row.lrt, 1))

    for measure in ("gamma", "gamma2"):
        estimate, low, high = row[[measure, f"{measure}_low", f"{measure}_high"]]
        expected = {0: row.lrt} | {limit: critical for limit in (low, high) if 0 < limit < 1}
        if not estimate >= 1:
            expected[0.5 if np.isnan(estimate) else estimate] = 0
        for value, deviance in expected.items():
            found = 2 * (peak - twin.profile(study, measure, value))
            assert found == pytest.approx(deviance, abs=1e-4)
        assert (low > 0) == (row.lrt > critical)
        assert (high == 1) == (not estimate < 1)


@settings(max_examples=20)
@given(st.lists(studies(12, least=0), min_size=2, max_size=4))
def test_a_study_does_not_depend_on_its_neighbours(several):
    alone = pd.concat([twin.analysed([study]) for study in several], ignore_index=True)
    together = twin.analysed(several)
    pd.testing.assert_frame_equal(together.drop(columns="study"), alone.drop(columns="study"))


@given(studies(MAX_COUNT))
def test_huge_counts_keep_the_estimate_within_its_limits(study):
    row = twin.analysed([study]).iloc[0]
    for measure in ("gamma", "gamma2"):
        low, high = row[f"{measure}_low"], row[f"{measure}_high"]
        assert 0 <= low <= np.nan_to_num(row[measure]) <= high <= 1
    assert 0 <= row.exact_p_value <= 1


def test_a_huge_study_has_the_large_sample_interval():
    row = twin.analysed([(MAX_COUNT, MAX_COUNT // 2, MAX_COUNT, MAX_COUNT // 10, 0, 0)]).iloc[0]
    half_width = stats.norm.ppf(0.975) * 0.2 * np.sqrt((0.5 / 0.5 + 0.9 / 0.1) / MAX_COUNT)
    assert (row.gamma2_high - row.gamma2_low) / 2 == pytest.approx(half_width, rel=1e-4)


def test_exact_p_is_fishers():
    rng = np.random.default_rng(0)
    totals = (10 ** rng.uniform(0, 5, (2, 300))).astype(int)
    positives = rng.binomial(totals, rng.random(300))
    found = pd.concat(
        [
            twin.every_outcome(7, 11),
            twin.analysed((n, b, m, c, 0, 0) for n, m, b, c in np.vstack([totals, positives]).T),
        ]
    )
    n, b, m, c = found[list(COUNTS[:4])].to_numpy().T
    expected = stats.hypergeom.sf(b - 1, n + m, b + c, n)
    np.testing.assert_allclose(found["exact_p_value"], expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("size", "lrt", "exact", "coverage"),
    [
        (2, 0.0625, 0, (0.972, 0.854, 0.969, 0.856)),
        (5, 0.0547, 0.0107, (0.955, 0.845, 0.956, 0.825)),
        (10, 0.0438, 0.0211, (0.950, 0.842, 0.952, 0.861)),
        (20, 0.0426, 0.0266, (0.948, 0.855, 0.951, 0.863)),
    ],
)
def test_size_and_coverage_by_enumeration(size, lrt, exact, coverage):
    found = twin.error_rates(size, size)
    assert found.pop("verdict") <= found["exact"]
    assert list(found.values()) == pytest.approx([lrt, exact, *coverage], abs=6e-4)
