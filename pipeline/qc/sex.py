"""Genetic sex, from one person's X and Y and nobody else's."""

import numpy as np
import pandas as pd
from scipy.special import bdtr

from pipeline.arrays import Flags
from pipeline.qc.thresholds import Thresholds

MALE, FEMALE, UNDETERMINED, NOT_CHECKED = "male", "female", "undetermined", "not checked"

# The part of X that is outside the pseudoautosomal regions in NCBI36, GRCh37 and GRCh38 alike.
_HEMIZYGOUS_X = (2_781_480, 154_584_237)
# A woman who should show this many heterozygous X calls rarely shows as few as a man.
_FEWEST_EXPECTED_ON_X = 20
_FEWEST_EXPECTED_ON_Y = 10
# Y's call rate over the autosomes'. Between these, Y says nothing: on some arrays most Y probes
# never call for men, and on others many bind X and call for women.
_NO_Y, _ARRAY_Y = 0.1, 0.8
_SEQUENCE_Y = 0.3  # Pseudo-haploid calls come from reads, and one Y gets half as many.
_CHANCE_NO_Y = 0.001  # How often a man's few reads may miss Y so often that he is called female.


def hemizygous_x(variants: pd.DataFrame) -> Flags:
    """The X SNPs at which a male has one allele.

    Some vendors list the pseudoautosomal regions as X. They are 2% of it, so if most positions
    fall there, the positions are placeholders and all of X counts.
    """
    on_x: Flags = (variants["contig"] == "X").to_numpy(bool)
    inside: Flags = on_x & variants["position"].between(*_HEMIZYGOUS_X).to_numpy(bool)
    return inside if 2 * inside.sum() > on_x.sum() else on_x


def infer_sex(metrics: pd.DataFrame, thresholds: Thresholds) -> pd.DataFrame:
    """Each sample's sex, from X heterozygosity and the call rate on Y.

    X heterozygosity is taken relative to the person's autosomes, which removes most of the
    difference between arrays and continents. A pseudo-haploid sample is sexed by Y alone.

    Args:
        metrics: The rates of `array_metrics`, with `x_calls`, `x_call_rate` and `y_probes`.

    Columns:
        inferred_sex: `UNDETERMINED` where X is in between, where X and Y disagree (as with XXY, a
            single X, or a mixture) and where the assay failed. `NOT_CHECKED` where X has too few
            markers.
        single_x: Whether X is homozygous throughout, whatever Y shows.
        x_erased: Whether X lacks as many calls as a woman has heterozygous ones, and Y has none.
            `plink --set-hh-missing` does that to a woman who is recorded as male.
    """
    heterozygosity, call_rate = metrics["heterozygosity"], metrics["call_rate"]
    x_ratio = metrics["x_heterozygosity"] / heterozygosity
    one_x, two_x = x_ratio <= thresholds.male_x_ratio, x_ratio >= thresholds.female_x_ratio
    enough_x = metrics["x_calls"] * heterozygosity >= _FEWEST_EXPECTED_ON_X
    enough_y = metrics["y_probes"] * call_rate >= _FEWEST_EXPECTED_ON_Y
    y_ratio = (metrics["y_call_rate"] / call_rate).where(enough_y)
    no_y, has_y = y_ratio <= _NO_Y, y_ratio >= _ARRAY_Y
    haploid, legible = metrics["pseudo_haploid"], call_rate >= thresholds.legible_call_rate
    homozygous = one_x & enough_x & legible & ~haploid
    lost_ratio = (1 - metrics["x_call_rate"] / call_rate) / heterozygosity
    erased = homozygous & (lost_ratio >= thresholds.female_x_ratio) & (no_y | ~enough_y)
    y_calls = (metrics["y_call_rate"] * metrics["y_probes"]).round()
    unlike_man = bdtr(y_calls, metrics["y_probes"], call_rate / 2) <= _CHANCE_NO_Y
    rules = (
        (haploid & no_y & unlike_man, FEMALE),
        (haploid & (y_ratio >= _SEQUENCE_Y), MALE),
        (haploid & enough_y, UNDETERMINED),
        (haploid | ~enough_x, NOT_CHECKED),
        (~legible | erased, UNDETERMINED),
        (one_x & ~no_y, MALE),
        (two_x & ~has_y, FEMALE),
        (~one_x & no_y, FEMALE),  # Related parents leave long homozygous stretches of X.
    )
    sex = np.select([when for when, _ in rules], [sex for _, sex in rules], UNDETERMINED)
    return pd.DataFrame({"inferred_sex": sex, "single_x": homozygous & ~erased, "x_erased": erased})


def sex_conflicts(reported: pd.Series, inferred: pd.DataFrame) -> pd.Series:
    """Whose `reported` sex the columns of `infer_sex` contradict.

    One X and no Y is also what is left of a man who is recorded as female, once PLINK has erased
    the calls that his record rules out.
    """
    unlike_female = (inferred["inferred_sex"] == MALE) | inferred["single_x"]
    unlike_male = (inferred["inferred_sex"] == FEMALE) | inferred["x_erased"]
    return ((reported == FEMALE) & unlike_female) | ((reported == MALE) & unlike_male)
