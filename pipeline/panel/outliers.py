"""Removing PCA outliers, at the global, continent, region and population levels in turn."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.arrays import Floats, Integers
from pipeline.panel.advice import split_region
from pipeline.panel.pca import MIN_FREQUENCY, Components, principal_components, robust_sd
from pipeline.panel.record import SMALL_REGION, Removal
from pipeline.panel.refinement import Candidates, Refinement

# A smaller population has no reliable median, so its members are measured from their region's.
_MIN_POPULATION = 5


def deviations(components: Components, region: Integers, population: Integers) -> Floats:
    """Return each sample's largest robust z-score on any informative component.

    Scores are measured from the population's median. The unit is that population's robust standard
    deviation, but at least that of all populations together, and at least the sampling noise.

    Args:
        components: A PCA of the samples.
        region, population: Each sample's group numbers. No population may span two regions.
    """
    scores = components.scores[:, : components.informative]
    offsets, spreads = np.empty((2, *scores.shape))
    large = np.bincount(population)[population] >= _MIN_POPULATION
    for groups, members in ((region, ~large), (population, large)):
        for group in np.unique(groups[members]):
            peers = groups == group
            offsets[peers & members] = scores[peers & members] - np.median(scores[peers], axis=0)
            spreads[peers & members] = robust_sd(scores[peers] - np.median(scores[peers], axis=0))
    least = np.maximum(robust_sd(offsets), components.noise)
    return np.asarray((np.abs(offsets) / np.maximum(spreads, least)).max(axis=1, initial=0))


# The levels of PCA in order, each with the columns that define its groups.
_LEVELS = {
    "global": [],
    "continent": ["continent"],
    "region": ["region"],
    "population": ["region", "population"],
}
_RECORDED_COMPONENTS = 4  # The columns of pca.tsv.


class _Analysis(NamedTuple):
    level: str
    group: str
    samples: pd.DataFrame
    components: Components


def remove_outliers(state: Refinement) -> None:
    """Remove the outliers of each level, and record the scores and any advice to split a region."""
    limit, count = state.thresholds.pca_deviations, state.thresholds.pca_components
    analyses: dict[frozenset[tuple[str, str]], _Analysis] = {}
    points: dict[frozenset[tuple[str, str]], pd.DataFrame] = {}
    for level in _LEVELS:
        candidates, explanations = state.candidates, {}
        # A group with the same populations as one of a higher level is not analysed again.
        groups = [group for group in _groups(candidates, level) if group[2] not in analyses]
        jobs = [candidates.bits.select(rows) for _, rows, _ in groups]
        results = state.stages.map(f"pca-{level}", principal_components, jobs, count, MIN_FREQUENCY)
        for (name, rows, key), components in zip(groups, results, strict=True):
            analyses[key] = _Analysis(level, name, candidates.samples.iloc[rows], components)
            table = points[key] = _score_table(analyses[key], limit)
            where = "all candidates" if level == "global" else f"{level} {name}"
            for row in table[table["outlier"]].itertuples():
                explanations[row.sample_id] = (
                    f"In the PCA of {where}, {row.deviations:.1f} standard deviations from the "
                    f"other members of {row.population}; the limit is {limit:g}."
                )
        rule = f"Over {limit:g} robust standard deviations from their population on a component."
        state.remove(f"PCA outliers, {level}", Removal.PCA_OUTLIER, rule, explanations)

    state.tables["pca_axes"] = pd.concat(map(_variance_table, analyses.values()))
    for key, analysis in analyses.items():
        regions = analysis.samples["region"].unique()
        if len(regions) == 1 and analysis.level != "population":
            kept = analysis.samples["sample_id"].isin(state.candidates.ids).to_numpy()
            scores = analysis.components.scores[kept, : analysis.components.informative]
            for advice in split_region(regions[0], scores, analysis.samples["population"][kept]):
                state.advice.append(advice)
                points[key].loc[kept, "cluster"] = advice.clusters
    state.tables["pca"] = pd.concat(points.values())


def _groups(
    candidates: Candidates, level: str
) -> Iterator[tuple[str, Integers, frozenset[tuple[str, str]]]]:
    """Yield the name, the rows and the populations of each large enough group of a level."""
    columns = _LEVELS[level]
    for rows in candidates.groups(*columns) if columns else [np.arange(len(candidates.samples))]:
        members = candidates.samples.iloc[rows]
        if len(rows) >= SMALL_REGION or not columns:
            name = members[columns[-1]].iloc[0] if columns else "all"
            if level == "population" and (candidates.samples[level] == name).sum() > len(rows):
                name = f"{name} ({members['region'].iloc[0]})"
            populations = frozenset(zip(members["region"], members["population"], strict=True))
            yield name, rows, populations


def _score_table(analysis: _Analysis, limit: float) -> pd.DataFrame:
    samples, components = analysis.samples, analysis.components
    # Each source of a region is measured from its own median.
    region, population = (
        samples.groupby([*_LEVELS[level], "cluster"]).ngroup().to_numpy()
        for level in ("region", "population")
    )
    distance = deviations(components, region, population)
    scores = pd.DataFrame(components.scores, samples.index).reindex(
        columns=range(_RECORDED_COMPONENTS)
    )
    return samples[["sample_id", "region", "population"]].assign(
        level=analysis.level,
        group=analysis.group,
        **{f"pc{number + 1}": column for number, column in scores.items()},
        deviations=distance,
        outlier=distance > limit,
        cluster=0,
    )


def _variance_table(analysis: _Analysis) -> pd.DataFrame:
    values = analysis.components.eigenvalues[:_RECORDED_COMPONENTS]
    shares = pd.DataFrame({"variance_share": values}) / analysis.components.total
    return shares.assign(level=analysis.level, group=analysis.group, component=shares.index + 1)
