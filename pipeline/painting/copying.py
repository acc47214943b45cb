"""Evidence from the panel's haplotypes: which sources a person's own would be copied from.

Li and Stephens' (2003) model is run forward over the whole panel, 32 SNPs at a step. At each step
the posterior is summed over each source's haplotypes. Those sums are then read as draws from a
copying profile, as in ChromoPainter (Lawson et al. 2012): people of each source copy from each
other source at rates that are measured on references. So a large source gains nothing by its size.
"""

import numpy as np

from pipeline.arrays import Floats, Integers
from pipeline.compiled import kernel, popcount, read_only
from pipeline.painting.haplotypes import Haplotypes
from pipeline.painting.windows import Windows

# These were chosen for the separation of close populations in held-out people of HapMap 3 and
# 1000 Genomes. A mismatch costs this many bits, and at most this many mismatches count in a step.
_MISMATCH_BITS, _MOST_MISMATCHES = 5, 4
# The chance of moving to a random haplotype after a step.
_JUMP = 0.35
# Where a person lacks many of the panel's SNPs, a step goes on until it has this many of theirs.
_LEAST_SNPS = 20

_STEP = 32
_TILE_WORDS = 32  # The panel is gathered this many words at a time, to stay in cache.


def copied(
    panel: Haplotypes,
    members: list[Integers],
    windows: Windows,
    alleles: Haplotypes,
    called: Haplotypes,
) -> Floats:
    """How many steps of each window each haplotype copies from each source.

    Args:
        panel: The references' haplotypes.
        members: Each source's columns of `panel`.
        windows: The panel's.
        alleles: The people's haplotypes.
        called: The SNPs at which each one's person has a call, shaped alike.

    Returns:
        An array (haplotypes, windows, sources).
    """
    columns = np.concatenate(members).astype(np.int64)
    bounds = np.cumsum([0, *map(len, members)])
    middles = np.arange(_STEP // 2, len(panel) * 2 * _STEP, _STEP)
    step_window = windows.holding(np.minimum(middles, windows.bounds[-1] - 1))
    steps = np.zeros((alleles.shape[1], len(windows), len(members)))
    own, seen = (read_only(words.T).view(np.uint32) for words in (alleles, called))
    _copy(read_only(panel), columns, bounds, step_window, own, seen, steps)
    return steps


def copying_evidence(steps: Floats, affinity: Floats, sizes: Integers, phased: bool) -> Floats:
    """The log-likelihood of each window under each pair of sources.

    Args:
        steps: What a person's haplotypes copy, (2, windows, sources).
        affinity: How readily people of each source (row) copy one haplotype of each source.
        sizes: Each source's number of haplotypes.
        phased: Whether the haplotypes hold over whole windows, as those from a file may.

    Returns:
        An array (windows, sources, sources). If `phased`, a pair is of the first haplotype's source
        and the second's. If not, it is symmetric.
    """
    profiles = affinity * sizes / (affinity @ sizes)[:, None]
    if phased:
        first, second = steps @ np.log(profiles.T) / 2
        return np.asarray(first[:, :, None] + second[:, None])
    return np.tensordot(steps.mean(axis=0), np.log((profiles[:, None] + profiles) / 2), (1, 2))


@kernel
def _copy(
    panel: Haplotypes,
    columns: Integers,
    bounds: Integers,
    step_window: Integers,
    alleles: Integers,
    called: Integers,
    steps: Floats,
) -> None:
    tracks, count, sources = len(alleles), len(columns), len(bounds) - 1
    # The state is unnormalised: `scale` and `jump` turn it into the prior of the next step.
    state, scale, jump = np.zeros((tracks, count)), np.zeros(tracks), np.ones(tracks)
    seen = np.zeros(tracks, np.int64)
    tile, sums = np.empty((2 * _TILE_WORDS, count), np.uint32), np.empty(sources)
    for first in range(0, len(panel), _TILE_WORDS):
        words = min(_TILE_WORDS, len(panel) - first)
        for word in range(words):
            for h in range(count):
                both = panel[first + word, columns[h]]
                tile[2 * word, h], tile[2 * word + 1, h] = both, both >> np.uint64(_STEP)
        for track in range(tracks):
            for row in range(2 * words):
                step = 2 * first + row
                if not called[track, step]:
                    continue
                own, mask = alleles[track, step], called[track, step]
                keep, fresh, total = scale[track], jump[track], 0.0
                for source in range(sources):
                    mass = 0.0
                    for h in range(np.uint64(bounds[source]), np.uint64(bounds[source + 1])):
                        wrong = min(
                            popcount(np.uint64((tile[row, h] ^ own) & mask)), _MOST_MISMATCHES
                        )
                        fit = 1 << (_MISMATCH_BITS * (_MOST_MISMATCHES - wrong))
                        state[track, h] = (state[track, h] * keep + fresh) * np.int32(fit)
                        mass += state[track, h]
                    sums[source] = mass
                    total += mass
                seen[track] += popcount(np.uint64(called[track, step]))
                scale[track], jump[track] = 1 / total, 0.0
                if seen[track] >= _LEAST_SNPS:
                    scale[track], jump[track], seen[track] = (1 - _JUMP) / total, _JUMP / count, 0
                    for source in range(sources):
                        steps[track, step_window[step], source] += sums[source] / total
