"""Genetic sex, from one person's X and Y and nobody else's."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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


def hemizygous_x(variants: pd.DataFrame) -> Flags:
    """The X SNPs at which a male has one allele.

    Some vendors list the pseudoautosomal regions as X. They are 2% of it, so if most positions
    fall there, the positions are placeholders and all of X counts.
    """
    on_x: Flags = (variants["contig"] == "X").to_numpy(bool)
    inside: Flags = on_x & variants["position"].between(*_HEMIZYGOUS_X).to_numpy(bool)
    return inside if 2 * inside.sum() > on_x.sum() else on_x


def infer_sex(metrics: pd.DataFrame, thresholds: Thresholds) -> NDArray[np.str_]:
    """Each sample's sex, from the columns of `array_metrics` and the counts x_calls and y_probes.

    X heterozygosity is taken relative to the person's autosomes, which removes most of the
    difference between arrays and continents. The answer is `UNDETERMINED` where X is in between,
    where X and Y disagree (as with XXY, a single X, or a mixture) and where the assay failed. It is
    `NOT_CHECKED` where X has too few markers. A pseudo-haploid sample is judged on Y alone.
    """
    x_ratio = metrics["x_heterozygosity"] / metrics["heterozygosity"]
    one_x, two_x = x_ratio <= thresholds.male_x_ratio, x_ratio >= thresholds.female_x_ratio
    enough_x = metrics["x_calls"] * metrics["heterozygosity"] >= _FEWEST_EXPECTED_ON_X
    enough_y = metrics["y_probes"] * metrics["call_rate"] >= _FEWEST_EXPECTED_ON_Y
    y_ratio = (metrics["y_call_rate"] / metrics["call_rate"]).where(enough_y)
    no_y, has_y = y_ratio <= _NO_Y, y_ratio >= _ARRAY_Y
    haploid = metrics["pseudo_haploid"]
    rules = (
        (haploid & no_y, FEMALE),
        (haploid & (y_ratio >= _SEQUENCE_Y), MALE),
        (haploid & enough_y, UNDETERMINED),
        (haploid | ~enough_x, NOT_CHECKED),
        (metrics["call_rate"] < thresholds.legible_call_rate, UNDETERMINED),
        (one_x & ~no_y, MALE),
        (two_x & ~has_y, FEMALE),
        (~one_x & no_y, FEMALE),  # Related parents leave long homozygous stretches of X.
    )
    return np.select([when for when, _ in rules], [sex for _, sex in rules], UNDETERMINED)
