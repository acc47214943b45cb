"""Families bred from given haplotypes, with the segments that each pair truly shares."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pipeline.genotypes.packed import pack
from pipeline.relatedness.segments import Genome

FOUNDERS = 10


def even_genome(snps, chromosomes=22, length=3500):
    """Chromosomes of one length, with evenly spaced SNPs."""
    place = np.arange(snps) * chromosomes / snps
    return Genome(1 + place.astype(int), place % 1 * length / chromosomes)


def unlinked_haplotypes(frequencies, count, rng):
    return (rng.random((count, len(frequencies))) < frequencies).astype(np.int8)


@dataclass(frozen=True)
class Family:
    """`sources` says which founder's haplotype each person has at each SNP: (people, 2, SNPs)."""

    genome: Genome
    sources: np.ndarray
    bits: np.ndarray

    def pairs(self):
        return combinations(range(len(self.bits)), 2)

    def true_segments(self, first, second):
        """Chromosome, start and end in centimorgans of each stretch with a haplotype in common."""
        shared = (self.sources[first][:, None] == self.sources[second]).any(axis=(0, 1))
        chromosome, cm = self.genome.chromosome, self.genome.cm
        edges = np.flatnonzero(np.diff(2 * chromosome + shared, prepend=-1, append=-1))
        starts, ends = edges[:-1][shared[edges[:-1]]], edges[1:][shared[edges[:-1]]] - 1
        return np.column_stack([chromosome[starts], cm[starts], cm[ends]])


def phased_at_random(calls, rng):
    """Haplotypes (people, 2, SNPs) for calls (SNPs, people). A missing call is homozygous."""
    calls = np.maximum(calls.T, 0)
    first = (calls + rng.integers(2, size=calls.shape)) // 2
    return np.stack([first, calls - first], axis=1)


def gamete(parent, genome, rng):
    """One product of meiosis, with crossovers by the genetic map."""
    steps = np.diff(genome.cm, prepend=0) / 100
    steps[genome.bounds[:-1]] = 0.5
    return np.where(np.cumsum(rng.random(len(steps)) < steps) % 2, parent[0], parent[1])


def breed(haplotypes, genome, rng, error=0.002, missing=0.005):
    """A couple, two children and a line of descent from each, down to third cousins.

    `haplotypes` are the founders', (2 * FOUNDERS, SNPs). The people are the couple, and then two
    for each generation.
    """
    numbers = np.arange(2 * FOUNDERS, dtype=np.int8).reshape(FOUNDERS, 2, 1)
    mother, father, *strangers = np.broadcast_to(numbers, (FOUNDERS, 2, len(genome.cm)))
    people = [mother, father]
    for child in range(8):
        parents = (mother, father) if child < 2 else (people[-2], strangers.pop())
        people.append(np.stack([gamete(parent, genome, rng) for parent in parents]))
    sources = np.stack(people)
    calls = haplotypes[sources, np.arange(len(genome.cm))].sum(axis=1, dtype=np.int8)
    return Family(genome, sources, pack(assayed(calls, rng, error, missing).T))


def assayed(calls, rng, error=0.002, missing=0.005):
    """The calls, with some changed to either other genotype and some missing."""
    draw = rng.random(calls.shape, np.float32)
    wrong = (calls + 1 + (draw < error / 2)) % 3
    return np.where(draw < error, wrong, np.where(draw > 1 - missing, -1, calls)).astype(np.int8)
