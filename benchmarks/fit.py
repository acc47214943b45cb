"""Time the fit, the bootstrap and leave-one-out at the white paper's size.

uv run python -m benchmarks.fit --peer PATH/TO/fastmixture2
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import print_ratios, time_call, time_program
from pipeline.ancestry.assays import Assays, transitions
from pipeline.ancestry.bootstrap import bootstrap, expand
from pipeline.ancestry.error_rates import fit_error_rates
from pipeline.ancestry.estimate import fit, leave_one_out, point_fit, resample
from pipeline.ancestry.solver import solve
from pipeline.genotypes.formats.plink import write_plink
from pipeline.simulation.assay import genotype
from pipeline.simulation.people import admixed
from tests.ancestry.degraded import miscalled
from tests.ancestry.known_people import RESAMPLES, random_shares, simulated_panel

CUSTOMERS = 96


def time_peer(peer, customers, reference):
    """CPU seconds of fastmixture2's projection with bootstrap, on the same frequencies."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_plink(customers, folder / "plate")
        np.savetxt(folder / "panel.P", reference.frequencies, fmt="%.6f")
        command = [peer, "-b", "plate", "-k", len(reference.alleles), "-t", 1, "-o", "out"]
        command += ["--projection", "panel.P", "--bootstrap", RESAMPLES]
        return time_program([*command, "--bootstrap-block", reference.block], folder)


def parse_options(description):
    """The peer, and the size of the simulation: by default, the white paper's."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--peer", type=Path, help="the fastmixture2 program; it takes minutes")
    parser.add_argument("--snps", type=int, default=100_000)
    parser.add_argument("--regions", type=int, default=26)
    parser.add_argument("--references", type=int, default=3000)
    return parser.parse_args()


def main():
    options = parse_options(__doc__)

    rng = np.random.default_rng(0)
    world, members, region, reference = simulated_panel(
        options.snps, options.regions, options.references, rng
    )
    origins = np.minimum(rng.integers(1, 5, CUSTOMERS), options.regions)
    people = admixed(random_shares(origins, options.regions, rng), rng)
    customers = genotype(world, people, missing=0.005).load()
    calls = customers.calls

    def fixed():
        likelihood = reference.likelihood(calls)
        optimum = solve(likelihood).proportions
        bootstrap(expand(likelihood, optimum, reference.block), RESAMPLES, seed=0)

    plate = {
        "Fixed-frequency fit, 40 resamples": time_call(fixed, 3),
        "Calibrated, ranges, 40 resamples": time_call(lambda: resample(fit(calls, reference)), 3),
    }
    if options.peer:
        theirs = time_peer(options.peer.absolute(), customers, reference)
        print_ratios([(task, ours, theirs) for task, ours in plate.items()], "fastmixture2")
    else:
        for task, seconds in plate.items():
            print(f"{task}: {seconds:.3g} CPU seconds")

    some = rng.choice(len(region), min(50, len(region)), replace=False)
    left, origin = members[:, some], region[some]
    each = time_call(lambda: leave_one_out(left, origin, reference), 3) / len(some)
    alone = time_call(
        lambda: resample(fit(calls[:, :1], reference.without(left[:, :1], origin[:1]))), 5
    )
    exact = Assays.exact(np.zeros(CUSTOMERS, bool), transitions=transitions(world.variants))
    wrong = miscalled(calls, 0.01, rng)
    checks = {
        "Rough fit alone": lambda: point_fit(calls, reference),
        "With error rates, clean calls": lambda: fit_error_rates(calls, reference, exact),
        "With error rates, 1% wrong": lambda: fit_error_rates(wrong, reference, exact),
    }
    for task, check in checks.items():
        print(f"{task}: {time_call(check, 3):.3g} CPU seconds")
    print(f"\nLeave-one-out: {each * 1000:.0f} ms a person")
    print(f"A run of one customer, less one reference: {alone * 1000:.0f} ms")


if __name__ == "__main__":
    main()
