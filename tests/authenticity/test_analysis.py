import pandas as pd
import pytest

from pipeline.authenticity.analysis import analyse
from pipeline.authenticity.verdicts import Verdict
from pipeline.errors import UsageError
from tests.reference.authenticity import analysed, error_rates


@pytest.mark.parametrize(
    ("study", "verdict", "words"),
    [
        ((0, 0, 0, 0, 0, 0), Verdict.NOT_ESTIMABLE, "no samples"),
        ((0, 0, 4, 1, 2, 0), Verdict.NOT_ESTIMABLE, "no samples"),
        ((10, 8, 0, 0, 10, 0), Verdict.NOT_ESTIMABLE, "without extraction blanks"),
        ((5, 0, 5, 0, 0, 0), Verdict.NO_POSITIVES, "no result"),
        ((1, 1, 100, 0, 0, 0), Verdict.NOT_REPLICATED, "two independent"),
        ((2, 2, 2, 0, 0, 0), Verdict.NOT_RULED_OUT, "exact test does not bear out"),
        ((10, 10, 10, 9, 0, 0), Verdict.NOT_RULED_OUT, "not clearly"),
        ((5, 5, 5, 5, 0, 0), Verdict.NOT_RULED_OUT, "cannot be estimated"),
        ((10, 6, 10, 0, 40, 40), Verdict.NOT_RULED_OUT, "PCR set-up"),
        ((3, 3, 3, 0, 0, 0), Verdict.SOME, "85.7% or more"),
        ((500, 500, 100, 70, 0, 0), Verdict.MIXED, "contaminant too"),
        ((96, 96, 1, 0, 0, 0), Verdict.UNDECIDED, "too few blanks"),
        ((500, 500, 10, 6, 0, 0), Verdict.UNDECIDED, "too few blanks"),
        ((5, 5, 5, 0, 5, 0), Verdict.AUTHENTIC, "No blank was positive"),
    ],
)
def test_verdicts(study, verdict, words):
    row = analysed([study]).iloc[0]
    assert row.verdict == verdict
    assert words in row.explanation


def test_the_verdict_follows_the_level():
    verdicts = [analysed([(59, 15, 62, 6, 52, 0)], level).verdict[0] for level in (0.95, 0.99)]
    assert verdicts == [Verdict.SOME, Verdict.NOT_RULED_OUT]


@pytest.mark.parametrize("sizes", [(3, 3), (2, 20), (20, 2), (40, 4)])
def test_contamination_alone_earns_a_supportive_verdict_at_most_once_in_twenty(sizes):
    assert 0 < error_rates(*sizes)["verdict"] <= 0.05


@pytest.mark.parametrize(
    ("blanks", "source"),
    [
        ((10, 0, 10, 0), "none seen"),
        ((10, 3, 10, 1), "extraction"),
        ((10, 3, 10, 2), "PCR set-up"),
        ((10, 1, 10, 3), "PCR set-up"),
        ((10, 10, 10, 10), "PCR set-up"),
        ((100, 19, 10, 1), "both alike"),
        ((10, 3, 0, 0), "unknown"),
        ((0, 0, 10, 3), "unknown"),
        ((0, 0, 0, 0), "unknown"),
    ],
)
def test_likelier_source(blanks, source):
    assert analysed([(10, 10, *blanks)]).likelier_source[0] == source


@pytest.mark.parametrize("study", [(0, 0, 5, 1, 5, 0), (10, 8, 0, 0, 10, 0), (10, 8, 0, 0, 9, 3)])
def test_without_samples_or_extraction_blanks_nothing_is_estimated(study):
    row = analysed([study]).iloc[0]
    assert row[["gamma", "gamma2", "success_rate"]].isna().all()
    assert list(row[["gamma_low", "gamma2_low", "lrt"]]) == [0] * 3
    assert list(row[["gamma_high", "gamma2_high", "p_value", "exact_p_value"]]) == [1] * 4


def test_pcr_columns_are_optional_and_the_index_is_ignored():
    full = analysed([(9, 7, 8, 1, 0, 0), (3, 3, 3, 0, 0, 0)])
    pd.testing.assert_frame_equal(analyse(full.iloc[:, :5].set_axis([7, 7])), full)
    with pytest.raises(UsageError, match="no column named pcr_blank_positives"):
        analyse(full.iloc[:, :6])


def test_no_studies_give_no_rows():
    assert list(analysed([]).columns) == list(analysed([(1, 1, 1, 0, 0, 0)]).columns)


@pytest.mark.parametrize("positives", [-1, 2.5, 6, float("nan"), float("inf")])
def test_impossible_counts_name_the_row(positives):
    with pytest.raises(UsageError, match=r"row 2 \(study '1'\): sample_positives is"):
        analysed([(5, 5, 5, 0, 0, 0), (5, positives, 5, 0, 0, 0)])
