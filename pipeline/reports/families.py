"""Families in the operator's report, drawn as networks of the closest relationships."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.codes import Source
from pipeline.relatedness.relationships import Relationship

LINES = {
    Relationship.PARENT_CHILD: "parent and child",
    Relationship.FULL_SIBLINGS: "full siblings",
    Relationship.FIRST_DEGREE: "first degree",
    Relationship.SECOND_DEGREE: "second degree",
    Relationship.THIRD_DEGREE: "third degree",
}
"""The relationships that are drawn, closest first."""

MOST_FAMILIES, MOST_MEMBERS = 48, 24
_PLACES = {Source.BATCH: "", Source.EARLIER: "other batch", Source.PANEL: "panel"}


@dataclass(frozen=True)
class Family:
    """An arc diagram: a row for each member, and an arc between the rows of each related pair.

    Attributes:
        members: `sample_id`, `plate` and `place`, which is empty for the batch's own samples.
        arcs: `upper` and `lower` (rows of `members`), `relationship` and `shared_cm`.
        more: How many further members did not fit.
    """

    members: pd.DataFrame
    arcs: pd.DataFrame
    more: int


def families(relatives: pd.DataFrame) -> tuple[list[Family], int]:
    """The largest groups that relatives.tsv links by the third degree, and how many there are."""
    pairs = relatives[relatives["relationship"].isin(LINES)]
    if pairs.empty:
        return [], 0
    from scipy.sparse import coo_array  # Most batches have no family, and need not import these.
    from scipy.sparse.csgraph import connected_components, depth_first_order

    own = pairs[["sample_id", "plate"]].assign(place="")
    others = pairs[["other_id", "other_plate"]].assign(place=pairs["other_source"].map(_PLACES))
    ends = pd.concat([own, others.set_axis(own.columns, axis=1)], ignore_index=True)
    people = ends.drop_duplicates(ignore_index=True)
    first, second = ends.groupby(list(ends), sort=False).ngroup().to_numpy().reshape(2, -1)
    graph = coo_array((np.ones(len(pairs)), (first, second)), (len(people),) * 2).tocsr()
    count, family = connected_components(graph, directed=False)

    drawn = []
    for number in np.argsort(-np.bincount(family), kind="stable")[:MOST_FAMILIES]:
        # In this order most arcs join neighbouring rows.
        order = depth_first_order(graph, int(np.argmax(family == number)), directed=False)[0]
        rows = np.sort([pd.Index(order[:MOST_MEMBERS]).get_indexer(e) for e in (first, second)], 0)
        arcs = pairs[["relationship", "shared_cm"]].assign(upper=rows[0], lower=rows[1])
        members = people.iloc[order[:MOST_MEMBERS]]
        drawn.append(Family(members, arcs[rows[0] >= 0], len(order) - len(members)))
    return drawn, int(count)
