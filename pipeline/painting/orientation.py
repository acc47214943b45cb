"""Assigning each allele of a phased genome to a painted side.

Statistical phase is good over a few heterozygotes and random over a chromosome. Painted sides are
the reverse: they run along whole chromosomes, and say nothing of single alleles. A hidden Markov
model joins them. Its state is whether the first haplotype lies on the first side, it changes at the
phase's switch errors, and its evidence is each heterozygote's frequency in the two sides' regions.
The rate of switch errors is fitted for each person.
"""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from pipeline.arrays import Calls, Floats, Integers
from pipeline.compiled import kernel

# The constants were chosen on half of the bred people of HapMap 3 and 1000 Genomes, at all, a
# quarter and a twentieth of the SNPs, for the fewest alleles on the wrong side.
# The distances in cM over which a phase may decay to chance. The likeliest is used.
_PHASE_LENGTHS = (0.1, 0.3, 1, 3, 10, 100)
# Linked SNPs repeat each other's evidence. A SNP's weight rises from the first number to 1 with
# its distance from the last heterozygote, on the scale of the second, in cM.
_WEIGHTING = (0.15, 0.02)
# A file's own phase is kept unless switches fit better by this log-likelihood, under a weighting
# so strict that long shared haplotypes do not pass for switches.
_STRICT_WEIGHTING, _EVIDENCE_OF_SWITCHES = (0.02, 1.0), 1.0
_MIN_FREQUENCY = 0.005  # One allele unseen in a region must not settle a site.


def orient(
    calls: Calls,
    first: Calls,
    frequencies: Floats,
    chromosomes: Integers,
    centimorgans: Floats,
    *,
    from_file: bool = False,
) -> Calls:
    """Return the allele on side 1 at each SNP of one person. Side 2 has `calls` less that.

    Args:
        calls: Copies of the alternate allele, negative where missing.
        first: The alleles of the first phased haplotype. They are kept except at heterozygotes.
        frequencies: The alternate allele's frequency in each side's region, shaped (2, SNPs).
        chromosomes, centimorgans: Each SNP's chromosome number and genetic position.
        from_file: Whether the input gave the phase. It may then be true, as from a trio, and is
            only turned a chromosome at a time unless the sides show switch errors in it.
    """
    sites = np.flatnonzero(calls == 1)
    clipped = np.clip(frequencies[:, sites].astype(float), _MIN_FREQUENCY, 1 - _MIN_FREQUENCY)
    log_odds = np.subtract(*np.log(clipped / (1 - clipped))) * (2 * first[sites] - 1)
    gaps = np.abs(np.diff(centimorgans[sites], prepend=0))
    gaps[np.diff(chromosomes[sites], prepend=-1) != 0] = np.inf

    def fit(weighting: tuple[float, float], lengths: Sequence[float]) -> tuple[float, Calls]:
        least, scale = weighting
        odds = np.exp(log_odds * (1 - (1 - least) * np.exp(-gaps / scale)))
        fits = (_forward_backward(odds, -np.expm1(-gaps / length) / 2) for length in lengths)
        return max(fits, key=itemgetter(0))

    _, swapped = fit(_WEIGHTING, _PHASE_LENGTHS)
    if from_file:
        unswitched, by_chromosome = fit(_STRICT_WEIGHTING, [np.finfo(float).max])
        if fit(_STRICT_WEIGHTING, _PHASE_LENGTHS)[0] < unswitched + _EVIDENCE_OF_SWITCHES:
            swapped = by_chromosome
    oriented = first.copy()
    oriented[sites] ^= swapped
    return oriented


@kernel
def _forward_backward(odds: Floats, switches: Floats) -> tuple[float, Calls]:
    """Return the log-likelihood, and 1 at the sites where the haplotypes should change sides.

    `odds` favour the given order at each site. `switches` is the probability of a switch error just
    before it. Where the evidence has faded to nothing, the state stays as it was.
    """
    forward = np.empty(len(odds))
    carried, log_likelihood = 1.0, 0.0
    for site in range(len(odds)):
        prior = _across(carried, switches[site])
        carried = prior * odds[site]
        forward[site] = carried
        log_likelihood += np.log((carried + 1) / (prior + 1))
    swapped = np.zeros(len(odds), np.int8)
    carried, state = 1.0, 0
    for site in range(len(odds) - 1, -1, -1):
        posterior = forward[site] * carried
        if abs(posterior - 1) > 1e-6:
            state = int(posterior < 1)
        swapped[site] = state
        carried = _across(carried * odds[site], switches[site])
    return log_likelihood, swapped


@kernel
def _across(odds: float, switch: float) -> float:
    """Carry odds over a possible switch. Its floor keeps them finite between SNPs at one place."""
    switch = max(switch, 1e-12)
    return (odds * (1 - switch) + switch) / (odds * switch + 1 - switch)
