"""Real people, altered in known ways, and the verdict on whether a panel lacks them."""

from functools import cache

import numpy as np
import pandas as pd

from pipeline.ancestry.assays import Assays, transitions
from pipeline.ancestry.error_rates import fit_error_rates, rate_metrics
from pipeline.ancestry.frequencies import count_alleles
from pipeline.ancestry.reference import Reference, prepare_reference
from pipeline.ancestry.shares import by_continent
from pipeline.arrays import Calls
from pipeline.genotypes.dataset import MISSING
from pipeline.qc.absent_continents import World, absent_metrics
from pipeline.qc.low_coverage import pseudo_haploid_calls
from pipeline.qc.outside_panel import distance_reasons, may_be_no_mixture, panel_fit
from pipeline.qc.panel_distance import distance_metrics
from pipeline.qc.panel_fit import fit_metrics
from pipeline.qc.samples import sample_reasons
from pipeline.qc.thresholds import Thresholds
from pipeline.relatedness.segments import Genome
from tests.panels import built_in_without, thousand_genomes

ADMIXED = ("ACB", "ASW", "CLM", "MXL", "PUR")
CONTINENTS = ("AFR", "AMR", "EAS", "EUR", "SAS")


@cache
def panel_of(data, *continents):
    """The reference of the even rows of some continents."""
    genotypes, labels = thousand_genomes(data)
    members = labels[::2].query("continent in @continents and region not in @ADMIXED")
    region, names = pd.factorize(members["region"])
    continent = members.groupby("region", sort=False)["continent"].first().factorize()[0]
    counts = count_alleles(genotypes.calls[:, members.index], region, len(names))
    return prepare_reference(counts, genotypes.variants, continent)


def strangers(data, continents=CONTINENTS, people=40):
    """Some of the odd rows."""
    genotypes, labels = thousand_genomes(data)
    rows = labels[1::2].query("continent in @continents and region not in @ADMIXED")
    return genotypes.calls[:, rows.sample(people, random_state=0).index]


def judge(
    calls: Calls,
    reference: Reference,
    variants: pd.DataFrame,
    haploid: bool = False,
    likelihoods: np.ndarray | None = None,
    world: World | None = None,
) -> pd.DataFrame:
    """The measures and reasons of customers whose calls are at the reference's `variants`.

    With `likelihoods`, they have low coverage. `unsure` is who would get no lower ends.
    """
    own, limits = None, Thresholds()
    if likelihoods is not None:
        own, haploid = list(np.ascontiguousarray(likelihoods.transpose(1, 2, 0))), True
        calls = pseudo_haploid_calls(
            np.full_like(calls, MISSING), likelihoods, map(str, range(len(own)))
        )
    calls = np.ascontiguousarray(calls, np.int8)
    exact = Assays.exact(np.full(calls.shape[1], haploid), own, transitions(variants))
    assays, shares = fit_error_rates(calls, reference, exact)
    measures = (
        fit_metrics(calls, reference.frequencies, shares, exact.haploid),
        rate_metrics(calls, reference, assays, shares),
        distance_metrics(calls, reference, Genome.of(variants), shares, assays),
        absent_metrics(calls, world, shares, assays),
    )
    sound = {"call_rate": 1.0, "pseudo_haploid": haploid, "snps_needed": 1, "role": "customer"}
    no_x = {"reported_sex": "", "inferred_sex": "not checked", "single_x": False, "x_erased": False}
    samples = pd.concat(measures, axis=1).assign(**sound, **no_x, imputation_r2=np.nan)
    samples["panel_fit"] = panel_fit(samples, limits)
    continents = by_continent(shares, reference.region_continent)
    samples["unsure"] = may_be_no_mixture(samples, continents, limits)
    ancient = samples.assign(role="ancient")
    samples["unsure_if_ancient"] = may_be_no_mixture(ancient, continents, limits)
    poor_fit = sample_reasons(samples, limits, 1)["poor_fit"]
    return samples.join([poor_fit, distance_reasons(samples, limits)])


def gametes(calls: Calls, rng: np.random.Generator) -> Calls:
    """One allele of each call."""
    return (calls + rng.integers(2, size=calls.shape, dtype=np.int8)) // 2


def inbred(
    calls: Calls, variants: pd.DataFrame, meioses: int, rng: np.random.Generator
) -> tuple[Calls, np.ndarray]:
    """Make people the children of relatives, and give the true share in runs of each.

    `meioses` join the two copies: 4 for siblings, 6 for first cousins and 8 for second cousins.
    """
    genome, share = Genome.of(variants), 4 / 2**meioses
    cell = np.unique_inverse(genome.chromosome * 10_000 + (10 * genome.cm).astype(int))
    ends = -np.expm1(-np.diff(cell.values, prepend=-10_000) / 1000 * meioses / (1 - share))
    shape = len(ends), calls.shape[1]
    segment = np.cumsum(rng.random(shape) < ends[:, None], axis=0) - 1
    in_runs = np.take_along_axis(rng.random(shape) < share, segment, axis=0)[cell.inverse_indices]
    steps = np.diff(genome.cm, prepend=0).clip(0) * (np.diff(genome.chromosome, prepend=0) == 0)
    doubled = np.where(in_runs & (calls >= 0), 2 * gametes(calls, rng), calls)
    return doubled, steps @ in_runs / steps.sum()


def with_errors(calls: Calls, share: float, rng: np.random.Generator) -> Calls:
    """Make a `share` of the calls one of the two wrong genotypes."""
    wrong = (calls + rng.integers(1, 3, calls.shape, dtype=np.int8)) % 3
    return np.where((rng.random(calls.shape) < share) & (calls >= 0), wrong, calls)


def filled(calls: Calls, share: float, rng: np.random.Generator, call: object = 0) -> Calls:
    """Replace a `share` of the calls with one `call`, or with one for each SNP."""
    return np.where(rng.random(calls.shape) < share, np.int8(call), calls)


def mosaic(
    host: Calls,
    donor: Calls,
    variants: pd.DataFrame,
    share: float,
    generations: int,
    rng: np.random.Generator,
) -> tuple[Calls, np.ndarray]:
    """Give people tracts of the `donor`'s from so many generations ago, and say how much."""
    genome = Genome.of(variants)
    steps = np.diff(genome.cm, prepend=0).clip(0) * generations / 100
    steps[genome.bounds[:-1]] = np.inf
    first, calls, shares = rng.integers(2, size=host.shape), 0, 0
    for side in range(2):
        tract = np.cumsum(rng.random(host.shape) < -np.expm1(-steps)[:, None], axis=0) - 1
        given = np.take_along_axis(rng.random(host.shape) < share, tract, axis=0)
        calls += (np.where(given, donor, host).clip(0) + (first ^ side)) // 2
        shares += given.mean(axis=0) / 2
    return calls.astype(np.int8), shares


def contaminated(host: Calls, other: Calls, share: float, rng: np.random.Generator) -> Calls:
    """The genotypes from which single reads come, if a `share` of them are the `other` people's."""
    return np.where(rng.random(host.shape) < share, other, host)


@cache
def world_of(data, *continents):
    """The built-in panel less the odd rows, beside `panel_of` these continents."""
    genotypes, labels = thousand_genomes(data)
    odd = labels[1::2].query("region not in @ADMIXED")
    world = built_in_without(genotypes.select(odd.index.to_numpy()), odd["region"])
    return World.beside(genotypes.variants, panel_of(data, *continents).counts, *world)
