"""People who lie far from their own kind on the principal components."""

import numpy as np

from pipeline.arrays import Floats, Integers
from pipeline.panel.pca import Components
from pipeline.panel.spread import usual_spread

# A smaller population has no reliable middle, so its members are measured from their region's.
_MIN_POPULATION = 5


def deviations(components: Components, region: Integers, population: Integers) -> Floats:
    """Each person's furthest distance from their population's median, on any informative component.

    The unit is that population's robust standard deviation, but at least that of all populations
    together, and at least what the sampling of SNPs gives. No population spans two regions.
    """
    scores = components.scores[:, : components.informative]
    offsets, spreads = np.empty((2, *scores.shape))
    large = np.bincount(population)[population] >= _MIN_POPULATION
    for groups, members in ((region, ~large), (population, large)):
        for group in np.unique(groups[members]):
            peers = groups == group
            offsets[peers & members] = scores[peers & members] - np.median(scores[peers], axis=0)
            spreads[peers & members] = usual_spread(
                scores[peers] - np.median(scores[peers], axis=0)
            )
    least = np.maximum(usual_spread(offsets), components.noise)
    return np.asarray((np.abs(offsets) / np.maximum(spreads, least)).max(axis=1, initial=0))
