"""Estimates against true shares, or against those that pedigrees lead one to expect."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.evaluation.measures import coverage, mean, misassigned, regrouped
from pipeline.evaluation.truth import origins


@dataclass(frozen=True)
class Ranged:
    """Estimates and their likely ranges, each with a row per person and a column per group."""

    estimate: pd.DataFrame
    low: pd.DataFrame
    high: pd.DataFrame

    def coverage(self, truth: pd.DataFrame) -> dict[str, float]:
        """Of the people and groups in `truth`."""
        low, high = (ends.loc[truth.index, truth.columns] for ends in (self.low, self.high))
        return coverage(low.to_numpy(), high.to_numpy(), truth.to_numpy())


@dataclass(frozen=True)
class Accuracy:
    """docs/evaluation.md defines the columns.

    Attributes:
        summary: A row per `level` (region, continent) and `group` (all, single-origin, mixed).
        regions, continents: Precision and recall of each that anyone has or is given.
        people: What is mis-assigned in each person.
        skipped: Who could not be scored, and why.
    """

    summary: pd.DataFrame
    regions: pd.DataFrame
    continents: pd.DataFrame
    people: pd.DataFrame
    skipped: pd.DataFrame


def measure_accuracy(
    estimate: pd.DataFrame,
    truth: pd.DataFrame,
    continent: pd.Series,
    skipped: pd.DataFrame,
    ranges: dict[str, Ranged] | None = None,
) -> Accuracy:
    """Score the people in `truth`.

    Args:
        estimate, truth: Indexed by sample ID, with the same columns, which are regions.
        continent: Of each region.
        ranges: By `region` and by `continent`, if their coverage is to be measured too.
    """
    estimate, origin = estimate.loc[truth.index], origins(truth)
    levels = {
        "region": (estimate, truth),
        "continent": (regrouped(estimate, continent), regrouped(truth, continent)),
    }
    groups = {"all": origin.notna(), "single-origin": origin != "", "mixed": origin == ""}
    errors = {level: misassigned(*pair) for level, pair in levels.items()}
    summary = [
        {
            "level": level,
            "group": group,
            "people": int(members.sum()),
            "misassigned": mean(errors[level][members]),
            **(ranges[level].coverage(true[members]) if ranges else {}),
        }
        for level, (_, true) in levels.items()
        for group, members in groups.items()
        if members.any()
    ]
    regions, continents = (
        _by_source(level, *pair, ranges[level] if ranges else None)
        for level, pair in levels.items()
    )
    regions.insert(1, "continent", regions["region"].map(continent))
    people = {
        "sample_id": truth.index,
        "origin": origin.to_numpy(),
        "misassigned": errors["region"],
        "continent_misassigned": errors["continent"],
        "most_overestimated": _largest(estimate - truth),
        "most_underestimated": _largest(truth - estimate),
    }
    return Accuracy(pd.DataFrame(summary), regions, continents, pd.DataFrame(people), skipped)


def precision_and_recall(estimate: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """By column: how much of what was estimated is true, and how much of the truth was estimated.

    A person's estimate is right up to their true share. With nothing to divide by, it is NaN.
    """
    right = np.minimum(estimate, truth).sum()
    return pd.DataFrame({"precision": right / estimate.sum(), "recall": right / truth.sum()})


def _by_source(
    level: str, estimate: pd.DataFrame, truth: pd.DataFrame, ranges: Ranged | None
) -> pd.DataFrame:
    shares = {"people": (truth > 0).sum(), "true": truth.mean(), "estimated": estimate.mean()}
    table = pd.DataFrame(shares).join(precision_and_recall(estimate, truth))
    if ranges:
        table = table.join(pd.DataFrame({name: ranges.coverage(truth[[name]]) for name in truth}).T)
    return table[table["true"] + table["estimated"] > 0].rename_axis(level).reset_index()


def _largest(excess: pd.DataFrame) -> list[str]:
    """Each row's column with the greatest excess, unless that is under half a percent."""
    return list(excess.idxmax(axis=1).where(excess.max(axis=1) >= 0.005, ""))
