"""A small simulated lab, and short ways to submit plates from it."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline import api
from pipeline.genotypes.formats.plink import write_plink
from pipeline.simulation.scenario import Scenario, simulate

STRANGERS = slice(24, None)  # The simulator puts its families and its panel member first.


@dataclass(frozen=True)
class Lab:
    """`folder` holds the simulation and its panel, and is only read. `home` is a test's own."""

    folder: Path
    home: Path

    @classmethod
    def simulate(cls, folder):
        scenario = Scenario(6_000, regions=4, references=160, plates=1, ancient=4, faults=False)
        api.build_panel(simulate(folder, scenario).panel)
        return cls(folder, folder)

    @property
    def panel(self):
        return self.folder / "panels/world"

    @property
    def workspace(self):
        return self.home / "workspace"

    def people(self, rows, ids=None, source="plates/P001.bed"):
        """Some simulated people's genotypes; a number counts among the unrelated ones."""
        genotypes = api.read_genotypes(self.folder / source).load()
        if not isinstance(rows, slice):
            rows = np.arange(len(genotypes.samples))[STRANGERS][list(rows)]
        chosen = genotypes.select(rows)
        samples = chosen.samples.assign(sample_id=ids) if ids else chosen.samples
        return replace(chosen, samples=samples, calls=chosen.calls.copy())

    def plate(self, name, genotypes, folder=".", **sheet):
        """Write a plate, with a sample table if any of its columns are given."""
        stem = self.home / folder / name
        stem.parent.mkdir(exist_ok=True)
        write_plink(genotypes, stem)
        table = stem.with_suffix(".csv") if sheet else None
        if table:
            rows = pd.DataFrame({"sample_id": genotypes.samples["sample_id"], **sheet})
            rows.to_csv(table, index=False)
        return {"name": name, "genotypes": stem.with_suffix(".bed"), "samples": table}

    def settings(self, name, *plates, **more):
        given = {"panel": self.panel, "workspace": self.workspace, "plates": list(plates)}
        quick = {"reports": {"figures": False}}
        return api.BatchSettings(name=name, **given | quick | more)

    def submit(self, name, *plates, **more):
        return api.submit(self.settings(name, *plates, **more))

    def copy_workspace(self, other):
        shutil.copytree(other.workspace, self.workspace)


def column(results, name):
    """A column of samples.tsv, by ID."""
    return dict(zip(results.samples["sample_id"], results.samples[name], strict=True))


def with_wrong_sex(genotypes, rows):
    sex = genotypes.samples["sex"].copy()
    sex[rows] = sex[rows].map({"male": "female", "female": "male"})
    return replace(genotypes, samples=genotypes.samples.assign(sex=sex))
