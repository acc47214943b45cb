"""Ancestry from a continent that the panel lacks, by the second opinion of a worldwide panel.

A person who is only partly from such a continent has real tracts, so nothing in their fit is amiss:
on a panel without the Americas, a Mexican is sure of some East Asia. Only people from that
continent can show otherwise. So each person, and each of the panel's regions, is also fitted to the
world's populations. A real mixture of the regions has what they have of every continent.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.calibrated import fit_calibrated
from pipeline.ancestry.frequencies import AlleleCounts
from pipeline.ancestry.likelihood import Likelihood
from pipeline.ancestry.reference import Reference, prepare_reference
from pipeline.ancestry.shares import by_continent
from pipeline.ancestry.solver import solve
from pipeline.arrays import Calls, Floats, Integers
from pipeline.genotypes.dataset import MISSING
from pipeline.qc.shared_alleles import shared_alleles

# The constants were chosen on the even-numbered people of 1000 Genomes, and
# benchmarks/false_ancestry.py reports on the others.
#
# A panel lacks a continent if no region has this much of it.
_REPRESENTED = 0.75
# Fewer shared SNPs than this cannot place the regions, which are placed by this many calls each.
_FEWEST_SNPS, _TYPICAL_CALLS = 200, 20_000
# A share is found if it is this large, and its range starts above this part of its own width. The
# members of an admixed region differ by about the last part of what it has, which is added.
_LEAST_SHARE, _MARGIN, _SPREAD_IN_REGIONS = 0.02, 0.3, 0.5
# A share that is not found may still be there. Ranges allow for it from the first of these shares
# in the likeliest fit, and in full from the second; but for no more than the last value, which is
# about the most of a false continent that such a share was seen to make sure.
_HINTS, _MOST_UNFOUND = (0.01, 0.05), 0.1

_FOUND = ["absent_share", "absent_low", "absent_high"]


@dataclass(frozen=True)
class World:
    """The world's populations, at the SNPs that they share with a panel.

    Attributes:
        snps: Those SNPs' rows in the panel.
        reference: The populations, counting the panel's alternate alleles.
        absent: The numbers of the continents that the panel lacks, by their names.
        carried: How much of each the panel's regions have, (regions, absent continents).
    """

    snps: Integers
    reference: Reference
    absent: pd.Series
    carried: Floats

    @classmethod
    def itself(cls, reference: Reference) -> Self:
        """The world beside the panel that it was made from, which lacks nothing."""
        snps, regions = reference.frequencies.shape
        return cls(np.arange(snps), reference, pd.Series(dtype=int), np.empty((regions, 0)))

    @classmethod
    def beside(
        cls,
        variants: pd.DataFrame,
        counts: AlleleCounts,
        world_variants: pd.DataFrame,
        world_counts: AlleleCounts,
        continents: pd.Series,
    ) -> Self | None:
        """Return None if the two have too few SNPs in common.

        Args:
            variants, counts: The panel's SNPs, and its regions' alleles at them.
            world_variants, world_counts: The same of the world's populations.
            continents: The name of each population's continent.
        """
        snps, theirs = shared_alleles(variants, counts, world_variants, world_counts)
        if len(snps) < _FEWEST_SNPS:
            return None
        continent, names = pd.factorize(continents)
        reference = prepare_reference(theirs, variants.iloc[snps], continent)
        # Each region stands as one person, whose calls are its frequencies rounded at random. They
        # are the observed ones, since shrinkage would give a small region some of every continent.
        some = np.arange(_TYPICAL_CALLS) * len(snps) // _TYPICAL_CALLS
        alternate, called = counts.alternate[snps[some]], counts.called[snps[some]]
        copies = 2 * alternate / called.clip(1) + np.random.default_rng(0).random((len(some), 1))
        typical = np.where(called > 0, copies, MISSING).astype(np.int8)
        mixtures = solve(Likelihood.of(typical, reference.frequencies[some])).proportions
        carried = by_continent(mixtures, continent)
        absent = np.flatnonzero(carried.max(axis=0) < _REPRESENTED)
        return cls(snps, reference, pd.Series(absent, names[absent]), carried[:, absent])


def absent_metrics(
    calls: Calls, world: World | None, proportions: Floats, assays: Assays
) -> pd.DataFrame:
    """A row per sample.

    Args:
        calls: Aligned to the panel, shaped (variants, samples).
        world: What to compare them with, if anything.
        proportions, assays: Each person's fit to the panel.

    Columns:
        absent_share, absent_low, absent_high: How much they were found to have of the continents
            that the panel lacks, beyond what their fitted regions have, and its likely range. NaN
            without a `world`.
        absent_continent: The one that they have most of, if any was found.
        absent_most: The share that their ranges must allow for, found or not.
    """
    table = pd.DataFrame(0.0 if world else np.nan, range(len(assays)), _FOUND)
    table = table.assign(absent_continent="", absent_most=0.0)
    if world is None or world.absent.empty:
        return table
    calls, assays, absent = calls[world.snps], assays.at(world.snps), world.absent.to_numpy()
    solution = solve(world.reference.likelihood(calls, assays))
    carried = proportions @ world.carried
    usual = _SPREAD_IN_REGIONS * carried
    likeliest = by_continent(solution.proportions, world.reference.region_continent)[:, absent]
    hints = np.interp(likeliest - carried - usual, _HINTS, [0, 1]) * solution.converged[:, None]
    if len(people := np.flatnonzero(hints.any(axis=1))):
        fit = fit_calibrated(calls[:, people], world.reference, assays[people])
        beyond = (fit.continents[:, :, absent] - carried[people]).clip(0)
        share, low, high = beyond
        found = (share >= _LEAST_SHARE) & (low >= _MARGIN * (high - low) + usual[people])
        names = world.absent.index[(share * found).argmax(axis=1)]
        table.loc[people, _FOUND] = (beyond * found).sum(axis=2).clip(max=1).T
        table.loc[people, "absent_continent"] = np.where(found.any(axis=1), names, "")
        # The upper ends of several continents are often alternatives, so their sum overstates.
        room = 1 - np.delete(fit.continents[1], absent, axis=1).sum(axis=1)
        unfound = (high * hints[people] * ~found).sum(axis=1).clip(max=_MOST_UNFOUND)
        most = (high * found).sum(axis=1) + unfound
        table.loc[people, "absent_most"] = most.clip(max=room)
    return table


def in_a_sentence(continent: str) -> str:
    """The name of one of the world's continents, with its article.

    >>> in_a_sentence("Americas"), in_a_sentence("Africa")
    ('the Americas', 'Africa')
    """
    return f"the {continent}" if continent.endswith("s") else continent
