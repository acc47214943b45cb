"""One painting to show, from many draws: its segments, their probabilities, and the two sides.

Unphased calls say which two regions a place has far more surely than which side each is on. So a
segment's probability is that its region is there, on either side, and a separate figure says how
far the sides can be trusted.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import kernel
from pipeline.painting.windows import Windows

# The painting maximises the expected number of alleles with the right region and continent. Each
# end of a segment costs as much as this many centimorgans painted wrongly, which removes flicker.
_SEGMENT_COST = 0.5
# Having a region on its likelier side is worth this much of having it at all.
_SIDE_WORTH = 0.1
# The log-odds of a region, and of the sides, are scaled by this, since people vary within a source.
# Unscaled, those of 0.9 were right about 86% of the time on splits of HapMap 3 and 1000 Genomes.
# Continents need no scaling.
_CONFIDENCE = 0.8
# To save time, a region is not tried unless it has this chance somewhere.
_LEAST_CHANCE = 0.1
_ALIGNMENT_ROUNDS = 5


@dataclass(frozen=True)
class Segments:
    """Stretches of one region on one side, by side and then along the genome.

    Attributes:
        side: 0 or 1.
        start, stop: The first of the panel's SNPs in each, and the one after the last.
        region: The likeliest.
        probability: The expected share of the stretch that has that region.
        continent_probability: The same for the region's continent.
    """

    side: Integers
    start: Integers
    stop: Integers
    region: Integers
    probability: Floats
    continent_probability: Floats


def swapped_draws(shares: Floats) -> Flags:
    """Which draws have the sides the other way round, from their shares (draws, 2, groups).

    Nothing in the model says which parent is the first. This makes the draws agree, and puts first
    the side that has more of one group.
    """
    contrasts = shares[:, 0] - shares[:, 1]
    axis = contrasts[np.square(contrasts).sum(axis=1).round(9).argmax()]
    for _ in range(_ALIGNMENT_ROUNDS):
        swapped = contrasts @ axis < -1e-9
        axis = np.where(swapped, -1, 1) @ contrasts
    first, second = np.where(swapped[:, None, None], shares[:, ::-1], shares).mean(axis=0)
    return np.asarray(swapped ^ (second.max() > first.max() + 1e-9))


def find_segments(
    paths: Integers, region_continent: Integers, windows: Windows
) -> tuple[Segments, float]:
    """The segments, and how sure the sides are.

    Args:
        paths: The region of each side in each window, (draws, 2, windows), with the sides aligned.
        region_continent: Each region's continent, numbered from 0.
        windows: The panel's.

    Returns:
        The segments; and, where the sides are painted differently, the chance that they are the
        right way round. That is 0.5 if nothing tells them apart, and NaN if they never differ.
    """
    filled = np.flatnonzero(np.diff(windows.bounds))
    chromosome = np.cumsum(windows.opens_chromosome)[filled]
    opens = np.diff(chromosome, prepend=0) > 0
    paths, weights = paths.take(filled, axis=2), windows.genome_share[filled]

    regions = _tally(paths, np.arange(len(region_continent)))
    continents = _tally(paths, region_continent.astype(np.int64))
    likely = np.flatnonzero(regions[2].max(axis=0) >= min(_LEAST_CHANCE, regions[2].max(1).min()))
    tallies = np.ascontiguousarray(regions[:, :, likely]), continents
    cost = _SEGMENT_COST / windows.centimorgans
    painted = likely[_best_path(*tallies, region_continent[likely].astype(np.int64), opens, cost)]
    begins = np.flatnonzero((opens | (np.diff(painted, prepend=-1) != 0)).ravel())
    side, first = np.divmod(begins, len(filled))
    last = (np.r_[begins[1:], painted.size] - 1) % len(filled)

    def mean(chances: Floats) -> Floats:
        sums = np.add.reduceat((chances * weights).ravel(), begins)
        return np.asarray(np.minimum(sums / np.add.reduceat(np.tile(weights, 2), begins), 1))

    by_continent = mean(_chances(continents, region_continent[painted]))
    segments = Segments(
        side,
        windows.bounds[filled[first]],
        windows.bounds[filled[last] + 1],
        painted[side, first],
        np.minimum(_calibrated(mean(_chances(regions, painted))), by_continent),
        by_continent,
    )
    return segments, _side_certainty(regions, painted, weights)


def _calibrated(drawn: Floats) -> Floats:
    """The chance that is published, for a share of the draws. It is never the greater."""
    return np.asarray(np.minimum(drawn, expit(_CONFIDENCE * logit(drawn))))


def _chances(tally: Floats, painted: Integers) -> Floats:
    """The chance that each side's group is there, (2, windows), from `_tally`."""
    along = np.arange(painted.shape[1])
    on_its_side = tally[np.arange(2)[:, None], along, painted]
    return np.where(painted[0] == painted[1], on_its_side, tally[2, along, painted])


def _side_certainty(tally: Floats, painted: Integers, weights: Floats) -> float:
    differ = weights * (painted[0] != painted[1])
    along, sides = np.arange(len(differ)), np.arange(2)[:, None]
    right, wrong = ((tally[way, along, painted] @ differ).sum() for way in (sides, 1 - sides))
    return float(_calibrated(np.maximum(right / (right + wrong), 0.5))) if differ.any() else np.nan


@kernel
def _tally(paths: Integers, group: Integers) -> Floats:
    """How often each group is on the first side, the second, and either, (3, windows, groups)."""
    draws, _, windows = paths.shape
    counts = np.zeros((3, windows, group.max() + 1))
    for draw in range(draws):
        for window in range(windows):
            a, b = group[paths[draw, 0, window]], group[paths[draw, 1, window]]
            counts[0, window, a] += 1
            counts[1, window, b] += 1
            counts[2, window, a] += 1
            counts[2, window, b] += a != b
    for index in np.ndindex(counts.shape):
        counts[index] /= draws
    return counts


@kernel
def _best_path(
    regions: Floats, continents: Floats, continent: Integers, opens: Flags, cost: float
) -> Integers:
    """Viterbi's method over pairs of regions. Scores are integers, so that ties break alike."""
    _, windows, count = regions.shape
    unit = 2**20
    charge = round(cost * unit)
    scores = np.zeros((windows, count, count), np.int64)
    rows, columns = np.zeros(count, np.int64), np.zeros(count, np.int64)
    best = 0
    for w in range(windows):
        for a in range(count):
            for b in range(count):
                gain = _matches(regions, w, a, b) + _matches(
                    continents, w, continent[a], continent[b]
                )
                before = best
                if not opens[w]:
                    one_ends = max(rows[a], columns[b]) - charge
                    before = max(scores[w - 1, a, b], one_ends, best - 2 * charge)
                scores[w, a, b] = before + round(gain * unit)
        for k in range(count):
            rows[k] = columns[k] = 0
        for a in range(count):
            for b in range(count):
                rows[a], columns[b] = (
                    max(rows[a], scores[w, a, b]),
                    max(columns[b], scores[w, a, b]),
                )
            best = max(best, rows[a])

    path = np.zeros((2, windows), np.int64)
    first = second = 0
    for w in range(windows - 1, -1, -1):
        here = 0 if w == windows - 1 or opens[w + 1] else charge
        best = -1
        for a in range(count):
            for b in range(count):
                score = scores[w, a, b] - here * (int(a != first) + int(b != second))
                if score > best:
                    best, path[0, w], path[1, w] = score, a, b
        first, second = path[0, w], path[1, w]
    return path


@kernel
def _matches(tally: Floats, window: int, a: int, b: int) -> float:
    """The expected number of alleles that the pair gets right, and a little for the right sides."""
    sided = tally[0, window, a] + tally[1, window, b]
    either = sided if a == b else tally[2, window, a] + tally[2, window, b]
    return float(either + _SIDE_WORTH * sided)
