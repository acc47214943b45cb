"""The hidden Markov model over pairs of sources, for parents whose shares are given.

Along each side a tract ends after any window with that side's chance of `ending`, and always at the
end of a chromosome. The next tract draws its source from the parent's shares, and may draw the same
one. The sides do so independently, so a window costs the number of pairs and not its square.
"""

from typing import NamedTuple

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import kernel


class Stretches(NamedTuple):
    """Stretches within which no tract ends, last first. Row 0 holds only the end of the genome."""

    start: Integers
    source: Integers  # (2, stretches)
    opens_tract: Flags  # (2, stretches)


@kernel
def filter_forward(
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
def sample_backward(
    space: Floats,
    opens_chromosome: Flags,
    shares: Floats,
    ending: Floats,
    first: Integers,
    second: Integers,
    random: np.random.Generator,
    stretches: Stretches,
) -> int:
    """Draw tracts from the tables of `filter_forward`; return the rows of `stretches` filled."""
    n, m, windows = len(first), len(second), len(opens_chromosome)
    table = space[: windows * (n + 1) * (m + 1)].reshape(windows, n + 1, m + 1)
    p, q = ending[0], ending[1]
    stretches.start[0], count = windows, 1
    i = j = 0
    ends_first = ends_second = True
    w = windows - 1
    while w >= 0:
        if ends_first:
            i = pick(table[w, :n, m if ends_second else j], random)
        if ends_second:
            j = pick(table[w, i, :m], random)
        arrive_first, arrive_second = p * shares[0, first[i]], q * shares[1, second[j]]
        # One random number serves a whole stretch: it is rescaled at each window that it passes.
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
        stretches.start[count] = w
        stretches.source[0, count], stretches.source[1, count] = first[i], second[j]
        stretches.opens_tract[0, count], stretches.opens_tract[1, count] = ends_first, ends_second
        count += 1
        w -= 1
    return count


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
