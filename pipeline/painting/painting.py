"""The painted method: from people's calls to their segments, sides, shares and ranges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.shares import Estimates, Shares, by_continent
from pipeline.arrays import Bits, Floats, Integers, spans
from pipeline.genotypes.packed import HAS_ALT, HAS_REF, unpack
from pipeline.painting.copying import copying_evidence
from pipeline.painting.diplotypes import PEOPLE_AT_ONCE
from pipeline.painting.haplotypes import Haplotypes
from pipeline.painting.model import Model
from pipeline.painting.phasing import GivenPhase, follow_given
from pipeline.painting.sampler import draw_paintings
from pipeline.painting.summary import Painting, bootstrap, summarise
from pipeline.painting.weights import Blend, Weights


@dataclass(frozen=True)
class Phased:
    """One person's two haplotypes, (words, 2), and whether their phase is the file's own."""

    haplotypes: Haplotypes
    from_file: bool


def phase_for_painting(
    calls: Bits,
    assays: Assays,
    model: Model,
    weights: Weights,
    without: Integers,
    given: GivenPhase | None = None,
) -> list[Phased | None]:
    """Phase the people whose painting gains by it. The others get None.

    Args:
        calls, assays, model, weights: As for `paint`.
        without: The references whose haplotypes must not be used.
        given: The phase in the people's files.
    """
    results: list[Phased | None] = [None] * len(calls)
    for person in np.flatnonzero(assays.sound_diploid):
        own, coverage = calls[person : person + 1], _coverage(calls[person], model)
        theirs = None
        if given and given.phased[person].any():
            theirs = GivenPhase(given.phased[person : person + 1], given.first[person : person + 1])
        if any(weights.blend_at(coverage, phased).copying for phased in {False, bool(theirs)}):
            haplotypes, followed = model.phase(own, without, theirs), np.zeros(1, np.bool_)
            if theirs:
                haplotypes, followed = follow_given(haplotypes, theirs)
            results[person] = Phased(haplotypes, bool(followed[0]))
    return results


def paint(
    calls: Bits, assays: Assays, model: Model, weights: Weights, phased: Sequence[Phased | None]
) -> list[Painting]:
    """Paint people's chromosomes. Nobody's result depends on who else is given.

    Args:
        calls: Packed calls at all of the panel's SNPs.
        assays: How the calls came about.
        model, weights: The panel's.
        phased: From `phase_for_painting`.
    """
    paintings = []
    for some in spans(len(calls), PEOPLE_AT_ONCE):
        for evidence, ordered in _evidence(calls[some], assays[some], model, weights, phased[some]):
            paths = draw_paintings(
                evidence, model.windows, model.distances, model.groups, model.popularity, ordered
            )
            paintings.append(summarise(paths, model))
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


def _evidence(
    calls: Bits, assays: Assays, model: Model, weights: Weights, phased: Sequence[Phased | None]
) -> Iterator[tuple[Floats, bool]]:
    """Each person's weighted sum of the kinds of evidence, and whether its pairs are ordered."""
    coverage = [_coverage(own, model) for own in calls]
    from_file = [bool(each and each.from_file) for each in phased]
    blends = [
        weights.blend_at(coverage[n], from_file[n])
        if assays.sound_diploid[n]
        else Blend(weights.frequency_alone_at(coverage[n], assays.haploid[n]))
        for n in range(len(calls))
    ]
    diplotypes: dict[int, Floats] = {}
    steps: dict[int, Floats] = {}
    if people := [n for n, blend in enumerate(blends) if blend.diplotypes]:
        diplotypes = dict(zip(people, model.diplotype_evidence(calls[people]), strict=True))
    if pairs := {n: each.haplotypes for n, each in enumerate(phased) if each and blends[n].copying}:
        copied = model.copied(calls[list(pairs)], np.hstack(list(pairs.values())))
        steps = dict(zip(pairs, copied, strict=True))
    # Fitted rates differ in their last digits between processors, which the sampler would amplify.
    assays = replace(assays, rates=assays.rates.round(3))
    for n, blend in enumerate(blends):
        own, assay = unpack(calls[n : n + 1], len(model.panel.chromosomes))[:, 0], assays[n : n + 1]
        plain = model.frequency_evidence(own, assay)
        evidence = blend.frequency * plain
        if blend.linkage:
            evidence += blend.linkage * model.linkage_evidence(own, assay, plain)
        if assays.sound_diploid[n]:
            offsets = weights.offsets_at(coverage[n], from_file[n])[model.sources]
            if offsets.any():
                called = np.diff(np.searchsorted(np.flatnonzero(own >= 0), model.windows.bounds))
                evidence += (
                    np.multiply.outer(model.windows.lengths(called), offsets[:, None] + offsets) / 2
                )
        if n in diplotypes:
            evidence += blend.diplotypes * diplotypes[n]
        if n in steps:
            affinity = weights.affinities_at(coverage[n], from_file[n])
            affinity = affinity[np.ix_(model.sources, model.sources)]
            evidence += copying_evidence(
                blend.copying * steps[n], affinity, model.sizes, from_file[n]
            )
        yield evidence, n in steps and from_file[n]


def _coverage(calls: Bits, model: Model) -> float:
    """The share of the panel's SNPs that one person has, on the chromosomes that they have.

    Each counts by its variation. A file of the common SNPs alone has most of the evidence and most
    of the linkage, so the weights of a random half would make it far too sure.
    """
    called = np.unpackbits((calls[HAS_ALT] | calls[HAS_REF]).view(np.uint8), bitorder="little")
    starts = model.windows.bounds[:-1][model.windows.opens_chromosome]
    own, whole = (
        np.add.reduceat(variation, starts, dtype=np.int32)
        for variation in (called[: len(model.variation)] * model.variation, model.variation)
    )
    return float(own.sum() / max(whole[own > 0].sum(), 1))
