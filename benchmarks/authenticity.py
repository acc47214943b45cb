"""Speed of the authenticity statistics, and their exact error rates."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import time_call, time_program
from pipeline.authenticity.analysis import COUNTS, analyse
from pipeline.authenticity.design import Design
from pipeline.authenticity.planning import plan
from tests.reference.authenticity import error_rates

STUDIES = 10_000
SIZES = [(2, 2), (3, 3), (5, 5), (10, 10), (20, 20), (50, 50), (2, 20), (20, 2), (40, 4)]


def simulate_studies() -> pd.DataFrame:
    """Up to 100 tubes of each kind, with contamination of up to 20% at each step."""
    rng = np.random.default_rng(0)
    thetas = rng.random((3, STUDIES)) * [[0.2], [0.2], [1]]
    rates = (1 - np.cumprod(1 - thetas, axis=0))[::-1]
    totals = rng.integers(1, 101, (3, STUDIES))
    counts = np.stack([totals, rng.binomial(totals, rates)], axis=1).reshape(6, STUDIES)
    return pd.DataFrame(counts.T, columns=COUNTS).assign(study=np.arange(STUDIES).astype(str))


def print_speed() -> None:
    def command(*words: object) -> float:
        return min(time_program([sys.executable, "-m", "cli", *words]) for _ in range(5))

    studies = simulate_studies()
    names = (f"--{name.replace('_', '-')}" for name in COUNTS)
    typed = [f"{name}={count}" for name, count in zip(names, (59, 15, 62, 6, 52, 0), strict=True)]
    table = Path(__file__).parents[1] / "conf" / "studies.csv"
    large = Design(0.48, success=0.35, contamination=0.2, pcr_contamination=0.2)
    seconds = {
        "`analyse`, one study from typed counts": command("authenticity", "analyse", *typed),
        "`analyse conf/studies.csv`": command("authenticity", "analyse", table),
        f"{STUDIES:,} studies in Python, every column": time_call(lambda: analyse(studies), 3),
        "A plan near the limit of 1,000 samples": time_call(lambda: plan(large)),
    }
    print("| Task | CPU seconds |\n|---|---|")
    for task, spent in seconds.items():
        print(f"| {task} | {spent:.2f} |")


def print_error_rates() -> None:
    print(
        "| Samples | Blanks | Size: likelihood ratio | Size: exact | Size: verdict "
        "| `gamma` coverage: mean | Least | `gamma2` coverage: mean | Least |"
    )
    print("|---" * 9 + "|")
    for samples, blanks in SIZES:
        cells = " | ".join(f"{rate:.3f}" for rate in error_rates(samples, blanks).values())
        print(f"| {samples} | {blanks} | {cells} |")


if __name__ == "__main__":
    print_speed()
    print()
    print_error_rates()
