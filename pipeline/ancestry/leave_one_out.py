"""Estimates for the references themselves, each against the panel without them."""

import numpy as np

from pipeline.ancestry.calibrated import fit_calibrated
from pipeline.ancestry.reference import Reference
from pipeline.arrays import Calls, Floats, Integers


def leave_one_out(calls: Calls, sample_region: Integers, reference: Reference) -> Floats:
    """Calibrated estimates (samples, regions) for members of `reference`, each left out in turn.

    Each is the estimate that the person would get from a panel built without them.
    """
    calls = np.asfortranarray(calls)
    diploid = np.zeros(1, np.bool_)
    estimates = np.empty((len(sample_region), len(reference.region_continent)))
    for person, others in enumerate(reference.without_each(calls, sample_region)):
        alone = fit_calibrated(calls[:, person : person + 1], others, diploid)
        estimates[person] = alone.regions[0, 0]
    return estimates
