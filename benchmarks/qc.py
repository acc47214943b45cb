"""Quality control of one plate, side by side with `plink2 --missing --het`."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import print_ratios, time_call, time_program
from pipeline.genotypes.dataset import AUTOSOMES
from pipeline.genotypes.formats.plink import write_plink
from pipeline.genotypes.read import read_genotypes
from pipeline.qc.metrics import array_metrics
from pipeline.qc.panel_fit import fit_metrics
from pipeline.qc.plates import check_plate
from pipeline.qc.samples import sample_reasons
from pipeline.qc.thresholds import Thresholds
from pipeline.simulation.assay import genotype
from pipeline.simulation.people import admixed
from pipeline.simulation.world import simulate_world

REPEATS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snps", type=int, default=700_000)
    parser.add_argument("--panel-snps", type=int, default=100_000)
    parser.add_argument("--samples", type=int, default=96)
    parser.add_argument("--plink2", default="plink2")
    options = parser.parse_args()

    rng, thresholds = np.random.default_rng(0), Thresholds()
    world = simulate_world(options.snps)
    shares = rng.dirichlet(np.full(len(world.regions), 0.1), options.samples)
    plate = genotype(world, admixed(shares, rng), missing=0.005, error=0.0005).load()
    autosomal = np.flatnonzero(world.variants["contig"].isin(AUTOSOMES))
    panel = np.sort(rng.choice(autosomal, options.panel_snps, replace=False))
    aligned, frequencies = plate.calls[:, :][panel], np.asfortranarray(world.frequencies[panel])

    def every_check() -> None:
        metrics = array_metrics(plate, thresholds)
        fit = fit_metrics(aligned, frequencies, shares, metrics["pseudo_haploid"].to_numpy())
        samples = pd.concat([metrics, fit], axis=1)
        samples = samples.assign(reported_sex=plate.samples["sex"], role="customer", well="")
        check_plate(samples, sample_reasons(samples, thresholds, 10_000), thresholds)

    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder) / "plate"
        write_plink(plate, prefix)
        command = [options.plink2, "--bfile", prefix, "--missing", "--het", "--threads", 1]
        peer = min(time_program([*command, "--out", prefix], prefix.parent) for _ in range(REPEATS))
        tasks = {
            "Call rate, heterozygosity and sex": lambda: array_metrics(plate, thresholds),
            "Every sample and plate check": every_check,
            "Call rate, heterozygosity and sex, reading the .bed and .bim too": lambda: (
                array_metrics(read_genotypes(prefix), thresholds)
            ),
        }
        rows = [(name, time_call(task, REPEATS), peer) for name, task in tasks.items()]
    print_ratios(rows, "plink2")


if __name__ == "__main__":
    main()
