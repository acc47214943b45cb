"""One person's results over time, in text."""

from typing import Any

from pipeline.workspace.history import SampleHistory

# A control has a result on every plate.
_MOST_RESULTS = 10
_MOST_MOVES = 5
_CAUSES = {
    "assay": "new genotypes",
    "panel": "another panel",
    "method": "another method",
    "settings": "other settings",
}


def describe_history(history: SampleHistory) -> list[str]:
    """Nothing, for someone with one result."""
    results = history.results.to_dict("records")
    if len(results) < 2:
        return []
    cut = f" (the last {_MOST_RESULTS} of {len(results):,})" * (len(results) > _MOST_RESULTS)
    lines = ["", f"Results over time{cut}:"]
    estimates = set(history.regions["result"])
    for result in results[-_MOST_RESULTS:]:
        number = result["result"]
        method = f", method {result['method']}" if result["method"] else ""
        lines.append(
            f"{result['changed'][:16].replace('T', ' ')} UTC  batch {result['batch']}, plate "
            f"{result['plate']}, panel {result['panel']} {result['panel_version']}{method}"
        )
        if number not in estimates:
            reasons = f" ({result['reasons'].replace(';', ', ')})" if result["reasons"] else ""
            lines.append(f"  No estimate: {result['status']}{reasons}")
            continue
        shares = history.regions[history.regions["result"] == number].nlargest(5, "estimate")
        main = shares[shares["estimate"].round(2) > 0].itertuples()
        lines.append("  " + ", ".join(f"{row.region} {row.estimate:.0%}" for row in main))
        if number > min(estimates):
            lines += _change_lines(result, history.moves[history.moves["result"] == number])
    if history.moves["close"].any():
        lines.append("Regions of one continent are alike, so shares move easily between them.")
    return lines


def _change_lines(result: dict[Any, Any], moves: Any) -> list[str]:
    causes = " and ".join(_CAUSES[cause] for cause in result["differs_in"].split(";") if cause)
    opening = f"  With {causes or 'the same genotypes, panel and settings'}"
    if moves.empty:
        return [f"{opening}, no share moved by 1%."]
    return [f"{opening}:"] + [
        f"    {move.share:.0%} moved from {move.from_region} to {move.to_region}, "
        + ("a close region" if move.close else "of another continent")
        + f", {'within' if move.within_range else 'beyond'} the earlier likely ranges"
        for move in moves.nlargest(_MOST_MOVES, "share").itertuples()
    ]
