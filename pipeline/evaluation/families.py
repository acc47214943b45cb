"""Who is related to whom, from a table of parents or from the kinship that a batch found."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path

import pandas as pd

from pipeline.errors import InputError, as_configuration
from pipeline.genotypes.formats.sets import FAM, read_people
from pipeline.panel.labels import ALIASES, NO_LABEL
from pipeline.tables import read_table

PAIR = ["sample_id", "other_id", "relationship"]
TRIO = ["child", "parent", "other_parent"]

_NOBODY = (*NO_LABEL, "0", "NA", "na", "nan", "None", "none", "null", "NULL", "unknown", "Unknown")
_ALIASES = ALIASES | {
    **dict.fromkeys(("child", "child_id", "individual", "individual_id", "id"), "sample_id"),
    **dict.fromkeys(("pat", "father_id", "paternal_id"), "father"),
    **dict.fromkeys(("mat", "mother_id", "maternal_id"), "mother"),
    **dict.fromkeys(("fid", "family_id"), "family"),
}
_PLINK_COLUMNS = {"IID": "sample_id", "PAT": "father", "MAT": "mother", "FID": "family"}

type Parents = Mapping[str, frozenset[str]]
"""Each person's known parents, who need not have been genotyped."""


@dataclass(frozen=True)
class Families:
    """`pairs` has the columns `PAIR`, and `trios` has `TRIO`."""

    pairs: pd.DataFrame
    trios: pd.DataFrame

    def among(self, sample_ids: Collection[str]) -> "Families":
        """Those that are made up of these people."""
        ids = list(sample_ids)
        pairs = self.pairs[self.pairs[PAIR[:2]].isin(ids).all(axis=1)]
        trios = self.trios[self.trios.isin(ids).all(axis=1)]
        return Families(pairs.reset_index(drop=True), trios.reset_index(drop=True))


@as_configuration()
def read_parents(path: Path) -> Parents:
    """Read a .fam, or a table of `sample_id`, `father`, `mother` and perhaps `family`."""
    if path.suffix.lower() == ".fam" and path.is_file():
        rows = pd.DataFrame(read_people(path, FAM, list(_PLINK_COLUMNS)))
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
        known = [people[0], *(name for name in people[1:] if name not in _NOBODY)]
        child, *theirs = (f"{family}_{name}" if name in ambiguous else name for name in known)
        if len(set(known)) < len(known):
            raise InputError(f"{path}: the row of {child!r} names one person twice; correct it")
        if parents.setdefault(child, frozenset(theirs)) != frozenset(theirs):
            raise InputError(f"{path}: two rows give {child!r} different parents; keep one")
    return parents


def from_parents(parents: Parents) -> Families:
    """Parents and children, full and half siblings, and first cousins."""
    children = defaultdict(list)
    for child, theirs in parents.items():
        for parent in sorted(theirs):
            children[parent].append(child)
    found = {(p, c): "parent_child" for p, offspring in children.items() for c in offspring}
    siblings = dict(_siblings(parents, children))
    found |= siblings
    for (one, other), kind in siblings.items():
        if kind == "full_siblings":
            for pair in product(children.get(one, ()), children.get(other, ())):
                if pair[0] != pair[1]:
                    found.setdefault((min(pair), max(pair)), "first_cousins")
    trios = [(child, *sorted(theirs)) for child, theirs in parents.items() if len(theirs) == 2]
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
    """From pairs with the `relationship` that `find_relatives` names.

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
