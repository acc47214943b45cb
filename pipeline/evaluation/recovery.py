"""Leave-one-out recovery: the references' shares of their own region, and where the rest goes."""

from dataclasses import dataclass

import pandas as pd

from pipeline.evaluation.measures import regrouped

# `rest_goes_to` names this many regions at most, and none that would round to 0%.
_DESTINATIONS_NAMED = 3
_LEAST_NAMED = 0.005


@dataclass(frozen=True)
class LeaveOneOut:
    """The tables of `evaluate leave-one-out`. A `stage` is `before` or `after` failures went.

    Attributes:
        summary: A row per stage, which names the `method`.
        regions: A row per region, with both stages.
        destinations: The mean share of each `estimated_region` in each `region`'s members.
        people: A row per stage and person.
    """

    summary: pd.DataFrame
    regions: pd.DataFrame
    destinations: pd.DataFrame
    people: pd.DataFrame


def measure_recovery(
    stages: dict[str, tuple[pd.DataFrame, pd.Series]], continent: pd.Series, method: str
) -> LeaveOneOut:
    """Summarise leave-one-out estimates.

    Args:
        stages: For `before` and `after`, the shares (a column per region) and the labels, both
            indexed by sample ID.
        continent: Each region's continent.
        method: The one that made the estimates.
    """
    people = pd.concat(
        _people(shares, labels, continent).assign(stage=stage)
        for stage, (shares, labels) in stages.items()
    )
    people = people[["stage", *people.columns[:-1]]].reset_index(drop=True)
    measures = {
        "people": ("sample_id", "size"),
        "own_share": ("own_share", "mean"),
        "median": ("own_share", "median"),
        "own_continent": ("own_continent", "mean"),
    }
    summary = people.groupby("stage", sort=False).agg(**measures).reset_index()

    means = {stage: shares.groupby(labels).mean() for stage, (shares, labels) in stages.items()}
    destinations = pd.concat(means, names=["stage", "region"]).rename_axis(
        columns="estimated_region"
    )
    destinations = destinations.stack().rename("share").round(6).reset_index()

    by_region = people.groupby(["stage", "region"]).agg(**measures)
    before = by_region.loc["before", ["people", "own_share"]].add_suffix("_before")
    regions = continent.to_frame("continent").join([before, by_region.loc["after"]])
    regions["rest_goes_to"] = means["after"].apply(_rest, axis=1)
    return LeaveOneOut(
        summary.assign(method=method),
        regions.rename_axis("region").reset_index(),
        destinations[destinations["share"] > 0].reset_index(drop=True),
        people,
    )


def _people(shares: pd.DataFrame, labels: pd.Series, continent: pd.Series) -> pd.DataFrame:
    def own(shares: pd.DataFrame, labels: pd.Series) -> list[float]:
        return list(shares.to_numpy()[range(len(labels)), shares.columns.get_indexer(labels)])

    table = {
        "sample_id": shares.index,
        "region": labels.to_numpy(),
        "own_share": own(shares, labels),
        "own_continent": own(regrouped(shares, continent), labels.map(continent)),
        "largest_region": shares.idxmax(axis=1).to_numpy(),
    }
    return pd.DataFrame(table)


def _rest(means: pd.Series) -> str:
    others = means.drop(means.name).nlargest(_DESTINATIONS_NAMED)
    return ", ".join(f"{name} {share:.0%}" for name, share in others[others > _LEAST_NAMED].items())
