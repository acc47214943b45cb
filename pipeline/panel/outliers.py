"""The steps that remove outliers on principal components, from the whole world down."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.arrays import Floats, Integers
from pipeline.panel.advice import split_region
from pipeline.panel.pca import Components, principal_components, usual_spread
from pipeline.panel.record import SMALL_REGION
from pipeline.panel.refinement import Pool, Refinement

# A smaller population has no reliable middle, so its members are measured from their region's.
_MIN_POPULATION = 5


def deviations(components: Components, region: Integers, population: Integers) -> Floats:
    """Each person's furthest distance from their population's median, on any informative component.

    The unit is that population's robust standard deviation, but at least that of all populations
    together, and at least what the sampling of SNPs gives. No population spans two regions.
    """
    scores = components.scores[:, : components.informative]
    offsets, spreads = np.empty((2, *scores.shape))
    large = np.bincount(population)[population] >= _MIN_POPULATION
    for groups, members in ((region, ~large), (population, large)):
        for group in np.unique(groups[members]):
            peers = groups == group
            offsets[peers & members] = scores[peers & members] - np.median(scores[peers], axis=0)
            spreads[peers & members] = usual_spread(
                scores[peers] - np.median(scores[peers], axis=0)
            )
    least = np.maximum(usual_spread(offsets), components.noise)
    return np.asarray((np.abs(offsets) / np.maximum(spreads, least)).max(axis=1, initial=0))


# A level's groups share these columns.
_LEVELS = {
    "global": [],
    "continent": ["continent"],
    "region": ["region"],
    "population": ["region", "population"],
}
_RECORDED_COMPONENTS = 4
# An allele that a few people carry would give them a component of their own.
_MIN_FREQUENCY = 0.05


class _Analysis(NamedTuple):
    level: str
    group: str
    samples: pd.DataFrame
    components: Components


def remove_outliers(work: Refinement) -> None:
    limit, count = work.thresholds.pca_deviations, work.thresholds.pca_components
    analyses: dict[frozenset[tuple[str, str]], _Analysis] = {}
    points = []
    for level in _LEVELS:
        pool, why = work.pool, {}
        groups = [group for group in _groups(pool, level) if group[2] not in analyses]
        jobs = [pool.bits.select(people) for _, people, _ in groups]
        results = work.stages.map(f"pca-{level}", principal_components, jobs, count, _MIN_FREQUENCY)
        for (name, people, key), components in zip(groups, results, strict=True):
            analyses[key] = _Analysis(level, name, pool.samples.iloc[people], components)
            points.append(table := _points(analyses[key], limit))
            where = "all candidates" if level == "global" else f"{level} {name}"
            for row in table[table["outlier"]].itertuples():
                why[row.sample_id] = (
                    f"In the PCA of {where}, {row.deviations:.1f} standard deviations from the "
                    f"other members of {row.population}; the limit is {limit:g}."
                )
        rule = f"Over {limit:g} robust standard deviations from their population on a component."
        work.remove(f"PCA outliers, {level}", "pca_outlier", rule, why)

    work.tables["pca"] = pd.concat(points)
    work.tables["pca_axes"] = pd.concat(map(_axes, analyses.values()))
    for analysis in analyses.values():
        regions = analysis.samples["region"].unique()
        if len(regions) == 1 and analysis.level != "population":
            kept = analysis.samples["sample_id"].isin(work.pool.ids).to_numpy()
            scores = analysis.components.scores[kept, : analysis.components.informative]
            work.advice += split_region(regions[0], scores, analysis.samples["population"][kept])


def _groups(pool: Pool, level: str) -> Iterator[tuple[str, Integers, frozenset[tuple[str, str]]]]:
    """Each group's name, its rows, and the populations that make it up."""
    columns = _LEVELS[level]
    for people in pool.groups(*columns) if columns else [np.arange(len(pool.samples))]:
        members = pool.samples.iloc[people]
        if len(people) >= SMALL_REGION or not columns:
            name = members[columns[-1]].iloc[0] if columns else "all"
            if level == "population" and (pool.samples[level] == name).sum() > len(people):
                name = f"{name} ({members['region'].iloc[0]})"
            populations = frozenset(zip(members["region"], members["population"], strict=True))
            yield name, people, populations


def _points(analysis: _Analysis, limit: float) -> pd.DataFrame:
    samples, components = analysis.samples, analysis.components
    region, population = (
        samples.groupby(_LEVELS[level]).ngroup().to_numpy() for level in ("region", "population")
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
    )


def _axes(analysis: _Analysis) -> pd.DataFrame:
    values = analysis.components.eigenvalues[:_RECORDED_COMPONENTS]
    shares = pd.DataFrame({"variance_share": values}) / analysis.components.total
    return shares.assign(level=analysis.level, group=analysis.group, component=shares.index + 1)
