"""The search for relatives: speed beside `plink2 --make-king-table`, and who is found."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import print_ratios, time_call, time_program
from pipeline.arrays import spans
from pipeline.genotypes.formats.plink import write_plink
from pipeline.genotypes.packed import pack
from pipeline.genotypes.read import read_genotypes
from pipeline.relatedness.estimators import THIRD_DEGREE
from pipeline.relatedness.kinship import Cohort, find_relatives
from pipeline.relatedness.sharing import count_sharing
from pipeline.simulation.assay import genotype
from pipeline.simulation.people import People, children, sharing, unmixed
from pipeline.simulation.world import World, simulate_world

PLATE = 96
LINES = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snps", type=int, default=100_000)
    parser.add_argument("--samples", type=int, default=3000)
    parser.add_argument("--plink2", default="plink2")
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    world = simulate_world(options.snps, sex_chromosomes=False)
    regions = rng.integers(len(world.regions), size=options.samples)
    genotypes = genotype(world, unmixed(regions, rng), missing=0.005, error=0.0005).load()
    cohort = Cohort(
        pack(genotypes.calls[:, :]),
        np.eye(len(world.regions))[regions],
        np.zeros(len(regions), dtype=np.bool_),
    )

    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder) / "people"
        write_plink(genotypes, prefix)
        # With a filter, neither side spends its time writing millions of rows.
        flags = ["--make-king-table", "--king-table-filter", THIRD_DEGREE, "--threads", 1]
        peer = time_program([options.plink2, "--bfile", prefix, *flags], Path(folder))
        screen = time_call(lambda: king_table(prefix), repeats=2)
    search = time_call(lambda: find_relatives(cohort, None, world.frequencies), repeats=2)
    rows = [("KING for all pairs, from .bed", screen, peer), ("`find_relatives`", search, peer)]
    print_ratios(rows, "plink2")

    plate, others = cohort[:PLATE], cohort[PLATE : PLATE + 1000]
    tile = time_call(lambda: find_relatives(plate, others, world.frequencies), repeats=3)
    print(f"\nA plate against {len(others):,} others: {tile:.3f} s")
    print(f"Pairs among the strangers: {len(find_relatives(cohort, None, world.frequencies))}\n")
    print(descendants(world, rng).round(3).to_string())


def king_table(prefix: Path) -> int:
    """How many pairs reach the third degree by KING alone, on every SNP."""
    bits = pack(read_genotypes(prefix).load().calls[:, :])
    pairs = 0
    for rows in spans(len(bits), 128):
        later = bits[rows.start :]
        wanted = np.triu(np.ones((len(bits[rows]), len(later)), dtype=np.bool_), 1)
        pairs += int((count_sharing(bits[rows], later, wanted).king >= THIRD_DEGREE).sum())
    return pairs


def descendants(world: World, rng: np.random.Generator) -> pd.DataFrame:
    """Women against their descendants, who have fathers from any region, by generation."""

    def typed(people: People) -> Cohort:
        calls = genotype(world, people, missing=0.005, error=0.0005).load().calls[:, :]
        shares = [
            np.bincount(tracts.ravel(), minlength=len(world.regions)) / tracts.size
            for tracts in people.region
        ]
        return Cohort(pack(calls), np.array(shares), np.zeros(LINES, dtype=np.bool_))

    def strangers(male: bool) -> People:
        return unmixed(rng.integers(len(world.regions), size=LINES), rng, male)

    line = founders = strangers(male=False)
    ancestors, rows = typed(founders), {}
    for degree in 1, 2, 3:
        line = children(line, strangers(male=True), rng, male=False)
        truth = sharing(line, founders)[0] / 4
        found = find_relatives(typed(line), ancestors, world.frequencies)
        true = found[found["first"] == found["second"]]
        rows[f"degree {degree}"] = {
            "truly above the threshold": (truth >= THIRD_DEGREE).sum(),
            "found of those": (truth[true["first"]] >= THIRD_DEGREE).sum(),
            "false pairs": len(found) - len(true),
            "kinship error (rms)": np.sqrt(((true["kinship"] - truth[true["first"]]) ** 2).mean()),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


if __name__ == "__main__":
    main()
