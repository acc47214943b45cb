"""Kinship between libraries from a continent that the panel lacks, measured on the world's instead.

Beside the panel's regions such people share so much that a parent and child seem to be one person.
Beside the populations of their own continent they do not.
"""

import numpy as np
import pandas as pd

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.error_rates import fit_error_rates
from pipeline.ancestry.shares import by_continent
from pipeline.genotypes.packed import pack, take_calls
from pipeline.qc.absent_continents import World
from pipeline.qc.misfit import misfit_metrics
from pipeline.qc.tracts import Windows
from pipeline.relatedness.kinship import Cohort
from pipeline.relatedness.mismatch import Libraries, measure_mismatch, related_libraries
from pipeline.relatedness.segments import Genome

# Libraries are compared on the world's populations if this much of each is from absent continents.
_ABROAD = 0.5


def with_second_opinion(
    found: pd.DataFrame, libraries: Libraries, world: World | None, variants: pd.DataFrame
) -> pd.DataFrame:
    """`found`, which is `related_libraries` at a panel's `variants`, with such pairs redone."""
    rows = np.flatnonzero(libraries.may_be_foreign)
    if world is None or world.absent.empty or len(rows) < 2:
        return found
    reference, foreign = world.reference, libraries[rows]
    calls, known = take_calls(foreign.cohort.bits, world.snps), foreign.assays.at(world.snps)
    exact = Assays.exact(known.haploid, transitions=known.transitions)
    assays, shares = fit_error_rates(calls, reference, exact)
    absent = by_continent(shares, reference.region_continent)[:, world.absent.to_numpy()]
    if len(abroad := np.flatnonzero(absent.sum(axis=1) >= _ABROAD)) < 2:
        return found
    rows, calls, shares, assays = rows[abroad], calls[:, abroad], shares[abroad], assays[abroad]
    windows = Windows.of(Genome.of(variants).at(world.snps))
    signs = misfit_metrics(calls, reference, windows, shares, assays)
    cohort = Cohort(pack(calls), shares, assays.haploid)
    refitted = Libraries.of(cohort, assays, signs["may_be_foreign"])
    mismatch = measure_mismatch(refitted, refitted, reference)
    again = related_libraries(mismatch, refitted, reference)
    again = again.assign(first=rows[again["first"]], second=rows[again["second"]])
    judged = np.zeros((len(libraries), len(libraries)), np.bool_)
    judged[np.ix_(rows, rows)] = mismatch.checked
    pairs = pd.concat([found[~judged[found["first"], found["second"]]], again])
    return pairs.sort_values(["first", "second"], ignore_index=True)
