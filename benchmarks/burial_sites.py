"""Relatives among ancient libraries, in complete files and in files of variant sites alone.

uv run python -m benchmarks.burial_sites PANEL PEOPLE.bed TRUTH.tsv [--sites 80] [--seed 0]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.ancient import submit
from pipeline import api
from pipeline.arrays import Calls, Floats
from pipeline.genotypes.dataset import Genotypes
from pipeline.panel.panel import open_panel
from pipeline.relatedness.segments import Genome
from tests.ancestry.degraded import one_read
from tests.relatedness.pedigrees import gamete, phased_at_random

DEGREES = {0.5: "one person", 0.25: "first degree", 0.125: "second degree", 0: "strangers"}
KINSHIP = {"duplicate": 0.5, "second_degree": 0.125}


def burials(founders: Calls, genome: Genome, rng: np.random.Generator) -> tuple[Calls, Floats]:
    """The founders, up to two generations from the first two, and repeats; and their kinship."""
    people = list(phased_at_random(founders, rng))
    kinship, count = np.eye(len(people)) / 2, len(people)
    couples = [(0, 1)] * rng.integers(1, 8)
    couples += [(count, 2)] * rng.integers(4)
    for couple in couples:
        people.append(np.stack([gamete(people[parent], genome, rng) for parent in couple]))
        own = kinship[list(couple)].mean(axis=0)
        kinship = np.block([[kinship, own[:, None]], [own, 0.5]])
    rows = np.append(np.arange(len(people)), [rng.integers(len(people))] * rng.integers(4))
    rows = rows.astype(int)
    return np.sum(people, axis=1, dtype=np.int8).T[:, rows], kinship[np.ix_(rows, rows)]


def site(founders: Genotypes, panel: Path, rng: np.random.Generator) -> Iterator[pd.DataFrame]:
    """Each pair's true and reported kinship, from the complete file and then the filtered one."""
    variants = founders.variants
    calls, kinship = burials(np.asarray(founders.calls), Genome.of(variants), rng)
    missing = rng.uniform(0.1, 0.6, len(kinship))
    reads = one_read(calls, variants, rng, missing, rng.choice([0, 0.02, 0.15], len(kinship)))
    rarer = np.minimum((reads == 0).sum(axis=1), (reads == 2).sum(axis=1))
    samples = pd.DataFrame({"sample_id": map(str, range(len(kinship))), "sex": ""})
    kept = np.sort(rng.permutation(len(kinship))[rng.integers(4) :])
    pairs = tuple(kept[side] for side in np.triu_indices(len(kept), 1))
    for name, least in (("complete", 0), ("filtered", rng.integers(1, 3))):
        file = Genotypes(variants, samples, reads).where(rarer >= least).select(kept)
        found, reported = submit(file, panel, "calibrated").relatives, np.zeros_like(kinship)
        for pair in found[found["other_source"] == "batch"].itertuples():
            one, other = sorted(map(int, (str(pair.sample_id), str(pair.other_id))))
            reported[one, other] = KINSHIP.get(str(pair.relationship), 0.25)
        yield pd.DataFrame({"file": name, "true": kinship[pairs], "reported": reported[pairs]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panel", type=Path)
    parser.add_argument("people", type=Path, help="clean genotypes of people outside the panel")
    parser.add_argument("truth", type=Path, help="sample_id, and each region's true share")
    parser.add_argument("--sites", type=int, default=80)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    people, rng = api.read_genotypes(options.people).load(), np.random.default_rng(options.seed)
    region = pd.read_csv(options.truth, sep="\t", index_col=0).idxmax(axis=1)
    continent = open_panel(options.panel).regions.set_index("region")["continent"]
    homes = people.samples["sample_id"].map(region).map(continent)
    groups = [rows for rows in homes.groupby(homes).indices.values() if len(rows) >= 14]
    tables: list[pd.DataFrame] = []
    for number in range(options.sites):
        rows = rng.choice(groups[number % len(groups)], rng.integers(6, 15), replace=False)
        tables += site(people.select(rows), options.panel, rng)
    pairs = pd.concat(tables, ignore_index=True)
    named = pairs["reported"].map(DEGREES).replace("strangers", "not reported")
    print(pd.crosstab([pairs["file"], pairs["true"].map(DEGREES)], named).to_string())


if __name__ == "__main__":
    main()
