"""A panel made ready for painting, and the evidence that it gives about people."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.cluster.hierarchy import average, fcluster
from scipy.spatial.distance import pdist, squareform

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.frequencies import AlleleCounts, corrected_frequencies, count_alleles
from pipeline.arrays import Bits, Calls, Floats, Integers
from pipeline.genotypes.packed import HAS_ALT, HAS_REF
from pipeline.painting.copying import copied
from pipeline.painting.diplotypes import diplotype_evidence, discount_close_pairs
from pipeline.painting.frequency import frequency_evidence, thin
from pipeline.painting.haplotypes import Haplotypes, haplotype_columns
from pipeline.painting.linkage import Linkage, linkage_evidence, measure_linkage
from pipeline.painting.phasing import ROUGH, GivenPhase, phase
from pipeline.painting.windows import Windows, cut_windows

# Sources closer than this in F_ST share a pattern of linkage, which makes groups of about the size
# of continents. Each group costs time and memory, so there are at most this many.
_GROUP_DISTANCE, _MOST_GROUPS = 0.025, 6
# Distances between sources are taken from about this many SNPs.
_DISTANCE_SNPS = 20_000
# A window's rough groups come from the frequency evidence around it, with these weights.
_ROUGH_WEIGHTS = (0.1, 0.2, 0.3, 0.2, 0.1)


@dataclass(frozen=True)
class PaintingPanel:
    """What painting needs of a panel, whose SNPs are autosomal and in genome order.

    A source is a cluster of references within a region. Most regions are one source.

    Attributes:
        counts: The alleles of each source's references, (SNPs, sources).
        source_region: Each source's region, numbered from 0.
        region_continent: Each region's continent, numbered from 0.
        chromosomes: A number for each SNP's chromosome.
        centimorgans: Each SNP's genetic position.
        sample_source: Each reference's source, or -1 if it is left out.
        haplotypes: Those of all the references, if the panel has them.
    """

    counts: AlleleCounts
    source_region: Integers
    region_continent: Integers
    chromosomes: Integers
    centimorgans: Floats
    sample_source: Integers
    haplotypes: Haplotypes | None = None

    def without(self, people: Integers, calls: Calls) -> "PaintingPanel":
        """The panel as if these references, whose `calls` are given, had never been in it."""
        if not len(people):
            return self
        gone = count_alleles(calls, self.sample_source[people], len(self.source_region))
        counts = AlleleCounts(
            self.counts.alternate - gone.alternate, self.counts.called - gone.called
        )
        sample_source = self.sample_source.copy()
        sample_source[people] = -1
        return replace(self, counts=counts, sample_source=sample_source)


@dataclass(frozen=True)
class Model:
    """A prepared panel. It never changes, so threads may share it.

    Attributes:
        panel: What it was prepared from.
        sources: The panel's sources that have references, in an order that their counts decide.
            Arrays here follow it, so that no result depends on the names or order of regions.
        windows: Of the genome.
        frequencies: Corrected for sampling noise, (sources, SNPs).
        shrinkage: How much each source (row) took from each in that correction.
        distances: F_ST between the corrected frequencies, (sources, sources).
        groups: Each source's group of close sources, numbered from 0.
    """

    panel: PaintingPanel
    sources: Integers
    windows: Windows
    frequencies: Floats
    shrinkage: Floats
    distances: Floats
    groups: Integers

    @cached_property
    def members(self) -> list[Integers]:
        """Each source's columns of the panel's haplotypes."""
        return [
            haplotype_columns(np.flatnonzero(self.panel.sample_source == source))
            for source in self.sources
        ]

    @property
    def sizes(self) -> Integers:
        """Each source's number of haplotypes."""
        return np.array([len(columns) for columns in self.members])

    @cached_property
    def popularity(self) -> Floats:
        """Each source's share of its region, so that a region gains nothing by being divided."""
        region = self.panel.source_region[self.sources]
        alleles = self.panel.counts.called.sum(axis=0, dtype=np.float64)[self.sources]
        return np.asarray(alleles / np.bincount(region, alleles)[region])

    @cached_property
    def variation(self) -> NDArray[np.uint8]:
        """Each SNP's mean heterozygosity in the sources, in whole percent and at least 1."""
        heterozygosity = 2 * sum(own * (1 - own) for own in self.frequencies)
        return np.asarray(np.ceil(100 * heterozygosity / len(self.sources)), np.uint8)

    @cached_property
    def linkage(self) -> Linkage:
        """The covariances of neighbouring SNPs. The panel must have haplotypes."""
        assert self.panel.haplotypes is not None
        return measure_linkage(
            self.panel.haplotypes, self.members, self.groups, self.windows, self.panel.centimorgans
        )

    def frequency_evidence(self, calls: NDArray[np.int8], assay: Assays) -> Floats:
        """`frequency_evidence` from one person's calls at every SNP, negative where missing."""
        snps = thin(np.flatnonzero(calls >= 0), self.windows)
        # The likelihoods were worked out in float32. Rounding makes them alike on any processor.
        likelihoods = np.maximum(assay.genotype_likelihoods(0, calls, snps).round(4), 1e-4)
        return frequency_evidence(self.frequencies, self.windows, snps, likelihoods)

    def linkage_evidence(self, calls: NDArray[np.int8], assay: Assays, rough: Floats) -> Floats:
        """`linkage_evidence` from one person's calls and their `rough` frequency evidence."""
        mean = np.eye(self.groups.max() + 1)[self.groups] / np.bincount(self.groups)
        reach = len(_ROUGH_WEIGHTS) // 2
        padded = np.pad(mean.T @ rough @ mean, [(reach, reach), (0, 0), (0, 0)], "symmetric")
        nearby = sliding_window_view(padded, len(_ROUGH_WEIGHTS), axis=0) @ _ROUGH_WEIGHTS
        chances = np.exp(nearby - nearby.max(axis=(1, 2), keepdims=True)).sum(axis=2)
        groups = chances / chances.sum(axis=1, keepdims=True)
        noise = assay.error_rate[0] + assay.damage[0]
        return linkage_evidence(
            self.linkage, self.frequencies, _dosages(calls, assay), groups, noise
        )

    def diplotype_evidence(self, calls: Bits) -> Floats:
        """`diplotype_evidence` from people's packed calls."""
        haplotypes, centimorgans = self.panel.haplotypes, self.panel.centimorgans
        assert haplotypes is not None
        evidence = diplotype_evidence(
            calls, haplotypes, self.members, self.shrinkage, self.windows, centimorgans
        )
        discount_close_pairs(evidence, self.groups)
        return evidence

    def phase(self, calls: Bits, without: Integers, given: GivenPhase | None = None) -> Haplotypes:
        """Phase people against the references but those in `without`. See `phasing.phase`.

        A thorough search paints no better than a rough one.
        """
        panel = self.panel
        assert panel.haplotypes is not None
        places, left_out = (panel.chromosomes, panel.centimorgans), [without] * len(calls)
        return phase(calls, panel.haplotypes, *places, left_out, given, ROUGH)

    def copied(self, calls: Bits, haplotypes: Haplotypes) -> Floats:
        """What people's `haplotypes` copy from each source, (people, 2, windows, sources)."""
        assert self.panel.haplotypes is not None
        called = np.repeat((calls[:, HAS_ALT] | calls[:, HAS_REF]).T, 2, axis=1)
        steps = copied(self.panel.haplotypes, self.members, self.windows, haplotypes, called)
        return steps.reshape(len(calls), 2, *steps.shape[1:])


def prepare_model(panel: PaintingPanel) -> Model:
    """Order the sources, correct their frequencies and cut the genome into windows."""
    alternate, called = panel.counts.alternate.T, panel.counts.called.T
    order = panel.counts.order
    sources = order[called.any(axis=1)[order]]
    alternate, called = (
        np.ascontiguousarray(each[sources], np.int32) for each in (alternate, called)
    )
    frequencies, _ = corrected_frequencies(alternate, called)
    sample = np.s_[:, :: -(-frequencies.shape[1] // _DISTANCE_SNPS)]
    some = frequencies[sample].astype(np.float64)
    observed = np.divide(alternate[sample], called[sample], some.copy(), where=called[sample] > 0)
    shrinkage = some @ observed.T @ np.linalg.pinv(observed @ observed.T, 1e-10)
    pooled = some.mean(axis=0)
    distances = pdist(some, "sqeuclidean") / (2 * pooled @ (1 - pooled))
    windows = cut_windows(panel.chromosomes, panel.centimorgans)
    return Model(
        panel, sources, windows, frequencies, shrinkage, squareform(distances), _groups(distances)
    )


def _dosages(calls: NDArray[np.int8], assay: Assays) -> Floats:
    """One person's share of alternate alleles at each SNP, less the bias of errors and damage."""
    changes = np.array([0, 1, -1])  # As in `Assays.transitions`, which indexes them.
    up, down = (assay.allele_error[0] + assay.damage[0] * (changes == way) for way in (1, -1))
    table: Floats = ((np.array([[0], [0.5], [1], [np.nan]]) - up) / (1 - up - down)).astype(
        np.float32
    )
    if assay.transitions is None or not assay.damage[0]:
        return np.asarray(table[:, 0].take(calls))
    return np.asarray(table[calls, assay.transitions])


def _groups(distances: Floats) -> Integers:
    """Cluster sources by their condensed `distances`."""
    if not len(distances):
        return np.zeros(1, np.intp)
    tree = average(distances)
    groups = fcluster(tree, _GROUP_DISTANCE, "distance")
    if groups.max() > _MOST_GROUPS:
        groups = fcluster(tree, _MOST_GROUPS, "maxclust")
    return np.asarray(groups - 1, np.intp)
