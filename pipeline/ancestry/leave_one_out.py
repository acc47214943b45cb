"""Estimates for the references themselves, each against the panel without them."""

import numpy as np

from pipeline.ancestry.estimate import fit, resample
from pipeline.ancestry.reference import Reference
from pipeline.arrays import Calls, Floats, Integers


def leave_one_out(calls: Calls, sample_region: Integers, reference: Reference) -> Floats:
    """Calibrated estimates (samples, regions) for members of `reference`, each left out in turn."""
    estimates = np.empty((len(sample_region), len(reference.region_continent)))
    for person in range(len(sample_region)):
        own = np.ascontiguousarray(calls[:, person : person + 1])
        others = reference.without(own, sample_region[person : person + 1])
        estimates[person] = resample(fit(own, others), 0).regions.estimate[0]
    return estimates
