"""A small world of four regions on two continents, whose people's tracts are known."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.frequencies import count_alleles
from pipeline.genotypes.packed import pack
from pipeline.painting.haplotypes import pack_haplotypes
from pipeline.painting.model import PaintingPanel, prepare_model
from pipeline.painting.painting import paint, phase_for_painting
from pipeline.painting.phasing import GivenPhase
from pipeline.painting.weights import learn_weights

SNPS, CHROMOSOMES, FOUNDERS = 6_000, 4, 40
CONTINENT = np.array([0, 0, 1, 1])
CHROMOSOME = np.arange(SNPS) * CHROMOSOMES // SNPS
CENTIMORGANS = np.tile(np.linspace(0, 60, SNPS // CHROMOSOMES), CHROMOSOMES)


def runs(rng, length, choices):
    """A value for each SNP, drawn anew about every `length` SNPs."""
    run = np.cumsum(rng.random(SNPS) < 1 / length)
    return rng.choice(choices, run[-1] + 1)[run]


@dataclass
class World:
    """Each haplotype is a mosaic of its continent's founders, in its region's own proportions."""

    founders: np.ndarray
    stay: int

    @classmethod
    def simulate(cls, stay):
        rng = np.random.default_rng(0)
        frequencies = np.clip(rng.uniform(0.1, 0.9, SNPS) + rng.normal(0, 0.15, (2, 1, SNPS)), 0, 1)
        return cls((rng.random((2, FOUNDERS, SNPS)) < frequencies).astype(np.int8), stay)

    def haplotype(self, regions, rng):
        founder = runs(rng, self.stay, FOUNDERS - 14) + 14 * (regions % 2)
        return self.founders[CONTINENT[regions], founder, np.arange(SNPS)]

    def references(self, sizes):
        """The alleles (SNPs, haplotypes) and the regions of this many people of each region."""
        rng, regions = np.random.default_rng(1), np.repeat(np.arange(4), sizes)
        return np.column_stack([self.haplotype(k, rng) for k in regions.repeat(2)]), regions

    def phased_people(self, parents):
        """Alleles and true regions, both (people, 2, SNPs), given each parent's regions."""
        rng = np.random.default_rng(2)
        truth = np.array([[runs(rng, 600, side) for side in both] for both in parents])
        return np.array([[self.haplotype(side, rng) for side in both] for both in truth]), truth

    def people(self, parents):
        """The same, with calls (SNPs, people) in place of alleles."""
        alleles, truth = self.phased_people(parents)
        return alleles.sum(axis=1, dtype=np.int8).T, truth


def make_panel(alleles, sources, source_region=range(4), continent=CONTINENT):
    """A panel, and its references' packed calls."""
    calls = alleles[:, ::2] + alleles[:, 1::2]
    counts = count_alleles(calls, sources, len(source_region))
    places = np.array(source_region), continent, CHROMOSOME, CENTIMORGANS
    return PaintingPanel(counts, *places, sources, pack_haplotypes(alleles)), pack(calls)


@cache
def shared_world():
    """The world, its references' alleles and regions, their panel, and its weights."""
    world = World.simulate(stay=60)
    alleles, regions = world.references([30, 12, 20, 20])
    panel, calls = make_panel(alleles, regions)
    return world, alleles, regions, panel, learn_weights(panel, calls)


def painted(calls, panel, weights, haploid=False, without=(), first_alleles=None):
    people = pack(calls), Assays.exact(np.full(calls.shape[1], haploid))
    model = prepare_model(panel)
    given = None if first_alleles is None else GivenPhase.from_alleles(first_alleles)
    phased = phase_for_painting(*people, model, weights, np.array(without, int), given)
    return paint(*people, model, weights, phased)


def along(painting, column):
    """A column of the segments at each SNP of each side, (2, SNPs)."""
    segments = painting.segments
    return getattr(segments, column).repeat(segments.stop - segments.start).reshape(2, SNPS)


def right(ours, truth):
    """Which alleles are painted rightly, whichever way round the sides fit better at each SNP."""
    straight, crossed = ours == truth, ours == truth[::-1]
    return np.where(straight.sum(axis=0) >= crossed.sum(axis=0), straight, crossed)
