"""A simulated lab's samples: references, customers, plates and a study, with planted faults."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.arrays import Floats
from pipeline.codes import Role
from pipeline.genotypes.dataset import Genotypes
from pipeline.qc.wells import LAYOUTS, well_names
from pipeline.simulation.assay import genotype
from pipeline.simulation.people import People, admixed, children, sharing, together, unmixed
from pipeline.simulation.world import World, reference_regions

MISSING_RATE = 0.004
ERROR_RATE = 0.0005
"""A good assay's rates, near those of the white paper's Table 2.1."""


class FaultKind(StrEnum):
    """What was planted: the `fault` column of truth_faults.tsv."""

    SWAP = auto()  # A man's and a woman's DNA are in each other's wells.
    DUPLICATE = auto()  # A well holds the DNA of another customer of the same sex.
    MIXTURE = auto()  # A well holds a second customer's DNA too.
    EMPTY = auto()  # A well holds no DNA.
    TURNED = auto()  # The plate is rotated by 180 degrees. No other fault can go with it.
    WRONG_LABEL = auto()  # A reference is from another continent than their label says.
    RELATIVE = auto()  # A reference is the child of another.


class Fault(NamedTuple):
    """A row of truth_faults.tsv. `other` is the sample whose DNA is there, or the true region."""

    sample_id: str
    fault: FaultKind
    other: str = ""


class Relatives(NamedTuple):
    """A row of truth_relatives.tsv: a pair's pedigree relationship, and their realised IBD."""

    sample_id: str
    other_id: str
    relationship: str
    kinship: float
    ibd1: float
    ibd2: float


@dataclass(frozen=True)
class Simulated:
    """A plate or a set of references, with its truth.

    Attributes:
        genotypes: What the array read, faults included.
        table: The lab's sample table, which does not show the faults.
        people: The person whom each row of `table` names.
    """

    genotypes: Genotypes
    table: pd.DataFrame
    people: People
    relatives: Sequence[Relatives] = ()
    faults: Sequence[Fault] = ()


def relatives(ids: tuple[str, str], relationship: str, first: People, second: People) -> Relatives:
    """Return the true kinship and IBD of one pair of people."""
    ibd1, ibd2 = (float(share[0]) for share in sharing(first, second))
    return Relatives(*ids, relationship, ibd1 / 4 + ibd2 / 2, ibd1, ibd2)


_REFERENCES_PER_FAULT = 100
_SMALLEST_FAULTY_REGION = 10
_SCATTER_DEGREES = 1.5  # Of references' coordinates about their region's centre.


def simulate_references(
    world: World, count: int, rng: np.random.Generator, *, faults: bool
) -> Simulated:
    """Simulate `count` candidates for a panel, of one region each, with labels and coordinates.

    With `faults`, 1% have a wrong label and 1% are relatives. Regions of under 10 are spared.
    """
    label = reference_regions(world.regions, count)
    ids = [f"R{number + 1:05}" for number in range(count)]
    # Three apart, so that no reference has a part in two faults, and the first has none.
    rows = np.arange(2, count, 3)
    large = np.bincount(label)[label[rows]] >= _SMALLEST_FAULTY_REGION
    rows = rng.permutation(rows[large & (label[rows] == label[rows - 1])])
    rows = rows[: 2 * (count // _REFERENCES_PER_FAULT) if faults else 0]

    origin, planted, pairs = label.copy(), [], []
    continent = world.regions["continent"].to_numpy()
    for row in rows[::2]:
        origin[row] = rng.choice(np.flatnonzero(continent != continent[label[row]]))
        planted.append(Fault(ids[row], FaultKind.WRONG_LABEL, world.regions["region"][origin[row]]))
    people = unmixed(origin, rng)
    for row in rows[1::2]:
        people[row] = child_of(people[row - 1], label[row], rng)
        planted.append(Fault(ids[row], FaultKind.RELATIVE, ids[row - 1]))
        pairs.append(
            relatives((ids[row], ids[row - 1]), "parent_child", people[row], people[row - 1])
        )

    table = world.regions.iloc[label][["region", "continent", "latitude", "longitude"]]
    table = table.set_axis(pd.Index(ids, name="sample_id")).reset_index()
    table[["latitude", "longitude"]] += (
        rng.normal(0, _SCATTER_DEGREES, (count, 2)).clip(-4, 4).round(2)
    )
    genotypes = genotype(world, people, ids, seed=rng, missing=MISSING_RATE, error=ERROR_RATE)
    return Simulated(genotypes, table, people, pairs, sorted(planted))


def child_of(parent: People, other_region: int, rng: np.random.Generator) -> People:
    """Simulate the child of `parent` and an unrelated person from `other_region`."""
    if parent.male[0]:
        return children(unmixed(other_region, rng, male=False), parent, rng)
    return children(parent, unmixed(other_region, rng, male=True), rng)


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
    """Simulate a customer for each of `ids`, in this order as far as there is room.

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


CONTROL = "CONTROL"
STUDY = "Cave burials"

_EMPTY_WELL_MISSING = 0.6  # With no DNA, an array still calls some of its background noise.
_BLANK_MISSING = 0.995
_CONTAMINATION = 0.5


def simulate_plate(
    world: World,
    customers: Customers,
    ids: Sequence[str],
    control: People | None,
    faults: Sequence[FaultKind],
    rng: np.random.Generator,
) -> Simulated:
    """Genotype the customers, then the control, with each of `faults` that there is room for."""
    people, ids, roles = customers.people, list(ids), [Role.CUSTOMER] * len(ids)
    if control is not None:
        people, ids, roles = together([people, control]), [*ids, CONTROL], [*roles, Role.CONTROL]
    source, contaminant = np.arange(len(ids)), np.arange(len(ids))
    empty, wells = np.zeros(len(ids), bool), _wells(len(ids))
    strangers = rng.permutation(np.arange(customers.first_stranger + 1, len(customers.people)))
    men, women = (list(strangers[people.male[strangers] == male]) for male in (True, False))
    planted = []
    for fault in faults:
        if fault == FaultKind.SWAP and men and women:
            pair = [men.pop(), women.pop()]
            source[pair] = pair[::-1]
            planted += [Fault(ids[row], fault, ids[source[row]]) for row in pair]
        elif fault in (FaultKind.DUPLICATE, FaultKind.MIXTURE) and len(women) >= 2:
            row, other = women.pop(), women.pop()
            (source if fault == FaultKind.DUPLICATE else contaminant)[row] = other
            planted.append(Fault(ids[row], fault, ids[other]))
        elif fault == FaultKind.EMPTY and men:
            empty[row := men.pop()] = True
            planted.append(Fault(ids[row], fault))
        elif fault == FaultKind.TURNED and wells[0]:
            # Filled from both ends, a plate that is not full still turns onto itself. Only the
            # middle one of an odd number faces nothing.
            wells, source = _wells(len(ids), from_both_ends=True), source[::-1]
            empty = source == np.arange(len(ids))
            others = np.where(empty, "", np.array(ids)[source]).tolist()
            planted += [Fault(name, fault, other) for name, other in zip(ids, others, strict=True)]

    read = genotype(
        world,
        people[source],
        ids,
        seed=rng,
        missing=np.where(empty, _EMPTY_WELL_MISSING, MISSING_RATE * rng.uniform(0.5, 2, len(ids))),
        error=np.where(empty, 1, ERROR_RATE),
        contaminants=people[contaminant],
        contamination=_CONTAMINATION * (contaminant != np.arange(len(ids))),
    )
    table = _sample_table(ids, people.sex, wells, roles)
    return Simulated(_as_reported(read, table), table, people, customers.relatives, planted)


def simulate_study(world: World, samples: int, rng: np.random.Generator) -> Simulated:
    """Simulate an ancient-DNA plate: blanks, and pseudo-haploid samples, a quarter failed."""
    counts = {
        Role.ANCIENT: samples,
        Role.EXTRACTION_BLANK: samples // 2 + 1,
        Role.PCR_BLANK: samples // 4 + 1,
    }
    roles = [role for role, count in counts.items() for _ in range(count)]
    ids = [f"{role.upper()}-{n + 1:02}" for role, count in counts.items() for n in range(count)]
    people = unmixed(rng.integers(len(world.regions), size=len(ids)), rng)
    positive = np.arange(len(ids)) < samples - samples // 4
    missing = np.where(positive, rng.uniform(0.1, 0.35, len(ids)), _BLANK_MISSING)
    error = np.where(positive, 0.005, 1)
    read = genotype(world, people, ids, seed=rng, missing=missing, error=error, pseudo_haploid=True)
    table = _sample_table(ids, "", _wells(len(ids)), roles)
    table = table.assign(study=STUDY, positive=np.where(positive, "yes", "no"))
    return Simulated(_as_reported(read, table), table, people)


def _wells(count: int, *, from_both_ends: bool = False) -> list[str]:
    """Name `count` wells on the smallest plate that has enough; empty names if none has."""
    for layout in LAYOUTS:
        if count <= len(names := well_names(*layout)):
            last = count // 2 if from_both_ends else 0
            return names[: count - last] + names[len(names) - last :]
    return [""] * count


def _sample_table(ids: list[str], sex: object, wells: list[str], roles: list[Role]) -> pd.DataFrame:
    columns = {"sample_id": ids, "sex": sex, "well": wells, "role": roles}
    return pd.DataFrame(columns).assign(study="", positive="")


def _as_reported(genotypes: Genotypes, table: pd.DataFrame) -> Genotypes:
    """Give the genotypes the sexes of the lab's records, whoever is in the well."""
    return Genotypes(genotypes.variants, table[["sample_id", "sex"]], genotypes.calls)
