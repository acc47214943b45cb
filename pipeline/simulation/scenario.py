"""`pipeline simulate`: a scenario, and the files that `panel build` and `submit` need for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import yaml

from pipeline.codes import BLANK_ROLES
from pipeline.errors import UsageError
from pipeline.files import new_files
from pipeline.genotypes.dataset import AUTOSOMES
from pipeline.genotypes.formats.plink import write_plink
from pipeline.simulation.lab import (
    CONTROL,
    Fault,
    FaultKind,
    Relatives,
    Simulated,
    simulate_customers,
    simulate_plate,
    simulate_references,
    simulate_study,
)
from pipeline.simulation.people import true_segments, unmixed
from pipeline.simulation.world import World, simulate_world
from pipeline.tables import write_table

_LIMITS = {
    "snps": (1_000, 10_000_000),
    "regions": (2, 1_000),
    "references": (4, 100_000),
    "plates": (1, 100_000),
    "plate_size": (1, 100_000),
    "ancient": (0, 10_000),
    "seed": (0, 2**63 - 1),
}
_MAX_FREQUENCIES = 500_000_000  # SNPs times regions: 2 GB of float32.


@dataclass(frozen=True)
class Scenario:
    """A simulated lab. The defaults are small, and exercise every stage of a batch.

    Attributes:
        snps: SNPs on the plates' array, X and Y included.
        panel_snps: Autosomal SNPs of that array that the references have. By default, two thirds
            of `snps` or 100,000, whichever is fewer.
        regions: Source populations.
        references: Candidates for the panel.
        plates: Plates of customers.
        plate_size: Wells on each of them.
        ancient: Samples in the ancient-DNA study, which has a further plate. 0 leaves it out.
        seed: The same seed gives the same files.
        faults: Whether to plant faults among the plates and the references.
    """

    snps: int = 30_000
    panel_snps: int | None = None
    regions: int = 10
    references: int = 600
    plates: int = 3
    plate_size: int = 96
    ancient: int = 12
    seed: int = 0
    faults: bool = True

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            _require_between(name, getattr(self, name), low, high)
        if self.references < 2 * self.regions:
            raise UsageError(
                f"--references is {self.references}, but each of {self.regions} regions needs two; "
                "raise it or lower --regions"
            )
        if self.snps * self.regions > _MAX_FREQUENCIES:
            raise UsageError(
                f"--snps times --regions may be at most {_MAX_FREQUENCIES:,}; lower one of them"
            )


def _require_between(name: str, value: int, low: int, high: int) -> None:
    """Refuse a value of the scenario's field `name` that is out of range."""
    if not low <= value <= high:
        option = name.replace("_", "-")
        raise UsageError(f"--{option} is {value:,}; choose a number from {low:,} to {high:,}")


_DEFAULT_PANEL_SNPS = 100_000
_FEWEST_PANEL_SNPS = 100
# Plates take turns, so that none has the three sex conflicts or mixtures that would hold it.
_FAULTS = (
    (FaultKind.SWAP, FaultKind.EMPTY),
    (FaultKind.DUPLICATE, FaultKind.MIXTURE, FaultKind.EMPTY),
)
_REFERENCES, _CONTROL, _STUDY, _PLATES = range(4)


def _references(world: World, scenario: Scenario) -> Simulated:
    """Simulate the panel's candidates, on a random subset of the array's autosomal SNPs."""
    rng = _stream(scenario, _REFERENCES)
    autosomal = np.flatnonzero(world.variants["contig"].isin(AUTOSOMES))
    snps = scenario.panel_snps
    if snps is None:
        snps = min(_DEFAULT_PANEL_SNPS, scenario.snps * 2 // 3)
    _require_between("panel_snps", snps, _FEWEST_PANEL_SNPS, len(autosomal))
    array = world.select(np.sort(rng.choice(autosomal, snps, replace=False)))
    return simulate_references(array, scenario.references, rng, faults=scenario.faults)


def _plates(
    world: World, references: Simulated, scenario: Scenario
) -> Iterator[tuple[str, Simulated]]:
    """Yield each plate's name and contents. With faults, the last of several plates is turned."""
    control = unmixed(0, _stream(scenario, _CONTROL)) if scenario.plate_size > 1 else None
    customers_each = scenario.plate_size - (control is not None)
    for number in range(scenario.plates):
        rng = _stream(scenario, _PLATES, number)
        ids = [f"C{number * customers_each + row + 1:05}" for row in range(customers_each)]
        customers = simulate_customers(world.regions, ids, rng, None if number else references)
        turned = 0 < number == scenario.plates - 1
        faults = ((FaultKind.TURNED,) if turned else _FAULTS[number % 2]) if scenario.faults else ()
        yield f"P{number + 1:03}", simulate_plate(world, customers, ids, control, faults, rng)
    if scenario.ancient:
        yield "ANCIENT", simulate_study(world, scenario.ancient, _stream(scenario, _STUDY))


def _stream(scenario: Scenario, purpose: int, number: int = 0) -> np.random.Generator:
    """Return a random stream per part, so that adding plates leaves the references unchanged."""
    return np.random.default_rng(np.random.SeedSequence(scenario.seed, spawn_key=(purpose, number)))


BATCH_NAME = "simulated"

# In the order of publication: batch.yaml appears once everything that it names is in place.
_OUTPUTS = (
    "references",
    "plates",
    "studies.csv",
    "truth.tsv",
    "truth_segments.tsv",
    "truth_relatives.tsv",
    "truth_faults.tsv",
    "panel.yaml",
    "batch.yaml",
)
_PANEL = "panels/world"
_STUDIES = """\
study,samples,sample_positives,extraction_blanks,extraction_blank_positives,pcr_blanks,pcr_blank_positives
Bog bodies,24,17,12,0,6,0
Museum drawer,20,7,10,3,5,1
"""


@dataclass(frozen=True)
class Simulation:
    """The paths of a simulation's panel.yaml, batch.yaml and truth.tsv."""

    panel: Path
    batch: Path
    truth: Path

    @classmethod
    def at(cls, folder: Path) -> Self:
        return cls(folder / "panel.yaml", folder / "batch.yaml", folder / "truth.tsv")


def simulate(folder: Path | str, scenario: Scenario) -> Simulation:
    """Write a simulated lab: references, plates, a study, their settings and the truth.

    Args:
        folder: Where to write. It may exist, but must hold none of the files already.
        scenario: What to simulate.

    Returns:
        The paths of the settings and the truth.

    Example::

        lab = api.simulate("lab", api.Scenario(plates=1))
        api.build_panel(lab.panel)
        results = api.submit(lab.batch)
    """
    world = simulate_world(scenario.snps, scenario.regions, scenario.seed, shared_haplotypes=True)
    references = _references(world, scenario)
    with new_files(Path(folder), _OUTPUTS) as draft:
        _write(draft, world, references, scenario)
    return Simulation.at(Path(folder))


def _write(folder: Path, world: World, references: Simulated, scenario: Scenario) -> None:
    places = world.regions[["region", "continent", "latitude", "longitude", "description"]]
    write_table(places, folder / "references/regions.tsv")
    write_table(references.table, folder / "references/samples.tsv")
    write_plink(references.genotypes, folder / "references/references")
    relatives = list(references.relatives)
    faults = [("references", *fault) for fault in references.faults]
    plates, shares, segments = [], list[pd.DataFrame](), []
    for name, plate in _plates(world, references, scenario):
        stem = f"plates/{name}"
        write_table(plate.table, folder / f"{stem}.tsv")
        write_plink(plate.genotypes, folder / stem)
        plates.append({"name": name, "genotypes": f"{stem}.bed", "samples": f"{stem}.tsv"})
        # Blanks hold nobody, and the control is on every plate.
        repeated = plate.table["sample_id"].isin([CONTROL] if shares else [])
        new = ~plate.table["role"].isin(BLANK_ROLES) & ~repeated
        people, ids = plate.people[np.flatnonzero(new)], plate.table["sample_id"][new]
        true_shares = people.shares(len(world.regions))
        shares.append(pd.DataFrame(true_shares, ids, world.regions["region"]).reset_index())
        segments.append(true_segments(world, people, ids))
        relatives += plate.relatives
        faults += [(name, *fault) for fault in plate.faults]

    write_table(pd.concat(shares), folder / "truth.tsv")
    write_table(pd.concat(segments), folder / "truth_segments.tsv")
    write_table(pd.DataFrame(relatives, columns=Relatives._fields), folder / "truth_relatives.tsv")
    write_table(
        pd.DataFrame(faults, columns=["plate", *Fault._fields]), folder / "truth_faults.tsv"
    )
    (folder / "studies.csv").write_text(_STUDIES, encoding="utf-8")
    panel = {
        "name": "world",
        "version": "1",
        "output": _PANEL,
        "sources": [
            {"genotypes": "references/references.bed", "samples": "references/samples.tsv"}
        ],
        "regions": "references/regions.tsv",
        "refine": scenario.faults,
    }
    batch = {"name": BATCH_NAME, "panel": _PANEL, "plates": plates, "studies": "studies.csv"}
    for name, settings in (("panel.yaml", panel), ("batch.yaml", batch)):
        (folder / name).write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
