"""Families bred from real people, read as ancient libraries, and what is found among them."""

import numpy as np

from pipeline.ancestry.assays import Assays, transitions
from pipeline.ancestry.error_rates import fit_error_rates
from pipeline.genotypes.genetic_map import centimorgans
from pipeline.genotypes.packed import pack
from pipeline.qc.misfit import misfit_metrics
from pipeline.qc.tracts import Windows
from pipeline.relatedness.kinship import Cohort
from pipeline.relatedness.mismatch import Libraries, measure_mismatch, related_libraries
from pipeline.relatedness.segments import Genome
from tests.relatedness.pedigrees import gamete, phased_at_random

FOUNDERS = 3
# The members of a family: a couple, two children, a child of the first, and the mother again.
MEMBERS = 6
TRUTH = {
    (0, 5): "duplicate",
    (2, 3): "full_siblings",
    **dict.fromkeys([(0, 2), (0, 3), (1, 2), (1, 3), (2, 4), (2, 5), (3, 5)], "parent_child"),
    **dict.fromkeys([(0, 4), (1, 4), (3, 4), (4, 5)], "second_degree"),
}


def family(founders, variants, rng):
    """The calls (SNPs, `MEMBERS`) of a family, from those of its `FOUNDERS`, phased at random."""
    genome = Genome(variants["contig"].astype(int).to_numpy(), centimorgans(variants))
    mother, father, spouse = phased_at_random(founders, rng)

    def child(*parents):
        return np.stack([gamete(parent, genome, rng) for parent in parents])

    son, daughter = child(mother, father), child(mother, father)
    people = [mother, father, son, daughter, child(son, spouse), mother]
    return np.sum(people, axis=1, dtype=np.int8).T


def fitted(calls, variants, reference):
    exact = Assays.exact(~(calls == 1).any(axis=0), transitions=transitions(variants))
    assays, proportions = fit_error_rates(calls, reference, exact)
    cohort = Cohort(pack(calls), proportions, assays.haploid, assays.misread_share(calls))
    signs = misfit_metrics(calls, reference, Windows.of(Genome.of(variants)), proportions, assays)
    return Libraries.of(cohort, assays, signs["may_be_foreign"])


def linked(calls, variants, reference):
    """`related_libraries` among pseudo-haploid calls."""
    libraries = fitted(calls, variants, reference)
    mismatch = measure_mismatch(libraries, libraries, reference)
    return related_libraries(mismatch, libraries, reference)
