"""Accuracy of the calibrated method and its ranges, on held-out people and mixtures of them.

uv run python -m benchmarks.accuracy                        # simulated, at the white paper's size
uv run python -m benchmarks.accuracy SET.bed SAMPLES.tsv    # sample_id, region, continent
uv run python -m benchmarks.accuracy SET.bed PANEL.tsv --truth TRUTH.tsv --people A.bed B.bed
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from tests.ancestry.known_people import Labelled, measure, simulation


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("genotypes", type=Path, nargs="?")
    parser.add_argument("samples", type=Path, nargs="?")
    parser.add_argument("--omit", nargs="+", default=[], help="regions to leave out")
    parser.add_argument("--people", type=Path, nargs="+", help="estimate these and draw no split")
    parser.add_argument("--truth", type=Path, help="sample_id and a column for each region")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if bool(options.genotypes) != bool(options.samples):
        parser.error("genotypes and samples go together")
    if bool(options.people) != bool(options.truth):
        parser.error("--people and --truth go together")
    rng = np.random.default_rng(options.seed)

    if options.genotypes is None:
        measures, found = simulation(rng)
        for pairs, share in found.items():
            print(f"A true 3% is found between {pairs}: {share:.0%}")
    else:
        samples = pd.read_csv(options.samples, sep="\t", dtype=str)
        labelled = Labelled(options.genotypes, samples[~samples["region"].isin(options.omit)])
        measures = {}
        if options.people:
            truth = pd.read_csv(options.truth, sep="\t", index_col=0, dtype={0: str})
            reference = labelled.reference(slice(None))
            for path in options.people:
                measures[path.stem] = measure(*labelled.known(path, truth), reference)
        else:
            for panel, sizes in {"all": (), "10 to 25": (10, 25), "3 to 10": (3, 10)}.items():
                reference, sets = labelled.split(rng, *sizes)
                for name, people in sets.items():
                    measures[f"{panel}, {name}"] = measure(*people, reference)
    print(pd.DataFrame(measures).T.round(3).to_string())


if __name__ == "__main__":
    main()
