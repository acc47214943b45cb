"""Accuracy on poor calls, ancient DNA and low coverage, through `submit`; and linked libraries.

uv run python -m benchmarks.ancient PANEL PEOPLE.bed TRUTH.tsv [--method calibrated]
uv run python -m benchmarks.ancient PANEL PEOPLE.bed TRUTH.tsv --relatives
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline import api
from pipeline.genotypes.dataset import MISSING, Genotypes
from pipeline.genotypes.formats.plink import write_plink
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.results import BatchResults
from tests.ancestry.degraded import miscalled, one_read, sequenced
from tests.relatedness.libraries import FOUNDERS, MEMBERS, TRUTH, family

MISSING_AND_DAMAGE = [(0.5, 0), (0.5, 0.1), (0.75, 0.05), (0.95, 0), (0.95, 0.1), (0.98, 0.05)]
FAMILIES = 8


def cases(people: Genotypes, rng: np.random.Generator) -> Iterator[tuple[str, Genotypes]]:
    calls, variants = np.asarray(people.calls), people.variants
    yield "clean", people
    for rate in (0.01, 0.03):
        yield f"{rate:.0%} wrong", replace(people, calls=miscalled(calls, rate, rng))
    for missing, damage in MISSING_AND_DAMAGE:
        reads = one_read(calls, variants, rng, missing, damage)
        yield f"{missing:.0%} missing, {damage:.0%} damage", replace(people, calls=reads)
    for depth, damage in [(0.5, 0), (3, 0.05)]:
        phred = sequenced(calls, variants, rng, depth, damage)
        uncalled = replace(people, calls=np.full_like(calls, MISSING), likelihoods=phred)
        yield f"depth {depth}, {damage:.0%} damage", uncalled


def submit(people: Genotypes, panel: Path, method: str) -> BatchResults:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if people.likelihoods is None:
            write_plink(people, path := folder / "plate")
        else:
            write_vcf(people, path := folder / "plate.vcf")
        plate = {"name": "plate", "genotypes": path}
        if not (people.calls[:, :] == 1).any():
            # The living would get no lower ends where they are not checked, which flatters ranges.
            sheet = people.samples[["sample_id"]].assign(role="ancient", study="study")
            sheet.assign(positive="yes").to_csv(folder / "sheet.csv", index=False)
            plate["samples"] = folder / "sheet.csv"
        settings = {
            "name": "batch",
            "panel": panel,
            "workspace": folder / "workspace",
            "plates": [plate],
            "estimate": {"method": method, "bootstrap": 0},
            "cluster": {"workers": 1},
        }
        return api.submit(api.BatchSettings.model_validate(settings))


def accuracy(results: BatchResults, truth: pd.DataFrame) -> dict[str, float]:
    """Errors, and how often ranges hold the true shares that are not zero."""
    ancestry = results.ancestry.swap_dims(sample="sample_id")
    regions = truth.reindex(index=ancestry["sample_id"], columns=ancestry["region"], fill_value=0)
    continents = regions.T.groupby(ancestry["region_continent"].to_numpy(), sort=False).sum().T
    row = {"estimated": len(regions) / len(results.samples)}
    for level, prefix, shares in (("continent", "continent_", continents), ("region", "", regions)):
        true = shares.to_numpy()
        estimate, low, high = (ancestry[prefix + n].to_numpy() for n in ("estimate", "low", "high"))
        row[f"{level} error"] = np.abs(estimate - true).sum(axis=1).mean() / 2
        row[f"{level} held"] = ((low <= true + 1e-4) & (true - 1e-4 <= high))[true > 0].mean()
        row[f"{level} width"] = (high - low)[true > 0].mean()
    return row | results.samples[["error_rate", "damage"]].mean().to_dict()


def relatives(people: Genotypes, truth: pd.DataFrame, panel: Path) -> Iterator[dict[str, object]]:
    """Families, each bred from people of one region, on a plate with the other people."""
    rng, region = np.random.default_rng(0), truth.idxmax(axis=1)[people.samples["sample_id"]]
    groups = region.reset_index(drop=True).groupby(region.to_numpy()).indices.values()
    founders = [rows[:FOUNDERS] for rows in groups if len(rows) >= FOUNDERS][::2][:FAMILIES]
    calls = np.asarray(people.calls)
    bred = [family(calls[:, rows], people.variants, rng) for rows in founders]
    calls = np.hstack([*bred, np.delete(calls, np.concatenate(founders), axis=1)])
    samples = pd.DataFrame({"sample_id": map(str, range(calls.shape[1])), "sex": ""})
    kinds = {
        (start + one, start + other): name
        for start in range(0, MEMBERS * len(bred), MEMBERS)
        for (one, other), name in TRUTH.items()
    }
    degree = {"duplicate": "same person", "second_degree": "second degree"}
    totals = Counter(degree.get(name, "first degree") for name in kinds.values())
    for missing, damage in [(0.1, 0.02), (0.5, 0.1), (0.75, 0.05), (0.85, 0.02)]:
        reads = one_read(calls, people.variants, rng, missing, damage)
        pairs = submit(Genotypes(people.variants, samples, reads), panel, "calibrated").relatives
        found = Counter[str]()
        for one, other, name in pairs[pairs["other_source"] == "batch"][
            ["sample_id", "other_id", "relationship"]
        ].to_numpy():
            true = kinds.get((min(int(one), int(other)), max(int(one), int(other))))
            right = true and degree.get(true) == degree.get(name)
            found[
                degree.get(name, "first degree")
                if right
                else "wrong degree"
                if true
                else "strangers"
            ] += 1
        yield (
            {"case": f"{missing:.0%} missing, {damage:.0%} damage"}
            | {name: f"{found[name]} of {total}" for name, total in totals.items()}
            | {name: found[name] for name in ("wrong degree", "strangers")}
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panel", type=Path)
    parser.add_argument("people", type=Path, help="clean genotypes of people outside the panel")
    parser.add_argument("truth", type=Path, help="sample_id, and each region's true share")
    parser.add_argument("--method", default="painted")
    parser.add_argument("--every", type=int, default=1, help="take every nth person")
    parser.add_argument("--only", nargs="+", help="the cases whose names start with these")
    parser.add_argument("--relatives", action="store_true")
    options = parser.parse_args()
    people = api.read_genotypes(options.people).select(slice(None, None, options.every)).load()
    truth = pd.read_csv(options.truth, sep="\t", index_col=0)
    if options.relatives:
        rows = list(relatives(people, truth, options.panel))
    else:
        rows = [
            {"case": name} | accuracy(submit(case, options.panel, options.method), truth)
            for name, case in cases(people, np.random.default_rng(100))
            if name.startswith(tuple(options.only or [""]))
        ]
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
