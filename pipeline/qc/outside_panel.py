"""The verdict on people whom the panel lacks, and on filled calls, from `distance_metrics`."""

from typing import Any

import numpy as np
import pandas as pd

from pipeline.codes import BLANK_ROLES, PanelFit, Reason, Role
from pipeline.qc.imputed import SOUND_R2
from pipeline.qc.samples import is_legible, is_misaligned
from pipeline.qc.thresholds import Thresholds

# `Thresholds.panel_distance` allows for this standard error, which is that of 24,000 SNPs. The
# limit rises by this many times any more.
_USUAL_ERROR, _STANDARD_ERRORS = 0.013, 4.0
# With a larger standard error, the people of a neighbouring continent would mostly pass.
_LARGEST_ERROR = 0.025


def panel_fit(samples: pd.DataFrame, thresholds: Thresholds) -> pd.Series:
    """Each sample's `PanelFit`. Calls that are not the person's genotypes cannot be checked.

    Args:
        samples: As `sample_reasons` takes them, with `snps_needed` and `distance_metrics`' columns.
    """
    limit = _limit(samples["panel_distance_error"], thresholds)
    sound = _is_measured(samples, thresholds) & ~is_misaligned(samples, thresholds)
    return (
        pd.Series(str(PanelFit.NOT_CHECKED), samples.index)
        .mask(samples["panel_distance_error"] <= _LARGEST_ERROR, str(PanelFit.INSIDE))
        .mask(samples["panel_distance"] > limit, str(PanelFit.OUTSIDE))
        .mask(~sound | (samples["reference_fill"] > 0), str(PanelFit.NOT_CHECKED))
    )


def distance_reasons(samples: pd.DataFrame, thresholds: Thresholds) -> pd.DataFrame:
    """A boolean column per reason code, for `samples` that have their `panel_fit` too.

    An ancient sample is older than every panel, so being outside it needs no decision.
    """
    expected = (samples["role"] == Role.ANCIENT) | thresholds.accept_outside_panel
    filled = _is_measured(samples, thresholds) & (samples["reference_fill"] > 0)
    outside = (samples["panel_fit"] == PanelFit.OUTSIDE) & ~expected
    return pd.DataFrame({Reason.OUTSIDE_PANEL: outside, Reason.FILLED_CALLS: filled})


def distance_notes(
    samples: pd.DataFrame, reasons: pd.DataFrame, thresholds: Thresholds
) -> pd.Series:
    """The evidence in words for whoever is outside the panel or has filled calls; else empty."""
    notes = pd.Series("", samples.index)
    for sample in samples[samples["panel_fit"] == PanelFit.OUTSIDE].itertuples():
        notes[sample.Index] = _outside_evidence(sample, thresholds)
    for row, share in samples["reference_fill"][reasons[Reason.FILLED_CALLS]].items():
        notes[row] = (
            f"about {share:.0%} of its calls seem to have been set to homozygous reference, all "
            "along the genome, as by `bcftools merge -0` or `plink --fill-missing-a2`; make the "
            "file again with those calls left missing"
        )
    return notes


def _is_measured(samples: pd.DataFrame, thresholds: Thresholds) -> pd.Series:
    enough = samples["snps_used"] >= samples["snps_needed"]
    if "imputation_r2" in samples:
        enough &= ~(samples["imputation_r2"] < SOUND_R2)
    return enough & is_legible(samples, thresholds) & ~samples["role"].isin(BLANK_ROLES)


def _limit(error: Any, thresholds: Thresholds) -> Any:
    """The largest distance of someone inside the panel, given its standard error."""
    return thresholds.panel_distance + _STANDARD_ERRORS * np.maximum(error - _USUAL_ERROR, 0)


def _outside_evidence(sample: Any, thresholds: Thresholds) -> str:
    signs = {
        f"{sample.scattered_homozygosity:.0%} fewer heterozygous calls than the closest regions "
        "predict, all along the genome and not in the long runs that related parents give": (
            sample.scattered_homozygosity
        ),
        "a best fit that mixes distant regions, without the tracts that a real mixture leaves on "
        "the chromosomes": sample.untracted_mixture,
    }
    shown = [sign for sign, size in signs.items() if size >= sample.panel_distance / 4]
    return (
        f"it has {', and '.join(shown)}; its distance from the panel is "
        f"{sample.panel_distance:.3f}, and the limit is "
        f"{_limit(sample.panel_distance_error, thresholds):.3f}"
    )
