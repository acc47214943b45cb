"""Switch errors and CPU time of the phaser, beside Beagle's on one thread.

    python -m benchmarks.phasing references.bcf references.tsv true_phase.bcf [--beagle]

The files are phased, at the same SNPs. references.tsv lists the references' `sample_id`.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import time_call, time_program
from pipeline.genotypes.genetic_map import centimorgans
from pipeline.genotypes.packed import pack
from pipeline.genotypes.read import read_genotypes
from pipeline.painting.haplotypes import pack_haplotypes, unpack_haplotypes
from pipeline.painting.phasing import phase


def switch_errors(truth, first, chromosomes):
    """The share of consecutive heterozygotes that the `first` haplotypes join wrongly."""
    wrong = []
    for person, calls in enumerate(truth.calls.T):
        sites = np.flatnonzero(calls == 1)
        switched = np.diff(truth.phase[sites, person] ^ first[sites, person]) != 0
        wrong.append(switched[np.diff(chromosomes[sites]) == 0])
    return np.concatenate(wrong).mean()


def run_beagle(options, folder, sample_ids, variants, cm):
    """Beagle's first haplotypes and CPU seconds, on the same references and map."""

    def bcftools(*words):
        subprocess.run(["bcftools", *map(str, words)], check=True, stdout=subprocess.DEVNULL)

    bcftools("view", "-s", ",".join(sample_ids), options.references, "-o", folder / "ref.vcf.gz")
    bcftools("+setGT", options.truth, "-o", folder / "gt.vcf.gz", "--", "-t", "a", "-n", "u")
    columns = variants.assign(name=".", cm=cm - cm.min())[["contig", "name", "cm", "position"]]
    columns.to_csv(folder / "plink.map", sep="\t", header=False, index=False)
    keys = "ref=ref.vcf.gz gt=gt.vcf.gz map=plink.map out=out nthreads=1 impute=false"
    seconds = time_program(["beagle", *keys.split()], folder)
    return read_genotypes(folder / "out.vcf.gz").load().phase, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "references", "samples", "truth":
        parser.add_argument(name, type=Path)
    parser.add_argument("--beagle", action="store_true", help="run it too; it takes minutes")
    options = parser.parse_args()
    sample_ids = pd.read_csv(options.samples, sep="\t")["sample_id"]
    references = read_genotypes(options.references).named(sample_ids).load()
    truth = read_genotypes(options.truth).load()
    alleles = np.stack([references.phase, references.calls - references.phase], axis=2)
    panel, calls = pack_haplotypes(alleles.reshape(len(alleles), -1)), pack(truth.calls)
    chromosomes, cm = truth.variants["contig"].factorize()[0], centimorgans(truth.variants)

    phase(calls[:1], panel, chromosomes, cm)  # Compiles the kernels.
    found = []
    seconds = time_call(lambda: found.append(phase(calls, panel, chromosomes, cm)))
    results = {"pipeline": (unpack_haplotypes(found[0], len(cm))[:, 0::2], seconds)}
    if options.beagle:
        with tempfile.TemporaryDirectory() as name:
            results["Beagle"] = run_beagle(options, Path(name), sample_ids, truth.variants, cm)
    print("| Phaser | Switch errors | CPU seconds |\n|---|---|---|")
    for name, (first, seconds) in results.items():
        print(f"| {name} | {switch_errors(truth, first, chromosomes):.2%} | {seconds:.3g} |")


if __name__ == "__main__":
    main()
