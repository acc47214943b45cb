"""The supervised method's errors and ranges, and its bootstrap against full joint refits.

uv run python -m benchmarks.supervised_accuracy     # simulated, at the white paper's size
uv run python -m benchmarks.supervised_accuracy SET.bed PANEL.tsv TRUTH.tsv A.bed B.bed
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.fit import CUSTOMERS
from tests.ancestry.known_people import (
    Labelled,
    measure_supervised,
    random_shares,
    simulated_panel,
    simulated_people,
)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", type=Path, nargs="*")
    files = parser.parse_args().files
    if 0 < len(files) < 4:
        parser.error("give the references, their labels, the truth and at least one set of people")
    if files:
        panel = Labelled(files[0], pd.read_csv(files[1], sep="\t"))
        truth = pd.read_csv(files[2], sep="\t", index_col=0)
        reference = panel.reference(slice(None))
        sets = {path.stem: panel.known(path, truth) for path in files[3:]}
    else:
        rng = np.random.default_rng(0)
        world, _, _, reference = simulated_panel(100_000, 26, 3000, rng)
        shares = random_shares(rng.integers(1, 5, CUSTOMERS), 26, rng)
        sets = {"simulated": simulated_people(world, shares, rng)}
    measures = {name: measure_supervised(*known, reference) for name, known in sets.items()}
    print(pd.DataFrame(measures).round(3))


if __name__ == "__main__":
    main()
