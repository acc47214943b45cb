"""Whether relatives' estimates agree, as in section 5 of the white paper."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.arrays import Floats
from pipeline.evaluation.families import PAIR, TRIO, Families
from pipeline.evaluation.measures import misassigned, regrouped

LEAST_SHARE = 0.01
"""From this share on, a region counts as present in a person."""

OTHER_PAIRS = "other_pairs"

_CLOSEST_FIRST = (
    *("duplicate", "parent_child", "full_siblings", "full_or_half_siblings", "half_siblings"),
    *("second_degree", "first_cousins", "third_degree", OTHER_PAIRS),
)
_PEOPLE_IN_BASELINE = 200


@dataclass(frozen=True)
class RelativesAgreement:
    """docs/evaluation.md defines the columns.

    Attributes:
        summary: A row per relationship, and one for `other_pairs` of the same people.
        inheritance: A row per `level` (region, continent) over all the trios.
        pairs, trios: A row for each.
    """

    summary: pd.DataFrame
    inheritance: pd.DataFrame
    pairs: pd.DataFrame
    trios: pd.DataFrame


def measure_relatives(
    shares: pd.DataFrame, continent: pd.Series, families: Families, least: float = LEAST_SHARE
) -> RelativesAgreement:
    """`shares` is indexed by sample ID, has a column per region, and holds all in `families`."""
    totals = regrouped(shares, continent)
    pairs = _overlaps(families.pairs, shares, totals, least)
    everyone = pd.concat([pairs, _overlaps(_other_pairs(families.pairs), shares, totals, least)])
    groups = everyone.drop(columns=PAIR[:2]).groupby("relationship")
    summary = groups.size().to_frame("pairs").join(groups.mean())
    summary = summary.filter(_CLOSEST_FIRST, axis=0).rename_axis("relationship").reset_index()

    by_region, by_continent = (_trios(families.trios, each, least) for each in (shares, totals))
    inheritance = [
        {
            "level": level,
            "trios": len(trios),
            "new_per_child": trios["new"].mean(),
            "children_with_new": (trios["new"] > 0).mean(),
            "new_share": trios["new_share"].mean(),
            "from_parents_mean": trios["from_parents_mean"].mean(),
        }
        for level, trios in (("region", by_region), ("continent", by_continent))
        if len(trios)
    ]
    columns = ["level", "trios", "new_per_child", "children_with_new", *by_region.columns[-2:]]
    return RelativesAgreement(summary, pd.DataFrame(inheritance, columns=columns), pairs, by_region)


def _rows(shares: pd.DataFrame, sample_ids: pd.Series) -> Floats:
    return np.asarray(shares.loc[sample_ids])


def _overlaps(
    pairs: pd.DataFrame, shares: pd.DataFrame, totals: pd.DataFrame, least: float
) -> pd.DataFrame:
    one, other = (_rows(shares, pairs[column]) for column in PAIR[:2])
    both, either = (join(one, other) >= least for join in (np.minimum, np.maximum))
    return pairs.assign(
        overlap=1 - misassigned(one, other),
        continent_overlap=1 - misassigned(*(_rows(totals, pairs[name]) for name in PAIR[:2])),
        regions_in_common=both.sum(axis=1) / either.sum(axis=1).clip(1),
    )


def _other_pairs(pairs: pd.DataFrame) -> pd.DataFrame:
    """A baseline: some of these same people, in every pair that is not among `pairs`."""
    people = np.unique(pairs[PAIR[:2]].to_numpy(object))
    people = people[:: max(1, -(-len(people) // _PEOPLE_IN_BASELINE))]
    related = set(map(frozenset, pairs[PAIR[:2]].to_numpy()))
    every = people[np.transpose(np.triu_indices(len(people), 1))]
    others = [(*pair, OTHER_PAIRS) for pair in every if frozenset(pair) not in related]
    return pd.DataFrame(others, columns=PAIR)


def _trios(trios: pd.DataFrame, shares: pd.DataFrame, least: float) -> pd.DataFrame:
    child, parent, other_parent = (_rows(shares, trios[column]) for column in TRIO)
    new = (child >= least) & (np.maximum(parent, other_parent) < least)
    return trios.assign(
        new=new.sum(axis=1),
        new_regions=[";".join(shares.columns[row]) for row in new],
        new_share=(child * new).sum(axis=1),
        from_parents_mean=misassigned(child, (parent + other_parent) / 2),
    )
