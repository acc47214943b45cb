"""Ranges that allow for ancestry in tracts too short to paint.

Painting expects tracts of 5 cM or more. It undercounts a minority that arrived thirty generations
ago, and on sparse SNPs it can be sure that a small and recent one is not there. A fit that ignores
linkage counts every tract alike, so only that fit can rule a continent out.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.ancestry.shares import Estimates, Shares, reconciled
from pipeline.arrays import Floats, Integers
from pipeline.painting.summary import Painting

# No more than this share goes unpainted. A larger minority is painted at its size, if in the wrong
# places, however short its tracts.
_MOST_HIDDEN = 0.1
_OUTWARDS = np.array([[0], [-1], [1]])


def with_short_tracts(
    paintings: Sequence[Painting], unlinked: Estimates, region_continent: Integers
) -> list[Painting]:
    """Raise people's upper ends, and lower the lower ends in their main continents.

    The estimates stay, since they are those of the segments. So do the lower ends of minorities,
    which tracts have shown. A region's end moves no further than its continent's.

    Args:
        paintings: Theirs.
        unlinked: The same people's ranges under `calibrated`.
        region_continent: Each region's continent, numbered from 0.
    """
    widened = []
    for person, painting in enumerate(paintings):
        regions, continents = painting.regions, painting.continents
        moves = _shortfalls(continents, unlinked.continents, person).clip(max=_MOST_HIDDEN)
        moves[1] *= continents[0] == continents[0].max()
        within = _shortfalls(regions, unlinked.regions, person).clip(max=moves[:, region_continent])
        regions, continents = reconciled(
            regions + _OUTWARDS * within, continents + _OUTWARDS * moves, region_continent
        )
        widened.append(replace(painting, regions=regions, continents=continents))
    return widened


def _shortfalls(ranged: Floats, others: Shares, person: int) -> Floats:
    """How far each end of the estimate, low and high must move outwards to hold another's range."""
    theirs = np.stack([ranged[0], others.low[person], others.high[person]])
    return np.asarray((_OUTWARDS * (theirs - ranged)).clip(0))
