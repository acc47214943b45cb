"""How often `outside_panel` and `filled_calls` are raised, rightly and wrongly.

It builds a panel of everyone who is not admixed, and one of each continent. People and continents
are then left out of the first. The constants were chosen on the even rows of 1000 Genomes, so by
default only the odd rows are checked.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline import api
from pipeline.ancestry.reference import Reference
from pipeline.arrays import Calls, Flags
from pipeline.genotypes.align import align
from pipeline.genotypes.dataset import Genotypes
from pipeline.panel.loaded import LoadedPanel
from pipeline.panel.panel import open_panel
from tests.ancestry.degraded import one_read, sequenced
from tests.qc.outsiders import filled, inbred, judge, with_errors

_FOLDS = 5
_REASONS = ["outside_panel", "unsure", "filled_calls", "poor_fit"]


def panel_of(genotypes: Path, people: pd.DataFrame, folder: Path) -> LoadedPanel:
    """Build a panel of these people with the default settings, unless it is already there."""
    if not folder.exists():
        people.to_csv(table := folder.with_suffix(".csv"), index=False)
        source = {"genotypes": genotypes, "samples": table}
        settings = {"name": folder.name, "version": "1", "output": folder, "sources": [source]}
        api.build_panel(api.PanelSettings.model_validate(settings | {"cluster": {"workers": 1}}))
    return LoadedPanel(open_panel(folder))


def thinned_calls(genotypes: Genotypes, panel: LoadedPanel) -> tuple[Calls, pd.DataFrame]:
    """Everyone's calls at the SNPs that the check uses, and those SNPs."""
    variants = panel.panel.variants.iloc[panel.panel.thinning.usual].reset_index(drop=True)
    return align(genotypes, variants).calls, variants


def judged(
    calls: Calls, reference: Reference, variants: pd.DataFrame, reads: str | None
) -> pd.DataFrame:
    """`judge` people as they are, or read as `--reads` says. One allele has 2% of damage."""
    if reads is None:
        return judge(calls, reference, variants)
    rng = np.random.default_rng(calls.shape[1])
    if reads.endswith("x"):
        likelihoods = sequenced(calls, variants, rng, float(reads[:-1]))
        return judge(calls, reference, variants, likelihoods=likelihoods)
    haploid = one_read(calls, variants, rng, float(reads), 0.02)
    return judge(haploid, reference, variants, haploid=True)


def cases(options: argparse.Namespace) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each case's name, and `judge`'s table of its people. A name may come several times."""
    genotypes, rng = api.read_genotypes(options.genotypes).load(), np.random.default_rng(0)
    people = pd.read_csv(options.samples, sep="\t", dtype=str).set_index("sample_id")
    people = people.loc[genotypes.samples["sample_id"], ["region", "continent"]].reset_index()
    single = ~people["region"].isin(options.admixed).to_numpy()
    row = np.arange(len(people))
    checked = row % (2 * options.every) == options.half
    check = partial(judged, reads=options.reads)
    whole = panel_of(options.genotypes, people[single], options.work / "whole")
    calls, variants = thinned_calls(genotypes, whole)

    def rows_of(chosen: Flags) -> list[int]:
        members = whole.panel.samples["sample_id"].isin(people["sample_id"][chosen])
        return list(np.flatnonzero(members))

    yield "Really admixed", check(calls[:, checked & ~single], whole.thinned, variants)
    for fold in range(_FOLDS):
        held = checked & single & (row // (2 * options.every) % _FOLDS == fold)
        own, reference = calls[:, held], whole.without(rows_of(held), thinned=True)
        altered = {"Held out": own, "Children of first cousins": inbred(own, variants, 6, rng)[0]}
        some = own[:, ::4]
        altered |= {
            "Children of second cousins": inbred(some, variants, 8, rng)[0],
            "Children of siblings": inbred(some, variants, 4, rng)[0],
            "1% of calls wrong": with_errors(some, 0.01, rng),
            "3% of calls wrong": with_errors(some, 0.03, rng),
            "5% filled with reference": filled(some, 0.05, rng),
            "20% filled with reference": filled(some, 0.2, rng),
        }
        for name, theirs in islice(altered.items(), 2 if options.reads else None):
            yield name, check(theirs, reference, variants)

    for continent in people["continent"][single].unique():
        inside = (people["continent"] == continent).to_numpy()
        others = whole.without(rows_of(inside), thinned=True)
        yield f"{continent} left out", check(calls[:, checked & single & inside], others, variants)
        if options.alone and continent not in options.alone:
            continue
        alone = panel_of(options.genotypes, people[single & inside], options.work / continent)
        strangers = np.flatnonzero(checked & single & ~inside)[::2]
        theirs, snps = thinned_calls(genotypes.select(strangers), alone)
        table = check(theirs, alone.thinned, snps)
        for home, own_rows in table.groupby(people["continent"].to_numpy()[strangers]):
            yield f"{home} on a panel of {continent}", own_rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("genotypes", type=Path)
    parser.add_argument("samples", type=Path, help="a TSV of sample_id, region and continent")
    parser.add_argument("work", type=Path, help="a folder for the panels, and a table of everyone")
    parser.add_argument("--admixed", nargs="*", default=["ACB", "ASW", "CLM", "MXL", "PUR"])
    parser.add_argument("--alone", nargs="+", help="the only continents to build panels of")
    parser.add_argument("--half", type=int, choices=(0, 1), default=1, help="1 for the odd rows")
    parser.add_argument("--every", type=int, default=1, help="take every nth of those")
    parser.add_argument("--reads", help="pseudo-haploid with this share missing, or a depth: 3x")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    table = pd.concat(own.assign(case=name) for name, own in cases(options))
    table.to_csv(options.work / f"half-{options.half}.tsv", sep="\t", index=False)
    by_case = table.groupby("case", sort=False)
    summary = by_case[_REASONS].mean().map("{:.1%}".format)
    distance = by_case["panel_distance"].median().round(3)
    print(summary.assign(people=by_case.size(), median_distance=distance).to_string())


if __name__ == "__main__":
    main()
