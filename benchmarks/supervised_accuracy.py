"""The supervised method's errors and ranges, and its bootstrap against full joint refits.

uv run python -m benchmarks.supervised_accuracy     # simulated, at the white paper's size
uv run python -m benchmarks.supervised_accuracy SET.bed PANEL.tsv TRUTH.tsv A.bed B.bed
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy import Labelled, misassigned, simulated_people
from benchmarks.fit import CUSTOMERS, RESAMPLES, random_shares, simulated_panel
from pipeline.ancestry.bootstrap import piece_length, piece_weights
from pipeline.ancestry.estimate import fit, resample
from pipeline.ancestry.frequencies import AlleleCounts
from pipeline.ancestry.joint import Profile, Stop, solve_jointly


def full_refits(calls, reference, optimum, resamples, seed=0):
    """Write out each resample's genome and fit it to convergence, (people, resamples, regions)."""
    piece = np.arange(len(calls)) // piece_length(reference.block)
    refits = []
    for weights in piece_weights(piece[-1] + 1, resamples, seed):
        rows = np.repeat(np.arange(len(calls)), weights.astype(int)[piece])
        counts = AlleleCounts(reference.counts.alternate[rows], reference.counts.called[rows])
        drawn = replace(reference, counts=counts, frequencies=reference.frequencies[rows])
        profile = Profile(calls[rows], drawn, np.zeros(len(optimum), bool))
        refits.append(solve_jointly(profile, Stop(), optimum).proportions)
    return np.stack(refits, axis=1)


def measure(calls, truth, reference):
    fitted = fit(calls, reference, "supervised")
    optimum = resample(fitted, 0).regions.estimate
    regions = resample(fitted, RESAMPLES).regions
    refits = full_refits(calls, reference, optimum, RESAMPLES)
    held = (regions.low <= truth + 1e-6) & (truth - 1e-6 <= regions.high)
    return {
        "point fit": misassigned(optimum, truth),
        "mean of resamples": misassigned(regions.estimate, truth),
        "mean of refits": misassigned(refits.mean(axis=1), truth),
        "zeros held": held[truth == 0].mean(),
        "shares held": held[truth > 0].mean(),
        "width": (regions.high - regions.low)[truth > 0].mean(),
        "spread over that of refits": regions.replicates.std(1).sum() / refits.std(1).sum(),
        "distance between the means": misassigned(regions.estimate, refits.mean(axis=1)),
    }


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
    print(pd.DataFrame({name: measure(*known, reference) for name, known in sets.items()}).round(3))


if __name__ == "__main__":
    main()
