"""The verdict on people whom the panel lacks, and on filled calls, from `distance_metrics`."""

from typing import Any

import numpy as np
import pandas as pd

from pipeline.arrays import Flags, Floats
from pipeline.codes import BLANK_ROLES, PanelFit, Reason, Role
from pipeline.qc.absent_continents import in_a_sentence
from pipeline.qc.imputed import SOUND_R2
from pipeline.qc.misfit import FOREIGN_ERRORS
from pipeline.qc.samples import is_legible, is_misaligned
from pipeline.qc.thresholds import Thresholds

UNMIXED = 0.85
"""Someone with this share of one continent is not a mixture of continents."""
NEARLY_ALL = 0.8
"""With this `absent_share`, too little of someone is left to be given ranges."""

# `Thresholds.panel_distance` allows for this standard error, which is that of 24,000 SNPs. The
# limit rises by this many times any more.
_USUAL_ERROR, _STANDARD_ERRORS = 0.013, 4.0
# With a larger standard error, the people of a neighbouring continent would mostly pass. With one
# over the second value, so would most of those who are fitted as a mixture of continents.
_LARGEST_ERROR, _LARGEST_ERROR_OF_MIXTURES = 0.025, 0.045
# A distance over the threshold leaves a doubt if it is this many standard errors from zero.
_DOUBT = 1.5
# The doubt is grave at this many, if the distance is twice the threshold too.
_GRAVE_DOUBT = 2.5
# It takes a decision if surely this much of someone is from absent continents.
_MUCH_ABSENT = 0.15
# Imputed genotypes lean to the common homozygote by up to this much for each unit that their r²
# falls short. It was measured on posteriors from 3 reads a SNP.
_IMPUTED_ERROR = 0.15

_ONE_ALLELE_EVIDENCE = (
    "its alleles fit no real mixture of the regions: they have drifted beyond the closest ones, or "
    "lie between distant ones without the tracts and rare alleles that a mixture would bring; "
    "DNA from two people does that too"
)
_OR_REFERENCE_BIAS = (
    "; if none were filled, the mapping of its reads favours the reference allele: map them with "
    "more mismatches allowed"
)
_OR_THE_IMPUTATION = (
    "the genotypes are imputed, so it may be the imputation's references that lack this person: "
    "if so, submit the calls that were typed"
)


def panel_fit(samples: pd.DataFrame, thresholds: Thresholds) -> pd.Series:
    """Each sample's `PanelFit`. Calls that are not the person's genotypes cannot be checked.

    Args:
        samples: As `sample_reasons` takes them, with `snps_needed`, `imputation_r2` and the columns
            of `distance_metrics` and `absent_metrics`.
    """
    one_allele = samples["one_allele_fit"].mask(samples["imputation_r2"].notna())
    inside = (_error(samples) <= _LARGEST_ERROR) | (one_allele == PanelFit.INSIDE)
    outside = samples["panel_distance"] > _limit(samples, thresholds)
    outside |= _is_much_absent(samples) & (samples["absent_share"] >= NEARLY_ALL)
    suspect = samples["panel_distance"] > _doubt_limit(samples, thresholds)
    sound = _is_measured(samples, thresholds) & ~is_misaligned(samples, thresholds)
    return (
        pd.Series(str(PanelFit.NOT_CHECKED), samples.index)
        .mask(inside & ~suspect, str(PanelFit.INSIDE))
        .mask(samples["absent_share"] > 0, str(PanelFit.PARTLY_OUTSIDE))
        .mask(outside | (one_allele == PanelFit.OUTSIDE), str(PanelFit.OUTSIDE))
        .mask(~sound | _is_filled(samples), str(PanelFit.NOT_CHECKED))
    )


def may_be_no_mixture(samples: pd.DataFrame, continents: Floats, thresholds: Thresholds) -> Flags:
    """Whose shares may all belong to a population that the panel lacks, so that none is sure.

    They are the people outside the panel, and the living who could not be checked and are fitted
    as such people are: as a mixture of continents, with many errors, or to a narrow panel. Most
    ancient samples cannot be checked, so for them it takes a mixture that is likelier false.
    A distance that is only just short of convicting is enough for anyone.

    Args:
        samples: With their `panel_fit`.
        continents: Their estimates, (samples, continents).
    """
    near = samples["panel_distance"] <= _doubt_limit(samples, thresholds)
    near &= _error(samples) <= _LARGEST_ERROR_OF_MIXTURES
    unchecked = samples["panel_fit"].isin([PanelFit.NOT_CHECKED, PanelFit.PARTLY_OUTSIDE])
    mixed = continents.max(axis=1) < UNMIXED
    # The frequencies of a few references make errors of sound genotypes.
    errors = samples["error_rate"] - 2 * samples["error_rate_se"] * ~samples["pseudo_haploid"]
    like_outsiders = samples["narrow_panel"] | (errors > FOREIGN_ERRORS) | mixed
    far = (_GRAVE_DOUBT * _error(samples)).clip(2 * thresholds.panel_distance)
    ancient = samples["role"] == Role.ANCIENT
    like_outsiders = like_outsiders.mask(ancient, samples["doubtful_mixture"] & mixed)
    like_outsiders |= samples["panel_distance"] > far
    outside = samples["panel_fit"] == PanelFit.OUTSIDE
    return np.asarray(outside | (unchecked & like_outsiders & ~near))


def distance_reasons(samples: pd.DataFrame, thresholds: Thresholds) -> pd.DataFrame:
    """A boolean column per reason code, for `samples` that have their `panel_fit` too.

    An ancient sample is older than every panel, so being outside it needs no decision.
    """
    expected = (samples["role"] == Role.ANCIENT) | thresholds.accept_outside_panel
    filled = _is_measured(samples, thresholds) & _is_filled(samples)
    partly = (samples["panel_fit"] == PanelFit.PARTLY_OUTSIDE) & _is_much_absent(samples)
    outside = ((samples["panel_fit"] == PanelFit.OUTSIDE) | partly) & ~expected
    return pd.DataFrame({Reason.OUTSIDE_PANEL: outside, Reason.FILLED_CALLS: filled})


def distance_notes(
    samples: pd.DataFrame, reasons: pd.DataFrame, thresholds: Thresholds
) -> pd.Series:
    """The evidence in words for whoever the panel lacks in part or whole, or has filled calls."""
    notes = pd.Series("", samples.index)
    for sample in samples[samples["panel_fit"] == PanelFit.PARTLY_OUTSIDE].itertuples():
        notes[sample.Index] = f"{_absent_evidence(sample)}; any ranges allow for that"
    outside = samples["panel_fit"] == PanelFit.OUTSIDE
    for sample in samples.assign(limit=_limit(samples, thresholds))[outside].itertuples():
        notes[sample.Index] = _outside_evidence(sample)
    for sample in samples[reasons[Reason.FILLED_CALLS]].itertuples():
        notes[sample.Index] = (
            f"about {sample.reference_fill:.0%} of its calls seem to have been set to homozygous "
            "reference, all along the genome, as by `bcftools merge -0` or `plink "
            "--fill-missing-a2`; make the file again with those calls left missing"
        ) + (_OR_REFERENCE_BIAS if sample.pseudo_haploid else "")
    return notes


def _is_measured(samples: pd.DataFrame, thresholds: Thresholds) -> pd.Series:
    enough = samples["snps_used"] >= samples["snps_needed"]
    return enough & is_legible(samples, thresholds) & ~samples["role"].isin(BLANK_ROLES)


def _is_much_absent(samples: pd.DataFrame) -> pd.Series:
    return samples["absent_low"] >= _MUCH_ABSENT


def _is_filled(samples: pd.DataFrame) -> pd.Series:
    return (samples["reference_fill"] > 0) & ~(samples["imputation_r2"] < SOUND_R2)


def _unexplained(samples: pd.DataFrame) -> pd.Series:
    """The share of the genotypes' variance that imputation left in doubt; 0 if there was none."""
    return (1 - samples["imputation_r2"]).fillna(0)


def _error(samples: pd.DataFrame) -> Any:
    return np.hypot(samples["panel_distance_error"], _IMPUTED_ERROR * _unexplained(samples))


def _limit(samples: pd.DataFrame, thresholds: Thresholds) -> Any:
    """The distance above which each sample is outside the panel."""
    usual = thresholds.panel_distance + _STANDARD_ERRORS * (_error(samples) - _USUAL_ERROR).clip(0)
    # Imputation from other people's haplotypes makes just such a mixture, so a doubt is enough.
    untracted = samples["untracted_mixture"] > thresholds.panel_distance / 2
    return usual.mask(untracted & (_unexplained(samples) > 0), _doubt_limit(samples, thresholds))


def _doubt_limit(samples: pd.DataFrame, thresholds: Thresholds) -> Any:
    """The distance above which each sample cannot be said to be inside it."""
    return (_DOUBT * _error(samples)).clip(thresholds.panel_distance)


def _absent_evidence(sample: Any) -> str:
    share = f"about {sample.absent_share:.0%} ({sample.absent_low:.0%} to {sample.absent_high:.0%})"
    share = "most" if sample.absent_low > NEARLY_ALL else share
    return (
        f"the panel has no region for {share} of its DNA; in 1000 Genomes, that is mostly closest "
        f"to {in_a_sentence(sample.absent_continent)}"
    )


def _outside_evidence(sample: Any) -> str:
    absent = [_absent_evidence(sample)] if sample.absent_continent else []
    if not sample.panel_distance > sample.limit:
        return absent[0] if absent else _ONE_ALLELE_EVIDENCE
    signs = {
        f"{min(sample.scattered_homozygosity, 1):.0%} fewer heterozygous calls than the closest "
        "regions predict, all along the genome and not in the long runs that related parents give "
        "(genotypes called from few reads lack them too)": sample.scattered_homozygosity,
        "a best fit that mixes distant regions, without the tracts that a real mixture leaves on "
        "the chromosomes": sample.untracted_mixture,
    }
    shown = [sign for sign, size in signs.items() if size >= sample.panel_distance / 4]
    distance = (
        f"it has {', and '.join(shown)}; its distance from the panel is "
        f"{sample.panel_distance:.3f}, and the limit is {sample.limit:.3f}"
    )
    imputed = [] if np.isnan(sample.imputation_r2) else [_OR_THE_IMPUTATION]
    return "; ".join([*absent, distance, *imputed])
