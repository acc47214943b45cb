"""Who is on a plate: strangers of one or several regions, a family, and people of the panel."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.arrays import Floats
from pipeline.simulation.people import People, admixed, children, together, unmixed
from pipeline.simulation.references import child_of
from pipeline.simulation.truth import Relatives, Simulated, relatives

_MINOR_SHARE = 0.03
_GRANDMOTHER, _FATHER, _MOTHER, _DAUGHTER, _SON, _COUSIN = range(6)
_FAMILY = {
    "parent_child": [
        (_GRANDMOTHER, _FATHER),
        (_FATHER, _DAUGHTER),
        (_FATHER, _SON),
        (_MOTHER, _DAUGHTER),
        (_MOTHER, _SON),
    ],
    "full_siblings": [(_DAUGHTER, _SON)],
    "second_degree": [
        (_GRANDMOTHER, _DAUGHTER),
        (_GRANDMOTHER, _SON),
        (_GRANDMOTHER, _COUSIN),
        (_FATHER, _COUSIN),
    ],
    "third_degree": [(_DAUGHTER, _COUSIN), (_SON, _COUSIN)],
}


@dataclass(frozen=True)
class Customers:
    """The people of one plate. Those from row `first_stranger` on are related to nobody."""

    people: People
    relatives: list[Relatives]
    first_stranger: int


def simulate_customers(
    regions: pd.DataFrame,
    ids: list[str],
    rng: np.random.Generator,
    references: Simulated | None = None,
) -> Customers:
    """A customer for each ID, as far as they go, in this order.

    1. A family of six from two continents: a grandmother, her son, his wife, their daughter and
       son, and a cousin of those two.
    2. If `references` are given, the first of them, and a child of theirs.
    3. Strangers. The first has exactly 3% from another continent; half of the rest are mixed.
    """
    home = int(rng.integers(len(regions)))
    continent = regions["continent"].to_numpy()
    abroad = int(rng.choice(np.flatnonzero(continent != continent[home])))
    groups = [_family(home, abroad, rng)]
    if references is not None:
        groups += [references.people[0], child_of(references.people[0], abroad, rng)]
    related = sum(map(len, groups))
    shares = _stranger_shares(regions, max(1, len(ids) - related), rng)
    shares[0] = 0
    shares[0, [home, abroad]] = 1 - _MINOR_SHARE, _MINOR_SHARE
    people = together([*groups, admixed(shares, rng)])[: len(ids)]
    return Customers(people, list(_pairs(people, ids, references)), related)


def _family(home: int, abroad: int, rng: np.random.Generator) -> People:
    grandmother, grandfather = unmixed(home, rng, male=False), unmixed(home, rng, male=True)
    father, uncle = (children(grandmother, grandfather, rng, male=True) for _ in range(2))
    mother = unmixed(abroad, rng, male=False)
    siblings = children(mother[[0, 0]], father[[0, 0]], rng, male=[False, True])
    return together([grandmother, father, mother, siblings, child_of(uncle, home, rng)])


def _stranger_shares(regions: pd.DataFrame, count: int, rng: np.random.Generator) -> Floats:
    shares = np.zeros((count, len(regions)))
    for row, sources in zip(shares, rng.choice([1, 1, 1, 2, 3, 4], count), strict=True):
        chosen = rng.permutation(len(regions))[:sources]
        row[chosen] = rng.dirichlet(np.full(len(chosen), 2.0))
    return shares


def _pairs(people: People, ids: list[str], references: Simulated | None) -> Iterator[Relatives]:
    pairs = [(one, other, name) for name, rows in _FAMILY.items() for one, other in rows]
    if references is not None:
        member, child = _COUSIN + 1, _COUSIN + 2
        pairs.append((member, child, "parent_child"))
        reference = references.table["sample_id"][0]
        for row, name in ((member, "duplicate"), (child, "parent_child")):
            if row < len(ids):
                yield relatives((ids[row], reference), name, people[row], references.people[0])
    for one, other, name in pairs:
        if other < len(ids):
            yield relatives((ids[one], ids[other]), name, people[one], people[other])
