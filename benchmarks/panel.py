"""A panel build at the white paper's size, and its heavy steps beside plink2's.

uv run python -m benchmarks.panel [--candidates N --snps N] [--genotypes SET.bed --samples TABLE]
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import yaml

from benchmarks.processes import run_command
from benchmarks.timing import print_ratios, time_call, time_program
from pipeline.ancestry.estimate import leave_one_out
from pipeline.ancestry.frequencies import count_alleles
from pipeline.ancestry.reference import prepare_reference
from pipeline.arrays import spans
from pipeline.execution.on_dask import open_stages
from pipeline.execution.settings import ClusterSettings
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.plink import write_plink
from pipeline.genotypes.packed import unpack
from pipeline.panel.bits import BitFiles, save_bits
from pipeline.panel.loaded import LoadedPanel
from pipeline.panel.panel import Panel, open_panel
from pipeline.panel.pca import principal_components
from pipeline.panel.record import read_record
from pipeline.panel.refinement import Candidates
from pipeline.panel.relatives import find_pairs
from pipeline.panel.settings import PanelThresholds
from pipeline.simulation.lab import simulate_references
from pipeline.simulation.world import simulate_world
from pipeline.tables import write_table


def simulate(folder: Path, candidates: int, snps: int) -> tuple[Path, Path]:
    world = simulate_world(snps, sex_chromosomes=False, shared_haplotypes=True)
    simulated = simulate_references(world, candidates, np.random.default_rng(0), faults=True)
    write_plink(simulated.genotypes, folder / "candidates")
    write_table(simulated.table, folder / "candidates.tsv")
    print(f"Planted {len(simulated.faults)} wrong labels and relatives")
    return folder / "candidates.bed", folder / "candidates.tsv"


def whole_build(folder: Path, genotypes: Path, samples: Path) -> None:
    source = {"genotypes": str(genotypes.absolute()), "samples": str(samples.absolute())}
    settings = {"name": "benchmark", "version": "1", "output": "panel", "sources": [source]}
    (folder / "panel.yaml").write_text(yaml.safe_dump(settings))
    cost = run_command(["panel", "build", "panel.yaml", "--workers=2"], folder)
    print(read_record(folder / "panel").steps.drop(columns=["reason", "rule"]).to_string())
    print("Seconds:", json.loads((folder / "panel/provenance.json").read_text())["seconds"])
    print(
        f"Whole build on two workers: {cost.cpu:.0f} CPU s, "
        f"{cost.wall:.0f} s in all, {cost.memory / 1e9:.2f} GB over all processes"
    )


def beside_plink(folder: Path, pool: Candidates, plink2: str) -> None:
    samples = pool.samples.assign(sex="")
    write_plink(Genotypes(pool.variants, samples, pool.bits.calls()), folder / "thinned")

    def peer(*options: object) -> float:
        return time_program([plink2, "--bfile", "thinned", "--threads", 1, *options], folder)

    with open_stages(ClusterSettings(workers=1)) as stages:
        relatives = time_call(lambda: find_pairs(stages, pool, PanelThresholds()), repeats=2)
    components = time_call(lambda: principal_components(pool.bits, 10))
    rows = [
        ("Relatives, all pairs", relatives, peer("--make-king-table", "--king-table-filter", 0.04)),
        ("10 principal components", components, peer("--pca", "approx", 10)),
    ]
    print_ratios(rows, "plink2")


def leave_out(panel: Panel, people: int) -> None:
    reference = LoadedPanel(panel).thinned
    rows = np.linspace(0, len(panel.samples) - 1, min(people, len(panel.samples))).astype(int)

    def run() -> None:
        for some in spans(len(rows), 96):
            calls = unpack(panel.thinned_bits[rows[some]], len(panel.thinning.usual))
            leave_one_out(calls, panel.sample_region[rows[some]], reference)

    print(f"Leave-one-out of {len(rows):,} people: {time_call(run):.1f} CPU s")


def many_regions() -> None:
    """What leave-one-out costs a person in panels of five references a region."""
    for regions in (100, 300):
        world = simulate_world(20_000, regions, sex_chromosomes=False)
        simulated = simulate_references(world, 5 * regions, np.random.default_rng(0), faults=False)
        calls, region = simulated.genotypes.calls[:, :], simulated.table["region"].factorize()[0]
        continents = simulated.table.groupby(region)["continent"].first().factorize()[0]
        reference = prepare_reference(
            count_alleles(calls, region, regions), world.variants, continents
        )
        some = slice(0, None, len(region) // 24)
        each = time_call(partial(leave_one_out, calls[:, some], region[some], reference), 2)
        each /= len(region[some])
        print(f"{regions} regions: {each:.3f} CPU s a person, {each * len(region):.0f} for all")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=4245)
    parser.add_argument("--snps", type=int, default=300_000)
    parser.add_argument("--genotypes", type=Path, help="labelled candidates, instead of simulated")
    parser.add_argument("--samples", type=Path, help="their sample_id, region and continent")
    parser.add_argument("--build-only", action="store_true", help="time no step by itself")
    parser.add_argument("--leave-out", type=int, default=3000, metavar="PEOPLE")
    parser.add_argument("--plink2", default="plink2", help="one that is linked to OpenBLAS")
    parser.add_argument("--folder", type=Path, help="keep the files here, and reuse them")
    parser.add_argument("--many-regions", action="store_true", help="time only their leave-one-out")
    options = parser.parse_args()
    if options.many_regions:
        many_regions()
        return
    with tempfile.TemporaryDirectory() as name:
        folder = options.folder or Path(name)
        if not (folder / "panel").exists():
            given = (options.genotypes, options.samples) if options.genotypes else None
            whole_build(folder, *(given or simulate(folder, options.candidates, options.snps)))
        if options.build_only:
            return
        panel = open_panel(folder / "panel")
        variants = panel.variants.iloc[panel.thinning.usual].reset_index(drop=True)
        save_bits(panel.thinned_bits, folder / "bits.npy")
        bits = BitFiles.of([folder / "bits.npy"], [len(panel.samples)], len(variants))
        pool = Candidates(variants, panel.samples, panel.regions, bits)
        beside_plink(folder, pool, options.plink2)
        leave_out(panel, options.leave_out)


if __name__ == "__main__":
    main()
