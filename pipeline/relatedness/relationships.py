"""Naming a relationship from how much of the genome a pair shares."""

from enum import StrEnum

import numpy as np
import pandas as pd

from pipeline.arrays import Floats
from pipeline.relatedness.estimators import DUPLICATE, FIRST_DEGREE


class Relationship(StrEnum):
    """The likeliest relationship. From `SECOND_DEGREE` on, each is one degree further."""

    DUPLICATE = "duplicate"
    PARENT_CHILD = "parent_child"
    FULL_SIBLINGS = "full_siblings"
    FIRST_DEGREE = "first_degree"
    """One of the last two, where the calls cannot tell which."""
    SECOND_DEGREE = "second_degree"
    THIRD_DEGREE = "third_degree"
    FOURTH_DEGREE = "fourth_degree"
    SECOND_COUSINS = "second_cousins"
    SECOND_COUSINS_ONCE_REMOVED = "second_cousins_once_removed"
    THIRD_COUSINS = "third_cousins"


_DEGREES = dict(enumerate(list(Relationship)[4:], start=2))
_KIN = {
    2: "half siblings; grandparent and grandchild; aunt or uncle and niece or nephew",
    3: "first cousins; great-grandparent; great-aunt or great-uncle; half aunt or half uncle",
    4: "first cousins once removed; half first cousins",
    5: "second cousins; first cousins twice removed",
    6: "second cousins once removed; half second cousins",
    7: "third cousins; second cousins twice removed",
    8: "more distant cousins",
}
_CLOSEST_KIN = {
    Relationship.DUPLICATE: "the same person; identical twins",
    Relationship.PARENT_CHILD: "parent and child",
    Relationship.FULL_SIBLINGS: "full siblings",
    Relationship.FIRST_DEGREE: "parent and child; full siblings",
}
_PARENT_CHILD_IBD0 = 0.1
LEAST_SIBLING_IBD2 = 0.08
"""Full siblings have both haplotypes in common on a quarter of the genome, give or take 0.04."""
_WHOLE_MAP_CM = 3540
_STANDARD_DEVIATIONS = 2.6  # The range of lengths that 99% of pairs fall in.


def relationship(kinship: Floats, ibd1: Floats, ibd2: Floats) -> "pd.Series[str]":
    """Each pair's `Relationship`. Degrees part midway between their kinships, on a log scale.

    >>> relationship(np.array([0.25, 0.016]), np.array([1, 0.06]), np.zeros(2)).tolist()
    ['parent_child', 'second_cousins']
    """
    rules = {
        Relationship.DUPLICATE: kinship >= DUPLICATE,
        Relationship.FIRST_DEGREE: (kinship >= FIRST_DEGREE) & np.isnan(ibd1),
        Relationship.PARENT_CHILD: (kinship >= FIRST_DEGREE)
        & (1 - ibd1 - ibd2 < _PARENT_CHILD_IBD0),
        Relationship.FULL_SIBLINGS: (kinship >= FIRST_DEGREE) & (ibd2 >= LEAST_SIBLING_IBD2),
    } | {name: kinship >= 2 ** -(degree + 1.5) for degree, name in _DEGREES.items()}
    names = [name.value for name in rules]
    return pd.Series(np.select(list(rules.values()), names, names[-1]), dtype="str")


def contradicts_itself(kinship: float, ibd1: float, ibd2: float) -> bool:
    """Whether a first-degree pair looks like siblings by one share, and by the other does not."""
    shared_throughout = 1 - ibd1 - ibd2 < _PARENT_CHILD_IBD0
    return kinship >= FIRST_DEGREE and shared_throughout == (ibd2 >= LEAST_SIBLING_IBD2)


def alternatives(pairs: pd.DataFrame) -> list[str]:
    """In words, every relationship that could give each pair's share of the genome.

    Relatives of degree d share 2^(1 - d) of the map, in segments of 100 / (d + 1) cM on average.
    Their total is close to normal on a square-root scale, with a spread that is greater when less
    of the map is covered.

    Args:
        pairs: With `relationship`, `kinship` and `covered_cm`, which is 0 if unknown.
    """
    covered = pairs["covered_cm"].replace(0, _WHOLE_MAP_CM).to_numpy(float)[:, None]
    degrees = np.array(list(_KIN))
    expected = 2.0 ** (1 - degrees)
    spread = np.sqrt(100 / (degrees + 1) * (1 - expected) / (2 * covered))
    shares = np.minimum(4 * pairs["kinship"].to_numpy(float), 1)[:, None]
    allowed = np.abs(np.sqrt(shares) - np.sqrt(expected)) <= _STANDARD_DEVIATIONS * spread
    words = []
    for name, fits in zip(pairs["relationship"], allowed, strict=True):
        kin = [_KIN[d] for d, fit in zip(_KIN, fits, strict=True) if fit or _DEGREES.get(d) == name]
        words.append("; ".join([_CLOSEST_KIN[name], *kin] if name in _CLOSEST_KIN else kin))
    return words


def alternatives_within(pairs: pd.DataFrame, margins: Floats) -> list[str]:
    """In words, each pair's `relationship`, then other degrees within a margin of its `kinship`."""
    degrees = [_CLOSEST_KIN[Relationship.DUPLICATE], _CLOSEST_KIN[Relationship.FIRST_DEGREE]]
    degrees += [_KIN[2], _KIN[3]]
    words = []
    for name, kinship, margin in zip(pairs["relationship"], pairs["kinship"], margins, strict=True):
        own = {Relationship.DUPLICATE: 0, Relationship.SECOND_DEGREE: 2}.get(name, 1)
        near = [d for d in range(4) if d != own and abs(kinship - 0.5 ** (d + 1)) <= margin]
        words.append("; ".join([_CLOSEST_KIN.get(name, _KIN[2]), *(degrees[d] for d in near)]))
    return words
