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
from pipeline.genotypes.align import shared_snps

# The constants were chosen on the even-numbered people of 1000 Genomes, and
# benchmarks/false_ancestry.py reports on the others.
#
# A panel lacks a continent if no region has this much of it.
_REPRESENTED = 0.75
# Fewer shared SNPs than this cannot place the regions, and more than the second number add nothing.
_FEWEST_SNPS, _ENOUGH_SNPS = 1000, 20_000
# The panels' letters mean the same unless this share of SNPs is further than the second value from
# the frequency that the world's populations predict. Placeholders turn half of the SNPs.
_MOST_ASTRAY, _ASTRAY = 0.05, 0.5
# A smaller share is not reported, nor one whose range reaches below the second value.
_LEAST_SHARE, _LEAST_LOW = 0.02, 0.005

COLUMNS = ["absent_share", "absent_low", "absent_high", "absent_carried"]


@dataclass(frozen=True)
class World:
    """The world's populations, at the SNPs that they share with a panel that lacks some of them.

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
    def beside(
        cls,
        variants: pd.DataFrame,
        frequencies: Floats,
        world_variants: pd.DataFrame,
        world_counts: AlleleCounts,
        continents: pd.Series,
    ) -> Self | None:
        """Return None if the panel lacks no continent, or cannot be compared with the world.

        Args:
            variants, frequencies: The panel's SNPs, and its regions' frequencies at them.
            world_variants, world_counts: The same of the world's populations.
            continents: The name of each population's continent.
        """
        snps, places, swapped = shared_snps(variants, world_variants)
        if len(snps) < _FEWEST_SNPS:
            return None
        alternate, called = world_counts.alternate[places], world_counts.called[places]
        counts = AlleleCounts(np.where(swapped[:, None], called - alternate, alternate), called)
        continent, names = pd.factorize(continents)
        reference = prepare_reference(counts, variants.iloc[snps], continent)

        some = slice(None, None, len(snps) // _ENOUGH_SNPS + 1)
        ours, theirs = frequencies[snps[some]], reference.frequencies[some]
        # Each region stands as one person, whose calls are its frequencies rounded at random.
        typical = (2 * ours + np.random.default_rng(0).random((len(ours), 1))).astype(np.int8)
        mixtures = solve(Likelihood.of(typical, theirs)).proportions
        astray = np.abs(ours.mean(axis=1) - theirs @ mixtures.mean(axis=0)) > _ASTRAY
        carried = by_continent(mixtures, continent)
        absent = np.flatnonzero(carried.max(axis=0) < _REPRESENTED)
        if astray.mean() > _MOST_ASTRAY or not len(absent):
            return None
        return cls(snps, reference, pd.Series(absent, names[absent]), carried[:, absent])


def absent_metrics(
    calls: Calls, world: World | None, proportions: Floats, assays: Assays
) -> pd.DataFrame:
    """A row per sample, of zeros for those who show no ancestry from an absent continent.

    Args:
        calls: Aligned to the panel, shaped (variants, samples).
        world: What to compare them with, if anything.
        proportions, assays: Each person's fit to the panel.

    Columns:
        absent_share, absent_low, absent_high: How much they have of the continents that the panel
            lacks, beyond what their fitted regions have, and its likely range.
        absent_carried: What those regions have.
        absent_continent: The one that they have most of; else empty.
    """
    table = pd.DataFrame(0.0, range(len(assays)), COLUMNS).assign(absent_continent="")
    if world is None:
        return table
    calls, assays, absent = calls[world.snps], assays.at(world.snps), world.absent.to_numpy()
    solution = solve(world.reference.likelihood(calls, assays))
    carried = proportions @ world.carried
    rough = by_continent(solution.proportions, world.reference.region_continent)[:, absent]
    people = np.flatnonzero(solution.converged & (rough - carried >= _LEAST_SHARE).any(axis=1))
    if len(people):
        fit = fit_calibrated(calls[:, people], world.reference, assays[people])
        beyond = (fit.continents[:, :, absent] - carried[people]).clip(0)
        shown = (beyond[0] >= _LEAST_SHARE) & (beyond[1] >= _LEAST_LOW)
        figures = (np.stack([*beyond, carried[people]]) * shown).sum(axis=2).clip(max=1)
        names = world.absent.index[(beyond[0] * shown).argmax(axis=1)]
        table.loc[people, COLUMNS] = figures.T
        table.loc[people, "absent_continent"] = np.where(shown.any(axis=1), names, "")
    return table
