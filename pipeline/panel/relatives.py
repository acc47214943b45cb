"""Which candidates are related: a screen of all pairs, then each population's own thresholds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pipeline.arrays import Bits, Flags, Floats
from pipeline.panel.spread import usual_spread
from pipeline.panel.thresholds import PanelThresholds
from pipeline.relatedness.estimators import standard_error
from pipeline.relatedness.sharing import Sharing, count_sharing

_SCREEN_WORDS = 256
_SCREEN_ERRORS = 2.5
_SUSPECT_ERRORS = 4.0
_CERTAIN_ERRORS = 5.0
# KING's kinship is noisier than P(IBD1) / 4, so it need confirm only this much of the threshold.
_CONFIRMED = 2 / 3


def suspect_pairs(first: Bits, second: Bits, wanted: Flags, ibd1: float) -> pd.DataFrame:
    """The `wanted` pairs whose KING-robust kinship is near or above that of sharing `ibd1`.

    KING needs no allele frequencies, so it is not raised by a wrong label or a mixed population,
    as P(IBD1) is. A sample of the SNPs rules most pairs out first.

    Returns:
        `first` and `second` (row numbers), and the fields of `Sharing`.
    """
    least = _CONFIRMED * ibd1 / 4
    if (step := first.shape[2] // _SCREEN_WORDS) > 1:
        rough = count_sharing(first[:, :, ::step], second[:, :, ::step], wanted)
        wanted = wanted & ~(rough.king + _SCREEN_ERRORS * standard_error(rough) < least)
    rows, columns = np.nonzero(wanted)
    sharing = count_sharing(first, second, wanted)[rows, columns]
    suspect = sharing.king >= np.maximum(least, _SUSPECT_ERRORS * standard_error(sharing))
    return pd.DataFrame(
        {"first": rows[suspect], "second": columns[suspect], **vars(sharing[suspect])}
    )


def related_by_kinship(sharing: Sharing, ibd1: float) -> Flags:
    """Whether KING alone shows pairs to share at least `ibd1`."""
    least = np.maximum(ibd1 / 4, _CERTAIN_ERRORS * standard_error(sharing))
    return np.asarray(sharing.king >= least)


@dataclass(frozen=True)
class IbdLimits:
    """The P(IBD1) and P(IBD2) above which two members of one population are related."""

    ibd1: float
    ibd2: float

    @classmethod
    def above(cls, ibd1: Floats, ibd2: Floats, thresholds: PanelThresholds) -> Self:
        """Limits that stand clear of the background, given the shares of a population's pairs.

        The background of P(IBD2) is mostly SNPs that do not vary in the population. They show no
        sharing, so they scale every relative's excess down, and the margins with it.
        """
        shares = np.nan_to_num(np.column_stack([ibd1, ibd2]))
        background = np.median(shares, axis=0)
        margins = np.maximum(
            np.multiply([thresholds.ibd1, thresholds.ibd2], 1 - background[1]),
            thresholds.ibd_deviations * usual_spread(shares - background),
        )
        return cls(*(background + margins).tolist())

    def exceeded(self, ibd1: Floats, ibd2: Floats) -> Flags:
        return (ibd1 > self.ibd1) | (ibd2 > self.ibd2)
