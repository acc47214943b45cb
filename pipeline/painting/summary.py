"""What is published of one person's posterior: shares with ranges, the two sides, and segments."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit

from pipeline.ancestry.bootstrap import piece_weights
from pipeline.ancestry.shares import by_continent, central_shares, reconciled, smoothed_quantiles
from pipeline.arrays import Floats, Integers
from pipeline.compiled import kernel
from pipeline.painting.model import Model
from pipeline.painting.segments import Segments, find_segments, swapped_draws
from pipeline.painting.windows import Windows

# These were chosen for the coverage of true shares on splits of HapMap 3 and 1000 Genomes.
#
# Each end of a range is the mean of this share of the draws, which is steadier than a quantile.
_TAIL = 0.02
# The model ignores variation within a source, so the ends are this much further from the estimate,
# and then this much more for tracts that are shorter than a window. That takes the lower end to
# zero only if some draw is zero.
_WIDENING, _MARGIN = 1.1, 0.003

# The bootstrap resamples this many of the draws, in pieces of about 5 Mb.
_KEPT_DRAWS, _PIECE_CENTIMORGANS = 40, 6.0


@dataclass(frozen=True)
class Painting:
    """One person's result, in the panel's numbering of regions and continents.

    Attributes:
        regions, continents: The estimate, low and high, each (3, groups).
        parents: Each side's shares, (2, regions). Their mean is the estimate.
        segments, side_certainty: See `find_segments`.
        paths: Some of the drawn paintings, as regions, (draws, 2, windows).
    """

    regions: Floats
    continents: Floats
    parents: Floats
    segments: Segments
    side_certainty: float
    paths: NDArray[np.int16]


def summarise(paths: NDArray[np.int16], model: Model) -> Painting:
    """Summarise drawn `paths`, (draws, 2, windows), which are numbered as `model.sources` are."""
    panel, windows = model.panel, model.windows
    # Regions keep the model's order until the end, so that ties break alike under any names.
    source_region, present = pd.factorize(panel.source_region[model.sources])
    paths = source_region.astype(np.int16).take(paths)
    shares = np.zeros((len(paths), 2, len(panel.region_continent)))
    shares[..., present] = _shares(paths, windows.genome_share, len(present))
    totals = by_continent(shares, panel.region_continent)
    swapped = swapped_draws(np.concatenate([shares, totals], axis=2))
    paths[swapped], shares[swapped] = paths[swapped, ::-1], shares[swapped, ::-1]

    draws = shares.mean(axis=1)
    estimate = _estimate(draws, panel.region_continent)
    regions, continents = reconciled(
        _ranged(estimate, draws),
        _ranged(*(by_continent(each, panel.region_continent) for each in (estimate, draws))),
        panel.region_continent,
    )
    segments, certainty = find_segments(paths, panel.region_continent[present], windows)
    return Painting(
        regions,
        continents,
        _split(estimate, shares.mean(axis=0)),
        replace(segments, region=present[segments.region]),
        certainty,
        present.astype(np.int16)[paths[:: len(paths) // _KEPT_DRAWS]],
    )


def bootstrap(painting: Painting, windows: Windows, resamples: int, seed: int) -> Floats:
    """Shares by region, (resamples, regions): each of another draw, in a moving-block resample."""
    filled = np.flatnonzero(windows.genome_share)
    piece = np.unique_inverse(filled * windows.centimorgans // _PIECE_CENTIMORGANS).inverse_indices
    weights = np.zeros((resamples, len(windows)))
    weights[:, filled] = piece_weights(piece[-1] + 1, resamples, seed)[:, piece]
    weights *= windows.genome_share
    replicates = np.empty((resamples, painting.regions.shape[1]))
    for number, own in enumerate(weights):
        path = painting.paths[number % len(painting.paths), None]
        replicates[number] = _shares(path, own / own.sum(), replicates.shape[1]).mean(axis=(0, 1))
    return np.minimum(replicates, 1)


def _estimate(draws: Floats, region_continent: Integers) -> Floats:
    """The shares with the least expected error, from draws (draws, regions)."""
    regions, continents = (
        smoothed_quantiles(np.sort(each.T), each.mean(axis=0))
        for each in (draws, by_continent(draws, region_continent))
    )
    return central_shares(regions, continents, region_continent)


def _ranged(estimate: Floats, draws: Floats) -> Floats:
    """Stack the `estimate` with its lower and upper ends, from draws (draws, groups)."""
    ordered, tail = np.sort(draws, axis=0), round(_TAIL * len(draws))
    low = estimate - _WIDENING * (estimate - ordered[:tail].mean(axis=0)) - _MARGIN
    high = estimate + _WIDENING * (ordered[-tail:].mean(axis=0) - estimate) + _MARGIN
    return np.stack([estimate, low.clip(ordered[0] / 2, estimate), np.clip(high, estimate, 1)])


def _split(estimate: Floats, sides: Floats) -> Floats:
    """Divide the `estimate` into two sides that each sum to 1, as nearly like `sides` as can be.

    The odds of the first side are multiplied by one factor for all the regions.
    """
    log_odds = np.subtract(*np.log(sides + 1e-9))
    shift = brentq(lambda shift: estimate @ (expit(log_odds + shift) - 0.5), -60, 60)
    first = expit(log_odds + shift)
    return np.asarray(np.minimum(2 * estimate * np.stack([first, 1 - first]), 1))


@kernel
def _shares(paths: NDArray[np.int16], weights: Floats, regions: int) -> Floats:
    """Each region's total of the windows' `weights`, (draws, 2, regions)."""
    shares = np.zeros((len(paths), 2, regions))
    for draw, side in np.ndindex(len(paths), 2):
        region, run = paths[draw, side, 0], 0.0
        for window, weight in enumerate(weights):
            if paths[draw, side, window] != region:
                shares[draw, side, region] += run
                region, run = paths[draw, side, window], 0.0
            run += weight
        shares[draw, side, region] += run
    return shares
