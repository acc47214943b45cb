"""The simulated files that `benchmarks.jobs` name. Each maker fills one folder for one size."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.authenticity import simulate_studies
from benchmarks.processes import run_command
from benchmarks.scaling import prepare
from pipeline import api
from pipeline.files import atomic, remove
from pipeline.genotypes.align import align
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.plink import write_plink
from pipeline.settings import load_settings
from pipeline.simulation.scenario import Scenario, simulate
from pipeline.tables import write_table

WELLS, REGIONS = 96, 26
LAB = Scenario(700_000, 100_000, REGIONS, 1000, plates=10, ancient=0, faults=False)
# The wells of C00010 and C00011 on the first plate. A third conflict of sex would hold a plate.
_MISREPORTED = [9, 10]

type Maker = Callable[[Inputs, Path, int], None]


@dataclass(frozen=True)
class Inputs:
    """Makes each folder once, under `root`."""

    root: Path
    seed: int

    def folder(self, make: Maker, size: int) -> Path:
        if not (folder := self.root / f"{make.__name__}-{size}").exists():
            with atomic(folder) as draft:
                draft.mkdir(exist_ok=True)
                make(self, draft, size)
        return folder

    @contextmanager
    def bench(self) -> Iterator[Path]:
        """A path to work at. It never changes, since a moved workspace loses its checkpoints."""
        remove(folder := self.root / "bench")
        try:
            yield folder
        finally:
            remove(folder)

    @property
    def lab(self) -> Path:
        prepare(self.root / "lab", replace(LAB, seed=self.seed))
        return self.root / "lab"

    @property
    def panel(self) -> Path:
        return self.lab / "panels/world"

    def plates(self, people: int) -> list[Genotypes]:
        """The lab's first plates, cut to so many people."""
        files = sorted(self.lab.glob("plates/*.bed"))
        return [
            api.read_genotypes(file).select(slice(people - first))
            for file, first in zip(files, range(0, people, WELLS), strict=False)
        ]


def scenario(people: int, seed: int) -> Scenario:
    """The lab, with just enough plates and wells."""
    return replace(LAB, plates=ceil(people / WELLS), plate_size=min(people, WELLS), seed=seed)


def nothing(inputs: Inputs, folder: Path, size: int) -> None:
    """For commands that read no file."""


def inbox(inputs: Inputs, folder: Path, people: int) -> None:
    """Plates in inbox/, with batch.yaml and nightly.yaml to process them."""
    entries = []
    for number, plate in enumerate(inputs.plates(people), 1):
        stem, samples = f"inbox/P{number}", plate.samples.copy()
        wrong = samples.index.isin(_MISREPORTED)
        samples.loc[wrong, "sex"] = samples["sex"].map({"male": "female", "female": "male"})
        roles = np.where(samples["sample_id"] == "CONTROL", "control", "customer")
        write_table(samples[["sample_id", "sex"]].assign(role=roles), folder / f"{stem}.tsv")
        write_plink(replace(plate, samples=samples), folder / stem)
        entries.append({"name": f"P{number}", "genotypes": f"{stem}.bed", "samples": f"{stem}.tsv"})
    panel = str(inputs.panel)
    _write_yaml(folder / "batch.yaml", name="batch", panel=panel, plates=entries)
    _write_yaml(folder / "nightly.yaml", inbox="inbox", panel=panel, settle_seconds=0)


def workspace(inputs: Inputs, folder: Path, people: int) -> None:
    """A finished batch, its people's truth.tsv and pedigrees.tsv, and again.yaml to repeat it."""
    batch = inputs.folder(inbox, people) / "batch.yaml"
    with inputs.bench() as bench:
        settings = load_settings(batch, api.BatchSettings).overridden(bench / "workspace")
        ids = api.submit(settings).samples["sample_id"]
        settings.workspace.rename(folder / "workspace")
    truth = pd.read_csv(inputs.lab / "truth.tsv", sep="\t")
    write_table(truth := truth[truth["sample_id"].isin(ids)], folder / "truth.tsv")
    born = truth.set_index("sample_id").idxmax(axis=1).rename("region").reset_index()
    grandparents = born.merge(pd.DataFrame({"ancestor": list("abcd"), "generation": 2}), "cross")
    write_table(grandparents, folder / "pedigrees.tsv")
    _write_yaml(
        folder / "again.yaml", name="again", panel=str(inputs.panel), plates=[{"name": "*"}]
    )


def one_plate(inputs: Inputs, folder: Path, people: int) -> None:
    """Everyone in plate.bed, with batch.yaml and a link to the panel."""
    write_plink(_side_by_side(inputs.plates(people)), folder / "plate")
    plates = [{"name": "plate", "genotypes": "plate.bed"}]
    _write_yaml(folder / "batch.yaml", name="batch", panel="panel", plates=plates)
    (folder / "panel").symlink_to(inputs.panel)


def admixture_sets(inputs: Inputs, folder: Path, people: int) -> None:
    """Customers at the panel's SNPs: in joint.bed after the references, in alone.bed with a .P."""
    references = api.read_genotypes(inputs.lab / "references/references.bed")
    variants = references.variants
    plates = [plate.load() for plate in inputs.plates(people)]
    customers = [Genotypes(variants, p.samples, align(p, variants).calls) for p in plates]
    write_plink(_side_by_side(customers), folder / "alone")
    write_plink(_side_by_side([references, *customers]), folder / "joint")
    labels = pd.read_csv(inputs.lab / "references/samples.tsv", sep="\t")["region"]
    (folder / "joint.pop").write_text("\n".join([*labels, *"-" * people]))
    run_command(["admixture", "joint.bed", str(REGIONS), "--supervised", "-C", "1"], folder)
    (folder / f"joint.{REGIONS}.P").rename(folder / f"alone.{REGIONS}.P.in")


def candidates(inputs: Inputs, folder: Path, people: int) -> None:
    """Labelled people with planted faults, for panel.yaml and for unrefined.yaml."""
    scenario = Scenario(150_000, 100_000, REGIONS, people, 1, ancient=0, seed=inputs.seed + 1)
    settings = yaml.safe_load(simulate(folder, scenario).panel.read_text())
    _write_yaml(folder / "panel.yaml", **settings | {"output": "panel"})
    _write_yaml(folder / "unrefined.yaml", **settings | {"output": "unrefined", "refine": False})


def studies(inputs: Inputs, folder: Path, count: int) -> None:
    write_table(simulate_studies().head(count), folder / "studies.tsv")


def _side_by_side(parts: list[Genotypes]) -> Genotypes:
    """One set of everyone, numbered afresh because each plate has a CONTROL."""
    samples = pd.concat([part.samples for part in parts], ignore_index=True)
    samples["sample_id"] = [f"C{number + 1:05}" for number in samples.index]
    return Genotypes(parts[0].variants, samples, np.hstack([part.calls[:, :] for part in parts]))


def _write_yaml(path: Path, **settings: object) -> None:
    path.write_text(yaml.safe_dump(settings), encoding="utf-8")
