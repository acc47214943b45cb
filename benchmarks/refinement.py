"""Does refinement raise the error on held-out people, on small panels with clusters in regions?

    python -m benchmarks.refinement 1kg.bed samples.tsv [--splits 3] [--method calibrated]

samples.tsv has `sample_id`, and a 1000 Genomes population as `region`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline import api
from pipeline.batch.settings import EstimateSettings
from pipeline.genotypes.read import read_genotypes
from pipeline.panel.build import build_panel
from pipeline.panel.panel import open_panel
from pipeline.panel.settings import PanelSettings
from pipeline.qc.thresholds import Thresholds
from pipeline.results import shares_table

# Each region's populations and their numbers of references. The panel is told only the regions.
REGIONS = {
    "South and Finland": {"TSI": 30, "FIN": 4},
    "Britain": {"GBR": 20},
    "West and Kenya": {"YRI": 28, "LWK": 4},
    "Gambia": {"GWD": 12},
    "North and Dai": {"CHB": 25, "CDX": 4},
    "Japan": {"JPT": 10},
    "Gujarat and Bengal": {"GIH": 20, "BEB": 10},
    "Tamil": {"STU": 15},
}
HELD_OUT = 6  # Of each population.


def split(labels, seed):
    """The references, and the held-out people, each with the region that they belong in."""
    shuffled = labels.sample(frac=1, random_state=seed)
    references, held_out = [], []
    for region, sizes in REGIONS.items():
        for population, size in sizes.items():
            people = shuffled[shuffled["region"] == population][["sample_id"]].assign(region=region)
            references.append(people.head(size))
            held_out.append(people.tail(HELD_OUT))
    return pd.concat(references), pd.concat(held_out).set_index("sample_id")["region"]


def measure(options, folder, truth, refine):
    """A panel's references and sources, and the mean mis-assigned share of those estimated."""
    source = {"genotypes": options.genotypes.absolute(), "samples": folder / "references.csv"}
    output = folder / f"refine-{refine}"
    keys = {"name": "split", "version": "1", "refine": refine, "cluster": {"workers": 1}}
    build_panel(PanelSettings(output=output, sources=[source], **keys))
    people = read_genotypes(options.genotypes).named(truth.index).load()
    settings = EstimateSettings(method=options.method, bootstrap=0)
    results = api.estimate(people, output, settings, Thresholds(accept_outside_panel=True))
    rows = shares_table(results.ancestry)
    own = rows[rows["region"] == rows["sample_id"].map(truth)]["estimate"]
    panel = open_panel(output)
    return len(panel.samples), len(panel.source_region), len(own), 1 - np.mean(own)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("genotypes", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--method", default="painted")
    options = parser.parse_args()
    labels = pd.read_csv(options.samples, sep="\t")
    print(
        "| Split | refine | References | Sources | Estimated | Mis-assigned |\n" + "|---" * 6 + "|"
    )
    for seed in range(options.splits):
        references, truth = split(labels, seed)
        with tempfile.TemporaryDirectory() as name:
            references.to_csv(Path(name, "references.csv"), index=False)
            for refine in (False, True):
                *counts, error = measure(options, Path(name), truth, refine)
                print("", seed, refine, *counts, f"{error:.3f}", "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
