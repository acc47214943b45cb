"""The painted method: from people's calls to their segments, sides, shares and ranges."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.shares import Estimates, Shares, by_continent
from pipeline.arrays import Bits, Floats
from pipeline.genotypes.packed import HAS_ALT, HAS_REF, unpack
from pipeline.painting.copying import copying_evidence
from pipeline.painting.haplotypes import Haplotypes, haplotype_columns
from pipeline.painting.model import Model
from pipeline.painting.sampler import draw_paintings
from pipeline.painting.summary import Painting, bootstrap, summarise
from pipeline.painting.weights import Blend, Weights


def blends(calls: Bits, assays: Assays, model: Model, weights: Weights) -> list[Blend]:
    """The weights that suit each person. Only those with `phased_copying` need to be phased."""
    chosen = []
    for own, sound, haploid in zip(calls, assays.sound_diploid, assays.haploid, strict=True):
        coverage = _coverage(own, model)
        alone = Blend(weights.frequency_alone_at(coverage, haploid))
        chosen.append(weights.blend_at(coverage) if sound else alone)
    return chosen


def paint(
    calls: Bits,
    assays: Assays,
    model: Model,
    weights: Weights,
    haplotypes: Haplotypes | None = None,
) -> list[Painting]:
    """Paint people's chromosomes. Nobody's result depends on who else is given.

    Args:
        calls: Packed calls at all of the panel's SNPs.
        assays: How the calls came about.
        model, weights: The panel's.
        haplotypes: Two columns for each person, filled for those whose blend needs a phase.
    """
    chosen = blends(calls, assays, model, weights)
    # Fitted rates differ in their last digits between processors, which the sampler would amplify.
    assays = replace(assays, rates=assays.rates.round(3))
    unphased: dict[int, Floats] = {}
    phased: dict[int, Floats] = {}
    if people := [person for person, blend in enumerate(chosen) if blend.unphased_copying]:
        unphased = dict(zip(people, model.copied_unphased(calls[people]), strict=True))
    if people := [person for person, blend in enumerate(chosen) if blend.phased_copying]:
        if haplotypes is None:
            raise ValueError("this panel's weights need the people's haplotypes")
        theirs = haplotypes[:, haplotype_columns(np.array(people))]
        phased = dict(zip(people, model.copied_phased(calls[people], theirs), strict=True))
    return [
        _paint_one(own, assays[n : n + 1], blend, (unphased.get(n), phased.get(n)), model, weights)
        for n, (own, blend) in enumerate(zip(calls, chosen, strict=True))
    ]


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


def _paint_one(
    bits: Bits,
    assay: Assays,
    blend: Blend,
    copied: Sequence[Floats | None],
    model: Model,
    weights: Weights,
) -> Painting:
    calls, coverage = unpack(bits[None], len(model.panel.chromosomes))[:, 0], _coverage(bits, model)
    plain = model.frequency_evidence(calls, assay)
    evidence = blend.frequency * plain
    if blend.linkage:
        evidence += blend.linkage * model.linkage_evidence(calls, assay, plain)
    affinities = weights.affinities_at(coverage)[:, model.sources[:, None], model.sources]
    for steps, weight, affinity in zip(copied, blend[2:], affinities, strict=True):
        if steps is not None:
            evidence += copying_evidence(weight * steps, affinity, model.sizes)
    paths = draw_paintings(evidence, model.windows, model.distances, model.groups)
    return summarise(paths, model)


def _coverage(calls: Bits, model: Model) -> float:
    """The share of the panel's SNPs that one person has, on the chromosomes that they have."""
    called = np.unpackbits((calls[HAS_ALT] | calls[HAS_REF]).view(np.uint8), bitorder="little")
    bounds = model.windows.bounds[np.r_[model.windows.opens_chromosome, True]]
    counts = np.array([np.count_nonzero(part) for part in np.split(called, bounds[1:-1])])
    return float(counts.sum() / max(np.diff(bounds)[counts > 0].sum(), 1))
