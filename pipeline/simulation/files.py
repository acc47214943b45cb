"""Write a simulated lab's files, ready for `panel build` and `submit`, with the truth."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd
import yaml

from pipeline.files import new_files
from pipeline.genotypes.formats.plink import write_plink
from pipeline.simulation.lab import lab_plates, lab_references
from pipeline.simulation.scenario import Scenario
from pipeline.simulation.truth import Fault, Relatives, Simulated
from pipeline.simulation.world import World, simulate_world
from pipeline.tables import write_table

BATCH_NAME = "simulated"

# In the order of publication: batch.yaml appears once everything that it names is in place.
_OUTPUTS = (
    "references",
    "plates",
    "studies.csv",
    "truth.tsv",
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
    """Where the settings of the panel and the batch are, and everyone's true ancestry."""

    panel: Path
    batch: Path
    truth: Path

    @classmethod
    def at(cls, folder: Path) -> Self:
        return cls(folder / "panel.yaml", folder / "batch.yaml", folder / "truth.tsv")


def simulate(folder: Path | str, scenario: Scenario) -> Simulation:
    """Write the scenario into `folder`, which may exist but holds none of the files already."""
    world = simulate_world(scenario.snps, scenario.regions, scenario.seed)
    references = lab_references(world, scenario)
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
    plates, shares = [], []
    for name, plate in lab_plates(world, references, scenario):
        stem = f"plates/{name}"
        write_table(plate.table, folder / f"{stem}.tsv")
        write_plink(plate.genotypes, folder / stem)
        plates.append({"name": name, "genotypes": f"{stem}.bed", "samples": f"{stem}.tsv"})
        shares.append(_true_shares(plate, world))
        relatives += plate.relatives
        faults += [(name, *fault) for fault in plate.faults]

    write_table(pd.concat(shares).drop_duplicates("sample_id"), folder / "truth.tsv")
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


def _true_shares(plate: Simulated, world: World) -> pd.DataFrame:
    shares = plate.people.shares(len(world.regions))
    table = pd.DataFrame(shares, plate.table["sample_id"], world.regions["region"])
    return table[~plate.table["role"].str.endswith("_blank").to_numpy()].reset_index()
