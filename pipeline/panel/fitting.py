"""Fitting people to a panel by the methods that take SNPs as independent, and so need thinning."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.estimate import Fit, Method, fit
from pipeline.ancestry.shares import Estimates, Shares
from pipeline.arrays import Bits, Integers
from pipeline.genotypes.packed import take_calls
from pipeline.panel.panel import LoadedPanel


@dataclass(frozen=True)
class _Fits:
    """The fits of several groups. `order` puts their people, end to end, back as they came."""

    fits: Sequence[Fit]
    order: Integers

    def resample(self, resamples: int, seed: int) -> Estimates:
        parts = [one.resample(resamples, seed) for one in self.fits]

        def joined(groups: list[Shares]) -> Shares:
            columns = zip(*(vars(shares).values() for shares in groups), strict=True)
            return Shares(*(np.concatenate(column)[self.order] for column in columns))

        return Estimates(
            joined([part.regions for part in parts]),
            joined([part.continents for part in parts]),
            np.concatenate([part.converged for part in parts])[self.order],
        )


def fit_thinned(
    panel: LoadedPanel, calls: Bits, assays: Assays, method: Method, without: Sequence[int] = ()
) -> Fit:
    """Fit people on SNPs thinned from their own or, under `supervised`, from the whole run's.

    Args:
        calls, assays: Theirs, at all of the panel's SNPs.
        without: The rows of references to leave out.
    """
    joint = method == "supervised"
    fits, groups = [], []
    for people, snps, reference in panel.subsets(
        np.bitwise_or.reduce(calls, keepdims=True) if joint else calls, without
    ):
        groups.append(people := np.arange(len(calls)) if joint else people)
        fits.append(
            fit(take_calls(calls[people], snps), reference, method, assays[people].at(snps))
        )
    return _Fits(fits, np.argsort(np.concatenate(groups)))
