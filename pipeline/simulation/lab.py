"""A whole scenario: references, then plates, one at a time."""

from collections.abc import Iterator

import numpy as np

from pipeline.genotypes.dataset import AUTOSOMES
from pipeline.simulation.customers import simulate_customers
from pipeline.simulation.people import unmixed
from pipeline.simulation.plates import simulate_plate, simulate_study
from pipeline.simulation.references import simulate_references
from pipeline.simulation.scenario import Scenario, require_between
from pipeline.simulation.truth import Simulated
from pipeline.simulation.world import World

_DEFAULT_PANEL_SNPS = 100_000
_FEWEST_PANEL_SNPS = 100
# Plates take turns, so that none has the three sex conflicts or mixtures that would hold it.
_FAULTS = (("swap", "empty"), ("duplicate", "mixture", "empty"))
_REFERENCES, _CONTROL, _STUDY, _PLATES = range(4)


def lab_references(world: World, scenario: Scenario) -> Simulated:
    """The candidates for the panel, on a random subset of the array's autosomal SNPs."""
    rng = _stream(scenario, _REFERENCES)
    autosomal = np.flatnonzero(world.variants["contig"].isin(AUTOSOMES))
    snps = scenario.panel_snps
    if snps is None:
        snps = min(_DEFAULT_PANEL_SNPS, scenario.snps * 2 // 3)
    require_between("panel_snps", snps, _FEWEST_PANEL_SNPS, len(autosomal))
    array = world.select(np.sort(rng.choice(autosomal, snps, replace=False)))
    return simulate_references(array, scenario.references, rng, faults=scenario.faults)


def lab_plates(
    world: World, references: Simulated, scenario: Scenario
) -> Iterator[tuple[str, Simulated]]:
    """Each plate's name and contents. With faults, the last of several plates is turned round."""
    control = unmixed(0, _stream(scenario, _CONTROL)) if scenario.plate_size > 1 else None
    customers_each = scenario.plate_size - (control is not None)
    for number in range(scenario.plates):
        rng = _stream(scenario, _PLATES, number)
        ids = [f"C{number * customers_each + row + 1:05}" for row in range(customers_each)]
        customers = simulate_customers(world.regions, ids, rng, None if number else references)
        turned = 0 < number == scenario.plates - 1
        faults = (("turned",) if turned else _FAULTS[number % 2]) if scenario.faults else ()
        yield f"P{number + 1:03}", simulate_plate(world, customers, ids, control, faults, rng)
    if scenario.ancient:
        yield "ANCIENT", simulate_study(world, scenario.ancient, _stream(scenario, _STUDY))


def _stream(scenario: Scenario, purpose: int, number: int = 0) -> np.random.Generator:
    """A stream per part, so that asking for more plates leaves the references as they were."""
    return np.random.default_rng(np.random.SeedSequence(scenario.seed, spawn_key=(purpose, number)))
