"""The three methods on hard panels: few references, unequal, unphased, with merged populations.

uv run python -m benchmarks.painting_hard GENOTYPES SAMPLES.tsv --populations A B+C D --thin 4

SAMPLES.tsv has sample_id and region. `B+C` puts two populations under one label, and `B+C:X` also
puts that region in continent X. Each region gets 10 to 35 references. From everyone else come 48
people bred for 1, 2, 3 or 6 generations and 48 as they are. Unphased genotypes get a random phase.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.painting import measure
from pipeline import api
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.plink import write_plink
from pipeline.genotypes.genetic_map import centimorgans

PEOPLE, GENERATIONS = 48, (1, 2, 3, 6)


def haplotypes(genotypes, rng):
    """Alleles shaped (people, 2, SNPs)."""
    calls = genotypes.calls.T
    first = np.where(calls == 1, rng.integers(2, size=calls.shape, dtype=np.int8), calls // 2)
    if genotypes.phase is not None:
        first = np.where(genotypes.phase.T >= 0, genotypes.phase.T, first)
    return np.stack([first, calls - first], axis=1)


def gamete(founders, chromosomes, rng):
    """Which of 2^n `founders` each SNP comes from, after n generations of meiosis."""
    if len(founders) == 1:
        return np.full(sum(map(len, chromosomes)), founders[0])
    strands = []
    for cm in chromosomes:
        crossovers = np.sort(rng.uniform(cm[0], cm[-1], rng.poisson(np.ptp(cm) / 100)))
        strands.append((np.searchsorted(crossovers, cm) + rng.integers(2)) % 2)
    sides = (gamete(half, chromosomes, rng) for half in np.split(founders, 2))
    return np.where(np.concatenate(strands), *sides)


def breed(alleles, regions, chromosomes, generations, rng):
    """One person's calls, and their share of each region, from founders of two to four regions."""
    names = np.unique(regions)
    chosen = rng.choice(names, min(rng.integers(2, 5), len(names)), replace=False)
    origins = rng.permutation(np.resize(chosen, 2**generations))
    founders = np.array([rng.choice(np.flatnonzero(regions == name)) for name in origins])
    sides = np.array([gamete(half, chromosomes, rng) for half in np.split(founders, 2)])
    calls = alleles[sides, np.arange(2)[:, None], np.arange(sides.shape[1])].sum(axis=0)
    return calls.astype(np.int8), {name: (regions[sides] == name).mean() for name in chosen}


def write_sets(options, folder, rng):
    """Write the references and the two plates; return the references' table and the truths."""
    genotypes = api.read_genotypes(options.genotypes).load()
    count = len(genotypes.variants)
    genotypes = genotypes.at(np.sort(rng.choice(count, count // options.thin, replace=False)))
    variants, ids = genotypes.variants, genotypes.samples["sample_id"].to_numpy()
    table = pd.read_csv(options.samples, sep="\t", index_col=0, dtype=str)
    populations = table["region"].reindex(ids).to_numpy()
    references, others = [], []
    for given in options.populations:
        region, _, continent = given.partition(":")
        members = rng.permutation(np.flatnonzero(np.isin(populations, region.split("+"))))
        size = rng.integers(10, min(35, len(members) - 12) + 1)
        references += [(row, ids[row], region, continent or region) for row in members[:size]]
        others += [(row, region) for row in members[size:]]
    labels = pd.DataFrame(references, columns=["row", "sample_id", "region", "continent"])
    labels.drop(columns="row").to_csv(folder / "references.tsv", sep="\t", index=False)

    def write(name, sample_ids, calls):
        samples = pd.DataFrame({"sample_id": sample_ids, "sex": ""}, dtype=str)
        write_plink(Genotypes(variants, samples, calls), folder / name)

    write("references", labels["sample_id"], genotypes.calls[:, labels["row"]])
    rows, regions = map(np.array, zip(*others, strict=True))
    single = rng.permutation(len(rows))[:PEOPLE]
    write("single", ids[rows[single]], genotypes.calls[:, rows[single]])
    alleles, cm = haplotypes(genotypes, rng)[rows], centimorgans(variants)
    chromosomes = np.split(cm, np.flatnonzero(np.diff(variants["contig"].factorize()[0])) + 1)
    bred = [breed(alleles, regions, chromosomes, g, rng) for g in np.resize(GENERATIONS, PEOPLE)]
    names = [f"mixed{number}" for number in range(PEOPLE)]
    write("mixed", names, np.column_stack([calls for calls, _ in bred]))
    return labels, {
        "mixed": pd.DataFrame([shares for _, shares in bred], names).fillna(0.0),
        "single": pd.get_dummies(pd.Series(regions[single], ids[rows[single]]), dtype=float),
    }


def benchmark(options, folder):
    labels, truths = write_sets(options, folder, np.random.default_rng(options.seed))
    source = {"genotypes": folder / "references.bed", "samples": folder / "references.tsv"}
    api.build_panel(
        api.PanelSettings(name="hard", version="1", output=folder / "panel", sources=[source])
    )
    continent, rows = labels.groupby("region")["continent"].first(), {}
    for people, truth in truths.items():
        for method in ("painted", "calibrated", "supervised"):
            settings = api.EstimateSettings(method=method, bootstrap=0)
            results = api.estimate(folder / f"{people}.bed", folder / "panel", settings)
            rows[people, method] = measure(results, truth, continent)
    print(pd.DataFrame(rows).T.infer_objects().round(3).to_string())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("genotypes", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--populations", nargs="+", required=True)
    parser.add_argument("--thin", type=int, default=1, help="keep one SNP in this many")
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as folder:
        benchmark(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
