"""The hidden Markov model over pairs of sources, for parents whose shares are given.

Along each side a tract ends after any window with that side's chance of `ending`, and always at the
end of a chromosome. The next tract draws its source from the parent's shares, and may draw the same
one. The sides do so independently, so a window costs the number of pairs and not its square.

Evidence from a phased person tells their two haplotypes apart. The state then also says whether the
haplotypes are crossed, with the first on the second side. That changes at switch errors, and is
drawn anew for each chromosome.
"""

import math
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import kernel

UNPHASED = -1.0
"""In place of the chance of a switch error, for evidence that is symmetric in the two sources."""

_U, _ONE = np.uint64, np.uint64(1)


class Stretches(NamedTuple):
    """Stretches within which no state changes, last first. Row 0 holds only the genome's end."""

    start: Integers
    source: Integers  # (2, stretches)
    opens_tract: Flags  # (2, stretches)
    crossed: Integers


@kernel
def filter_forward(
    emission: Floats,
    opens_chromosome: Flags,
    shares: Floats,
    ending: Floats,
    switch: float,
    first: Integers,
    second: Integers,
    space: Floats,
) -> float:
    """Filter among the sources `first` and `second` of the two sides; return the log-likelihood.

    `emission` is shaped (sources, sources, windows). `switch` is the chance of a switch error after
    a window, or `UNPHASED`. `space` is filled with the `_tables`.
    """
    n, m, windows = len(first), len(second), len(opens_chromosome)
    table = _tables(space, windows, switch, n, m)
    ways, total, rescaled = 1 + (switch != UNPHASED), 1.0, 0.0
    table[0] = 0
    table[0, :, n, m] = 1
    # This loop is most of painting's time. Flat, unsigned indices make it three times as fast.
    layer, emitted = _U((n + 1) * (m + 1)), emission.ravel()
    rows, columns, layers = _U(n), _U(m), _U(table.shape[1])
    last_row = rows * (columns + _ONE)
    one, other, origins = shares[0][first], shares[1][second], np.empty((ways, layer), np.uint64)
    for i, j, way in np.ndindex(n, m, ways):
        a, b = (second[j], first[i]) if way else (first[i], second[j])
        origins[way, i * (m + 1) + j] = (a * len(emission) + b) * windows
    for w in range(_U(windows)):
        p, q = (1.0, 1.0) if opens_chromosome[w] else (ending[0], ending[1])
        scale = 1.0
        if total < 1e-100:
            scale, rescaled = 1 / total, rescaled + math.log(total)
        neither, both = (1 - p) * (1 - q) * scale, p * q * scale
        only_first, only_second, total = p * (1 - q) * scale, (1 - p) * q * scale, 0.0
        for way in range(_U(ways)):
            old = (w * layers + way) * layer
            new, whole = old + layers * layer, 0.0
            afresh = both * space[old + last_row + columns]
            for i in range(rows):
                row, start = 0.0, i * (columns + _ONE)
                arriving = afresh * one[i] + only_second * space[old + start + columns]
                entering, j = only_first * one[i], _U(0)
                while True:  # Not a counted loop: it is too short to gain by being vectorised.
                    value = arriving * other[j] + neither * space[old + start + j]
                    value += entering * space[old + last_row + j]
                    value *= emitted[origins[way, start + j] + w]
                    space[new + start + j] = value
                    space[new + last_row + j] = space[new + last_row + j] + value if i else value
                    row += value
                    j += _ONE
                    if j == columns:
                        break
                space[new + start + columns] = row
                whole += row
            space[new + last_row + columns] = whole
            total += whole
        if ways == 2:
            chance = 0.5 if w + 1 == windows or opens_chromosome[w + _ONE] else switch
            new = (w + _ONE) * layers * layer
            for place in range(new, new + layer):
                straight, crossed = space[place], space[place + layer]
                space[place] = straight * (1 - chance) + crossed * chance
                space[place + layer] = crossed * (1 - chance) + straight * chance
                space[place + _U(2) * layer] = straight * (1 - chance)
                space[place + _U(3) * layer] = crossed * (1 - chance)
    return rescaled + math.log(total)


@kernel
def sample_backward(
    space: Floats,
    opens_chromosome: Flags,
    shares: Floats,
    ending: Floats,
    switch: float,
    first: Integers,
    second: Integers,
    random: np.random.Generator,
    stretches: Stretches,
) -> int:
    """Draw tracts from the tables of `filter_forward`; return the rows of `stretches` filled."""
    n, m, w = len(first), len(second), len(opens_chromosome)
    table = _tables(space, w, switch, n, m)
    unswitched = table.shape[1] // 2
    p, q = ending[0], ending[1]
    stretches.start[0], count = w, 1
    i = j = way = 0
    ends_first = ends_second = True
    while w > 0:
        if ends_first:
            i = pick(table[w, way, :n, m if ends_second else j], random)
        if ends_second:
            j = pick(table[w, way, i, :m], random)
        if unswitched and (
            not (ends_first or ends_second)
            or random.random() * table[w, way, i, j] >= table[w, unswitched + way, i, j]
        ):
            way = 1 - way
        arrive_first, arrive_second = p * shares[0, first[i]], q * shares[1, second[j]]
        # One random number serves a whole stretch: it is rescaled at each window that it passes.
        chance = random.random()
        ends_first = ends_second = True
        w -= 1
        while not opens_chromosome[w]:
            nothing = (1 - p) * (1 - q) * table[w, unswitched + way, i, j]
            only_first = arrive_first * (1 - q) * table[w, way, n, j]
            only_second = (1 - p) * arrive_second * table[w, way, i, m]
            ends = only_first + only_second + arrive_first * arrive_second * table[w, way, n, m]
            some = ends + (1 - p) * (1 - q) * table[w, way, i, j] - nothing if unswitched else ends
            chance *= 1 + some / nothing
            if not chance < 1:
                which = random.random() * some
                ends_second = only_first <= which < ends
                ends_first = which < ends and not only_first <= which < only_first + only_second
                break
            w -= 1
        stretches.start[count], stretches.crossed[count] = w, way
        stretches.source[0, count], stretches.source[1, count] = first[i], second[j]
        stretches.opens_tract[0, count], stretches.opens_tract[1, count] = ends_first, ends_second
        count += 1
    return count


@kernel
def _tables(space: Floats, windows: int, switch: float, n: int, m: int) -> Floats:
    """The weight of each pair of sources on reaching each window. The last row and column are sums.

    A phased person has four layers: for haplotypes that arrive straight and crossed, and then the
    part of each that has had no switch error since the window before.
    """
    shape = windows + 1, 1 if switch == UNPHASED else 4, n + 1, m + 1
    return space[: shape[0] * shape[1] * shape[2] * shape[3]].reshape(shape)


@kernel
def pick(weights: Floats, random: np.random.Generator) -> int:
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
