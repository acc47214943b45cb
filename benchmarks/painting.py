"""Accuracy and CPU time of `panel build` and `submit`, on people whose ancestry is known.

uv run python -m benchmarks.painting GENOTYPES REFERENCES.tsv PEOPLE.bed TRUTH.tsv SEGMENTS.tsv

GENOTYPES holds the references, and REFERENCES.tsv has sample_id, region and continent. The truth is
laid out as `pipeline simulate` writes it. With --everyone, a table of sample_id and region, the
people of GENOTYPES who are not references are estimated too, by both methods.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.timing import time_program
from pipeline import api
from pipeline.evaluation.measures import coverage, misassigned, one_hot, regrouped
from pipeline.evaluation.segments import (
    covering_segments,
    genome_coordinates,
    read_true_segments,
    score_segments,
)
from pipeline.genotypes.formats.plink import write_plink
from pipeline.panel.panel import open_panel

PIPELINE = Path(sys.executable).with_name("pipeline")
METHODS = ("painted", "calibrated")


def run(folder, name, command, **settings):
    """CPU seconds of a command, on one worker."""
    text = yaml.safe_dump({"name": name, "cluster": {"workers": 1}} | settings)
    (folder / f"{name}.yaml").write_text(text)
    return time_program([PIPELINE, *command, f"{name}.yaml"], folder)


def submit(folder, genotypes, method):
    name = f"{genotypes.stem}-{method}"
    plates = [{"name": "plate", "genotypes": str(genotypes)}]
    settings = {"panel": "panel", "workspace": name, "estimate": {"method": method}}
    seconds = run(folder, name, ["submit"], plates=plates, **settings)
    return api.batch_results(folder / name, name), seconds


def table(results, name):
    return results.ancestry[name].to_pandas().set_axis(results.ancestry["sample_id"].to_numpy())


def measure(results, truth, continent):
    estimate, low, high = (table(results, name) for name in ("estimate", "low", "high"))
    truth = truth.reindex(index=estimate.index, columns=estimate.columns, fill_value=0.0)
    totals = (regrouped(shares, continent) for shares in (estimate, truth))
    return {
        "estimated": f"{len(estimate)} of {len(results.samples)}",
        "misassigned": misassigned(estimate, truth).mean(),
        "by continent": misassigned(*totals).mean(),
    } | coverage(low.to_numpy(), high.to_numpy(), truth.to_numpy())


def side_calibration(results, true_segments, variants):
    """By `side_certainty`: how often a region is on its true side, where the sides differ."""
    snps, rows = genome_coordinates(variants["contig"], variants["position"])[::10], []
    certainty = results.samples.set_index("sample_id")["side_certainty"].dropna()
    for person, stated in certainty.items():
        tables = (each[each["sample_id"] == person] for each in (results.segments, true_segments))
        ours, true = (own["region"].to_numpy()[covering_segments(own, snps)] for own in tables)
        ways = [(ours == way)[:, ours[0] != ours[1]].sum() for way in (true, true[::-1])]
        rows.append((stated, stated * sum(ways), max(ways), sum(ways)))
    each = pd.DataFrame(rows, columns=["certainty", "stated", "right", "alleles"])
    sums = each.groupby(pd.cut(each["certainty"], [0, 0.7, 0.85, 0.95, 1])).sum()
    return sums[["stated", "right"]].div(sums["alleles"], axis=0)


def held_out(options, folder, regions):
    """Write the people who are not references, as one plate for each kind; return their regions."""
    labels = pd.read_csv(options.everyone, sep="\t", index_col=0, dtype=str)["region"]
    labels = labels.drop(pd.read_csv(options.references, sep="\t", dtype=str)["sample_id"])
    kinds = {
        "single": labels[labels.isin(regions)].head(96),
        "admixed": labels[labels.isin(options.admixed)].head(96),
    }
    genotypes = api.read_genotypes(options.genotypes).load()
    for kind, people in kinds.items():
        if len(columns := np.flatnonzero(genotypes.samples["sample_id"].isin(people.index))):
            write_plink(genotypes.select(columns), folder / kind)
    return kinds["single"]


def benchmark(options, folder):
    if not (folder / "panel").exists():
        sources = [{"genotypes": str(options.genotypes), "samples": str(options.references)}]
        seconds = run(
            folder, "panel", ["panel", "build"], version="1", output="panel", sources=sources
        )
        print(f"panel build: {seconds:.1f} CPU seconds")
    panel = open_panel(folder / "panel")
    continent = panel.regions.set_index("region")["continent"]
    print(panel.weights.blend_at(1))

    rows, truth = {}, pd.read_csv(options.truth, sep="\t", index_col=0, dtype={0: str})
    for method in METHODS:
        results, seconds = submit(folder, options.people, method)
        rows["mixed", method] = measure(results, truth, continent) | {"CPU seconds": seconds}
        if method == "painted":
            true_segments = read_true_segments(options.segments, list(continent.index))
            for scores in score_segments(
                results.segments, true_segments, panel.variants, continent
            )[:2]:
                print(scores.round(4).to_string(index=False))
            print(side_calibration(results, true_segments, panel.variants).round(3))
            if options.phased:
                results, _ = submit(folder, options.phased, method)
                rows["phased", method] = measure(results, truth, continent)
                print(score_segments(results.segments, true_segments, panel.variants, continent)[0])
    if options.everyone:
        labels = held_out(options, folder, continent.index)
        for method in METHODS:
            results, _ = submit(folder, folder / "single.bed", method)
            rows["single", method] = measure(results, one_hot(labels), continent)
    print(pd.DataFrame(rows).T.infer_objects().round(4).to_string())
    if options.everyone and options.admixed:
        both = [
            table(submit(folder, folder / "admixed.bed", m)[0], "continent_estimate")
            for m in METHODS
        ]
        apart = misassigned(*both[0].align(both[1], join="inner"))
        print(f"The methods differ by continent on {len(apart)} admixed people:")
        print((both[0] - both[1]).mean().round(4).to_dict())
        print(f"mean {apart.mean():.4f}, most {apart.max():.4f}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("genotypes", "references", "people", "truth", "segments"):
        parser.add_argument(name, type=lambda path: Path(path).absolute())
    parser.add_argument("--phased", type=lambda path: Path(path).absolute(), help="PEOPLE, phased")
    parser.add_argument("--everyone", type=Path)
    parser.add_argument("--admixed", nargs="+", default=[], help="compare the methods on these")
    parser.add_argument("--folder", type=Path, help="work here, and keep the panel for next time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        benchmark(options, (options.folder or Path(temporary)).absolute())


if __name__ == "__main__":
    main()
