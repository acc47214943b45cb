"""The verdict on each sample (section 2 of the white paper)."""

from collections.abc import Iterable

import pandas as pd

from pipeline.codes import BLANK_ROLES, RECOLLECT_REASONS
from pipeline.qc.sex import FEMALE, MALE
from pipeline.qc.thresholds import Thresholds

# On a small panel, chance alone must not carry a clean sample over a limit.
_STANDARD_ERRORS = 4.0
# Where one allele of two is read, every rare allele that is seen looks like a rare homozygote.
_DROPOUT_ALLOWANCE = 0.12


def sample_reasons(samples: pd.DataFrame, thresholds: Thresholds, snp_floor: int) -> pd.DataFrame:
    """Which checks each sample fails: a boolean column per reason code, on the same index.

    Args:
        samples: The columns of `array_metrics` and `fit_metrics`, `reported_sex` and `role`.
        snp_floor: The fewest usable SNPs that give an estimate.

    Blanks fail nothing, and controls are judged as customers are. Ancient and pseudo-haploid
    samples may have any call rate. An assay that failed outright is judged on nothing else, so
    that the noise in empty wells cannot hold a plate.
    """
    haploid = samples["pseudo_haploid"]
    sparse = haploid | (samples["role"] == "ancient")
    call_rate = samples["call_rate"].fillna(0)
    legible = sparse | (call_rate >= thresholds.legible_call_rate)
    enough = samples["snps_used"] >= snp_floor

    excess = samples["heterozygosity_excess"]
    chance = _STANDARD_ERRORS * samples["heterozygosity_error"]
    # A VCF of variants alone has no usable SNPs, and is too heterozygous for that reason only.
    contaminated = (excess > thresholds.heterozygosity_excess) & (excess > chance)
    contaminated &= samples["snps_used"] > 0
    sexes = samples[["reported_sex", "inferred_sex"]]
    conflict = sexes.isin([MALE, FEMALE]).all(axis=1) & (
        sexes["reported_sex"] != sexes["inferred_sex"]
    )
    unlike_panel = (samples["panel_agreement"] < thresholds.panel_agreement) | (
        samples["misaligned_share"] > thresholds.misaligned_share + _DROPOUT_ALLOWANCE * sparse
    )
    reasons = pd.DataFrame(
        {
            "call_rate": ~sparse & (call_rate < thresholds.call_rate),
            "heterozygosity": legible & ~haploid & contaminated,
            "sex_mismatch": legible & conflict,
            "too_few_snps": ~enough,
            "poor_fit": legible & enough & unlike_panel,
        }
    )
    reasons.loc[samples["role"].isin(BLANK_ROLES)] = False
    return reasons


def sample_status(reasons: Iterable[str]) -> str:
    """`recollect` if no decision could save the sample, `review` if one could, else `estimated`.

    >>> sample_status([]), sample_status(["duplicate"]), sample_status(["duplicate", "call_rate"])
    ('estimated', 'review', 'recollect')
    """
    codes = set(reasons)
    if codes & RECOLLECT_REASONS:
        return "recollect"
    return "review" if codes else "estimated"
