"""How many swapped labels a batch catches. `benchmarks.qc_errors --swaps` runs it."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from pipeline import api
from pipeline.arrays import Integers
from pipeline.genotypes.dataset import MISSING, Genotypes
from pipeline.genotypes.formats.plink import write_plink

ALARMS = "sex_mismatch|duplicate|identity_conflict"
REFERENCES_PER_REGION = 10
NOISE = 0.01


def swap_counts(
    genotypes: Genotypes, labels: pd.Series, groups: pd.Series, earlier: Genotypes | None = None
) -> pd.DataFrame:
    """Swaps, those in which either sample is flagged, and those in which both are.

    Args:
        labels: Each person's region, for a small panel. None of these checks depends on it.
        groups: Only people of one group are swapped, and nobody twice.
        earlier: What the workspace may have seen of the same IDs. By default, `assayed_again`.
    """
    rng, ids = np.random.default_rng(0), genotypes.samples["sample_id"]
    earlier = earlier or assayed_again(genotypes, rng)
    with TemporaryDirectory() as name:
        folder = Path(name)
        build_panel(genotypes, labels, folder)
        # Someone who is flagged with no swap, such as a true duplicate, would flatter the rate.
        anyway = flagged(genotypes, earlier, folder / "clean")
        usable = ids.isin(earlier.samples["sample_id"]).to_numpy()
        print(f"Flagged with no swap, and left out: {(usable & anyway).sum()} of {usable.sum()}")
        pairs = draw_pairs(groups.reset_index(drop=True)[usable & ~anyway], rng)
        swapped = replace(
            genotypes.select(pairs.ravel()), calls=genotypes.calls[:, pairs[:, ::-1].ravel()]
        )
        sex = genotypes.samples["sex"].to_numpy()[pairs]
        sexes = np.where(sex[:, 0] == sex[:, 1], "same", "differ")
        tables = []
        for seen in range(3):
            known = earlier.samples["sample_id"].isin(ids[pairs[:, :seen].ravel()])
            history = earlier.select(np.flatnonzero(known))
            alarms = flagged(swapped, history, folder / f"seen-{seen}").reshape(-1, 2)
            counts = {"swaps": 1, "caught": alarms.any(axis=1), "both_flagged": alarms.all(axis=1)}
            tables.append(pd.DataFrame({"seen_before": seen, "sexes": sexes} | counts))
    return pd.concat(tables).groupby(["seen_before", "sexes"]).sum()


def assayed_again(genotypes: Genotypes, rng: np.random.Generator) -> Genotypes:
    """A copy with a `NOISE` share of its calls lost, and as many replaced at random."""
    calls = genotypes.calls[:, :].copy()
    draws = rng.random(calls.shape, dtype=np.float32)
    calls[draws < NOISE] = rng.integers(0, 3, (draws < NOISE).sum())
    calls[draws > 1 - NOISE] = MISSING
    return replace(genotypes, calls=calls)


def draw_pairs(groups: pd.Series, rng: np.random.Generator) -> Integers:
    """Random pairs of the index within each group, shaped (pairs, 2)."""
    shuffled = (rng.permutation(members.index) for _, members in groups.groupby(groups))
    return np.concatenate([rows[: len(rows) // 2 * 2] for rows in shuffled]).reshape(-1, 2)


def build_panel(genotypes: Genotypes, labels: pd.Series, folder: Path) -> None:
    write_plink(genotypes, folder / "references")
    members = labels.dropna().rename("region").to_frame().groupby("region")
    members.head(REFERENCES_PER_REGION).to_csv(folder / "labels.csv")
    source = {"genotypes": folder / "references.bed", "samples": folder / "labels.csv"}
    panel = {"name": "small", "version": "1", "output": folder / "panel", "refine": False}
    api.build_panel(api.PanelSettings(sources=[source], **panel))


def flagged(people: Genotypes, history: Genotypes, folder: Path) -> np.ndarray:
    """Who raises an alarm, in a new workspace that has first had a batch of `history`."""
    folder.mkdir()
    for name, genotypes in {"history": history, "people": people}.items():
        if len(genotypes.samples):
            write_plink(genotypes, folder / name)
            batch = api.BatchSettings(
                name=name,
                panel=folder.parent / "panel",
                workspace=folder / "workspace",
                plates=[api.PlateSettings(name=name, genotypes=folder / f"{name}.bed")],
                estimate=api.EstimateSettings(bootstrap=0),
            )
            reasons = api.submit(batch).samples.set_index("sample_id")["reasons"]
    return reasons[people.samples["sample_id"]].str.contains(ALARMS).to_numpy()
