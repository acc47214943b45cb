"""Accuracy of the calibrated method and its ranges, on held-out people and mixtures of them.

uv run python -m benchmarks.accuracy                        # simulated, at the white paper's size
uv run python -m benchmarks.accuracy SET.bed SAMPLES.tsv    # sample_id, region, continent
uv run python -m benchmarks.accuracy SET.bed PANEL.tsv --truth TRUTH.tsv --people A.bed B.bed
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.fit import random_shares, simulated_panel
from pipeline.ancestry.estimate import fit, point_fit, resample
from pipeline.ancestry.frequencies import count_alleles
from pipeline.ancestry.reference import prepare_reference
from pipeline.ancestry.shares import by_continent
from pipeline.evaluation import measures as evaluation
from pipeline.genotypes.align import align, usable_variants
from pipeline.genotypes.read import read_genotypes
from pipeline.simulation.assay import genotype
from pipeline.simulation.people import admixed

PEOPLE, SEGMENTS = 192, 60
MINORITY, MINORITY_PEOPLE = 0.03, 400
# Simulated regions that are not themselves intermediate between continents.
DISTINCT = ("Great Britain", "Nigeria", "East Asia", "Andes", "Melanesia")


def misassigned(estimate, truth):
    """Averaged over people."""
    return evaluation.misassigned(estimate, truth).mean()


def measure(calls, truth, reference):
    """Errors, and how the ranges hold the true shares (people, regions)."""
    estimates = resample(fit(calls, reference), 0)
    regions = estimates.regions
    ranges = evaluation.coverage(regions.low, regions.high, truth)
    totals = by_continent(truth, reference.region_continent)
    return {
        "unsharpened": misassigned(point_fit(calls, reference), truth),
        "calibrated": misassigned(regions.estimate, truth),
        "continents": misassigned(estimates.continents.estimate, totals),
        "zeros held": ranges["zeros_covered"],
        "shares held": ranges["shares_covered"],
        "width": ranges["mean_width"],
    }


def mixtures(calls, truth, rng):
    """New people, each made of segments of two to four of these, and their true shares."""
    variants, people = calls.shape
    segment = np.arange(variants) * SEGMENTS // variants
    weights = random_shares(rng.integers(2, 5, PEOPLE), people, rng)
    donors = np.array([rng.choice(people, SEGMENTS, p=row) for row in weights])[:, segment]
    shares = np.array([np.bincount(row, minlength=people) for row in donors]) / variants
    return np.take_along_axis(calls, donors.T, axis=1), shares @ truth


class Labelled:
    """The usable SNPs of the people in a genotype file whom `samples` labels."""

    def __init__(self, path, samples):
        genotypes = read_genotypes(path).load()
        rows = usable_variants(genotypes.variants)
        columns = pd.Index(genotypes.samples["sample_id"]).get_indexer(samples["sample_id"])
        self.variants = genotypes.variants.iloc[rows].reset_index(drop=True)
        self.calls = genotypes.calls[rows][:, columns]
        self.region, self.names = pd.factorize(samples["region"], sort=True)
        self.continent, _ = pd.factorize(samples.groupby("region")["continent"].first())

    def reference(self, members):
        counts = count_alleles(self.calls[:, members], self.region[members], len(self.names))
        return prepare_reference(counts, self.variants, self.continent)

    def split(self, rng, fewest=None, most=None):
        """A reference with `fewest` to `most` people a region, and sets of others to estimate."""
        regions = len(self.names)
        held, members = [], []
        for region in range(regions):
            people = rng.permutation(np.flatnonzero(self.region == region))
            count = min(PEOPLE // regions, len(people) // 4)
            held.extend(people[:count])
            members.extend(people[count:][: most and rng.integers(fewest, most + 1)])
        single = self.calls[:, held], np.eye(regions)[self.region[held]]
        return self.reference(members), {"single": single, "mixed": mixtures(*single, rng)}

    def known(self, path, truth):
        """The aligned calls and true shares of the people in another file."""
        genotypes = read_genotypes(path)
        shares = truth.loc[genotypes.samples["sample_id"], self.names].to_numpy()
        return align(genotypes, self.variants).calls, shares


def simulated_people(world, shares, rng):
    people = admixed(shares, rng)
    return genotype(world, people, missing=0.005).calls[:, :], people.shares(shares.shape[1])


def minorities_found(world, reference, sources, rng):
    """How often the range is above zero for a continent that 3% of a person comes from."""
    continent = reference.region_continent
    pairs = np.array([(a, b) for a in sources for b in sources if continent[a] != continent[b]])
    major, minor = rng.choice(pairs, MINORITY_PEOPLE).T
    whole = np.eye(len(continent))
    shares = (1 - MINORITY) * whole[major] + MINORITY * whole[minor]
    calls, _ = simulated_people(world, shares, rng)
    low = resample(fit(calls, reference), 0).continents.low
    return (low[np.arange(MINORITY_PEOPLE), continent[minor]] > 0).mean()


def simulation(rng):
    """Measures of single-origin and mixed people, and the shares of minorities that are found."""
    world, _, _, reference = simulated_panel(100_000, 26, 3000, rng)
    origins = {"single": np.ones(PEOPLE, int), "mixed": rng.integers(2, 5, PEOPLE)}
    measures = {
        name: measure(*simulated_people(world, random_shares(counts, 26, rng), rng), reference)
        for name, counts in origins.items()
    }
    distinct = np.flatnonzero(world.regions["region"].isin(DISTINCT))
    found = {
        "distinct continents": minorities_found(world, reference, distinct, rng),
        "any two continents": minorities_found(world, reference, range(26), rng),
    }
    return measures, found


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
