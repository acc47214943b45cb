"""Accuracy of the built-in panel on real people who are not in its counts.

`--held-out` people are in 1000 Genomes, and their alleles are first taken out of the counts.
`--others` never were in them.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from pipeline import api
from pipeline.files import seal
from pipeline.genotypes.align import align
from pipeline.genotypes.dataset import Genotypes
from pipeline.panel.builtin import BUILT_IN_PANEL
from pipeline.panel.panel import Panel, open_panel
from pipeline.panel.placement import place_snps
from pipeline.panel.write import Contents, write_panel
from tests.panels import counts_without

# HapMap 3's populations that are no region of the panel, and the continent of each.
CONTINENTS = {"CHD": "East Asia", "MKK": "Africa"}


def read_people(path: Path, labels: Path, panel: Panel, each: int) -> tuple[Genotypes, pd.Series]:
    """Up to `each` people of every label, at the panel's SNPs that they have; and their labels."""
    people = api.read_genotypes(path)
    table = pd.read_csv(labels, sep="\t").query("sample_id in @people.samples.sample_id")
    table = table[table["region"].isin([*panel.regions["region"], *CONTINENTS])]
    chosen = table.sample(frac=1, random_state=0).groupby("region").head(each)
    people = people.select(np.flatnonzero(people.samples["sample_id"].isin(chosen["sample_id"])))
    calls = align(people, panel.variants).calls
    aligned = Genotypes(panel.variants.drop(columns="other_position"), people.samples, calls)
    return aligned, chosen.set_index("sample_id")["region"][people.samples["sample_id"]]


def write_without(panel: Panel, people: Genotypes, labels: pd.Series, folder: Path) -> None:
    """Write the panel less these people's alleles."""
    counts = counts_without(panel, people, labels)
    tables = panel.variants, panel.samples, panel.regions
    rest = panel.source_region, place_snps(panel.variants), panel.thinning, None, None
    write_panel(folder, "reduced", "1", Contents(*tables, counts, *rest))
    seal(folder)


def score(people: Genotypes, labels: pd.Series, panel: Panel, folder: Path, snps: int) -> None:
    """Print a row of measures, at so many of the people's SNPs."""
    typed = np.flatnonzero((people.calls >= 0).mean(axis=1) > 0.9)
    rows = np.sort(np.random.default_rng(0).permutation(typed)[:snps])
    some = replace(people.at(rows), samples=people.samples[["sample_id"]].assign(sex=""))
    results = api.estimate(some, folder, qc=api.Thresholds(accept_outside_panel=True))
    continent = panel.regions.set_index("region")["continent"].to_dict() | CONTINENTS
    regions, continents = (api.shares_table(results.ancestry, by) for by in ("region", "continent"))
    own = regions[regions["region"] == regions["sample_id"].map(labels)]
    home = continents[continents["continent"] == continents["sample_id"].map(labels).map(continent)]
    largest = regions.groupby("sample_id")["estimate"].max()[own["sample_id"]].to_numpy()
    outside = results.samples["sample_id"][results.samples["panel_fit"] == "outside"]
    print(
        f"{len(rows):,} SNPs: {len(home)} of {len(labels)} estimated; "
        f"own continent {home['estimate'].mean():.3f}; own region {own['estimate'].mean():.3f}, "
        f"largest for {(own['estimate'] == largest).mean():.0%} of {len(own)}; "
        f"outside the panel: {labels[outside].value_counts().to_dict()}"
    )
    for table in own, home:
        print(
            "  ",
            table.groupby(table["sample_id"].map(labels))["estimate"].mean().round(2).to_dict(),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "--held-out", "--others":
        parser.add_argument(name, type=Path, nargs=2, metavar=("GENOTYPES", "LABELS"))
    parser.add_argument("--each", type=int, default=5, help="people of each label")
    parser.add_argument("--snps", type=int, nargs="+", default=[10_000, 25_000])
    options, panel = parser.parse_args(), open_panel(BUILT_IN_PANEL)
    for files in filter(None, (options.held_out, options.others)):
        people, labels = read_people(*files, panel, options.each)
        with TemporaryDirectory() as scratch:
            folder = BUILT_IN_PANEL
            if files is options.held_out:
                write_without(panel, people, labels, folder := Path(scratch))
            for snps in options.snps:
                score(people, labels, panel, folder, snps)


if __name__ == "__main__":
    main()
