"""The checks of each sample's DNA (section 2 of the white paper)."""

from collections.abc import Iterable, Set

import pandas as pd

from pipeline.codes import BLANK_ROLES, RECOLLECT_REASONS, Reason, Role, Status
from pipeline.qc.imputed import LEAST_R2
from pipeline.qc.sex import sex_conflicts
from pipeline.qc.thresholds import Thresholds

# Heterozygosity and errors must exceed zero by this much too, so that on a small panel chance alone
# fails about one clean sample in 30,000.
_STANDARD_ERRORS = 4.0
# Where one allele of two is read, every rare allele that is seen looks like a rare homozygote.
# A rare allele has a frequency under 0.1, which bounds their share; the rest is margin.
_DROPOUT_ALLOWANCE = 0.12
# Random calls have a fitted error rate of 0.3 or more. Calls above this are not worth correcting.
_MOST_ERRORS = 0.1


def sample_reasons(
    samples: pd.DataFrame, thresholds: Thresholds, snp_floor: int | pd.Series
) -> pd.DataFrame:
    """Which checks each sample fails: a boolean column per reason code, on the same index.

    Controls are checked as customers are. Ancient and pseudo-haploid samples may have any call
    rate. An assay that failed outright is checked for nothing else, so that the noise in empty
    wells cannot hold a plate. A blank is checked only for human DNA.

    Args:
        samples: The columns of `array_metrics` and `fit_metrics`, `reported_sex` and `role`,
            and those of `rate_metrics` if rates were fitted.
        snp_floor: The fewest usable SNPs that give an estimate, for all or for each.
    """
    sparse, legible = is_sparse(samples), is_legible(samples, thresholds)
    enough = samples["snps_used"] >= snp_floor
    excess = samples["heterozygosity_excess"]
    chance = _STANDARD_ERRORS * samples["heterozygosity_error"]
    contaminated = (excess > thresholds.heterozygosity_excess) & (excess > chance)
    reasons = pd.DataFrame(
        {
            Reason.CALL_RATE: ~sparse & (samples["call_rate"].fillna(0) < thresholds.call_rate),
            Reason.HETEROZYGOSITY: legible & contaminated,
            Reason.SEX_MISMATCH: legible & sex_conflicts(samples["reported_sex"], samples),
            Reason.TOO_FEW_SNPS: ~enough,
            Reason.POOR_FIT: legible & enough & is_misaligned(samples, thresholds),
        }
    )
    blank = samples["role"].isin(BLANK_ROLES)
    reasons.loc[blank] = False
    # Background noise can give a blank many calls, but only human DNA follows the panel.
    human = samples["panel_agreement"] >= thresholds.panel_agreement
    if "error_rate" in samples:  # An estimate needs fewer SNPs than that measure does.
        sound = enough & (samples["error_rate"] < _MOST_ERRORS)
        human |= samples["panel_agreement"].isna() & sound
    reasons[Reason.HUMAN_BLANK] = blank & human
    return reasons


def is_misaligned(samples: pd.DataFrame, thresholds: Thresholds) -> pd.Series:
    """Whose calls fit the panel worse than those of any real person, from wherever."""
    most = thresholds.misaligned_share + _DROPOUT_ALLOWANCE * is_sparse(samples)
    unlike = (samples["panel_agreement"] < thresholds.panel_agreement) | (
        samples["misaligned_share"] > most
    )
    # This needs fewer SNPs than those two, so it covers the samples that have too few for them.
    if "error_rate" in samples:
        least = (_STANDARD_ERRORS * samples["error_rate_se"]).clip(lower=_MOST_ERRORS)
        unlike |= samples["error_rate"] > least
    if "imputation_r2" in samples:
        unlike |= samples["imputation_r2"] < LEAST_R2
    return unlike


def is_sparse(samples: pd.DataFrame) -> pd.Series:
    """Who is ancient or pseudo-haploid, and so is expected to lack many calls."""
    return samples["pseudo_haploid"] | (samples["role"] == Role.ANCIENT)


def is_legible(samples: pd.DataFrame, thresholds: Thresholds) -> pd.Series:
    """Whose calls are more than the noise of a failed assay."""
    return is_sparse(samples) | (samples["call_rate"] >= thresholds.legible_call_rate)


def has_reason(reasons: pd.Series, codes: Set[Reason]) -> pd.Series:
    """Which cells of a `reasons` column list any of these codes."""
    return reasons.map(lambda text: not codes.isdisjoint(text.split(";"))).astype(bool)


def sample_status(reasons: Iterable[str]) -> Status:
    """`recollect` if only new DNA could save the sample, `review` if it has any other reason.

    >>> print(sample_status([]), sample_status(["duplicate"]), sample_status(["call_rate"]))
    estimated review recollect
    """
    codes = set(reasons)
    if codes & RECOLLECT_REASONS:
        return Status.RECOLLECT
    return Status.REVIEW if codes else Status.ESTIMATED
