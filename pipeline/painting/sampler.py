"""Draws from the posterior of one person's painting.

The model. Each side of the genome comes from one parent, who has a set of sources and a share of
each. Along a side, tracts end at a rate of the parent's own, and each tract draws its source from
the parent's shares. So the pair of sources is a Markov chain over windows whose transitions factor
by side. The prior on the sets says that people descend from few sources.

The sampler. Each sweep draws the tracts of both sides by forward filtering and backward sampling,
among only the sources that the parents have. Then, for each side, it keeps the ends of the tracts,
sums over their sources, and moves share between pairs of sources, which may add or drop one. Those
moves cost a pass over about a hundred tracts, and they mix well between regions that are hard to
tell apart, where plain Gibbs sampling would stick.

Everyone gets the same random numbers, and the arithmetic is in float64, so that rounding is far
too small to change a decision.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import kernel
from pipeline.painting.windows import Windows

DRAWS = 400

_CHAINS, _WARM_UP, _SWEEPS_PER_DRAW = 4, 40, 2
_MOVES = 24  # For each side, in a sweep.

# The prior: the chance of a single source, and of one more for someone who has several.
_UNMIXED, _ONE_MORE = 0.4, 0.6
# The odds that both parents have a source, against that only a given one has it.
_SHARED = 1.0
# The Dirichlet parameter of a parent's shares.
_EVENNESS = 1.5
# Tracts a morgan, and their prior weights. It is about the generations since the sources met.
_RATES = (1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 20.0)
_RATE_WEIGHTS = (2.0, 3.0, 3.0, 3.0, 3.0, 2.0, 1.0, 0.3)
_FIRST_RATE = 5

# No window or tract counts for more than this log-likelihood against a source.
_MOST_EVIDENCE = 24.0


class _Problem(NamedTuple):
    emission: Floats  # The likelihoods, (sources, sources, windows).
    cumulative: (
        Floats  # Their logarithms summed up to each window, (windows + 1, sources, sources).
    )
    opens_chromosome: Flags
    neighbours: Floats  # How often each source (row) proposes each other as its partner in a move.
    set_prior: Floats  # The log prior of each number of sources, for one way to choose them.
    ending: Floats  # For each of the rates.
    rate_weights: Floats
    shared: float
    evenness: float
    moves: int


class _Segments(NamedTuple):
    """Stretches within which no tract ends, last first. Row 0 holds only the end of the genome."""

    start: Integers
    source: Integers  # (2, segments)
    opens_tract: Flags  # (2, segments)


def draw_paintings(
    evidence: Floats, windows: Windows, distances: Floats, groups: Integers
) -> NDArray[np.int16]:
    """Sample one person's posterior.

    Args:
        evidence: The log-likelihood of each window under each pair of sources; symmetric.
        windows: The panel's.
        distances: Between the sources. They guide the proposals, and do not change the posterior.
        groups: Each source's group of close sources. A chain starts with one source of each.

    Returns:
        The source of each side in each window, (`DRAWS`, 2, windows).
    """
    count, sources = evidence.shape[:2]
    relative = np.maximum(evidence - evidence.max(axis=(1, 2), keepdims=True), -_MOST_EVIDENCE)
    cumulative = np.zeros((count + 1, sources, sources))
    _accumulate(relative, cumulative)
    problem = _Problem(
        np.exp(np.ascontiguousarray(relative.transpose(1, 2, 0))),
        cumulative,
        windows.opens_chromosome,
        _neighbours(distances),
        _set_prior(sources),
        -np.expm1(-np.array(_RATES) * windows.centimorgans / 100),
        np.log(_RATE_WEIGHTS),
        math.log(_SHARED),
        _EVENNESS,
        _MOVES,
    )
    paths = np.empty((DRAWS, 2, count), np.int16)
    random = np.random.default_rng(0)
    for chain in np.split(paths, _CHAINS):
        start = np.zeros((2, sources))
        for side, group in np.ndindex(2, groups.max() + 1):
            start[side, random.choice(np.flatnonzero(groups == group))] = 1 / (groups.max() + 1)
        _run_chain(problem, start, random, _WARM_UP, _SWEEPS_PER_DRAW, chain)
    return paths


def _set_prior(sources: int) -> Floats:
    """The log prior of one set of each size, and of one way to deal its members to the parents."""
    prior = np.zeros(sources + 1)
    for size in range(1, sources + 1):
        chance = (1 - _UNMIXED) * (1 - _ONE_MORE) * _ONE_MORE ** (size - 2)
        ways = math.log(math.comb(sources, size)) + math.log((2 + _SHARED) ** size - 2)
        prior[size] = math.log(_UNMIXED if size == 1 else chance) - ways
    return prior


def _neighbours(distances: Floats) -> Floats:
    """Propose close sources more often, as moves between them are the ones in doubt."""
    closeness = (1 - np.eye(len(distances))) / (distances + distances.mean() / 20 + 1e-9)
    return np.asarray(closeness / np.maximum(closeness.sum(axis=1, keepdims=True), 1e-9))


@kernel
def _accumulate(values: Floats, cumulative: Floats) -> None:
    for window in range(len(values)):
        for a in range(values.shape[1]):
            for b in range(values.shape[2]):
                cumulative[window + 1, a, b] = cumulative[window, a, b] + values[window, a, b]


@kernel
def _run_chain(
    problem: _Problem,
    shares: Floats,
    random: np.random.Generator,
    warm_up: int,
    sweeps_per_draw: int,
    paths: NDArray[np.int16],
) -> None:
    sources, _, windows = problem.emission.shape
    forward = np.empty(windows * (sources + 1) ** 2)
    segments = _Segments(
        np.empty(windows + 1, np.int64),
        np.empty((2, windows + 1), np.int64),
        np.empty((2, windows + 1), np.bool_),
    )
    ending = np.full(2, problem.ending[_FIRST_RATE])
    for sweep in range(-warm_up, len(paths) * sweeps_per_draw):
        first, second = np.flatnonzero(shares[0]), np.flatnonzero(shares[1])
        opens = problem.opens_chromosome
        _forward(problem.emission, opens, shares, ending, first, second, forward)
        count = _backward(forward, opens, shares, ending, first, second, random, segments)
        if sweep >= 0 and sweep % sweeps_per_draw == 0:
            for side in range(2):
                for s in range(1, count):
                    for window in range(segments.start[s], segments.start[s - 1]):
                        paths[sweep // sweeps_per_draw, side, window] = segments.source[side, s]
        if sources > 1:
            _rename_on_both_sides(problem, shares, segments, count, random)
            for side in range(2):
                _redraw_side(problem, shares, side, segments, count, random)
                ending[side] = _draw_ending(problem, shares[side], side, segments, count, random)


@kernel
def _forward(
    emission: Floats,
    opens_chromosome: Flags,
    shares: Floats,
    ending: Floats,
    first: Integers,
    second: Integers,
    space: Floats,
) -> None:
    """Filter among the sources `first` and `second` of the two sides.

    `space` is filled with a table for each window, whose last row and column are its sums.
    """
    n, m, windows = len(first), len(second), len(opens_chromosome)
    table = space[: windows * (n + 1) * (m + 1)].reshape(windows, n + 1, m + 1)
    for w in range(windows):
        if w == 0:
            neither = only_first = only_second = before = 0.0
            both = 1.0
        else:
            p, q = (1.0, 1.0) if opens_chromosome[w] else (ending[0], ending[1])
            before, scale = table[w - 1, n, m], 1.0
            if before < 1e-100:
                scale = 1 / before
            neither, both = (1 - p) * (1 - q) * scale, p * q * scale * before
            only_first, only_second = p * (1 - q) * scale, (1 - p) * q * scale
        total = 0.0
        for i in range(n):
            share, row = shares[0, first[i]], 0.0
            arriving = both * share + (only_second * table[w - 1, i, m] if w else 0.0)
            for j in range(m):
                value = arriving * shares[1, second[j]]
                if w:
                    value += neither * table[w - 1, i, j] + only_first * share * table[w - 1, n, j]
                value *= emission[first[i], second[j], w]
                table[w, i, j] = value
                table[w, n, j] = table[w, n, j] + value if i else value
                row += value
            table[w, i, m] = row
            total += row
        table[w, n, m] = total


@kernel
def _backward(
    space: Floats,
    opens_chromosome: Flags,
    shares: Floats,
    ending: Floats,
    first: Integers,
    second: Integers,
    random: np.random.Generator,
    segments: _Segments,
) -> int:
    """Draw the tracts from the tables of `_forward`; return the rows of `segments` filled."""
    n, m, windows = len(first), len(second), len(opens_chromosome)
    table = space[: windows * (n + 1) * (m + 1)].reshape(windows, n + 1, m + 1)
    p, q = ending[0], ending[1]
    segments.start[0], count = windows, 1
    i = j = 0
    ends_first = ends_second = True
    w = windows - 1
    while w >= 0:
        if ends_first:
            i = _pick(table[w, :n, m if ends_second else j], random)
        if ends_second:
            j = _pick(table[w, i, :m], random)
        arrive_first, arrive_second = p * shares[0, first[i]], q * shares[1, second[j]]
        # One random number serves a whole segment: it is rescaled at each window that it passes.
        chance = random.random()
        ends_first = ends_second = True
        while not opens_chromosome[w]:
            neither = (1 - p) * (1 - q) * table[w - 1, i, j]
            only_first = arrive_first * (1 - q) * table[w - 1, n, j]
            only_second = (1 - p) * arrive_second * table[w - 1, i, m]
            some = only_first + only_second + arrive_first * arrive_second * table[w - 1, n, m]
            chance *= 1 + some / neither
            if not chance < 1:
                which = random.random() * some
                ends_second = which >= only_first
                ends_first = not only_first <= which < only_first + only_second
                break
            w -= 1
        segments.start[count] = w
        segments.source[0, count], segments.source[1, count] = first[i], second[j]
        segments.opens_tract[0, count], segments.opens_tract[1, count] = ends_first, ends_second
        count += 1
        w -= 1
    return count


@kernel
def _pick(weights: Floats, random: np.random.Generator) -> int:
    """An index, drawn in proportion to `weights`."""
    total = 0.0
    for weight in weights:
        total += weight
    left, last = random.random() * total, 0
    for index, weight in enumerate(weights):
        if weight > 0:
            left, last = left - weight, index
            if left < 0:
                break
    return last


@kernel
def _rename_on_both_sides(
    problem: _Problem, shares: Floats, segments: _Segments, count: int, random: np.random.Generator
) -> None:
    """Propose to replace a source by one that neither parent has, in all its tracts at once."""
    old = _pick(shares[0] + shares[1], random)
    new = _pick(problem.neighbours[old], random)
    if shares[0, new] + shares[1, new] > 0:
        return
    gain = math.log(problem.neighbours[new, old] / problem.neighbours[old, new])
    sums = problem.cumulative
    for s in range(1, count):
        a, b = segments.source[0, s], segments.source[1, s]
        if old in (a, b):
            c, d = new if a == old else a, new if b == old else b
            start, stop = segments.start[s], segments.start[s - 1]
            gain += sums[stop, c, d] - sums[start, c, d] - sums[stop, a, b] + sums[start, a, b]
    if math.log(random.random()) < gain:
        for side in range(2):
            shares[side, new], shares[side, old] = shares[side, old], 0.0
            for s in range(1, count):
                if segments.source[side, s] == old:
                    segments.source[side, s] = new


@kernel
def _redraw_side(
    problem: _Problem,
    shares: Floats,
    side: int,
    segments: _Segments,
    count: int,
    random: np.random.Generator,
) -> None:
    """Update one parent's shares and their tracts' sources, given the tracts' ends."""
    likelihoods = _tract_likelihoods(problem.cumulative, side, segments, count)
    own = shares[side]
    _move_shares(problem, own, shares[1 - side], likelihoods, random)
    present = np.flatnonzero(own)
    weights, tracts = np.empty(len(present)), np.zeros(len(present))
    tract, chosen = 0, -1
    for s in range(1, count):
        if chosen < 0:
            for i, source in enumerate(present):
                weights[i] = own[source] * likelihoods[source, tract]
            chosen = _pick(weights, random)
            tracts[chosen] += 1
        segments.source[side, s] = present[chosen]
        if segments.opens_tract[side, s]:
            tract, chosen = tract + 1, -1
    total = 0.0
    for i in range(len(present)):
        weights[i] = random.standard_gamma(problem.evenness + tracts[i])
        total += weights[i]
    for i, source in enumerate(present):
        own[source] = weights[i] / total


@kernel
def _tract_likelihoods(cumulative: Floats, side: int, segments: _Segments, count: int) -> Floats:
    """The likelihood of each source for each tract of a side, (sources, tracts), the best 1."""
    sources, tracts = cumulative.shape[1], 0
    for s in range(1, count):
        tracts += segments.opens_tract[side, s]
    table, sums, tract = np.empty((sources, tracts)), np.zeros(sources), 0
    for s in range(1, count):
        start, stop, other = segments.start[s], segments.start[s - 1], segments.source[1 - side, s]
        for k in range(sources):
            sums[k] += cumulative[stop, other, k] - cumulative[start, other, k]
        if segments.opens_tract[side, s]:
            best = sums[0]
            for k in range(sources):
                best = max(best, sums[k])
            for k in range(sources):
                table[k, tract], sums[k] = sums[k] - best, 0.0
            tract += 1
    # The exponential, as a power of its series near zero, because that vectorises.
    flat = table.ravel()
    for index in range(len(flat)):
        x = max(flat[index], -_MOST_EVIDENCE) / 256
        value = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24)))
        for _ in range(8):
            value *= value
        flat[index] = value
    return table


@kernel
def _move_shares(
    problem: _Problem, own: Floats, other: Floats, likelihoods: Floats, random: np.random.Generator
) -> None:
    """Metropolis-Hastings moves on one parent's shares, summing over the sources of the tracts.

    A move takes a source `a` that the parent has and a partner `b`, and divides their total anew:
    half the time at random, and otherwise all to one of them.
    """
    sources, tracts = likelihoods.shape
    alpha, near = problem.evenness, problem.neighbours
    mixture, present = np.empty(tracts), np.empty(sources, np.int64)
    changed, size, union = True, 0, 0
    for _ in range(problem.moves):
        if changed:
            mixture[:] = 0
            changed, size, union = False, 0, 0
            for k in range(sources):
                union += own[k] + other[k] > 0
                if own[k] > 0:
                    present[size], size = k, size + 1
                    for t in range(tracts):
                        mixture[t] += own[k] * likelihoods[k, t]
        a = present[int(random.random() * size)]
        b = _pick(near[a], random)
        total, was_split, choice = own[a] + own[b], own[b] > 0, random.random()
        if choice < 0.5:
            # The arcsine law proposes small shares often.
            part = min(max(math.sin(math.pi * choice) ** 2, 1e-9), 1 - 1e-9)
        else:
            part = 0.0 if was_split and choice < 0.75 else 1.0
        odds = _log_odds(part, total, size - was_split, near[a, b], near[b, a], alpha)
        odds -= _log_odds(own[b] / total, total, size - was_split, near[a, b], near[b, a], alpha)
        added = 0
        for k, change in ((a, -int(part == 1)), (b, int(part > 0) - int(was_split))):
            if other[k] > 0:
                odds += change * problem.shared
            else:
                added += change
        ratio = math.exp(odds + problem.set_prior[union + added] - problem.set_prior[union])
        moved = part * total - own[b]
        for t in range(tracts):
            ratio *= 1 + moved * (likelihoods[b, t] - likelihoods[a, t]) / mixture[t]
        if random.random() < ratio:
            own[a], own[b], changed = (1 - part) * total, part * total, True


@kernel
def _log_odds(
    part: float, total: float, size: int, from_a: float, from_b: float, alpha: float
) -> float:
    """One state's term in the acceptance of a move: its prior and the chance of moving from it.

    `b` has `part` of the pair's `total`, and the parent has `size` sources if the pair counts once.
    """
    if part in (0.0, 1.0):
        return math.log((from_b if part else from_a) / size) + (alpha - 1) * math.log(total)
    dirichlet = math.lgamma((size + 1) * alpha) - math.lgamma(size * alpha) - math.lgamma(alpha)
    density = (alpha - 1) * math.log(part * (1 - part) * total * total)
    proposal = math.pi * math.sqrt(part * (1 - part)) * total
    # Merging into a given source is proposed half as often as a split is.
    return dirichlet + density + math.log(proposal * (from_a + from_b) / (size + 1) / 2)


@kernel
def _draw_ending(
    problem: _Problem,
    shares: Floats,
    side: int,
    segments: _Segments,
    count: int,
    random: np.random.Generator,
) -> float:
    """Draw a side's chance of a tract ending, summing over the ends that change no source."""
    stays, changes = np.zeros(len(shares)), 0
    for s in range(1, count):
        start, source = segments.start[s], segments.source[side, s]
        stays[source] += segments.start[s - 1] - start - 1
        if not problem.opens_chromosome[start]:
            same = segments.source[side, s + 1] == source
            stays[source] += same
            changes += not same
    weights = problem.rate_weights.copy()
    for rate, chance in enumerate(problem.ending):
        weights[rate] += changes * math.log(chance)
        for source, stayed in enumerate(stays):
            if stayed:
                weights[rate] += stayed * math.log(1 - chance + chance * shares[source])
    return float(problem.ending[_pick(np.exp(weights - weights.max()), random)])
