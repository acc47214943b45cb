"""Every number in Spencer and Howe (2004), to the digits that they print."""

from itertools import product

import numpy as np
import pytest

from tests.reference.authenticity import analysed, printed_estimates

GAMMA = ["gamma", "gamma_low", "gamma_high"]
GAMMA2 = ["gamma2", "gamma2_low", "gamma2_high"]
RATES = ["extraction_contamination", "pcr_contamination"]


def one(*study):
    return analysed([study]).iloc[0]


def printed(row, columns):
    return [round(row[column], 2) for column in columns]


def best_case(sizes, pcr=True):
    return analysed((n, n, n, 0, n * pcr, 0) for n in sizes).set_index("samples")


def test_abstract_five_samples_and_controls_make_it_almost_certain():
    results = best_case([4, 5])
    assert printed(results.loc[5], GAMMA) == [1, 0.96, 1]
    assert results.loc[4, "gamma_low"] < 0.95
    assert results.loc[5, "verdict"] == "authentic"


@pytest.mark.parametrize(
    ("size", "statistic", "p_value"), [(1, 2.77, 0.096), (2, 5.55, 0.019), (10, 27.73, 1.4e-7)]
)
def test_hypothesis_tests_and_cis_examples_of_equation_10(size, statistic, p_value):
    row = one(size, size, size, 0, 0, 0)
    assert (row.gamma, round(row.lrt, 2), float(f"{row.p_value:.2g}")) == (1, statistic, p_value)


def test_equation_8_and_its_form_for_gamma2():
    studies = [(ns, bs, nb, bb, 0, 0) for ns, bs, nb, bb in product(range(1, 7), repeat=4)]
    studies = [study for study in studies if study[1] <= study[0] and study[3] < study[2]]
    expected = [
        ((bb + bs) / (nb + ns), 0, 0)
        if bs * nb < bb * ns
        else (bb / nb, (bs * nb - bb * ns) / (bs * (nb - bb)), (bs * nb - bb * ns) / (bs * nb))
        for ns, bs, nb, bb, _, _ in studies
    ]
    found = analysed(studies)[["extraction_contamination", "gamma", "gamma2"]]
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_equations_12_to_14_on_every_small_table():
    groups = [(total, positive) for total in range(1, 5) for positive in range(total + 1)]
    studies = [(*s, *e, *p) for s, e, p in product(groups, repeat=3)]
    found = analysed(studies)[[*RATES, "gamma", "gamma2"]]
    np.testing.assert_allclose(found, [printed_estimates(*s) for s in studies], atol=1e-12)


def test_after_equation_13_gamma_is_unidentifiable_when_every_tube_is_positive():
    row = one(1, 1, 1, 1, 1, 1)
    assert np.isnan([row.gamma, row.extraction_contamination]).all()
    assert (row.pcr_contamination, row.gamma_low, row.gamma_high) == (1, 0, 1)


def test_figure_1_one_sample_is_too_few_and_about_40_are_needed_for_gamma2():
    results = best_case(range(1, 51))
    assert results.loc[1, "gamma_low"] == 0 < results.loc[2, "gamma_low"]
    assert round((results["gamma2_low"] > 0.95).idxmax(), -1) == 40
    assert (results[["gamma", "gamma_high", "gamma2", "gamma2_high"]] == 1).all(axis=None)


def test_figures_1_and_2_pcr_blanks_make_no_difference():
    for studies in ([(n, n, n, 0) for n in range(1, 41)], [(10, b, 10, 0) for b in range(1, 11)]):
        two_kinds = analysed((*study, study[2], 0) for study in studies)
        one_kind = analysed((*study, 0, 0) for study in studies)
        np.testing.assert_allclose(two_kinds[GAMMA + GAMMA2], one_kind[GAMMA + GAMMA2])
        assert (two_kinds[["gamma", "gamma_high", "gamma2", "gamma2_high"]] == 1).all(axis=None)


@pytest.mark.parametrize("size", [1, 2, 3, 5, 10, 20, 100, 1000])
def test_no_controls_positive_one_positive_of_any_number_gives_0_to_1(size):
    row = one(size, 1, size, 0, size, 0)
    assert list(row[GAMMA + GAMMA2]) == [1, 0, 1] * 2


def test_figure_2_three_of_three_beats_four_of_ten():
    assert round(one(3, 3, 3, 0, 0, 0).gamma2_low, 2) == 0.53
    assert round(one(10, 4, 10, 0, 0, 0).gamma2_low, 2) == 0.48


def test_figure_3a_a_tenth_of_blanks_and_half_of_samples_positive():
    ten, twenty = one(10, 5, 10, 1, 10, 0), one(20, 10, 20, 2, 20, 0)
    assert ten.gamma == pytest.approx(twenty.gamma)
    assert ten.gamma_high - ten.gamma_low > 0.9
    assert 0.45 < twenty.gamma_low < 0.5


def test_figure_3b_gamma2_falls_linearly_and_faster_and_larger_studies_have_narrower_intervals():
    ten = analysed((10, 5, 10, dirty, 10, 0) for dirty in range(6))
    twenty = analysed((20, 10, 20, 2 * dirty, 20, 0) for dirty in range(6))
    np.testing.assert_allclose(ten["gamma2"], np.linspace(1, 0, 6))
    assert (ten["gamma2"] < ten["gamma"])[1:5].all()
    for measure in ("gamma", "gamma2"):
        small, large = (r[f"{measure}_high"] - r[f"{measure}_low"] for r in (ten, twenty))
        assert (large < small).all()


@pytest.mark.parametrize(
    ("study", "rates", "gamma", "gamma2"),
    [
        ((59, 15, 62, 6, 52, 0), [0.10, 0], [0.69, 0.16, 0.90], [0.62, 0.13, 0.86]),
        ((25, 6, 25, 2, 25, 0), [0.08, 0], [0.72, 0, 0.96], [0.67, 0, 0.95]),
        ((8, 0, 8, 3, 8, 0), [0.19, 0], [0, 0, 0.65], [0, 0, 0.59]),
    ],
    ids=["main method", "second method", "commercial kits"],
)
def test_experimental_data_dna_from_parchment(study, rates, gamma, gamma2):
    row = one(*study)
    assert printed(row, RATES + GAMMA + GAMMA2) == rates + gamma + gamma2
    assert row.likelier_source == "extraction"
