"""Agreement between relatives' estimates, as in section 5 of the white paper.

The relatives come from a table of parents, or from the kinship that a batch found.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.arrays import Floats
from pipeline.errors import InputError, as_configuration
from pipeline.evaluation.measures import misassigned, regrouped
from pipeline.genotypes.formats.sets import FAM, read_columns
from pipeline.genotypes.normalise import NO_PARENT, PARENT_ALIASES
from pipeline.panel.labels import ALIASES
from pipeline.relatedness.relationships import Relationship
from pipeline.tables import read_table

PAIR = ["sample_id", "other_id", "relationship"]
TRIO = ["child", "parent", "other_parent"]

_ALIASES = ALIASES | {
    **dict.fromkeys(("child", "child_id", "individual", "individual_id", "id"), "sample_id"),
    **PARENT_ALIASES,
    **dict.fromkeys(("fid", "family_id"), "family"),
}
_PLINK_COLUMNS = {"IID": "sample_id", "PAT": "father", "MAT": "mother", "FID": "family"}

type Parents = Mapping[str, frozenset[str]]
"""Each person's known parents, who need not have been genotyped."""


@dataclass(frozen=True)
class Families:
    """Related `pairs`, with the columns `PAIR`, and parent-child `trios`, with `TRIO`."""

    pairs: pd.DataFrame
    trios: pd.DataFrame

    def among(self, sample_ids: Collection[str]) -> "Families":
        """Return the pairs and trios whose members are all in `sample_ids`."""
        ids = list(sample_ids)
        pairs = self.pairs[self.pairs[PAIR[:2]].isin(ids).all(axis=1)]
        trios = self.trios[self.trios.isin(ids).all(axis=1)]
        return Families(pairs.reset_index(drop=True), trios.reset_index(drop=True))


@as_configuration()
def read_parents(path: Path) -> Parents:
    """Read a .fam, or a table of `sample_id`, `father`, `mother` and perhaps `family`."""
    if path.suffix.lower() == ".fam" and path.is_file():
        rows = read_columns(path, FAM, list(_PLINK_COLUMNS)).to_pandas()
        rows = rows.rename(columns=_PLINK_COLUMNS)
    else:
        table = read_table(path, ["sample_id", "father", "mother"], ["family"], _ALIASES)
        table.text("sample_id", required=True)
        rows = table.rows
    rows = rows.reindex(columns=list(_PLINK_COLUMNS.values()), fill_value="").drop_duplicates()

    # As in reading genotypes, an ID that several families use is a different person in each.
    families = rows.groupby("sample_id")["family"].nunique()
    for column in ("father", "mother"):
        families = families.combine_first(rows.groupby(column)["family"].nunique())
    ambiguous = set(families.index[families > 1])
    parents: dict[str, frozenset[str]] = {}
    for *people, family in rows.itertuples(index=False):
        known = [people[0], *(name for name in people[1:] if name not in NO_PARENT)]
        child, *own_parents = (f"{family}_{name}" if name in ambiguous else name for name in known)
        if len(set(known)) < len(known):
            raise InputError(f"{path}: the row of {child!r} names one person twice; correct it")
        if parents.setdefault(child, frozenset(own_parents)) != frozenset(own_parents):
            raise InputError(f"{path}: two rows give {child!r} different parents; keep one")
    return parents


def from_parents(parents: Parents) -> Families:
    """Derive the trios, parent-child pairs, full and half siblings, and first cousins."""
    children = defaultdict(list)
    for child, own_parents in parents.items():
        for parent in sorted(own_parents):
            children[parent].append(child)
    found = {(p, c): "parent_child" for p, offspring in children.items() for c in offspring}
    siblings = dict(_siblings(parents, children))
    found |= siblings
    for (one, other), kind in siblings.items():
        if kind == "full_siblings":
            for pair in product(children.get(one, ()), children.get(other, ())):
                if pair[0] != pair[1]:
                    found.setdefault((min(pair), max(pair)), "first_cousins")
    trios = [
        (child, *sorted(own_parents))
        for child, own_parents in parents.items()
        if len(own_parents) == 2
    ]
    pairs = [(*pair, kind) for pair, kind in found.items()]
    return Families(pd.DataFrame(pairs, columns=PAIR), pd.DataFrame(trios, columns=TRIO))


def _siblings(
    parents: Parents, children: Mapping[str, list[str]]
) -> Iterator[tuple[tuple[str, str], str]]:
    shared = Counter(pair for some in children.values() for pair in combinations(sorted(some), 2))
    for (one, other), count in shared.items():
        if count == 2:
            yield (one, other), "full_siblings"
        else:
            sure = len(parents[one]) == len(parents[other]) == 2
            yield (one, other), "half_siblings" if sure else "full_or_half_siblings"


def from_kinship(pairs: pd.DataFrame) -> Families:
    """Derive families from pairs with the `relationship` that `find_relatives` gives.

    Genotypes do not say which of a pair is the parent. But of someone's parents and children, only
    the two parents can be unrelated to each other.
    """
    related: dict[frozenset[str], tuple[str, str, str]] = {}
    for one, other, kind in pairs[PAIR].itertuples(index=False):
        if one != other:
            related.setdefault(frozenset((one, other)), (one, other, kind))
    direct = defaultdict(list)
    for one, other, kind in related.values():
        if kind == "parent_child":
            direct[one].append(other)
            direct[other].append(one)
    trios = [
        (child, *couple)
        for child, kin in direct.items()
        for couple in combinations(sorted(kin), 2)
        if frozenset(couple) not in related
    ]
    return Families(
        pd.DataFrame(related.values(), columns=PAIR),
        pd.DataFrame(trios, columns=TRIO).drop_duplicates("child"),
    )


LEAST_SHARE = 0.01
"""From this share on, a region counts as present in a person."""

OTHER_PAIRS = "other_pairs"

# The relationships that only a table of parents gives, each after the degree that it belongs to.
_PEDIGREE_KINDS = {
    Relationship.FIRST_DEGREE: ["full_or_half_siblings"],
    Relationship.SECOND_DEGREE: ["half_siblings"],
    Relationship.THIRD_DEGREE: ["first_cousins"],
}
_CLOSEST_FIRST = [
    *(kind for each in Relationship for kind in (each.value, *_PEDIGREE_KINDS.get(each, ()))),
    OTHER_PAIRS,
]
_PEOPLE_IN_BASELINE = 200  # Up to 19,900 pairs.


@dataclass(frozen=True)
class RelativesAgreement:
    """The tables of `evaluate relatives`; see docs/evaluation.md.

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
    """Measure the overlap of relatives' estimates, and the inheritance of regions in trios.

    Args:
        shares: The estimates of everyone in `families`, by sample ID, with a column per region.
        continent: Each region's continent.
        families: The pairs and trios.
        least: From this share on, a region counts as present in a person.
    """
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
    """Return a baseline: some of the same people, in every pair that is not among `pairs`."""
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
