import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from pipeline.qc.plates import PlateVerdict, check_plate
from pipeline.qc.samples import sample_reasons, sample_status
from pipeline.qc.thresholds import Thresholds
from pipeline.qc.wells import opposite_wells, well_names

CLEAN = {
    "role": "customer",
    "reported_sex": "male",
    "inferred_sex": "male",
    "single_x": False,
    "x_erased": False,
    "call_rate": 0.99,
    "pseudo_haploid": False,
    "snps_used": 20_000,
    "heterozygosity_excess": 0.0,
    "heterozygosity_error": 0.01,
    "panel_agreement": 1.0,
    "misaligned_share": 0.0,
}
NOISE = {
    "call_rate": 0.4,
    "inferred_sex": "female",
    "heterozygosity_excess": 0.5,
    "panel_agreement": 0,
}
TURNED = "180 degrees"


def plate(size=96, layout=(8, 12)):
    sex = np.random.default_rng(0).choice(["male", "female"], size)
    wells = well_names(*layout)[:size]
    return pd.DataFrame([CLEAN] * size).assign(reported_sex=sex, inferred_sex=sex, well=wells)


def verdict(samples):
    return check_plate(samples, sample_reasons(samples, Thresholds(), 10_000), Thresholds())


def other_sex(sex):
    return sex.map({"male": "female", "female": "male"})


@pytest.mark.parametrize(
    ("changes", "codes"),
    [
        ({}, ""),
        ({"call_rate": 0.95}, ""),
        ({"call_rate": 0.949}, "call_rate"),
        ({"call_rate": np.nan, "snps_used": 0}, "call_rate too_few_snps"),
        (NOISE, "call_rate"),
        ({"call_rate": 0.9, "heterozygosity_excess": 0.2}, "call_rate heterozygosity"),
        ({"heterozygosity_excess": 0.2, "heterozygosity_error": 0.06}, ""),
        ({"heterozygosity_excess": -0.3}, ""),
        ({"inferred_sex": "female"}, "sex_mismatch"),
        ({"inferred_sex": "female", "role": "control"}, "sex_mismatch"),
        ({"inferred_sex": "undetermined"}, ""),
        ({"inferred_sex": "undetermined", "single_x": True}, ""),
        (
            {"inferred_sex": "undetermined", "single_x": True, "reported_sex": "female"},
            "sex_mismatch",
        ),
        ({"inferred_sex": "undetermined", "x_erased": True}, "sex_mismatch"),
        ({"inferred_sex": "not checked"}, ""),
        ({"reported_sex": ""}, ""),
        ({"panel_agreement": 0.3}, "poor_fit"),
        ({"misaligned_share": 0.08}, "poor_fit"),
        ({"panel_agreement": 0.3, "snps_used": 9_999}, "too_few_snps"),
        ({"role": "ancient", "call_rate": 0.2, "misaligned_share": 0.08}, ""),
        ({"role": "ancient", "call_rate": 0.2, "heterozygosity_excess": 0.2}, "heterozygosity"),
        ({"pseudo_haploid": True, "call_rate": 0.2, "misaligned_share": 0.08}, ""),
        ({"pseudo_haploid": True, "call_rate": 0.2, "misaligned_share": 0.3}, "poor_fit"),
        ({"role": "pcr_blank", "snps_used": 3, **NOISE}, ""),
        ({"role": "pcr_blank"}, "human_blank"),
    ],
    ids=str,
)
def test_sample_reasons(changes, codes):
    reasons = sample_reasons(pd.DataFrame([CLEAN | changes], ["s"]), Thresholds(), 10_000)
    assert list(reasons.columns[reasons.loc["s"]]) == codes.split()


def test_recollection_outranks_review():
    assert sample_status([]) == "estimated"
    assert sample_status(["sex_mismatch", "poor_fit"]) == "review"
    assert sample_status(["sex_mismatch", "heterozygosity"]) == "recollect"


@pytest.mark.parametrize(("size", "allowed"), [(10, 2), (96, 2), (143, 2), (192, 4), (384, 8)])
def test_more_than_two_failures_per_96_hold_a_plate(size, allowed):
    samples = plate(size, (16, 24))
    samples.loc[: allowed - 1, "inferred_sex"] = other_sex(samples["reported_sex"])
    samples.loc[0, "heterozygosity_excess"] = 0.3
    assert verdict(samples) == PlateVerdict()
    samples.loc[allowed, "heterozygosity_excess"] = 0.3
    held = verdict(samples)
    assert (held.held, held.reasons) == (True, ("sex_mismatch", "heterozygosity"))
    assert f"{allowed + 1} of {size}" in held.note
    assert TURNED not in held.note


def test_empty_wells_do_not_hold_a_plate():
    samples = plate()
    samples.loc[:9, list(NOISE)] = list(NOISE.values())
    assert not verdict(samples).held


@pytest.mark.parametrize(("size", "layout"), [(96, (8, 12)), (384, (16, 24))])
def test_a_turned_plate_is_explained(size, layout):
    samples = plate(size, layout)
    samples["inferred_sex"] = samples["reported_sex"].to_numpy()[::-1]
    samples.loc[[5], "inferred_sex"] = other_sex(samples["inferred_sex"])
    samples.loc[20:25, "reported_sex"] = ""
    assert TURNED in verdict(samples.sample(frac=1, random_state=0)).note
    assert TURNED in verdict(samples.assign(well="")).note


def test_a_shuffled_plate_is_held_but_not_explained():
    for seed in range(20):
        samples = plate()
        samples["inferred_sex"] = np.random.default_rng(seed).permutation(samples["reported_sex"])
        held = verdict(samples)
        assert held.reasons == ("sex_mismatch", "shuffled")
        assert TURNED not in held.note


def test_a_blank_with_human_dna_is_noted():
    samples = plate()
    samples.loc[:2, "role"] = "extraction_blank"
    samples.loc[:1, "panel_agreement"] = [np.nan, 0.0]
    assert verdict(samples) == PlateVerdict((), "1 of 3 blanks gave a human genotype.")


def test_a_human_blank_that_faces_an_empty_well_holds_the_plate():
    samples = plate().assign(reported_sex="")
    samples.loc[0, "role"] = "pcr_blank"
    samples.loc[95, list(NOISE)] = list(NOISE.values())
    assert verdict(samples).reasons == ("human_blank",)


def test_where_only_controls_have_a_sex_their_conflict_holds_the_plate():
    samples = plate()
    samples.loc[2:, "reported_sex"] = ""
    assert not verdict(samples).held
    samples.loc[[0], "reported_sex"] = other_sex(samples["inferred_sex"])
    assert verdict(samples).reasons == ("sex_mismatch",)


def test_opposite_wells():
    assert opposite_wells(["a1", " H12", "B02", "G011", "C3", "", "?"]) == [1, 0, 3, 2] + [None] * 3
    assert opposite_wells(["A1", "H12", "P24"]) == [2, None, 0]
    assert opposite_wells(["A1", "A01", "H12"]) == [None] * 3
    assert opposite_wells(["A1", "H12", "Z99"]) == [None] * 3


@pytest.mark.parametrize("settings", [{"call_rate": 95}, {"male_x_ratio": 0.5}, {"callrate": 1}])
def test_impossible_thresholds_are_refused(settings):
    with pytest.raises(ValidationError):
        Thresholds(**settings)
