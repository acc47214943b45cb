"""Imputed genotypes whose prior is far from the person give no narrow range that is wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.estimate import fit, resample
from pipeline.ancestry.shares import widened
from pipeline.qc.doubts import imputed_share
from pipeline.qc.imputed import imputation_r2, without_prior
from pipeline.qc.outside_panel import distance_notes, distance_reasons, panel_fit
from pipeline.qc.thresholds import Thresholds
from tests.ancestry.degraded import sequenced
from tests.panels import thousand_genomes
from tests.qc.outsiders import CONTINENTS, judge, panel_of, strangers


def test_the_ranges_allow_for_a_prior_from_one_continent(data):
    panel, variants = panel_of(data, *CONTINENTS), thousand_genomes(data)[0].variants
    calls, mean = strangers(data, ("EAS",), 2), panel.frequencies.mean(axis=1)
    home = panel_of(data, "EUR").frequencies[:, :1]
    phred = sequenced(calls, variants, np.random.default_rng(0), 2)
    phred = phred - 10 * np.log10(binom.pmf(np.arange(3), 2, home[..., None]))
    phred = np.rint(phred - phred.min(axis=2, keepdims=True)).clip(max=255).astype(np.uint8)
    people = list(phred.transpose(1, 2, 0))
    assays = Assays.exact(np.zeros(2, bool), [without_prior(each, mean) for each in people])
    fitted = resample(fit(phred.argmin(axis=2).astype(np.int8), panel, assays=assays), 0).continents
    asia = resample(fit(calls, panel), 0).continents.estimate[0].argmax()
    assert (fitted.high[:, asia] < 0.95).all()

    r2 = [imputation_r2(each, mean) for each in people]
    foreign = imputed_share(pd.DataFrame({"imputation_r2": r2, "panel_fit": "not checked"}))
    low, high = widened(fitted.low, fitted.high, foreign, np.zeros(2))
    assert (high[:, asia] == 1).all()
    assert not np.delete(low, asia, axis=1).any()


def test_a_mixture_that_imputation_may_have_made_goes_to_review(data):
    """The figures are those of Minimac's Han Chinese, imputed from Europeans and from everyone."""
    panel, variants = panel_of(data, *CONTINENTS), thousand_genomes(data)[0].variants
    samples, limits = judge(strangers(data, ("EAS",), 2), panel, variants), Thresholds()
    samples = samples.assign(
        imputation_r2=0.88, untracted_mixture=[0.04, 0], panel_distance=[0.055, -0.003]
    )
    samples["panel_fit"] = panel_fit(samples, limits)
    assert list(samples["panel_fit"]) == ["outside", "inside"]
    assert (
        "imputation's references"
        in distance_notes(samples, distance_reasons(samples, limits), limits)[0]
    )
    assert imputed_share(samples) == pytest.approx([0.48, 0.2])
