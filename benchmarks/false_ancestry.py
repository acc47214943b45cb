"""How often a result is sure of a continent that the person has none of, or misses one they have.

Panels are built from the even rows of 1000 Genomes, and people are made from the odd ones, who are
also taken out of the built-in panel. Everyone goes through a batch with the default settings.
Pseudo-haploid people are ancient, unless their continent is absent.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.ancient import submit
from benchmarks.outside_panel import panel_of
from pipeline import api
from pipeline.arrays import Calls
from pipeline.genotypes.dataset import MISSING, Genotypes
from tests.ancestry.degraded import one_read
from tests.panels import built_in_without
from tests.qc.outsiders import ADMIXED, contaminated, mosaic


@dataclass(frozen=True)
class Case:
    """`truth` has each person's shares by continent: 0 if it has no column, and NaN if unknown."""

    name: str
    calls: Calls
    truth: dict[str, object]
    absent: str = ""


def cases(genotypes: Genotypes, people: pd.DataFrame, each: int) -> Iterator[Case]:
    """Made from `people`, whose index is their column in the `genotypes`."""
    variants, rng = genotypes.variants, np.random.default_rng(0)

    def drawn(*groups: str) -> Calls:
        single = people["continent"].isin(groups) & ~people["region"].isin(ADMIXED)
        rows = people.index[single | people["region"].isin(groups)]
        return genotypes.calls[:, rng.permutation(rows)[:each]]

    def read(calls: Calls, missing: float) -> Calls:
        return one_read(calls, variants, rng, missing, 0.05)

    unknown = dict.fromkeys(("AFR", "EUR"), np.nan)
    everywhere = dict.fromkeys(people["continent"].unique(), np.nan)
    yield Case("MXL, CLM and PUR", latin := drawn("MXL", "CLM", "PUR"), unknown, "AMR")
    yield Case("The same, pseudo-haploid, 50% missing", read(latin, 0.5), unknown, "AMR")
    for absent in "AFR", "EAS", "SAS":
        for share in 0.1, 0.3:
            calls, given = mosaic(drawn("EUR"), drawn(absent), variants, share, 8, rng)
            yield Case(f"{share:.0%} from an absent continent", calls, {"EUR": 1 - given}, absent)
    for absent in "AFR", "EAS", "SAS", "AMR":
        for missing in 0.5, 0.9:
            name = f"Wholly from one, pseudo-haploid, {missing:.0%} missing"
            yield Case(name, read(drawn(absent), missing), {"EUR": np.nan}, absent)
    for home in "AFR", "EAS", "EUR", "SAS":
        yield Case("Of the panel's continents", drawn(home), {home: 1.0}, "AMR")
    for home in "AFR", "EAS", "SAS":
        for share in 0.1, 0.2, 0.3, 0.45:
            calls = read(contaminated(drawn(home), drawn("EUR"), share, rng), 0.3)
            yield Case(f"Ancient, with {share:.0%} of reads from EUR", calls, {home: 1.0})
    for missing in 0.5, 0.8:
        calls = read(drawn("AFR", "EAS", "EUR", "SAS"), missing)
        yield Case(f"Ancient, unmixed, {missing:.0%} missing", calls, everywhere)
        yield Case(
            f"Ancient, admixed, {missing:.0%} missing", read(drawn(*ADMIXED), missing), everywhere
        )
    for generations in 8, 30, 100:
        for donor in "AFR", "EAS", "SAS":
            calls, given = mosaic(drawn("EUR"), drawn(donor), variants, 0.1, generations, rng)
            truth: dict[str, object] = {"EUR": 1 - given, donor: given}
            yield Case(f"10% from {generations} generations ago", calls, truth)
    yield Case("SAS", calls := drawn("SAS"), {"SAS": 1.0})
    frequency = genotypes.calls.clip(0).mean(axis=1, keepdims=True) / 2
    common = np.where(np.abs(frequency - 0.5) <= 0.45, calls, np.int8(MISSING))
    yield Case("SAS, at the SNPs of 5% or more", common, {"SAS": 1.0})


def outcomes(case: Case, variants: pd.DataFrame, panel: Path, method: str) -> pd.DataFrame:
    """A row for each person. Those in review are not sure of anything, and have no ranges."""
    ids = [f"P{number}" for number in range(case.calls.shape[1])]
    people = Genotypes(variants, pd.DataFrame({"sample_id": ids, "sex": ""}), case.calls)
    people = people.at(np.flatnonzero((case.calls >= 0).any(axis=1)))
    if case.absent:  # In this process, whose built-in panel lacks these people.
        settings = api.EstimateSettings.model_validate({"method": method, "bootstrap": 0})
        results = api.estimate(people, panel, settings)
    else:
        results = submit(people, panel, method)
    shares = api.shares_table(results.ancestry, "continent")
    low, high = (shares.pivot_table(end, "sample_id", "continent") for end in ("low", "high"))
    truth = pd.DataFrame(case.truth, ids).reindex(low.index, columns=low.columns, fill_value=0)
    held = ((low <= truth + 1e-6) & (truth - 1e-6 <= high)).astype(float)
    samples = results.samples.set_index("sample_id")
    table = {
        "review": samples["status"] != "estimated",
        "partly_outside": samples["panel_fit"] == "partly outside",
        "no_lower_ends": (low == 0).all(axis=1).reindex(ids, fill_value=False),
        "falsely_sure": (low[truth == 0] > 0).any(axis=1).reindex(ids, fill_value=False),
        "coverage": held[truth > 0].mean(axis=1),
        "width": (high - low)[truth > 0].mean(axis=1),
    }
    return pd.DataFrame(table).assign(case=case.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("genotypes", type=Path)
    parser.add_argument("samples", type=Path, help="a TSV of sample_id, region and continent")
    parser.add_argument("work", type=Path, help="a folder for the panels")
    parser.add_argument("--each", type=int, default=40, help="people of each kind")
    parser.add_argument("--method", default="painted")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    genotypes = api.read_genotypes(options.genotypes).load()
    people = pd.read_csv(options.samples, sep="\t", dtype=str).set_index("sample_id")
    people = people.loc[genotypes.samples["sample_id"], ["region", "continent"]].reset_index()
    even, odd = (people[half::2].query("region not in @ADMIXED") for half in (0, 1))
    world, tables = built_in_without(genotypes.select(odd.index.to_numpy()), odd["region"]), []
    with patch("pipeline.panel.loaded.built_in_populations", lambda: world):
        for case in cases(genotypes, people[1::2], options.each):
            folder = options.work / f"without-{case.absent or 'none'}"
            panel_of(options.genotypes, even[even["continent"] != case.absent], folder)
            tables.append(outcomes(case, genotypes.variants, folder, options.method))
    by_case = pd.concat(tables).groupby("case", sort=False)
    print(by_case.mean().round(3).assign(people=by_case.size()).to_string())


if __name__ == "__main__":
    main()
