"""Fitting people to a stored panel, less some of its references."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.estimate import Fit, Method, fit
from pipeline.ancestry.shares import Estimates, Shares
from pipeline.arrays import Bits, Floats, Integers
from pipeline.genotypes.packed import take_calls, unpack
from pipeline.painting.model import Model, prepare_model
from pipeline.painting.painting import paint, phase_for_painting
from pipeline.painting.weights import Weights, learn_weights
from pipeline.panel.loaded import LoadedPanel, PanelHandle

_PREPARING = threading.Lock()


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


def painting_model(handle: PanelHandle, without: Sequence[int] = ()) -> tuple[Model, Weights]:
    """A panel's model, less the references in the rows `without`, and its weights.

    The whole panel's are made once in each process. Its SNPs must have real positions.
    """
    with _PREPARING:
        model, weights = _whole_model(handle)
    if len(rows := np.array(without, np.intp)):
        panel = handle.load().panel
        theirs = unpack(panel.bits[rows], len(panel.variants))
        model = prepare_model(model.panel.without(rows, theirs))
    return model, weights


def painted_shares(
    handle: PanelHandle, calls: Bits, assays: Assays, without: Sequence[int]
) -> Floats:
    """The `painted` estimates (people, regions) from unphased calls. See `fit_thinned`."""
    people = calls, assays, *painting_model(handle, without)
    phased = phase_for_painting(*people, np.array(without, np.intp))
    return np.array([painting.regions[0] for painting in paint(*people, phased)])


@lru_cache(maxsize=1)
def _whole_model(handle: PanelHandle) -> tuple[Model, Weights]:
    panel = handle.load().panel
    if panel.weights and panel.weights.uses_haplotypes:
        # The haplotypes are as large, and the calls are now needed only to leave relatives out.
        panel.stored.release("call_bits")
    painting = panel.painting()
    assert painting is not None
    # A panel of format 1, or of counts, holds no weights.
    return prepare_model(painting), panel.weights or learn_weights(painting, panel.bits)
