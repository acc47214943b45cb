"""Draws from the posterior of one person's painting.

The model. Each side of the genome comes from one parent, who has a set of sources, a share of each,
and a rate at which tracts end; see `tracts`. The prior says that people descend from few sources.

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
from pipeline.painting.tracts import UNPHASED, Stretches, filter_forward, pick, sample_backward
from pipeline.painting.windows import Windows

DRAWS = 400

# The constants were chosen for the error on people bred from held-out references of HapMap 3 and
# 1000 Genomes, and on those references themselves, with whole panels and with small ones.
#
# Each chain discards this many sweeps. Twice as many sweeps lowered no error by more than 0.003.
_CHAINS, _WARM_UP = 4, 25
_MOVES = 24  # For each side, in a sweep.

# The prior: the chance of a single source, and of one more for someone who has several.
_UNMIXED, _ONE_MORE = 0.5, 0.6
# The odds that both parents have a source, against that only a given one has it.
_SHARED = 1.0
# The Dirichlet parameter of a parent's shares. Above 1, it asks more evidence of a small share.
_EVENNESS = 4.0
# Tracts a morgan, and their prior weights. It is about the generations since the sources met.
_RATES = (1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 20.0)
_RATE_WEIGHTS = (2.0, 3.0, 3.0, 3.0, 3.0, 2.0, 1.0, 0.3)
_FIRST_RATE = 5
# Switch errors a morgan that a file's phase may have, from that of a trio to that of a small panel.
# The rate costs a pass for each of these, so it is drawn only once in this many sweeps.
_SWITCH_RATES, _SWEEPS_PER_SWITCH_RATE = (0.1, 3.0, 10.0, 30.0, 100.0), 12

# A centimorgan counts for no more than this log-likelihood against a pair of sources. So the short
# foreign tracts that every population has from long ago do not make a person mixed.
_MOST_PER_CENTIMORGAN = 3.0
# Nor does any window or tract count for more than this, which keeps sums of likelihoods accurate.
_MOST_EVIDENCE = 24.0


class _Problem(NamedTuple):
    emission: Floats  # The likelihoods, (sources, sources, windows), for the pairs that are ready.
    ready: Flags
    # Their logarithms summed up to each window, (ways, windows + 1, sources, sources). A phased
    # person has a second way, with the haplotypes crossed.
    cumulative: Floats
    opens_chromosome: Flags
    neighbours: Floats  # How often each source (row) proposes each other as its partner in a move.
    set_prior: Floats  # The log prior of each number of sources, for one way to choose them.
    source_prior: Floats  # What each source in the set adds to that.
    ending: Floats  # For each of the rates.
    switches: Floats  # The chances of a switch error that are possible, or only `UNPHASED`.


def draw_paintings(
    evidence: Floats,
    windows: Windows,
    distances: Floats,
    groups: Integers,
    popularity: Floats,
    phased: bool,
) -> NDArray[np.int16]:
    """Sample one person's posterior.

    Args:
        evidence: The log-likelihood of each window under each pair of sources.
        windows: The panel's.
        distances: Between the sources. They guide the proposals, and do not change the posterior.
        groups: Each source's group of close sources. A chain starts with one source of each.
        popularity: How likely each source is to be among a person's, against the others.
        phased: Whether a pair is of the first haplotype and the second. If not, it has no order.

    Returns:
        The source of each side in each window, (`DRAWS`, 2, windows).
    """
    count, sources = evidence.shape[:2]
    cumulative = np.empty((1 + phased, count + 1, sources, sources))
    limit = min(_MOST_PER_CENTIMORGAN * windows.centimorgans, _MOST_EVIDENCE)
    _accumulate(evidence, limit, cumulative[0])
    if phased:
        cumulative[1] = cumulative[0].mT
    morgans = windows.centimorgans / 100
    switches = -np.expm1(-2 * np.array(_SWITCH_RATES) * morgans) / 2
    problem = _Problem(
        np.empty((sources, sources, count)),
        np.zeros((sources, sources), np.bool_),
        cumulative,
        windows.opens_chromosome,
        _neighbours(distances),
        _set_prior(popularity),
        np.log(popularity),
        -np.expm1(-np.array(_RATES) * morgans),
        switches if phased else np.array([UNPHASED]),
    )
    paths = np.empty((DRAWS, 2, count), np.int16)
    random = np.random.default_rng(0)
    for chain in np.split(paths, _CHAINS):
        start = np.zeros((2, sources))
        for side, group in np.ndindex(2, groups.max() + 1):
            start[side, random.choice(np.flatnonzero(groups == group))] = 1 / (groups.max() + 1)
        _run_chain(problem, start, random, _WARM_UP, chain)
    return paths


def _set_prior(popularity: Floats) -> Floats:
    """The log prior of one set of each size, and of one way to deal its members to the parents."""
    sizes = np.arange(1, len(popularity) + 1)
    # The polynomial's coefficients are the total popularity of all the sets of each size.
    ways = np.log(np.poly(-popularity)[1:]) + sizes * math.log(2 + _SHARED)
    ways += np.log1p(-2 * (2 + _SHARED) ** -sizes)
    chances = (1 - _UNMIXED) * (1 - _ONE_MORE) * _ONE_MORE ** (sizes - 2.0)
    chances[0] = _UNMIXED
    return np.append(0, np.log(chances) - ways)


def _neighbours(distances: Floats) -> Floats:
    """Propose close sources more often, as moves between them are the ones in doubt."""
    closeness = (1 - np.eye(len(distances))) / (distances + distances.mean() / 20 + 1e-9)
    return np.asarray(closeness / np.maximum(closeness.sum(axis=1, keepdims=True), 1e-9))


@kernel
def _accumulate(evidence: Floats, limit: float, cumulative: Floats) -> None:
    """Sum the evidence over windows, relative to each window's best pair and within the limit."""
    windows = len(evidence)
    tables, sums = evidence.reshape(windows, -1), cumulative.reshape(windows + 1, -1)
    sums[0] = 0
    for window in range(windows):
        best = tables[window, 0]
        for value in tables[window]:
            best = value if value > best else best
        for pair in range(tables.shape[1]):
            relative = max(tables[window, pair] - best, -limit)
            sums[window + 1, pair] = sums[window, pair] + relative


@kernel
def _prepare_emission(problem: _Problem, first: Integers, second: Integers) -> None:
    """Work out these pairs' likelihoods when first needed. Most pairs never are."""
    sums, emission = problem.cumulative, problem.emission
    for a in first:
        for b in second:
            if not problem.ready[a, b]:
                for w in range(emission.shape[2]):
                    value = math.exp(sums[0, w + 1, a, b] - sums[0, w, a, b])
                    emission[a, b, w] = emission[b, a, w] = value
                    if len(sums) > 1:
                        emission[b, a, w] = math.exp(sums[1, w + 1, a, b] - sums[1, w, a, b])
                problem.ready[a, b] = problem.ready[b, a] = True


@kernel
def _run_chain(
    problem: _Problem,
    shares: Floats,
    random: np.random.Generator,
    warm_up: int,
    paths: NDArray[np.int16],
) -> None:
    sources, _, windows = problem.emission.shape
    forward = np.empty((windows + 1) * (len(problem.cumulative) * (sources + 1)) ** 2)
    stretches = Stretches(
        np.empty(windows + 1, np.int64),
        np.empty((2, windows + 1), np.int64),
        np.empty((2, windows + 1), np.bool_),
        np.empty(windows + 1, np.int64),
    )
    ending = np.full(2, problem.ending[_FIRST_RATE])
    emission, opens, switches = problem.emission, problem.opens_chromosome, problem.switches
    switch, fits = switches[0], np.empty(len(switches))
    for sweep in range(-warm_up, len(paths)):
        first, second = np.flatnonzero(shares[0]), np.flatnonzero(shares[1])
        _prepare_emission(problem, first, second)
        if len(switches) > 1 and (sweep + warm_up) % _SWEEPS_PER_SWITCH_RATE == 0:
            for n, each in enumerate(switches):
                fits[n] = filter_forward(
                    emission, opens, shares, ending, each, first, second, forward
                )
            switch = switches[pick(np.exp(fits - fits.max()), random)]
        filter_forward(emission, opens, shares, ending, switch, first, second, forward)
        count = sample_backward(
            forward, opens, shares, ending, switch, first, second, random, stretches
        )
        if sweep >= 0:
            for side in range(2):
                for s in range(1, count):
                    for window in range(stretches.start[s], stretches.start[s - 1]):
                        paths[sweep, side, window] = stretches.source[side, s]
        if sources > 1:
            _rename_on_both_sides(problem, shares, stretches, count, random)
            for side in range(2):
                _redraw_side(problem, shares, side, stretches, count, random)
                ending[side] = _draw_ending(problem, shares[side], side, stretches, count, random)


@kernel
def _rename_on_both_sides(
    problem: _Problem, shares: Floats, stretches: Stretches, count: int, random: np.random.Generator
) -> None:
    """Propose to replace a source by one that neither parent has, in all its tracts at once."""
    old = pick(shares[0] + shares[1], random)
    new = pick(problem.neighbours[old], random)
    if shares[0, new] + shares[1, new] > 0:
        return
    gain = math.log(problem.neighbours[new, old] / problem.neighbours[old, new])
    gain += problem.source_prior[new] - problem.source_prior[old]
    for s in range(1, count):
        a, b = stretches.source[0, s], stretches.source[1, s]
        if old in (a, b):
            c, d = new if a == old else a, new if b == old else b
            start, stop = stretches.start[s], stretches.start[s - 1]
            sums = problem.cumulative[stretches.crossed[s]]
            gain += sums[stop, c, d] - sums[start, c, d] - sums[stop, a, b] + sums[start, a, b]
    if math.log(random.random()) < gain:
        for side in range(2):
            shares[side, new], shares[side, old] = shares[side, old], 0.0
            for s in range(1, count):
                if stretches.source[side, s] == old:
                    stretches.source[side, s] = new


@kernel
def _redraw_side(
    problem: _Problem,
    shares: Floats,
    side: int,
    stretches: Stretches,
    count: int,
    random: np.random.Generator,
) -> None:
    """Update one parent's shares and their tracts' sources, given the tracts' ends."""
    likelihoods = _tract_likelihoods(problem.cumulative, side, stretches, count)
    own = shares[side]
    _move_shares(problem, own, shares[1 - side], likelihoods, random)
    present = np.flatnonzero(own)
    weights, tracts = np.empty(len(present)), np.zeros(len(present))
    tract, chosen = 0, -1
    for s in range(1, count):
        if chosen < 0:
            for i, source in enumerate(present):
                weights[i] = own[source] * likelihoods[source, tract]
            chosen = pick(weights, random)
            tracts[chosen] += 1
        stretches.source[side, s] = present[chosen]
        if stretches.opens_tract[side, s]:
            tract, chosen = tract + 1, -1
    total = 0.0
    for i in range(len(present)):
        weights[i] = random.standard_gamma(_EVENNESS + tracts[i])
        total += weights[i]
    for i, source in enumerate(present):
        own[source] = weights[i] / total


@kernel
def _tract_likelihoods(cumulative: Floats, side: int, stretches: Stretches, count: int) -> Floats:
    """The likelihood of each source for each tract of a side, (sources, tracts), the best 1."""
    sources, tracts = cumulative.shape[2], 0
    for s in range(1, count):
        tracts += stretches.opens_tract[side, s]
    table, sums, tract = np.empty((sources, tracts)), np.zeros(sources), 0
    for s in range(1, count):
        start, stop = stretches.start[s], stretches.start[s - 1]
        # Seen from the other side, the haplotypes are the other way round.
        other, way = (
            stretches.source[1 - side, s],
            (stretches.crossed[s] + 1 - side) % len(cumulative),
        )
        for k in range(sources):
            sums[k] += cumulative[way, stop, other, k] - cumulative[way, start, other, k]
        if stretches.opens_tract[side, s]:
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
    alpha, near = _EVENNESS, problem.neighbours
    mixture, present = np.empty(tracts), np.empty(sources, np.int64)
    changed, size, union = True, 0, 0
    for _ in range(_MOVES):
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
        b = pick(near[a], random)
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
                odds += change * math.log(_SHARED)
            else:
                added += change
                odds += change * problem.source_prior[k]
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
    stretches: Stretches,
    count: int,
    random: np.random.Generator,
) -> float:
    """Draw a side's chance of a tract ending, summing over the ends that change no source."""
    stays, changes = np.zeros(len(shares)), 0
    for s in range(1, count):
        start, source = stretches.start[s], stretches.source[side, s]
        stays[source] += stretches.start[s - 1] - start - 1
        if not problem.opens_chromosome[start]:
            same = stretches.source[side, s + 1] == source
            stays[source] += same
            changes += not same
    weights = np.log(np.array(_RATE_WEIGHTS))
    for rate, chance in enumerate(problem.ending):
        weights[rate] += changes * math.log(chance)
        for source, stayed in enumerate(stays):
            if stayed:
                weights[rate] += stayed * math.log(1 - chance + chance * shares[source])
    return float(problem.ending[pick(np.exp(weights - weights.max()), random)])
