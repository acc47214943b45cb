"""Fingerprinting a plate, and comparing it with a million stored samples (1.6 GB of scratch)."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import time_call
from pipeline.genotypes.dataset import Genotypes
from pipeline.relatedness.fingerprints import SNPS
from pipeline.simulation.assay import genotype
from pipeline.simulation.people import unmixed
from pipeline.simulation.world import simulate_world
from pipeline.workspace.fingerprints import FINGERPRINTS, find_matches, write_fingerprints

PLATE = 96


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snps", type=int, default=700_000)
    parser.add_argument("--stored", type=int, default=1_000_000)
    parser.add_argument("--distinct-plates", type=int, default=100, help="the rest are copies")
    options = parser.parse_args()
    rng = np.random.default_rng(0)

    def simulate(snps: int, plates: int) -> Genotypes:
        world = simulate_world(snps)
        people = unmixed(rng.integers(len(world.regions), size=PLATE * plates), rng)
        return genotype(world, people, missing=0.005, error=0.0005).load()

    with tempfile.TemporaryDirectory() as scratch:
        root, plate = Path(scratch), simulate(options.snps, 1)
        arrays = root / "arrays"
        seconds = time_call(lambda: write_fingerprints(plate, root, arrays), repeats=3)
        print(f"Fingerprinting {PLATE} x {options.snps:,}: {seconds:.3f} CPU s")
        print(f"Stored: {(root / FINGERPRINTS).stat().st_size / PLATE:,.0f} bytes a sample")

        # A fingerprint is the same size on any array, so the stored plates use a small one.
        everyone = simulate(2 * SNPS, options.distinct_plates + 1)
        contents = []
        for number in range(options.distinct_plates + 1):
            # Every plate has the same control in its first well.
            plate = everyone.select(np.r_[0, number * PLATE + 1 : (number + 1) * PLATE])
            write_fingerprints(plate, root, arrays)
            contents.append((root / FINGERPRINTS).read_bytes())
        folders = [root / str(number) for number in range(-(-options.stored // PLATE))]
        for number, folder in enumerate(folders):
            folder.mkdir()
            (folder / FINGERPRINTS).write_bytes(contents[number % options.distinct_plates])

        find_matches(root, folders[:1], arrays)
        start = time.process_time()
        matches = find_matches(root, folders, arrays)
        seconds = time.process_time() - start
        reading = time_call(lambda: sum(len((f / FINGERPRINTS).read_bytes()) for f in folders))
        print(f"A plate against {len(folders) * PLATE:,}: {seconds:.2f} CPU s")
        print(f"Only reading their files: {reading:.2f} CPU s")
        controls = (matches.pairs["sample_id"] == everyone.samples["sample_id"][0]).sum()
        print(f"Controls found: {controls:,} of {len(folders):,}")
        print(f"Other matches: {len(matches.pairs) - controls}")


if __name__ == "__main__":
    main()
