"""The accuracy of estimates against true shares, or against those expected from pedigrees."""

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
        """Return the interval coverage of the people and columns in `truth`."""
        low, high = (ends.loc[truth.index, truth.columns] for ends in (self.low, self.high))
        return coverage(low.to_numpy(), high.to_numpy(), truth.to_numpy())


@dataclass(frozen=True)
class Accuracy:
    """The tables of `evaluate known` and `evaluate pedigrees`; see docs/evaluation.md.

    Attributes:
        summary: A row per `level` (region, continent) and `group` (all, single-origin, mixed).
        regions, continents: Precision and recall of each that is true or estimated in anyone.
        people: Each person's mis-assigned share.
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
        continent: Each region's continent.
        skipped: Passed on to the result.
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
        "most_overestimated": _largest_excess(estimate - truth),
        "most_underestimated": _largest_excess(truth - estimate),
    }
    return Accuracy(pd.DataFrame(summary), regions, continents, pd.DataFrame(people), skipped)


def precision_and_recall(estimate: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Return each column's `precision` and `recall`, or NaN where the denominator is zero.

    A person's estimate counts as correct up to their true share.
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


def _largest_excess(excess: pd.DataFrame) -> list[str]:
    """Return each row's column with the greatest excess, unless that would round to 0%."""
    return list(excess.idxmax(axis=1).where(excess.max(axis=1) >= 0.005, ""))
