"""One person's results over time, and what moved from each to the next."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import pandas as pd

from pipeline.codes import Status
from pipeline.errors import UsageError
from pipeline.results import read_continents
from pipeline.workspace.current import outcome_table, read_shares, with_labels
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import open_ledger

# A smaller move would round to 0%.
_LEAST_MOVE = 0.005
_CAUSES = {"digest": "assay", "panel_checksum": "panel", "method": "method", "estimate": "settings"}
_RESULTS = [
    *("changed", "batch", "plate", "status", "reasons", "panel", "panel_version", "method"),
    *("label", "differs_in"),
]
_MOVES = ["result", "from_region", "to_region", "share", "close", "within_range"]


@dataclass(frozen=True)
class SampleHistory:
    """A person's assays in every batch. A withdrawn estimate has no figures.

    Attributes:
        results: Oldest first, each numbered as its `result`. `differs_in` says which of `assay`,
            `panel`, `method` and `settings` differ from the estimate before.
        regions: Each `result`'s `estimate`, `low` and `high` by `region`.
        moves: The `share` that went `from_region` `to_region` since the estimate before `result`.
            The two are `close` if they are of one continent. It is `within_range` if both regions'
            new estimates lie in their earlier likely ranges.
    """

    results: pd.DataFrame
    regions: pd.DataFrame
    moves: pd.DataFrame


def sample_history(workspace: Path | str, sample_id: str) -> SampleHistory:
    """Return every result that a sample ID has had, and how the estimates differ.

    Raises:
        UsageError: The workspace has no result for that ID.
    """
    opened = Workspace.open(workspace)
    with open_ledger(opened) as ledger:
        results = outcome_table(ledger, ledger.outcomes.with_id(sample_id))
    if results.empty:
        raise UsageError(f"the workspace has no result for a sample {sample_id!r}; check the ID")
    results = with_labels(opened, results.set_axis(results.index + 1)).assign(differs_in="")
    regions, moves = read_shares(opened, results, "region"), []
    estimated = results[results["status"] == Status.ESTIMATED]
    batch_of = estimated.groupby("panel_checksum")["batch"].last()
    continents = cache(lambda checksum: read_continents(opened.results(batch_of[checksum])))
    for old, new in pairwise(estimated.index):
        pair = results.loc[[old, new]]
        causes = [cause for column, cause in _CAUSES.items() if pair[column].nunique() > 1]
        causes = [cause for cause in causes if cause != "settings" or "method" not in causes]
        results.loc[new, "differs_in"] = ";".join(causes)
        before, after = (regions.loc[[row]].set_index("region") for row in (old, new))
        first, second = map(continents, pair["panel_checksum"])
        moves += [(new, *move) for move in moves_between(before, after, first | second)]
    return SampleHistory(
        results[_RESULTS].reset_index(names="result"),
        regions.reset_index(names="result"),
        pd.DataFrame(moves, columns=_MOVES),
    )


def moves_between(
    before: pd.DataFrame, after: pd.DataFrame, continent: dict[str, str]
) -> Iterator[tuple[str, str, float, bool, bool]]:
    """Pair the regions that lost with those that gained, largest first, within continents first.

    Args:
        before, after: `estimate`, `low` and `high`, indexed by region. Their regions may differ.

    Yields:
        The columns of `SampleHistory.moves` after `result`.
    """
    before, after = (table.reindex(list(continent), fill_value=0) for table in (before, after))
    change = after["estimate"] - before["estimate"]
    foreseen = after["estimate"].between(before["low"], before["high"])
    homes = pd.Series(continent)
    for group in (*homes.groupby(homes).groups.values(), homes.index):
        while True:
            loser, gainer = change[group].idxmin(), change[group].idxmax()
            if (share := min(-change[loser], change[gainer])) < _LEAST_MOVE:
                break
            change[[loser, gainer]] += [share, -share]
            close, within = homes[loser] == homes[gainer], foreseen[[loser, gainer]].all()
            yield loser, gainer, round(share, 6), bool(close), bool(within)
