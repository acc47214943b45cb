"""Comparing two panels' estimates of the same people: the white paper's Figure 5.1."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from pipeline.errors import InputError, as_configuration
from pipeline.evaluation.accuracy import precision_and_recall
from pipeline.evaluation.measures import misassigned, regrouped
from pipeline.evaluation.truth import origins
from pipeline.spelling import respelled
from pipeline.tables import read_table

SIDES = ("old", "new")

_ALIASES = {"old_region": "old", "from": "old", "new_region": "new", "to": "new"}

type Link = tuple[str, str]
"""A region of the old panel, and one of the new that takes all or part of its place."""


@dataclass(frozen=True)
class PanelComparison:
    """The tables of `panel compare`; see docs/evaluation.md. Accuracy columns need a truth.

    Attributes:
        summary: A row per `level` (region, continent), which names the `method`.
        regions: A row per common region.
        people: A row per person.
        mapping: The common region that each region of each panel is counted in.
        skipped: Who could not be compared, and why.
    """

    summary: pd.DataFrame
    regions: pd.DataFrame
    people: pd.DataFrame
    mapping: pd.DataFrame
    skipped: pd.DataFrame


@dataclass(frozen=True)
class CommonRegions:
    """The finest regions into which both panels' regions can be summed.

    Attributes:
        old, new: The common region of each of that panel's regions.
        continent: Each common region's continent, by the new panel.
    """

    old: pd.Series
    new: pd.Series
    continent: pd.Series

    @classmethod
    def of(cls, old: pd.Series, new: pd.Series, links: Sequence[Link]) -> Self:
        """Join the regions that `links` connect, or that have the same name.

        `old` and `new` give each panel's continents, indexed by region.
        """
        # Where A becomes B and B becomes C, the two that are named B are not the same region.
        reused = {one for one, _ in links} & {other for _, other in links}
        same = [name for name in old.index.intersection(new.index) if name not in reused]
        group = {("new", name): {("new", name)} for name in new.index}
        group |= {("old", name): {("old", name)} for name in old.index}
        for one, other in (*links, *zip(same, same, strict=True)):
            joined = group["old", one] | group["new", other]
            group |= dict.fromkeys(joined, joined)

        def named(side: str, regions: pd.Index) -> pd.Series:
            members = (sorted(group[side, region]) for region in regions)
            names = (" + ".join(n for s, n in each if s == each[0][0]) for each in members)
            return pd.Series(list(names), regions, str)

        in_old, in_new = named("old", old.index), named("new", new.index)
        continent = pd.concat([new.set_axis(in_new), old.set_axis(in_old)])
        return cls(in_old, in_new, continent[~continent.index.duplicated()])

    @property
    def by_any_name(self) -> pd.Series:
        """The common region of every name. Where the panels disagree, the new one is meant."""
        itself = self.continent.index.to_series()
        names = pd.concat([self.new, self.old, itself])
        return names[~names.index.duplicated()]

    @property
    def table(self) -> pd.DataFrame:
        both = pd.concat({"old": self.old, "new": self.new}, names=["panel", "region"])
        return both.rename("compared_as").reset_index()

    def regroup(self, shares: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
        """Sum `shares` by common region. `names` gives the common region of each column."""
        return regrouped(shares, names).reindex(columns=self.continent.index, fill_value=0.0)


@as_configuration()
def read_mapping(path: Path, old: Collection[str], new: Collection[str]) -> list[Link]:
    """Read a table of `old` and `new` regions. A row with an empty cell links nothing."""
    table = read_table(path, SIDES, aliases=_ALIASES)
    if table.rows.empty:
        raise InputError(f"{path}: has no rows; add one for each renamed region")
    rows = table.rows[list(SIDES)].copy()
    for side, regions in zip(SIDES, (old, new), strict=True):
        rows[side] = respelled(rows[side], regions)
        unknown = ~rows[side].isin(["", *regions])
        table.refuse(unknown, side, f"the {side} panel has no such region, so check its spelling")
    return [(one, other) for one, other in rows.to_numpy() if one and other]


def infer_links(labels: pd.DataFrame, old: Collection[str], new: Collection[str]) -> list[Link]:
    """Link each region that only one panel has to where the other keeps most of its members.

    `labels` has the `old` and `new` regions of the references that both panels hold.
    """
    votes = labels.value_counts(list(SIDES)).reset_index()
    only_old = votes[~votes["old"].isin(list(new))].drop_duplicates("old")
    only_new = votes[~votes["new"].isin(list(old))].drop_duplicates("new")
    return sorted({(row.old, row.new) for row in pd.concat([only_old, only_new]).itertuples()})


def compare_estimates(
    old: pd.DataFrame,
    new: pd.DataFrame,
    truth: pd.DataFrame | None,
    common: CommonRegions,
    skipped: pd.DataFrame,
    method: str,
) -> PanelComparison:
    """Compare two sets of estimates. They and `truth` have the same people and common regions."""
    people = pd.DataFrame({"sample_id": old.index})
    regions = common.continent.to_frame("continent")
    if truth is not None:
        people["origin"] = origins(truth).to_numpy()
        regions["people"] = (truth > 0).sum()
        scores = [precision_and_recall(shares, truth) for shares in (old, new)]
        for measure in ("recall", "precision"):
            for side, score in zip(SIDES, scores, strict=True):
                regions[f"{side}_{measure}"] = score[measure]
    regions = regions.assign(old_mean=old.mean(), new_mean=new.mean())

    summary = []
    levels = {"region": common.continent.index.to_series(), "continent": common.continent}
    for level, groups in levels.items():
        before, after = regrouped(old, groups), regrouped(new, groups)
        measures = {"moved": misassigned(before, after)}
        if truth is not None:
            true = regrouped(truth, groups)
            measures["old_misassigned"] = misassigned(before, true)
            measures["new_misassigned"] = misassigned(after, true)
        each = pd.DataFrame(measures)
        row = {"level": level, "people": len(each), **each.mean()}
        if truth is not None:
            change = each["new_misassigned"] - each["old_misassigned"]
            row |= {"change": change.mean(), "change_error": change.sem()}
        summary.append(row | {"method": method})
        people = people.join(each if level == "region" else each.add_prefix("continent_"))
    regions = regions.rename_axis("region").reset_index()
    return PanelComparison(pd.DataFrame(summary), regions, people, common.table, skipped)
