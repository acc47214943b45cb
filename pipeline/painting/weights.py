"""How much each kind of evidence counts, learnt from the panel's own references.

Each kind is a log-likelihood under a model that is too simple, and the kinds overlap. So references
are held out and treated as customers are, and a logistic regression finds the weights that best
tell their source from a stretch of genome. A kind that does not help gets no weight, and is then
never computed. This is repeated on thinner and thinner subsets of the SNPs, so that a person gets
the weights that suit the SNPs that they have.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from pipeline.ancestry.assays import Assays
from pipeline.arrays import Bits, Flags, Floats, Integers
from pipeline.genotypes.packed import unpack
from pipeline.painting.frequency import MOST_SNPS
from pipeline.painting.haplotypes import pack_haplotypes
from pipeline.painting.model import Model, PaintingPanel, prepare_model

# The regression takes enough references to give this many centimorgans: about 100 whole genomes.
_REGRESSED_LENGTH = 350_000
# Copying is measured on those, and on at least this many of each source.
_LEAST_HELD_OUT = 12
# A source is held out in this many parts, or in fewer of the same size.
_FOLDS = 8
# Each subset has this share of the SNPs of the last, down to about this many SNPs a centimorgan.
_THINNING, _SPARSEST, _MOST_LEVELS = 1 / 3, 2.0, 4
# Copying is tried only with this many SNPs a centimorgan. With fewer, phase is close to guesswork,
# and references seem to gain from it only because they were phased against one another.
_LEAST_COPYING_DENSITY = 15.0
# Stretches have this many centimorgans, about those of a tract. They are halved while frequencies
# alone get more than this share of them right, since certainties say nothing about the weights.
_STRETCH, _EASY = 25.0, 0.9
# This share of stretches may be of another source than their label, as in admixed references.
_STRAY = 0.01
# A kind must lower the log-loss by this share, and by this much in all, to be worth its time.
_LEAST_GAIN, _LEAST_TOTAL_GAIN = 0.01, 4.0
# Weights are drawn towards zero as by a normal prior of this precision, and have this limit.
_SHRINKAGE, _LARGEST_WEIGHT = 1.0, 1.5
# A panel of counts alone has nobody to hold out. Its frequencies get a weight of a half at this
# many SNPs a centimorgan, which is about what is learnt on HapMap 3 and 1000 Genomes.
_HALVING_DENSITY = 16.0


class Blend(NamedTuple):
    """The weight of each kind of evidence, cheapest first."""

    frequency: float = 1.0
    linkage: float = 0.0
    unphased_copying: float = 0.0
    phased_copying: float = 0.0


@dataclass(frozen=True)
class Weights:
    """What was learnt at each level of thinning, sparsest first.

    Attributes:
        coverage: The share of the panel's SNPs that was kept, (levels,).
        blends: A `Blend` for each, (levels, 4).
        frequency_alone: The weight of frequencies without the other kinds, (levels,).
        affinities: For `copying_evidence`, unphased and phased, in the panel's order of sources,
            (levels, 2, sources, sources).
    """

    coverage: Floats
    blends: Floats
    frequency_alone: Floats
    affinities: Floats

    def blend_at(self, coverage: float) -> Blend:
        """The blend for a person with sound diploid calls at this share of the panel's SNPs."""
        return Blend(*self._faded(coverage, self.blends, np.array(Blend())).tolist())

    def frequency_alone_at(self, coverage: float, haploid: bool) -> float:
        """The weight of frequencies without other evidence.

        Two pseudo-haploid calls are from one haplotype only half the time, so linkage inflates
        their evidence half as much.
        """
        weight = float(self._faded(coverage, self.frequency_alone, 1.0))
        return 2 * weight / (1 + weight) if haploid else weight

    def affinities_at(self, coverage: float) -> Floats:
        """The two tables of affinities for a person with this share of the panel's SNPs."""
        return self._between(coverage, self.affinities)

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
    sources, snps = len(whole.sources), len(panel.chromosomes)
    density = snps / (len(whole.windows) * whole.windows.centimorgans)
    coverage = _THINNING ** np.arange(_MOST_LEVELS)[::-1]
    coverage = coverage[(coverage * density >= _SPARSEST) | (coverage == 1)]
    used = np.minimum(coverage * density, MOST_SNPS / whole.windows.centimorgans)
    alone = 1 / (1 + used / _HALVING_DENSITY)
    blends = np.outer(alone, Blend())
    affinities = np.ones((len(coverage), 2, len(panel.source_region), len(panel.source_region)))
    people, label, fold, regressed = _hold_out(whole)
    if sources < 2 or not len(people):
        return Weights(coverage, blends, alone, affinities)

    chance = np.random.default_rng(0).random((snps, 1))
    masks = [pack_haplotypes((chance < share).view(np.int8))[:, 0] for share in coverage]
    scores = np.zeros((len(coverage), len(people), 4, len(whole.windows), sources), np.float32)
    sizes = np.empty((len(people), sources))
    for number in np.unique(fold):
        rows = np.flatnonzero(fold == number)
        own = calls[people[rows]]
        model = prepare_model(panel.without(people[rows], unpack(own, snps)))
        order = np.argsort(model.sources)[np.argsort(np.argsort(whole.sources))]
        sizes[rows] = model.sizes[order]
        for level, mask in enumerate(masks):
            kinds = _kinds_to_try(panel, coverage[level], density)
            scores[level, rows] = _score(model, own & mask, regressed[rows], kinds)[..., order]

    for level, found in enumerate(scores):
        for kind in (2, 3):
            if len(set(label)) == sources and found[:, kind].any():
                learnt, found[:, kind] = _read_copying(found[:, kind], sizes, label)
                affinities[level, kind - 2][np.ix_(whole.sources, whole.sources)] = learnt
            else:
                found[:, kind] = 0
        stretches, truth = _stretches(
            found[regressed], label[regressed], whole.windows.centimorgans
        )
        blends[level] = _best_blend(stretches, truth)
        alone[level] = _regress(stretches[:1], truth)[0][0]
    for level in reversed(range(len(coverage) - 1)):  # A kind fades out with its last affinities.
        untried = (affinities[level] == 1).all(axis=(1, 2))
        affinities[level, untried] = affinities[level + 1, untried]
    return Weights(coverage, blends.round(3), alone.round(3), affinities.round(5))


def _hold_out(model: Model) -> tuple[Integers, Integers, Integers, Flags]:
    """Whom to hold out, their places in `model.sources`, their folds, and whom to regress on."""
    length = len(model.windows) * model.windows.centimorgans
    regressed = int(_REGRESSED_LENGTH / length / len(model.sources)) + 1
    chosen, folds = [], 1
    for label, source in enumerate(model.sources):
        members = np.flatnonzero(model.panel.sample_source == source)
        count = min(len(members), max(regressed, _LEAST_HELD_OUT)) if len(members) > 1 else 0
        chosen += [(members[rank * len(members) // count], label, rank) for rank in range(count)]
        folds = max(folds, -(-count * _FOLDS // max(len(members), 1)))
    people, labels, ranks = np.array(chosen, np.intp).reshape(-1, 3).T
    return people, labels, (labels + ranks) % folds, ranks < regressed


def _kinds_to_try(panel: PaintingPanel, coverage: float, density: float) -> int:
    """How many of the kinds in a `Blend`. Phasing is slow, so it is tried with all SNPs alone."""
    if panel.haplotypes is None:
        return 1
    if coverage * density < _LEAST_COPYING_DENSITY:
        return 2
    return 4 if coverage == 1 else 3


def _score(model: Model, calls: Bits, regressed: Flags, kinds: int) -> Floats:
    """Each kind's evidence that both sides are of each source, (people, kinds, windows, sources).

    For the two kinds of copying it is still the steps copied. Only the first `kinds` are filled.
    """
    panel, exact = model.panel, Assays.exact(np.zeros(1, np.bool_))
    scores = np.zeros((len(calls), 4, len(model.windows), len(model.sources)), np.float32)
    for person in np.flatnonzero(regressed):
        own = unpack(calls[person : person + 1], len(panel.chromosomes))[:, 0]
        tables = [model.frequency_evidence(own, exact)]
        if kinds > 1:
            tables.append(model.linkage_evidence(own, exact, tables[0]))
        scores[person, : len(tables)] = [table.diagonal(axis1=1, axis2=2) for table in tables]
    if kinds > 2:
        scores[:, 2] = model.copied_unphased(calls)
    if kinds > 3:
        haplotypes = model.phase(calls, np.flatnonzero(panel.sample_source < 0))
        scores[:, 3] = model.copied_phased(calls, haplotypes)
    return scores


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


def _stretches(scores: Floats, label: Integers, window_length: float) -> tuple[Floats, Integers]:
    """Evidence relative to the true source, (kinds, stretches, sources), and the true sources."""
    span = max(1, round(_STRETCH / window_length))
    while True:
        starts = np.arange(0, scores.shape[2], span)
        stretches = np.add.reduceat(scores, starts, axis=2, dtype=np.float64)
        stretches = np.moveaxis(stretches, 1, 0).reshape(4, -1, scores.shape[3])
        truth = np.repeat(label, len(starts))
        if span == 1 or np.mean(stretches[0].argmax(axis=1) == truth) <= _EASY:
            break
        span //= 2
    return stretches - stretches[:, np.arange(len(truth)), truth, None], truth


def _best_blend(stretches: Floats, truth: Integers) -> Floats:
    """Regress on every kind, and drop those that add too little, dearest first."""
    kept = [kind for kind in range(4) if kind == 0 or stretches[kind].any()]
    weights, loss = _regress(stretches[kept], truth)
    for kind in kept[:0:-1]:
        fewer = [other for other in kept if other != kind]
        simpler, its_loss = _regress(stretches[fewer], truth)
        if its_loss - loss < max(_LEAST_GAIN * loss, _LEAST_TOTAL_GAIN):
            kept, weights, loss = fewer, simpler, its_loss
    blend = np.zeros(4)
    blend[kept] = weights
    return blend


def _regress(stretches: Floats, truth: Integers) -> tuple[Floats, float]:
    """The weights and log-loss of a conditional logit, on evidence relative to the true source."""
    rows, stray = np.arange(len(truth)), _STRAY / stretches.shape[2]

    def loss(weights: Floats) -> tuple[float, Floats]:
        chances = softmax(np.tensordot(weights, stretches, 1), axis=1)
        right = chances[rows, truth]
        slope = np.tensordot(stretches, chances * (right / (right + stray))[:, None], 2)
        penalty = _SHRINKAGE * weights @ weights / 2
        return float(penalty - np.log(right + stray).sum()), slope + _SHRINKAGE * weights

    limits = [(0, _LARGEST_WEIGHT)] * len(stretches)
    best = minimize(loss, np.full(len(stretches), 0.1), jac=True, bounds=limits, method="L-BFGS-B")
    return best.x, float(best.fun + len(truth) * np.log1p(stray))
