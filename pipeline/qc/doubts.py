"""What the checks leave in doubt about a fit, for which its ranges must allow."""

import numpy as np
import pandas as pd

from pipeline.arrays import Flags, Floats
from pipeline.codes import PanelFit

# For each unit that an imputation's r² falls short, up to this share of the ancestry may be that of
# its references: 3.9 in African Americans whom Minimac imputed from Europeans. Over the second
# share would have failed the check.
_IMPUTED_SHARE, _UNSEEN_SHARE = 4.0, 0.2
_MOST_FOREIGN = 0.95  # This keeps the ranges finite.


def foreign_share(samples: pd.DataFrame, continents: Floats, unsure: Flags) -> Floats:
    """The most of each sample's fitted ancestry that may be an imputation's or a contaminant's.

    Args:
        samples: With their `panel_fit`, and the columns that it takes.
        continents: Their estimate, low and high, (3, samples, continents).
        unsure: Who `may_be_no_mixture`.
    """
    shares = imputed_share(samples), _contaminant_share(samples, continents, unsure)
    return np.asarray(np.maximum(*shares).clip(max=_MOST_FOREIGN))


def imputed_share(samples: pd.DataFrame) -> Floats:
    """The most of each sample's fitted ancestry that may be the imputation's and not their own."""
    most = np.where(samples["panel_fit"] == PanelFit.INSIDE, _UNSEEN_SHARE, _MOST_FOREIGN)
    return np.asarray(np.minimum(_IMPUTED_SHARE * (1 - samples["imputation_r2"]).fillna(0), most))


def _contaminant_share(samples: pd.DataFrame, continents: Floats, unsure: Flags) -> Floats:
    """With one allele a SNP, only tracts tell a minority from another person's reads."""
    estimate, low, high = continents
    # A minority can be sure without its continent being so, so all but the main one count too.
    rest = 1 - estimate.max(axis=1)
    minorities = estimate * (estimate < estimate.max(axis=1, keepdims=True))
    sizes, sure = np.column_stack([minorities, rest]), np.column_stack([low, 1 - high.max(axis=1)])
    doubted = np.minimum(sure, samples["unproven_mixture"].to_numpy(float)[:, None] * sizes)
    doubted = np.nan_to_num(doubted).max(axis=1)
    # Where several reads show heterozygosity, a contaminant raises it by more than its own share.
    excess = samples["heterozygosity_excess"].clip(0) + 2 * samples["heterozygosity_error"]
    doubted = np.fmin(doubted, excess.to_numpy(float))
    return np.asarray(np.where(unsure, rest, doubted) * samples["pseudo_haploid"].to_numpy(bool))
