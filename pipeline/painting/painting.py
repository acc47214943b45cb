"""The painted method: from people's calls to their segments, sides, shares and ranges."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.ancestry.likelihood import Likelihood
from pipeline.ancestry.shares import Estimates, Shares, by_continent
from pipeline.ancestry.solver import solve
from pipeline.arrays import Bits, Flags, Floats, Integers
from pipeline.genotypes.packed import HAS_ALT, HAS_REF, unpack
from pipeline.painting.copying import copying_evidence
from pipeline.painting.frequency import (
    call_likelihoods,
    frequency_evidence,
    thin,
    unlinked_log_likelihood,
)
from pipeline.painting.haplotypes import Haplotypes, haplotype_columns
from pipeline.painting.model import ERROR_RATE, Model
from pipeline.painting.sampler import Draws, draw_paintings, log_likelihood
from pipeline.painting.summary import Painting, bootstrap, summarise
from pipeline.painting.weights import Blend, Weights

# The gain of tracts is the mean over this many drawn parents.
_GAIN_DRAWS = 4


def blends(calls: Bits, haploid: Flags, model: Model, weights: Weights) -> list[Blend]:
    """The weights that suit each person. Only those with `phased_copying` need to be phased."""
    chosen = []
    for own, one_allele in zip(calls, haploid, strict=True):
        coverage = _coverage(own, model)
        alone = Blend(weights.frequency_alone_at(coverage, one_allele))
        chosen.append(alone if one_allele else weights.blend_at(coverage))
    return chosen


def paint(
    calls: Bits,
    haploid: Flags,
    model: Model,
    weights: Weights,
    haplotypes: Haplotypes | None = None,
) -> list[Painting]:
    """Paint people's chromosomes. Nobody's result depends on who else is given.

    Args:
        calls: Packed calls at all of the panel's SNPs.
        haploid: Whose calls are pseudo-haploid.
        model, weights: The panel's.
        haplotypes: Two columns for each person, filled for those whose blend needs a phase.
    """
    chosen = blends(calls, haploid, model, weights)
    copied: list[dict[int, Floats]] = [{}, {}]
    if people := [person for person, blend in enumerate(chosen) if blend.unphased_copying]:
        copied[0] = dict(zip(people, model.copied_unphased(calls[people]), strict=True))
    if people := [person for person, blend in enumerate(chosen) if blend.phased_copying]:
        if haplotypes is None:
            raise ValueError("this panel's weights need the people's haplotypes")
        phased = haplotypes[:, haplotype_columns(np.array(people))]
        copied[1] = dict(zip(people, model.copied_phased(calls[people], phased), strict=True))

    paintings = []
    for person, blend in enumerate(chosen):
        own = unpack(calls[person : person + 1], len(model.panel.chromosomes))[:, 0]
        coverage = _coverage(calls[person], model)
        snps = thin(np.flatnonzero(own >= 0), model.windows)
        likelihoods = call_likelihoods(own[snps], haploid[person], ERROR_RATE)
        plain = frequency_evidence(model.frequencies, model.windows, snps, likelihoods)
        evidence = blend.frequency * plain
        if blend.linkage:
            evidence += blend.linkage * model.linkage_evidence(own, plain)
        affinities = weights.affinities_at(coverage)[:, model.sources[:, None], model.sources]
        for steps, weight, affinity in zip(copied, blend[2:], affinities, strict=True):
            if weight:
                evidence += copying_evidence(weight * steps[person], affinity, model.sizes)
        draws = draw_paintings(evidence, model.windows, model.distances, model.groups)
        alone = weights.frequency_alone_at(coverage, haploid[person])
        unlinked = _unlinked_fit(own, snps, likelihoods, model)
        gain = _linked_fit(alone * plain, draws, model) - alone * unlinked
        paintings.append(summarise(draws.paths, model, gain))
    return paintings


def painted_estimates(
    paintings: Sequence[Painting], model: Model, resamples: int, seed: int
) -> Estimates:
    """People's shares and ranges, with `resamples` replicates of the bootstrap."""
    replicates = np.array([bootstrap(each, model.windows, resamples, seed) for each in paintings])
    regions = np.stack([each.regions for each in paintings], axis=1)
    continents = np.stack([each.continents for each in paintings], axis=1)
    totals = by_continent(replicates, model.panel.region_continent)
    return Estimates(
        Shares(regions[0], regions[1], regions[2], replicates),
        Shares(continents[0], continents[1], continents[2], totals),
        np.ones(len(paintings), np.bool_),
    )


def _coverage(calls: Bits, model: Model) -> float:
    """The share of the panel's SNPs that one person has, on the chromosomes that they have."""
    called = np.unpackbits((calls[HAS_ALT] | calls[HAS_REF]).view(np.uint8), bitorder="little")
    bounds = model.windows.bounds[np.r_[model.windows.opens_chromosome, True]]
    counts = np.array([np.count_nonzero(part) for part in np.split(called, bounds[1:-1])])
    return float(counts.sum() / max(np.diff(bounds)[counts > 0].sum(), 1))


def _linked_fit(evidence: Floats, draws: Draws, model: Model) -> float:
    some = range(0, len(draws.shares), len(draws.shares) // _GAIN_DRAWS)
    fits = [log_likelihood(evidence, model.windows, draws.shares[n], draws.ending[n]) for n in some]
    return float(np.mean(fits))


def _unlinked_fit(
    calls: NDArray[np.int8], snps: Integers, likelihoods: Floats, model: Model
) -> float:
    """The log-likelihood at `snps` under the best shares of a genome without tracts."""
    frequencies = model.frequencies.take(snps, axis=1)
    shares = solve(Likelihood.of(calls[snps, None], frequencies.T)).proportions[0]
    return unlinked_log_likelihood(shares @ frequencies, likelihoods)
