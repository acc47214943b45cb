"""Plates as a lab fills them, and as it spoils them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.genotypes.dataset import Genotypes
from pipeline.qc.wells import LAYOUTS, well_names
from pipeline.simulation.assay import genotype
from pipeline.simulation.customers import Customers
from pipeline.simulation.people import People, together, unmixed
from pipeline.simulation.truth import ERROR_RATE, MISSING_RATE, Fault, Simulated
from pipeline.simulation.world import World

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
    faults: Sequence[str],
    rng: np.random.Generator,
) -> Simulated:
    """Genotype the customers, and then the control, with each of `faults` that there is room for.

    | Fault | What the wells hold |
    |---|---|
    | `swap` | A man's and a woman's DNA, each in the other's place |
    | `duplicate` | The DNA of another customer of the same sex |
    | `mixture` | The DNA of a second customer too |
    | `empty` | Nothing |
    | `turned` | Each the DNA of the opposite well; plant this one alone |
    """
    people, ids, roles = customers.people, list(ids), ["customer"] * len(ids)
    if control is not None:
        people, ids, roles = together([people, control]), [*ids, CONTROL], [*roles, "control"]
    source, contaminant = np.arange(len(ids)), np.arange(len(ids))
    empty, wells = np.zeros(len(ids), bool), _wells(len(ids))
    strangers = rng.permutation(np.arange(customers.first_stranger + 1, len(customers.people)))
    men, women = (list(strangers[people.male[strangers] == male]) for male in (True, False))
    planted = []
    for fault in faults:
        if fault == "swap" and men and women:
            pair = [men.pop(), women.pop()]
            source[pair] = pair[::-1]
            planted += [Fault(ids[row], fault, ids[source[row]]) for row in pair]
        elif fault in ("duplicate", "mixture") and len(women) >= 2:
            row, other = women.pop(), women.pop()
            (source if fault == "duplicate" else contaminant)[row] = other
            planted.append(Fault(ids[row], fault, ids[other]))
        elif fault == "empty" and men:
            empty[row := men.pop()] = True
            planted.append(Fault(ids[row], fault))
        elif fault == "turned" and wells[0]:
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
    """An ancient-DNA plate: pseudo-haploid samples, a quarter of which fail, and clean blanks."""
    counts = {
        "ancient": samples,
        "extraction_blank": samples // 2 + 1,
        "pcr_blank": samples // 4 + 1,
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
    """Wells on the smallest plate that has enough, or no names if none has."""
    for layout in LAYOUTS:
        if count <= len(names := well_names(*layout)):
            last = count // 2 if from_both_ends else 0
            return names[: count - last] + names[len(names) - last :]
    return [""] * count


def _sample_table(ids: list[str], sex: object, wells: list[str], roles: list[str]) -> pd.DataFrame:
    columns = {"sample_id": ids, "sex": sex, "well": wells, "role": roles}
    return pd.DataFrame(columns).assign(study="", positive="")


def _as_reported(genotypes: Genotypes, table: pd.DataFrame) -> Genotypes:
    """A genotype file states the sex on the lab's records, whoever is in the well."""
    return Genotypes(genotypes.variants, table[["sample_id", "sex"]], genotypes.calls)
