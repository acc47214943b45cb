import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.qc.snps import (
    count_genotypes,
    hardy_weinberg_p,
    minor_allele_frequency,
    poorly_called,
)
from tests.panels import real_calls, run_plink, thousand_genomes
from tests.reference import panel as twin


@given(st.lists(st.tuples(*[st.integers(0, 60)] * 3), min_size=1, max_size=8))
def test_the_exact_test_equals_exact_arithmetic(counts):
    expected = [twin.hardy_weinberg_p(*row) for row in counts]
    assert hardy_weinberg_p(np.array(counts)) == pytest.approx(expected, rel=1e-9)


def test_huge_populations_neither_overflow_nor_lose_a_gross_failure():
    fair, none, only = hardy_weinberg_p(
        np.array([[1e4, 2e4, 1e4], [2e4, 0, 2e4], [0, 4e4, 0]], int)
    )
    assert fair > 0.99
    assert none < 1e-300
    assert only < 1e-300


def test_the_exact_test_agrees_with_plink(data, program, tmp_path):
    calls = real_calls(data, "GBR", "YRI")
    run_plink(program("plink2"), tmp_path, thousand_genomes(data)[0].variants, calls, "--hardy")
    expected = pd.read_csv(tmp_path / "out.hardy", sep="\t")["P"].to_numpy()
    assert (expected < 1e-5).sum() > 100
    np.testing.assert_allclose(hardy_weinberg_p(count_genotypes(calls)), expected, rtol=1e-5)


def test_frequencies_and_call_rates_count_only_calls():
    counts = np.array([[0, 2, 8], [0, 0, 0], [6, 1, 1], [7, 0, 0]])
    assert minor_allele_frequency(counts).tolist() == [0.1, 0, 3 / 16, 0]
    assert poorly_called(counts.sum(axis=1), 10, 0.95).tolist() == [False, True, False, True]
    assert poorly_called(np.array([95, 94]), 100, 0.95).tolist() == [False, True]
