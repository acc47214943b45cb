"""What a person's page and `show` say when the checks leave their mixture in doubt."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pipeline.codes import PanelFit, Role
from pipeline.qc.outside_panel import UNMIXED
from pipeline.reports.pages import Row


def nothing_is_sure(continent_lows: ArrayLike) -> bool:
    """Whether a person has ranges, and all of them start at zero."""
    return bool(np.all(np.asarray(continent_lows) == 0))


def caution(sample: Row, estimates: ArrayLike, lows: ArrayLike) -> str:
    """Why a row of samples.tsv, with these shares by continent, may be no mixture of the panel."""
    unranged = np.isnan(lows).all() and (np.asarray(estimates) < UNMIXED).all()
    outside = sample.get("panel_fit") == PanelFit.OUTSIDE
    unsure = outside or unranged or nothing_is_sure(lows)
    if outside and sample.get("absent_continent"):
        return ""
    if unsure and pd.notna(sample.get("imputation_r2")):
        return (
            "These genotypes were imputed, so the mixture may be partly that of the people whom "
            "they were imputed from."
        )
    if unsure and sample.get("pseudo_haploid"):
        return (
            "With so few readings of each marker, mixed ancestry cannot be told from the DNA of "
            "two people, or from a population that the panel lacks."
        )
    if sample.get("panel_fit") == PanelFit.NOT_CHECKED and sample.get("role") != Role.ANCIENT:
        return (
            "These data cannot show whether the panel has this person's own population. If it has "
            "not, these regions are only the closest ones."
        )
    return ""
