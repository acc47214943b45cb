"""Long runs of SNPs with few conflicts: the one search behind IBD segments and homozygosity.

Each kind of run has sites that support it and sites that conflict with it:

| Run               | Support             | Conflict             |
|-------------------|---------------------|----------------------|
| IBD, one or more  | Both heterozygous   | Opposite homozygotes |
| IBD2              | Both heterozygous   | Different genotypes  |
| Homozygosity      | Homozygous          | Heterozygous         |

Outside a run, a share of these sites conflict that is measured in the genome at hand. Inside one,
only genotyping errors do. Runs are the maximal stretches of the log-likelihood ratio of the two, as
Viterbi's algorithm finds them for two states. Other sites count for nothing, so neither missing
calls nor a stretch with few SNPs can pass for a run, and no allele frequencies are needed.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.arrays import Bits, Flags, Floats, Integers
from pipeline.compiled import kernel, popcount
from pipeline.genotypes.genetic_map import centimorgans
from pipeline.genotypes.normalise import contig_numbers
from pipeline.genotypes.packed import WORD

type Sites = NDArray[np.uint64]
"""A bit for each SNP, as in one plane of packed calls."""

RUN = np.dtype([("chromosome", int), ("start_cm", float), ("end_cm", float), ("evidence", float)])

# Linked SNPs repeat one another, so a word of 64 SNPs gives at most this much evidence, in natural
# logarithms: a little in any case, and the rest by its length in centimorgans.
_EVIDENCE_PER_WORD, _EVIDENCE_PER_CM = 0.4, 3.0
# A run ends once conflicts have cost this much: three in a row, but not two.
_BREAK = 10.0
# A run reaches past its true ends as far as the first conflict, so each end is drawn in by this
# many mean gaps between conflicts.
_OVERSHOOT = 1.0
# The expected conflict rate counts as this many sites, which decide it when runs cover everything.
_PRIOR_SITES = 30
_MAX_PASSES = 4
_CM_APART = 1000.0  # More than any chromosome is long.
# The error rate and least evidence of a run of homozygosity: about 4 cM on a dense array.
_HOMOZYGOUS_ERRORS, _HOMOZYGOUS_EVIDENCE = 0.002, 16


@dataclass(frozen=True, eq=False)
class Genome:
    """Where the SNPs of packed calls lie. They are in genome order.

    Attributes:
        chromosome: Each SNP's, as a number.
        cm: Each SNP's genetic position.
    """

    chromosome: Integers
    cm: Floats

    @classmethod
    def of(cls, variants: pd.DataFrame) -> Self:
        """Place autosomal `variants` on the genetic map. Made-up positions give it no length."""
        cm = centimorgans(variants)
        if cm is None or np.isnan(cm).any():
            return cls(np.zeros(len(variants), np.intp), np.zeros(len(variants)))
        return cls(contig_numbers(variants["contig"]).astype(np.intp) + 1, cm)

    def at(self, snps: Integers) -> Self:
        """Where some of the SNPs lie."""
        return type(self)(self.chromosome[snps], self.cm[snps])

    @cached_property
    def bounds(self) -> Integers:
        """The first SNP of each chromosome, and then the number of SNPs."""
        return np.append(np.unique(self.chromosome, return_index=True)[1], len(self.cm))

    @cached_property
    def spans(self) -> Floats:
        """The centimorgans from each chromosome's first SNP to its last."""
        return self.cm[self.bounds[1:] - 1] - self.cm[self.bounds[:-1]]

    @property
    def length(self) -> float:
        return float(self.spans.sum())

    def snps_at(self, chromosome: Integers, cm: Floats, side: Literal["left", "right"]) -> Integers:
        """The first SNP from each genetic position on (`left`), or the last up to it (`right`)."""
        found = np.searchsorted(self._order, chromosome * _CM_APART + cm, side) - (side == "right")
        first, last = (np.searchsorted(self.chromosome, chromosome, s) for s in ("left", "right"))
        return np.asarray(found.clip(first, last - 1))

    @cached_property
    def _order(self) -> Floats:
        return self.chromosome * _CM_APART + self.cm

    @cached_property
    def cells(self) -> tuple[Integers, Flags]:
        """The first SNP of each centimorgan that has any, and whether it opens a chromosome."""
        starts = np.unique(np.floor(self._order), return_index=True)[1]
        return starts, np.isin(starts, self.bounds)

    def covered(self, called: Sites) -> float:
        """The length of the chromosomes that have more than a word with calls."""
        words = np.add.reduceat(called != 0, self.bounds[:-1] // WORD, dtype=np.intp)
        return float(self.spans[words > 1].sum())

    @cached_property
    def evidence_limits(self) -> Floats:
        """The most evidence for a run that each word can give."""
        steps = np.diff(self.cm, prepend=self.cm[:1])
        steps[self.bounds[:-1]] = 0
        word_cm = np.bincount(np.arange(len(steps)) // WORD, steps)
        return _EVIDENCE_PER_WORD + _EVIDENCE_PER_CM * word_cm


@dataclass(frozen=True)
class RunModel:
    """One kind of run.

    Attributes:
        conflict_rate: The usual share of sites that conflict outside a run, and the most assumed.
        error_rate: The share that conflict inside one.
        min_evidence: The least log-likelihood ratio of a run.
    """

    conflict_rate: float
    error_rate: float
    min_evidence: float

    def weights(self, conflict_rate: float) -> tuple[float, float]:
        """The log-likelihood ratio that a supporting site adds, and that a conflict takes away."""
        rate = max(conflict_rate, 3 * self.error_rate)
        return math.log((1 - self.error_rate) / (1 - rate)), math.log(rate / self.error_rate)


def find_runs(support: Sites, conflict: Sites, genome: Genome, model: RunModel) -> NDArray[np.void]:
    """The runs in genome order, as `RUN` records.

    Conflicts are rarer than usual between people with parents from two continents, say. So the
    search is repeated with the rate that it finds outside the runs, until that settles.
    """
    conflicts, sites = count_sites(conflict), count_sites(support | conflict)
    room = len(support) + len(genome.bounds)
    found, evidence = np.empty((room, 4), np.int64), np.empty(room)
    rate, limits = model.conflict_rate, genome.evidence_limits
    for _ in range(_MAX_PASSES):
        weights = *model.weights(rate), model.min_evidence
        count = _scan(support, conflict, genome.bounds, limits, *weights, found, evidence)
        first, last, sites_inside, conflicts_inside = found[:count].T
        conflicts_outside = conflicts - conflicts_inside.sum() + _PRIOR_SITES * model.conflict_rate
        measured = conflicts_outside / (sites - sites_inside.sum() + _PRIOR_SITES)
        if measured > 0.9 * rate:
            break
        rate = measured

    number = np.searchsorted(genome.bounds, first, "right")
    gap = _OVERSHOOT * genome.length / max(sites * rate, 1)
    runs = np.empty(count, RUN)
    runs["chromosome"], runs["evidence"] = genome.chromosome[first], evidence[:count]
    runs["start_cm"] = genome.cm[first] + gap * (first > genome.bounds[number - 1])
    runs["end_cm"] = genome.cm[last] - gap * (last < genome.bounds[number] - 1)
    return runs[runs["end_cm"] > runs["start_cm"]]


def runs_of_homozygosity(
    person: Bits, genome: Genome, min_evidence: float = _HOMOZYGOUS_EVIDENCE
) -> NDArray[np.void]:
    """One person's runs of homozygosity, from their packed calls (2, words). See `RunModel`."""
    homozygous, heterozygous = person[0] ^ person[1], person[0] & person[1]
    rate = count_sites(heterozygous) / max(count_sites(homozygous | heterozygous), 1)
    model = RunModel(rate, _HOMOZYGOUS_ERRORS, min_evidence)
    return find_runs(homozygous, heterozygous, genome, model)


def lengths(runs: NDArray[np.void]) -> Floats:
    """Each run's centimorgans."""
    return np.asarray(runs["end_cm"] - runs["start_cm"])


def count_sites(sites: Sites) -> int:
    return int(np.bitwise_count(sites).sum())


@kernel
def _scan(
    support: Sites,
    conflict: Sites,
    bounds: Integers,
    limits: Floats,
    gain: float,
    loss: float,
    min_evidence: float,
    found: Integers,
    evidence: Floats,
) -> int:
    """Fill `found` with each run's first and last SNP, sites and conflicts. Returns how many.

    A run can start only after a word's last conflict, and end only before a word's first.
    """
    one, everything, count = np.uint64(1), ~np.uint64(0), 0
    for chromosome in range(len(bounds) - 1):
        start, stop = bounds[chromosome], bounds[chromosome + 1]
        # No recombination is needed to end a run at a telomere, so it may get there at a loss.
        first, score, best, head_start = start, _BREAK / 2, 0.0, _BREAK / 2
        sites = conflicts = 0
        for word in range(start // WORD, (stop - 1) // WORD + 1):
            inside = everything << np.uint64(max(start - word * WORD, 0))
            inside &= everything >> np.uint64(max((word + 1) * WORD - stop, 0))
            agree, clash, limit = support[word] & inside, conflict[word] & inside, limits[word]
            before = (clash - one) & ~clash
            score += min(gain * popcount(agree & before), limit)
            sites += popcount(agree & before)
            if not clash:
                continue
            if score > best:
                best, last = score, word * WORD + popcount(before) - 1
                found[count], evidence[count] = (first, last, sites, conflicts), score - head_start

            through = clash
            for shift in (1, 2, 4, 8, 16, 32):
                through |= through >> np.uint64(shift)
            between, clashes = popcount(agree & through & ~before), popcount(clash)
            # A deletion or a cluster of bad probes gives several conflicts, but is one event.
            score += min(gain * between, limit) - min(loss * clashes, 2 * loss + limit)
            sites, conflicts = sites + between + clashes, conflicts + clashes
            if score <= 0 or score < best - _BREAK:
                count += best - head_start >= min_evidence
                first, score, best, head_start = word * WORD + popcount(through), 0.0, 0.0, 0.0
                sites = conflicts = 0
            score += min(gain * popcount(agree & ~through), limit)
            sites += popcount(agree & ~through)

        if score + _BREAK / 2 > best and score - head_start >= min_evidence:
            best, last = score, stop - 1
            found[count], evidence[count] = (first, last, sites, conflicts), score - head_start
        count += best - head_start >= min_evidence
    return count
