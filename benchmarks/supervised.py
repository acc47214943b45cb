"""Time the supervised method and `pipeline admixture` at the white paper's size.

uv run python -m benchmarks.supervised --peer PATH/TO/fastmixture2
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.fit import CUSTOMERS, parse_options
from benchmarks.timing import print_ratios, time_call, time_program
from pipeline.ancestry.estimate import fit, resample
from pipeline.ancestry.joint import Profile, Stop, solve_jointly
from pipeline.ancestry.joint_kernels import BOUND
from pipeline.simulation.assay import genotype
from pipeline.simulation.people import admixed
from tests.ancestry.known_people import RESAMPLES, random_shares, simulated_panel, write_set


def write_inputs(folder, variants, members, region, calls, counts):
    """The sets `joint` and `plate`, with labels and frequencies as each program wants them."""
    write_set(variants, np.hstack([members, calls]), folder / "joint")
    write_set(variants, calls, folder / "plate")
    np.savetxt(folder / "labels", [*region + 1, *[0] * CUSTOMERS], "%d")
    np.savetxt(folder / "joint.pop", [*map(str, region), *"-" * CUSTOMERS], "%s")
    frequencies = np.clip(counts.alternate / counts.called.clip(1), BOUND, 1 - BOUND)
    np.savetxt(folder / "peer.P", frequencies, "%.6f")
    np.savetxt(folder / f"plate.{frequencies.shape[1]}.P.in", 1 - frequencies, "%.6f")


def main():
    options = parse_options(__doc__)
    regions = options.regions

    rng = np.random.default_rng(0)
    world, members, region, reference = simulated_panel(
        options.snps, regions, options.references, rng
    )
    shares = random_shares(np.minimum(rng.integers(1, 5, CUSTOMERS), regions), regions, rng)
    calls = genotype(world, admixed(shares, rng), missing=0.005).calls[:, :]

    def point_fit():
        return solve_jointly(Profile(calls, reference, np.zeros(CUSTOMERS, bool)), Stop())

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder, world.variants, members, region, calls, reference.counts)

        def command(*words):
            words = sys.executable, "-m", "cli", "admixture", *words, regions
            return min(time_program(words, folder) for _ in range(3))

        joint = {
            "Joint fit": time_call(point_fit, 3),
            "`supervised`, 40 resamples": time_call(
                lambda: resample(fit(calls, reference, "supervised"), RESAMPLES), 3
            ),
            "`pipeline admixture --supervised`": command("--supervised", "joint.bed"),
        }
        projection = {"`pipeline admixture -P -B40`": command("-P", f"-B{RESAMPLES}", "plate.bed")}
        for task, seconds in (joint | projection).items():
            print(f"{task}: {seconds:.3g} CPU seconds", flush=True)
        if not options.peer:
            return

        def compare(ours, *words):
            peer = options.peer.absolute(), "-k", regions, "-t", 1, "-o", "out"
            theirs = time_program([*peer, *words], folder)
            print_ratios([(task, time, theirs) for task, time in ours.items()], "fastmixture2")
            sys.stdout.flush()

        compare(joint, "-b", "joint", "--supervised", "labels")
        theirs = np.loadtxt(next(folder.glob("out*.Q")))[-CUSTOMERS:]
        apart = np.abs(point_fit().proportions - theirs).max(axis=1)
        print(
            f"A person's largest difference: median {np.median(apart):.5f}, worst {apart.max():.5f}"
        )
        sys.stdout.flush()
        resampled = "--bootstrap", RESAMPLES, "--bootstrap-block", reference.block
        compare(projection, "-b", "plate", "--projection", "peer.P", *resampled)


if __name__ == "__main__":
    main()
