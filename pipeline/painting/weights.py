"""How much each kind of evidence counts, learnt from the panel's own references.

Each kind is a log-likelihood under a model that is too simple, and the kinds overlap. So references
are held out and treated as customers are, and a logistic regression finds the weights that best
tell their source from a stretch of genome. A kind that does not help gets no weight, and is then
never computed. The regression also gives each source an offset, since the kinds favour sources that
are large or uniform. All this is repeated on thinner and thinner subsets of the SNPs, so that a
person gets the weights that suit the SNPs that they have.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pipeline.ancestry.assays import Assays
from pipeline.arrays import Bits, Floats, Integers, spans
from pipeline.genotypes.packed import unpack
from pipeline.painting.diplotypes import PEOPLE_AT_ONCE
from pipeline.painting.frequency import MOST_SNPS
from pipeline.painting.haplotypes import are_linked, haplotype_columns, pack_haplotypes
from pipeline.painting.model import Model, PaintingPanel, prepare_model
from pipeline.painting.regression import (
    Regression,
    Stretches,
    best_regression,
    cut_stretches,
    regress,
)

# Enough references are held out to give this many centimorgans, about 100 whole genomes, and at
# least this many of each source.
_HELD_OUT_LENGTH, _LEAST_HELD_OUT = 350_000, 12
# A source is held out in this many parts, or in fewer of the same size.
_FOLDS = 8
# Each subset has this share of the SNPs of the last, down to about this many SNPs a centimorgan.
_THINNING, _SPARSEST, _MOST_LEVELS = 1 / 3, 2.0, 4
# Haplotypes are tried only with this many SNPs a centimorgan. With fewer, phase is close to
# guesswork, and references seem to gain only because they were phased against one another.
_LEAST_HAPLOTYPE_DENSITY = 15.0
# A kind must lower the log-loss by this share to be worth its time. Copying must give more when a
# person has first to be phased, which takes longer than all the rest.
_LEAST_GAIN, _LEAST_GAIN_OF_PHASING = 0.005, 0.02
# Against more calls than this, phasing a plate would add about half to its time. Nobody is then
# phased unless their file gives a phase.
_MOST_CALLS_FOR_PHASING = 10**9
# A panel of counts alone has nobody to hold out. Its frequencies get a weight of a half at this
# many SNPs a centimorgan, which is about what is learnt on HapMap 3 and 1000 Genomes.
_HALVING_DENSITY = 16.0

# A held-out person is scored by each kind in a `Blend`. Copying is scored twice: after they are
# phased anew, and then with the phase that the panel has for them, which stands for a file's.
_FREQUENCY, _LINKAGE, _DIPLOTYPES, _COPYING, _COPYING_FROM_FILE = _SCORES = range(5)


class Blend(NamedTuple):
    """The weight of each kind of evidence, cheapest first."""

    frequency: float = 1.0
    linkage: float = 0.0
    diplotypes: float = 0.0
    copying: float = 0.0


@dataclass(frozen=True)
class Weights:
    """What was learnt at each level of thinning, sparsest first.

    An axis of 2 is for people whose files give no sound phase, and for those whose files do.
    Sources are in the panel's order.

    Attributes:
        coverage: The share of the panel's SNPs that was kept, (levels,).
        blends: Each a `Blend`, (levels, 2, 4).
        offsets: Added to each source's log-likelihood a centimorgan, (levels, 2, sources).
        affinities: For `copying_evidence`, (levels, 2, sources, sources).
        frequency_alone: The weight of frequencies without the other kinds, (levels,).
    """

    coverage: Floats
    blends: Floats
    offsets: Floats
    affinities: Floats
    frequency_alone: Floats

    @property
    def uses_haplotypes(self) -> bool:
        """Whether any kind but frequencies has a weight for anyone."""
        return bool(self.blends[..., _LINKAGE:].any())

    @property
    def uses_phase(self) -> bool:
        """Whether copying has a weight for anyone."""
        return bool(self.blends[..., _COPYING].any())

    def blend_at(self, coverage: float, phased: bool = False) -> Blend:
        """The blend for a person with sound diploid calls at this share of the panel's SNPs."""
        return Blend(
            *self._faded(coverage, self.blends[:, int(phased)], np.array(Blend())).tolist()
        )

    def offsets_at(self, coverage: float, phased: bool) -> Floats:
        """The offsets that go with `blend_at`."""
        return self._faded(coverage, self.offsets[:, int(phased)], 0.0)

    def affinities_at(self, coverage: float, phased: bool) -> Floats:
        """The affinities that go with `blend_at`."""
        return self._between(coverage, self.affinities[:, int(phased)])

    def frequency_alone_at(self, coverage: float, haploid: bool) -> float:
        """The weight of frequencies without other evidence.

        Two pseudo-haploid calls are from one haplotype only half the time, so linkage inflates
        their evidence half as much.
        """
        weight = float(self._faded(coverage, self.frequency_alone, 1.0))
        return 2 * weight / (1 + weight) if haploid else weight

    def _between(self, coverage: float, levels: Floats) -> Floats:
        places, wanted = np.log(self.coverage), np.log(max(coverage, 1e-9))
        parts = [np.interp(wanted, places, level) for level in np.eye(len(places))]
        return np.tensordot(parts, levels, 1)

    def _faded(self, coverage: float, levels: Floats, unlinked: Floats | float) -> Floats:
        """Below the sparsest level, the weights tend to those of `unlinked` SNPs."""
        fade = min(coverage / self.coverage[0], 1)
        return np.asarray(fade * self._between(coverage, levels) + (1 - fade) * unlinked)

    def to_dict(self) -> dict[str, Any]:
        """The weights as data for JSON."""
        return {name: values.tolist() for name, values in vars(self).items()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Weights":
        """The inverse of `to_dict`."""
        return cls(**{name: np.array(values, float) for name, values in stored.items()})


def learn_weights(panel: PaintingPanel, calls: Bits) -> Weights:
    """Learn a panel's weights.

    Args:
        panel: Without haplotypes, only frequencies get a weight.
        calls: Of all its references, in order. It may have none.
    """
    whole = prepare_model(panel)
    sources, snps = whole.sources, len(panel.chromosomes)
    density = snps / (len(whole.windows) * whole.windows.centimorgans)
    weights = _unlearnt(density, whole.windows.centimorgans, len(panel.source_region))
    people, label, fold = _hold_out(whole)
    if len(sources) < 2 or not len(people):
        return weights

    tried = _scores_to_try(panel, calls, weights.coverage, density)
    if len(set(label)) < len(sources):  # A source of one person shows no affinities.
        tried = [kinds - {_COPYING, _COPYING_FROM_FILE} for kinds in tried]
    chance = np.random.default_rng(0).random((snps, 1))
    masks = [pack_haplotypes((chance < share).view(np.int8))[:, 0] for share in weights.coverage]
    shape = len(masks), len(people), len(_SCORES), len(whole.windows), len(sources)
    scores, sizes = np.zeros(shape, np.float32), np.empty((len(people), len(sources)))
    for number in np.unique(fold):
        rows = np.flatnonzero(fold == number)
        own = calls[people[rows]]
        model = prepare_model(panel.without(people[rows], unpack(own, snps)))
        order = np.argsort(model.sources)[np.argsort(np.argsort(sources))]
        sizes[rows] = model.sizes[order]
        for level, mask in enumerate(masks):
            for some in spans(len(rows), PEOPLE_AT_ONCE):
                held_out = people[rows[some]], own[some] & mask
                for kind, found in _score(model, *held_out, tried[level]):
                    scores[level, rows[some], kind] = found[..., order]

    lengths = whole.windows.lengths(np.diff(whole.windows.bounds))
    for level, found in reversed(list(enumerate(scores))):
        for phased, kind in enumerate((_COPYING, _COPYING_FROM_FILE)):
            affinities = weights.affinities[:, phased]
            if kind in tried[level]:
                learnt, found[:, kind] = _read_copying(found[:, kind], sizes, label)
                affinities[level][np.ix_(sources, sources)] = learnt.round(5)
                affinities[:level] = affinities[level]  # With which it fades out.
        stretches = cut_stretches(found, label, lengths, whole.groups)
        alone = regress(stretches.of_kinds([_FREQUENCY]), with_offsets=False)
        weights.frequency_alone[level] = alone.weights[0].round(3)
        for phased, best in enumerate(_best_blends(stretches)):
            weights.blends[level, phased] = best.weights.round(3)
            weights.offsets[level, phased, sources] = best.offsets.round(4)
    return weights


def _best_blends(stretches: Stretches) -> tuple[Regression, Regression]:
    """For people without a file's phase, and with one."""
    gains = np.array(Blend(0, _LEAST_GAIN, _LEAST_GAIN, _LEAST_GAIN_OF_PHASING))
    unphased = best_regression(stretches.of_kinds([*range(_COPYING_FROM_FILE)]), gains)
    stretches = stretches.of_kinds([*range(_COPYING), _COPYING_FROM_FILE])
    if stretches.evidence[_COPYING].any():
        gains[_COPYING] = _LEAST_GAIN
        phased = best_regression(stretches, gains)
        if phased.weights[_COPYING]:
            return unphased, phased
        # Copying alone tells a file's haplotypes apart, and references, whose sides are alike,
        # cannot show what that is worth. So it takes over half of the diplotypes' part.
        stretches.evidence[_DIPLOTYPES] = 0
        other = best_regression(stretches, gains)
        if other.weights[_COPYING]:
            weights = (phased.weights + other.weights) / 2
            return unphased, Regression(weights, (phased.offsets + other.offsets) / 2, other.loss)
    return unphased, unphased


def _unlearnt(density: float, window_length: float, sources: int) -> Weights:
    """Weights of frequencies alone, from the SNPs a centimorgan."""
    coverage = _THINNING ** np.arange(_MOST_LEVELS)[::-1]
    coverage = coverage[(coverage * density >= _SPARSEST) | (coverage == 1)]
    alone = 1 / (1 + np.minimum(coverage * density, MOST_SNPS / window_length) / _HALVING_DENSITY)
    offsets = np.zeros((len(coverage), 2, sources))
    blends = alone[:, None, None] * np.array([Blend()] * 2)
    return Weights(coverage, blends, offsets, np.ones((*offsets.shape, sources)), alone)


def _hold_out(model: Model) -> tuple[Integers, Integers, Integers]:
    """Whom to hold out, their places in `model.sources`, and their folds."""
    length = len(model.windows) * model.windows.centimorgans
    wanted = max(int(_HELD_OUT_LENGTH / length / len(model.sources)) + 1, _LEAST_HELD_OUT)
    chosen, folds = [], 1
    for label, source in enumerate(model.sources):
        members = np.flatnonzero(model.panel.sample_source == source)
        count = min(len(members), wanted) if len(members) > 1 else 0
        chosen += [(members[rank * len(members) // count], label, rank) for rank in range(count)]
        folds = max(folds, -(-count * _FOLDS // max(len(members), 1)))
    people, labels, ranks = np.array(chosen, np.intp).reshape(-1, 3).T
    return people, labels, (labels + ranks) % folds


def _scores_to_try(
    panel: PaintingPanel, calls: Bits, coverage: Floats, density: float
) -> list[set[int]]:
    """Which of the `_SCORES`, at each level. Phasing is slow, so only the densest tries it."""
    if panel.haplotypes is None:
        return [{_FREQUENCY} for _ in coverage]
    linked = are_linked(calls)
    too_large = len(panel.sample_source) * len(panel.chromosomes) > _MOST_CALLS_FOR_PHASING
    return [
        {_FREQUENCY, _LINKAGE}
        if not linked or share * density < _LEAST_HAPLOTYPE_DENSITY
        else set(_SCORES) - ({_COPYING} if share < 1 or too_large else set())
        for share in coverage
    ]


def _score(
    model: Model, people: Integers, calls: Bits, kinds: set[int]
) -> Iterator[tuple[int, Floats]]:
    """Each kind's evidence that both sides are of each source, (people, windows, sources).

    For copying it is still the steps copied.
    """
    panel, exact = model.panel, Assays.exact(np.zeros(1, np.bool_))
    scores = np.zeros((2, len(calls), len(model.windows), len(model.sources)))
    for person, own in enumerate(unpack(calls, len(panel.chromosomes)).T):
        plain = model.frequency_evidence(own, exact)
        scores[_FREQUENCY, person] = plain.diagonal(0, 1, 2)
        if _LINKAGE in kinds:
            scores[_LINKAGE, person] = model.linkage_evidence(own, exact, plain).diagonal(0, 1, 2)
    yield from enumerate(scores)
    if _DIPLOTYPES in kinds:
        yield _DIPLOTYPES, model.diplotype_evidence(calls).diagonal(0, 2, 3)
    if _COPYING in kinds:
        inferred = model.phase(calls, np.flatnonzero(panel.sample_source < 0))
        yield _COPYING, model.copied(calls, inferred).mean(axis=1)
    if _COPYING_FROM_FILE in kinds and panel.haplotypes is not None:
        stored = panel.haplotypes[:, haplotype_columns(people)]
        yield _COPYING_FROM_FILE, model.copied(calls, stored).mean(axis=1)


def _read_copying(steps: Floats, sizes: Floats, label: Integers) -> tuple[Floats, Floats]:
    """The affinities that held-out people's `steps` show, and those steps as evidence.

    Each person's evidence is under the affinities of the others alone.
    """
    rates = (steps.sum(axis=1, dtype=np.float64) + 0.5) / sizes
    rates /= rates.mean(axis=1, keepdims=True)
    members = np.eye(steps.shape[2])[label]
    totals = members.T @ rates
    evidence = np.empty_like(steps)
    for person, own in enumerate(rates):
        profiles = (totals - np.outer(members[person], own)) * sizes[person]
        evidence[person] = steps[person] @ np.log(profiles.T / profiles.sum(axis=1))
    return totals / members.sum(axis=0)[:, None], evidence
