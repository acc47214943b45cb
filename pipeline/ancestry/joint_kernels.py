"""The joint fit's two passes over the genotypes.

Both take `calls` (people, variants), each person's `weights` and `proportions` (people, regions),
and `frequencies` (regions, variants). At each SNP the references add
`alternate * log(f) + other * log(1 - f)` to the log-likelihood, for each region.
"""

import numpy as np
from numpy.typing import NDArray

from pipeline.ancestry.products import add_products, combine_rows
from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import kernel

BOUND = 1e-5
"""Frequencies stay this far from 0 and 1, as in ADMIXTURE."""


@kernel
def step_frequencies(
    calls: NDArray[np.int8],
    weights: Floats,
    proportions: Floats,
    alternate: Floats,
    other: Floats,
    tiles: Integers,
    scratch: Floats,
    frequencies: Floats,
    variances: Floats,
    gains: Floats,
) -> None:
    """Take one Newton step for each region's frequency in turn, at every SNP of `tiles`.

    The slope is `up - down`: the pulls of the alternate alleles and of the others. Newton's method
    on that crawls near 0 and 1, where a pull has its pole. On `1 / up - 1 / down`, which has the
    same root and is nearly straight, it does not.

    Leaves in `variances` one over each frequency's curvature, or 0 at a bound, and in `gains` the
    log-likelihood that each SNP gained. `scratch` has four more rows than there are people.
    """
    zero, one, two, trace = np.float32(0), np.float32(1), np.float32(2), np.float32(1e-7)
    least, most = np.float32(BOUND), np.float32(1 - BOUND)
    rounding = np.float32(2e-7)  # With many alleles, a move this small would pass for a gain.
    up, down, up_curvature, down_curvature = scratch[-1], scratch[-2], scratch[-3], scratch[-4]
    for tile in range(len(tiles)):
        start, size = tiles[tile, 0], tiles[tile, 1] - tiles[tile, 0]
        gain = gains[start:]
        for person in range(len(calls)):
            combine_rows(proportions[person], frequencies, start, size, scratch[person])
        for k in range(len(frequencies)):
            frequency, variance = frequencies[k, start:], variances[k, start:]
            ups, downs = alternate[k, start:], other[k, start:]
            for j in range(size):
                up[j] = (ups[j] + trace) / frequency[j]
                up_curvature[j] = up[j] / frequency[j]
            for j in range(size):
                down[j] = (downs[j] + trace) / (one - frequency[j])
                down_curvature[j] = down[j] / (one - frequency[j])

            for person in range(len(calls)):
                share, weight = proportions[person, k], weights[person]
                if share > 0:
                    copies, expected = calls[person, start:], scratch[person]
                    for j in range(size):
                        p, g = expected[j], np.float32(copies[j])
                        scale = (share if g >= 0 else zero) / (p * (one - p))
                        rise, fall = scale * (one - p), scale * p
                        up[j] += weight * g * rise
                        up_curvature[j] += weight * g * rise * rise
                        down[j] += weight * (two - g) * fall
                        down_curvature[j] += weight * (two - g) * fall * fall

            for j in range(size):
                u, d = up[j], down[j]
                step = (u - d) / (up_curvature[j] * d / u + down_curvature[j] * u / d)
                moved = min(max(frequency[j] + step, least), most)
                up[j], down[j], frequency[j] = moved - frequency[j], u - d, moved
            for j in range(size):
                gain[j] += up[j] * down[j] / two if abs(up[j]) > rounding else zero
                free = (frequency[j] > least) & (frequency[j] < most)
                variance[j] = (one if free else zero) / (up_curvature[j] + down_curvature[j])
            for person in range(len(calls)):
                share, expected = proportions[person, k], scratch[person]
                if share > 0:
                    for j in range(size):
                        expected[j] = min(max(expected[j] + share * up[j], least), most)


@kernel
def add_profile_information(
    calls: NDArray[np.int8],
    weights: Floats,
    proportions: Floats,
    frequencies: Floats,
    variances: Floats,
    curved: Flags,
    tiles: Integers,
    scratch: Floats,
    chosen: Integers,
    information: Floats,
) -> None:
    """Add each person's profile information among their `curved` regions.

    At a SNP, let s and h be the slope and curvature in the person's expected frequency p, and c
    the variances of the frequencies f without that person. Eliminating f from the Hessian leaves

        h / (1 + h sum(c q^2)) e e' - diag(s^2 c),  where e = f - p + s c q,

    which holds for moves that sum to zero, and need not be positive. It is exact for one person;
    with more, it leaves out the covariance that the others cause between regions' frequencies.
    """
    zero, one, two, least = np.float32(0), np.float32(1), np.float32(2), np.float32(1e-3)
    expected, slope, curvature, spread = scratch[-1], scratch[-2], scratch[-3], scratch[-4]
    for tile in range(len(tiles)):
        start, size = tiles[tile, 0], tiles[tile, 1] - tiles[tile, 0]
        for person in range(len(calls)):
            combine_rows(proportions[person], frequencies, start, size, expected)
            copies, weight = calls[person, start:], weights[person]
            for j in range(size):
                p, g = expected[j], np.float32(copies[j])
                scale = (one if g >= 0 else zero) / (p * (one - p))
                slope[j] = weight * (g - two * p) * scale
                curvature[j] = (
                    weight * (g * (one - p) * (one - p) + (two - g) * p * p) * scale * scale
                )
                spread[j] = zero

            count = np.int64(0)
            for k in range(len(frequencies)):
                if curved[person, k]:
                    frequency, variance = frequencies[k, start:], variances[k, start:]
                    share, row, total = proportions[person, k], scratch[count], zero
                    for j in range(size):
                        c = variance[j] / max(
                            one - curvature[j] * share * share * variance[j], least
                        )
                        row[j] = frequency[j] - expected[j] + slope[j] * c * share
                        spread[j] += c * share * share
                        total += slope[j] * slope[j] * c
                    information[person, k, k] -= total
                    chosen[count] = k
                    count += 1
            for j in range(size):
                curvature[j] = np.sqrt(abs(curvature[j] / (one + curvature[j] * spread[j])))
            for index in range(count):
                row = scratch[index]
                for j in range(size):
                    row[j] *= curvature[j]
            add_products(scratch, chosen[:count], size, information[person])
