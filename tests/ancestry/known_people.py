"""People of known ancestry, simulated or held out, and how well each method recovers it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.ancestry.bootstrap import piece_length, piece_weights
from pipeline.ancestry.estimate import fit, point_fit, resample
from pipeline.ancestry.frequencies import AlleleCounts, count_alleles
from pipeline.ancestry.joint import Profile, Stop, solve_jointly
from pipeline.ancestry.reference import prepare_reference
from pipeline.ancestry.shares import by_continent
from pipeline.evaluation import measures as evaluation
from pipeline.genotypes.align import align, usable_variants
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.plink import write_plink
from pipeline.genotypes.read import read_genotypes
from pipeline.simulation.assay import genotype
from pipeline.simulation.people import admixed, unmixed
from pipeline.simulation.world import reference_regions, simulate_world

PEOPLE, SEGMENTS, RESAMPLES = 192, 60, 40
MINORITY, MINORITY_PEOPLE = 0.03, 400
# Simulated regions that are not themselves intermediate between continents.
DISTINCT = ("Great Britain", "Nigeria", "East Asia", "Andes", "Melanesia")


def simulated_panel(snps, regions, references, rng):
    """A world, its references' calls and regions, and the reference made of them."""
    world = simulate_world(snps, regions, int(rng.integers(1000)), sex_chromosomes=False)
    region = reference_regions(world.regions, references)
    calls = genotype(world, unmixed(region, rng), missing=0.005).calls[:, :]
    continent, _ = pd.factorize(world.regions["continent"])
    counts = count_alleles(calls, region, regions)
    return world, calls, region, prepare_reference(counts, world.variants, continent)


def random_shares(origins, regions, rng):
    """A row of shares for each person, who has `origins` regions chosen at random."""
    shares = np.zeros((len(origins), regions))
    for row, count in zip(shares, origins, strict=True):
        row[rng.choice(regions, count, replace=False)] = rng.dirichlet(np.ones(count))
    return shares


def write_set(variants, calls, prefix):
    samples = pd.DataFrame({"sample_id": [f"S{n}" for n in range(calls.shape[1])], "sex": ""})
    write_plink(Genotypes(variants, samples, calls), prefix)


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
        "maximum likelihood": misassigned(point_fit(calls, reference), truth),
        "calibrated": misassigned(regions.estimate, truth),
        "continents": misassigned(estimates.continents.estimate, totals),
        "zero coverage": ranges["zeros_covered"],
        "interval coverage": ranges["shares_covered"],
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


def measure_supervised(calls, truth, reference):
    fitted = fit(calls, reference, "supervised")
    optimum = resample(fitted, 0).regions.estimate
    regions = resample(fitted, RESAMPLES).regions
    refits = full_refits(calls, reference, optimum, RESAMPLES)
    held = (regions.low <= truth + 1e-6) & (truth - 1e-6 <= regions.high)
    return {
        "point fit": misassigned(optimum, truth),
        "mean of resamples": misassigned(regions.estimate, truth),
        "mean of refits": misassigned(refits.mean(axis=1), truth),
        "zero coverage": held[truth == 0].mean(),
        "interval coverage": held[truth > 0].mean(),
        "width": (regions.high - regions.low)[truth > 0].mean(),
        "spread over that of refits": regions.replicates.std(1).sum() / refits.std(1).sum(),
        "distance between the means": misassigned(regions.estimate, refits.mean(axis=1)),
    }


def assert_ranges_agree(regions, continents, continent):
    """No upper end exceeds its continent's, or what the others' lower ends leave."""
    assert not (regions.high > continents.high[:, continent] + 1e-5).any()
    for shares in (regions, continents):
        others = shares.low.sum(axis=1, keepdims=True) - shares.low
        assert not (shares.high > 1 - others + 1e-5).any()
