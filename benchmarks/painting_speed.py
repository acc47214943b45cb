"""CPU time and memory of submitting one plate of mixed people against a large simulated panel.

uv run python -m benchmarks.painting_speed [--snps 700000] [--references 3000]

To spare the time of a build, the panel is written directly: with its true haplotypes, every seventh
SNP for the steps that thin, and a large panel's weights or those of frequencies alone.
"""

import argparse
import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.painting import submit
from pipeline import api
from pipeline.ancestry.assays import Assays
from pipeline.arrays import spans
from pipeline.files import seal
from pipeline.genotypes.formats.plink import write_plink
from pipeline.genotypes.packed import pack, take_calls
from pipeline.painting.diplotypes import PEOPLE_AT_ONCE
from pipeline.painting.haplotypes import as_calls, pack_haplotypes
from pipeline.painting.model import prepare_model
from pipeline.painting.painting import paint
from pipeline.painting.weights import Blend, Weights
from pipeline.panel.panel import count_packed, open_panel
from pipeline.panel.placement import place_snps
from pipeline.panel.projection import write_axes
from pipeline.panel.thinning import Thinning
from pipeline.panel.write import Contents, References, write_panel
from pipeline.simulation.assay import genotype
from pipeline.simulation.people import People, admixed, unmixed
from pipeline.simulation.world import reference_regions, simulate_world

REGIONS, PEOPLE = 26, 96
BLENDS = {"diplotypes": Blend(0, 0.2, 0.2), "frequencies": Blend(0.3)}


def true_haplotypes(world, people):
    """Each is read from an imagined person who has it on both sides."""
    founder, region = (
        each.reshape(2 * len(people), 1, -1).repeat(2, axis=1)
        for each in (people.founder, people.region)
    )
    calls = genotype(world, People(founder, region, np.zeros(len(founder), bool))).calls
    return np.vstack([pack_haplotypes(calls[rows, :]) for rows in spans(calls.shape[0], 16_384)])


def weights(blend, regions):
    continent = regions["continent"].to_numpy()
    affinity = 1 + 0.3 * np.eye(REGIONS) + (continent[:, None] == continent)
    blends, affinities = np.array([[blend] * 2]), np.tile(affinity, (1, 2, 1, 1))
    return Weights(np.ones(1), blends, np.zeros((1, 2, REGIONS)), affinities, np.full(1, 0.3))


def write_inputs(folder, snps, references):
    rng = np.random.default_rng(0)
    world = simulate_world(snps, REGIONS, sex_chromosomes=False, shared_haplotypes=True)
    origins = [rng.choice(REGIONS, 1 + number % 4) for number in range(PEOPLE)]
    shares = [np.bincount(own, minlength=REGIONS) / len(own) for own in origins]
    plate = genotype(world, admixed(shares, rng, generations=3), missing=0.005).load()
    write_plink(replace(plate, samples=plate.samples.assign(sex="")), folder / "plate")

    source = reference_regions(world.regions, references)
    haplotypes = true_haplotypes(world, unmixed(source, rng))
    bits = as_calls(haplotypes, snps)
    thinning = Thinning(np.full((snps, 1), 0b111111, np.uint8), np.arange(snps))
    names = world.regions["region"].to_numpy()[source]
    samples = pd.DataFrame({"sample_id": [f"R{n}" for n in range(references)], "region": names})
    contents = Contents(
        world.variants,
        samples.assign(population=""),
        world.regions,
        count_packed(bits, snps, source, REGIONS),
        np.arange(REGIONS),
        place_snps(world.variants),
        thinning,
        None,
        References(bits, pack(take_calls(bits, thinning.usual)), haplotypes, source),
    )
    for name, blend in BLENDS.items():
        (panel := folder / name / "panel").mkdir(parents=True)
        learnt = weights(blend, world.regions).to_dict()
        write_panel(panel, name, "1", replace(contents, weights=learnt))
        write_axes(panel)
        seal(panel)


def painting_alone(path, calls):
    """CPU seconds to paint the plate once the panel is loaded, from one task's share of it."""
    panel, some = open_panel(path), calls[:PEOPLE_AT_ONCE]
    model, assays = prepare_model(panel.painting()), Assays.exact(np.zeros(len(some), bool))
    paint(some[:1], assays[:1], model, panel.weights, [None])
    start = time.process_time()
    paint(some, assays, model, panel.weights, [None] * len(some))
    return (time.process_time() - start) * PEOPLE / len(some)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--snps", type=int, default=700_000)
    parser.add_argument("--references", type=int, default=3_000)
    parser.add_argument("--folder", type=Path, help="work here, and keep the inputs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).absolute()
        if not (folder / "plate.bed").exists():
            write_inputs(folder, options.snps, options.references)
        calls = pack(api.read_genotypes(folder / "plate.bed").load().calls)
        print("| Evidence | People | Submit | Of which painting | Peak GB |\n" + "|---" * 5 + "|")
        for name in reversed(BLENDS):  # The peak of memory only ever rises.
            results, seconds = submit(folder / name, folder / "plate.bed", "painted")
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
            figures = seconds, painting_alone(folder / name / "panel", calls), peak
            cells = [name, str(results.ancestry.sizes["sample"]), *(f"{n:.1f}" for n in figures)]
            print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
