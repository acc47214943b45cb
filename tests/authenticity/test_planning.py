import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.authenticity.design import Design
from pipeline.authenticity.figures import draw
from pipeline.authenticity.planning import chance_of_limit, chance_of_verdict, outcome, plan
from pipeline.errors import UsageError
from tests.reference.authenticity import SUPPORTED, chances, every_outcome

designs = st.builds(
    Design,
    lower_limit=st.sampled_from([0.05, 0.3, 0.6, 0.9]),
    level=st.sampled_from([0.8, 0.95]),
    success=st.sampled_from([0.3, 0.7, 1.0]),
    contamination=st.sampled_from([0.0, 0.05, 0.3]),
    pcr_contamination=st.sampled_from([None, 0.0, 0.02, 0.3]),
    blanks_per_sample=st.sampled_from([0.25, 1.0, 1.5]),
)


def rows(design):
    return plan(design).set_index(["case", "measure"])


def test_the_papers_best_case():
    assert rows(Design())["samples"].to_dict() == {("best", "gamma"): 5, ("best", "gamma2"): 38}


@given(designs, st.integers(1, 12))
def test_chances_equal_a_sum_over_every_outcome(design, samples):
    blanks = int(np.ceil(samples * design.blanks_per_sample))
    pcr_blanks = 0 if design.pcr_contamination is None else blanks
    outcomes = every_outcome(samples, blanks, pcr_blanks, design.level)
    weights = chances(outcomes, design.success, design.contamination, design.pcr_contamination or 0)
    for measure in ("gamma", "gamma2"):
        expected = weights[outcomes[f"{measure}_low"] >= design.lower_limit].sum()
        assert chance_of_limit(design, measure, samples) == pytest.approx(expected, abs=1e-8)
    expected = weights[outcomes["verdict"].isin(SUPPORTED)].sum()
    assert chance_of_verdict(design, samples) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("pcr", [None, 0.05])
@pytest.mark.parametrize("probability", [0.5, 0.7, 0.9])
def test_the_planned_size_is_the_smallest(pcr, probability):
    design = Design(0.5, 0.95, 0.7, 0.05, pcr, probability)
    for measure, row in rows(design).loc["expected"].iterrows():
        *smaller, planned = (chance_of_limit(design, measure, n + 1) for n in range(row.samples))
        assert max(smaller) < probability <= planned == row.probability


def test_perfect_rates_need_only_the_best_case():
    sizes = rows(Design(success=1, contamination=0))["samples"]
    assert sizes["expected"].equals(sizes["best"])


def test_what_is_out_of_reach_says_why():
    expected = rows(Design(0.9, success=0.5, contamination=0.1)).loc["expected"]
    assert expected["samples"].isna().all()
    assert "more than 1,000 samples" in expected.note["gamma"]
    assert "gamma2 itself is only 0.818" in expected.note["gamma2"]
    with pytest.raises(UsageError, match="more than 1,000 samples even in the best case"):
        plan(Design(0.9999999))


def test_a_study_that_reaches_the_limit_but_fails_the_exact_test_is_marked():
    best = rows(Design(0.5)).loc["best"]
    assert best["samples"].tolist() == [2, 3]
    assert ["too small" in note for note in best["note"]] == [True, False]


def test_blanks_are_rounded_up_but_not_by_float_error():
    counts = outcome(Design(blanks_per_sample=1.1), np.array([1, 50]), 0)
    assert counts.extraction.total.tolist() == [2, 55]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lower_limit": 1}, "--lower-limit is 1"),
        ({"level": 95}, "--level is 95"),
        ({"success": 0, "contamination": 0}, "--success is 0"),
        ({"success": 1, "contamination": float("nan")}, "--contamination is nan"),
        ({"probability": 1}, "--probability is 1"),
        ({"blanks_per_sample": 11}, "--blanks-per-sample is 11"),
        ({"samples": 1001}, "from 1 to 1,000"),
        ({"contamination": 0}, "needs an expected --success"),
        ({"success": 0.5}, "needs an expected --contamination"),
    ],
)
def test_impossible_designs(settings, message):
    with pytest.raises(UsageError, match=message):
        Design(**settings)


def test_ten_samples_draw_the_papers_figures():
    design = Design(samples=10)
    size, reproducibility, contamination = draw(design, plan(design)).values()

    def at(figure, line, x):
        return dict(figure.axes[0].lines[line].get_xydata())[x]

    assert at(size, 0, 5) == pytest.approx(0.9552, abs=1e-4)
    assert at(size, 1, 3) == pytest.approx(0.5272, abs=1e-4)
    assert at(reproducibility, 1, 4) == pytest.approx(0.4755, abs=1e-4)
    at_a_tenth = [at(contamination, line, 0.1) for line in range(5)]
    assert at_a_tenth == pytest.approx([0.0564, 0.9950, 0.4760, 0.9850, 0.8889], abs=1e-4)
