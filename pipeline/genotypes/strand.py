"""Whether a person's A/T and C/G SNPs are on the same strand as their others.

Their letters cannot tell. A repair by letter, such as `plink --flip` of SNPs that fail to merge,
puts every other SNP right and leaves these as they were, so only frequencies show it.
"""

import numpy as np

from pipeline.arrays import Calls, Flags, Floats

_SAMPLED_SNPS = 20_000
# They are wrong if the share that seems turned is this many standard errors, or over this anyway.
_STANDARD_ERRORS, _MOST_TURNED = 3.5, 0.2
# Under this slope, a person's other calls follow the frequencies too little to compare with.
_LEAST_SLOPE = 0.3


def turned_at_ambiguous(calls: Calls, frequencies: Floats, ambiguous: Flags) -> Flags:
    """Whose calls follow the `frequencies` less well at the `ambiguous` SNPs than at the others.

    Turning a share s of the SNPs multiplies the slope of calls on frequencies by 1 - 2s.

    Args:
        calls: Copies of the alternate allele, (SNPs, people).
        frequencies: Of that allele, in any broad sample of people.
        ambiguous: Which SNPs are A/T or C/G.
    """
    slope, error = _slopes(calls, frequencies, ambiguous)
    usual, usual_error = _slopes(calls, frequencies, ~ambiguous)
    chance = _STANDARD_ERRORS * np.hypot(error, usual_error)
    lost = usual - slope > np.minimum(chance, 2 * _MOST_TURNED * usual)
    return np.asarray(lost & (usual >= _LEAST_SLOPE))


def _slopes(calls: Calls, frequencies: Floats, chosen: Flags) -> tuple[Floats, Floats]:
    """Each person's slope of call - 1 on 2p - 1, and its standard error. NaN without a call."""
    rows = np.flatnonzero(chosen & ~np.isnan(frequencies))
    rows = rows[:: len(rows) // _SAMPLED_SNPS + 1]
    x, own = (2 * frequencies[rows] - 1).astype(np.float32), calls[rows]
    called = (own >= 0).astype(np.float32)
    y = called * (own - 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = x**2 @ called
        slope = x @ y / spread
        residual = x**2 @ y**2 - 2 * slope * (x**3 @ y) + slope**2 * (x**4 @ called)
        return slope, np.sqrt(np.maximum(residual, 0)) / spread
