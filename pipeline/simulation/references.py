"""Candidates for a panel, some of whom a good refinement removes."""

import numpy as np
import pandas as pd

from pipeline.simulation.assay import genotype
from pipeline.simulation.geography import reference_regions
from pipeline.simulation.people import People, children, unmixed
from pipeline.simulation.truth import ERROR_RATE, MISSING_RATE, Fault, Simulated, relatives
from pipeline.simulation.world import World

_REFERENCES_PER_FAULT = 100
_SMALLEST_FAULTY_REGION = 10
_SCATTER_DEGREES = 1.5


def simulate_references(
    world: World, count: int, rng: np.random.Generator, *, faults: bool
) -> Simulated:
    """People of one region each, with labels and places.

    With `faults`, 1% come from another continent than their label says (`wrong_label`), and 1% are
    children of the reference before them (`relative`). Regions of under 10 people are spared.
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
        planted.append(Fault(ids[row], "wrong_label", world.regions["region"][origin[row]]))
    people = unmixed(origin, rng)
    for row in rows[1::2]:
        people[row] = child_of(people[row - 1], label[row], rng)
        planted.append(Fault(ids[row], "relative", ids[row - 1]))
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
    """The child of one person and a stranger from `other_region`."""
    if parent.male[0]:
        return children(unmixed(other_region, rng, male=False), parent, rng)
    return children(parent, unmixed(other_region, rng, male=True), rng)
