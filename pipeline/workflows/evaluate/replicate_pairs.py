"""How far the estimates of two assays of one genome differ."""

import numpy as np
import pandas as pd

from pipeline.arrays import Floats
from pipeline.evaluation.measures import misassigned
from pipeline.results import read_results
from pipeline.workflows.storage.workspace import Workspace

ASSAY, OTHER = ["digest", "sample_id"], ["other_digest", "other_id"]

type _Assay = tuple[str, str]
type _Shares = dict[tuple[str, str], list[Floats]]
"""Shares by region and by continent, for each panel's checksum and method."""


def describe_pairs(
    pairs: pd.DataFrame, history: pd.DataFrame, workspace: Workspace
) -> pd.DataFrame:
    """The pairs as users read them, with the difference between their estimates.

    That is on the newest panel and method that both have. `history` has a row per batch and
    assay, oldest first.
    """
    pairs = pairs.reset_index(drop=True)
    plate = history.drop_duplicates(ASSAY, keep="last").set_index(ASSAY)["plate"]
    sides = [pd.MultiIndex.from_frame(pairs[columns]) for columns in (ASSAY, OTHER)]
    estimates = _estimates(history, {*sides[0], *sides[1]}, workspace)
    differences = np.full((len(pairs), 2), np.nan)
    for row, (one, other) in enumerate(zip(*sides, strict=True)):
        ours, theirs = estimates.get(one, {}), estimates.get(other, {})
        if bases := [basis for basis in ours if basis in theirs]:
            differences[row] = list(map(misassigned, ours[bases[-1]], theirs[bases[-1]]))
    described = {
        "sample_id": pairs["sample_id"],
        "plate": plate.reindex(sides[0]).to_numpy(),
        "other_id": pairs["other_id"],
        "other_plate": plate.reindex(sides[1]).to_numpy(),
        "snps": pairs["snps"],
        "concordance": 1 - pairs["discordant"] / pairs["snps"],
        "difference": differences[:, 0],
        "continent_difference": differences[:, 1],
    }
    return pd.DataFrame(described)


def _estimates(
    history: pd.DataFrame, assays: set[_Assay], workspace: Workspace
) -> dict[_Assay, _Shares]:
    """These assays' estimates in every batch that made one."""
    wanted = pd.MultiIndex.from_frame(history[ASSAY]).isin(list(assays))
    found: dict[_Assay, _Shares] = {}
    for batch, rows in history[wanted & (history["status"] == "estimated")].groupby(
        "batch", sort=False
    ):
        results = read_results(workspace.results(batch))
        provenance, ancestry = results.provenance, results.ancestry
        basis = provenance["panel"]["checksum"], provenance["settings"]["estimate"]["method"]
        labels = zip(ancestry["plate"].values, ancestry["sample_id"].values, strict=True)
        place = {label: number for number, label in enumerate(labels)}
        levels = ancestry["estimate"].values, ancestry["continent_estimate"].values
        for row in rows.itertuples():
            if (number := place.get((row.plate, row.sample_id))) is not None:
                shares = [level[number] for level in levels]
                found.setdefault((row.digest, row.sample_id), {})[basis] = shares
    return found


def summarise_differences(pairs: pd.DataFrame) -> pd.DataFrame:
    levels = {"region": pairs["difference"], "continent": pairs["continent_difference"]}
    rows = [(level, d.count(), d.mean(), d.max()) for level, d in levels.items() if d.count()]
    return pd.DataFrame(rows, columns=["level", "pairs", "mean_difference", "largest_difference"])
