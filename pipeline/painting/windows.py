"""The windows that the genome is painted in. Ancestry changes only between windows."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pipeline.arrays import Flags, Floats, Integers

# A window has at least this many centimorgans: finer ones placed the ends of tracts no better.
_LEAST_CENTIMORGANS = 1.0
# Time grows with the number of windows. This many are 2.4 cM each on a whole genome.
_MOST_WINDOWS = 1500
# Sparse SNPs cannot place a tract's end finely. Windows then grow until they hold this many on
# average, or have this many centimorgans.
_USUAL_SNPS, _SPARSE_CENTIMORGANS = 28, 5.0


@dataclass(frozen=True)
class Windows:
    """Stretches of about equal genetic length. One may hold no SNP.

    Attributes:
        bounds: Window `w` holds the SNPs from `bounds[w]` up to `bounds[w + 1]`.
        opens_chromosome: Whether each window is the first of its chromosome.
        centimorgans: Their mean length.
    """

    bounds: Integers
    opens_chromosome: Flags
    centimorgans: float

    def __len__(self) -> int:
        return len(self.opens_chromosome)

    @property
    def genome_share(self) -> Floats:
        """Each window's weight in a person's shares, which is its share of the panel's SNPs."""
        return np.asarray(np.diff(self.bounds) / self.bounds[-1])

    def lengths(self, called: Integers) -> Floats:
        """The centimorgans that would hold each window's `called` SNPs at their mean density.

        Chromosomes without any do not count towards that density.
        """
        chromosome = np.cumsum(self.opens_chromosome)
        windows = np.count_nonzero(np.bincount(chromosome, called)[chromosome])
        return np.asarray(called * (self.centimorgans * windows / max(int(called.sum()), 1)))

    def holding(self, snps: Integers) -> Integers:
        """The window of each of these SNPs."""
        return np.searchsorted(self.bounds, snps, side="right") - 1


def cut_windows(chromosomes: Integers, centimorgans: Floats) -> Windows:
    """Cut SNPs in genome order into windows.

    Args:
        chromosomes: A number for each SNP's chromosome.
        centimorgans: Each SNP's genetic position. One that is NaN joins the SNP before it.

    >>> cut_windows(np.array([1, 1, 1, 2]), np.array([0.0, 2.5, 15.0, 7.0])).bounds.tolist()
    [0, 2, 2, 3, 4]
    """
    ends = np.r_[0, np.flatnonzero(np.diff(chromosomes)) + 1, len(chromosomes)]
    distances = []
    for start, stop in pairwise(ends):
        rising = np.fmax.accumulate(centimorgans[start:stop], dtype=np.float64)
        distances.append(np.nan_to_num(rising - np.fmin.reduce(rising)))
    genome = float(sum(along[-1] for along in distances))
    sparse = min(_USUAL_SNPS * genome / len(chromosomes), _SPARSE_CENTIMORGANS)
    length = max(_LEAST_CENTIMORGANS, genome / _MOST_WINDOWS, sparse)
    starts = []
    for start, along in zip(ends, distances, strict=False):
        edges = np.linspace(0, along[-1], max(1, round(along[-1] / length)), endpoint=False)
        starts.append(start + np.searchsorted(along, edges))
    opens = np.concatenate([np.arange(len(chromosome)) == 0 for chromosome in starts])
    return Windows(np.concatenate([*starts, ends[-1:]]), opens, length)
