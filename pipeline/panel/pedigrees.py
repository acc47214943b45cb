"""Pedigrees: checking that every lineage of a candidate leads to their labelled region."""

from pathlib import Path

import pandas as pd

from pipeline.errors import InputError, as_configuration
from pipeline.panel.labels import ALIASES, NO_LABEL, PLACE, distances_km, mean_places, read_places
from pipeline.spelling import respelled
from pipeline.tables import read_table

MAX_GENERATION = 30
_GRANDPARENTS = 2


@as_configuration()
def read_pedigrees(path: Path) -> pd.DataFrame:
    """Read a pedigree table.

    Returns:
        A row per ancestor: `sample_id`, `ancestor`, `generation` (1 for a parent), and the
        birthplace as `region` (may be empty), `latitude` and `longitude` (may be NaN).
    """
    table = read_table(path, ["sample_id", "ancestor", "generation"], ["region", *PLACE], ALIASES)
    if "region" not in table and "latitude" not in table:
        raise InputError(f"{path}: no birthplaces; add a region column, or latitude and longitude")
    generation = table.numbers("generation", whole=True)
    table.refuse(
        ~generation.between(1, MAX_GENERATION),
        "generation",
        "write 1 for a parent, 2 for a grandparent, and so on",
    )
    region = table.text("region")
    ancestors = read_places(table).assign(
        sample_id=table.text("sample_id", required=True),
        ancestor=table.text("ancestor", required=True),
        generation=generation.astype(int),
        region=region.mask(region.isin(NO_LABEL), ""),
    )
    table.refuse(
        ancestors.groupby(["sample_id", "generation"]).cumcount() >= 2**generation,
        "generation",
        "this sample has more ancestors in it than anyone can; remove a row",
    )
    return ancestors


def assign_regions(ancestors: pd.DataFrame, regions: pd.DataFrame, reach_km: float) -> pd.DataFrame:
    """Give each ancestor who has only coordinates the nearest of `regions` within `reach_km`."""
    ancestors = ancestors.assign(region=respelled(ancestors["region"], regions["region"]))
    placed = ancestors[(ancestors["region"] == "") & ancestors["latitude"].notna()]
    if placed.empty:
        return ancestors
    centres = regions.dropna(subset=PLACE)
    if centres.empty:
        raise InputError(
            "the pedigrees give coordinates, but no region has a place; "
            "add latitude and longitude to the regions table"
        )
    distances = distances_km(placed[PLACE].to_numpy(), centres[PLACE].to_numpy())
    nearest = pd.Series(centres["region"].to_numpy()[distances.argmin(axis=1)], placed.index)
    nearest = nearest.where(distances.min(axis=1) <= reach_km, "a place far from every region")
    return ancestors.assign(region=nearest.reindex(ancestors.index).fillna(ancestors["region"]))


def pedigree_conflicts(ancestors: pd.DataFrame, labels: pd.Series) -> dict[str, str]:
    """Find the candidates whose pedigrees do not support their labels.

    Lineages are followed to the deepest generation in which every birthplace is known. All
    ancestors from there back must be of the labelled region; later ones may have emigrated.

    Args:
        ancestors: From `assign_regions`.
        labels: Each candidate's region, by sample ID.

    Returns:
        An explanation for each such candidate, by sample ID.
    """
    ancestors = ancestors[ancestors["sample_id"].isin(labels.index)]
    depth = complete_depth(ancestors)
    known = ancestors[ancestors["region"] != ""]
    oldest = known[known["generation"] >= known["sample_id"].map(depth).astype(float).fillna(0)]
    gaps = pd.Index(ancestors["sample_id"]).difference(depth.index)
    faults = dict.fromkeys(gaps, "Some lineage has no ancestor with a known birthplace.")
    for sample_id, origins in oldest.groupby("sample_id")["region"].agg(set).items():
        if origins != {label := labels[sample_id]}:
            places = " and ".join(sorted(origins))
            faults[sample_id] = f"Labelled {label}, but the lineages lead to {places}."
    return faults


def complete_depth(ancestors: pd.DataFrame) -> pd.Series:
    """Return, by sample ID, the deepest generation whose birthplaces are all known, if any."""
    known = ancestors[ancestors["region"] != ""]
    sizes = known.groupby(["sample_id", "generation"], as_index=False).size()
    return sizes[sizes["size"] == 2 ** sizes["generation"]].groupby("sample_id")["generation"].max()


def grandparents_places(ancestors: pd.DataFrame) -> pd.DataFrame:
    """Return, by sample ID, the mean of the grandparents' known birthplaces."""
    grandparents = ancestors[ancestors["generation"] == _GRANDPARENTS]
    return mean_places(grandparents, grandparents["sample_id"])
