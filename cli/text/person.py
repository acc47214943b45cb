"""One person's ancestry, drawn in text."""

import math
from typing import Any

from cli.text.batch import nearby
from pipeline.workspace.lookup import SampleResult

_WIDTH = 30
_LEAST_SHOWN = 0.005


def describe_person(result: SampleResult) -> list[str]:
    sample, panel = result.sample, result.panel
    reasons = f" ({sample['reasons'].replace(';', ', ')})" if sample["reasons"] else ""
    lines = [
        f"{sample['sample_id']}: {sample['status']}{reasons}",
        f"Plate {sample['plate']}, batch {result.batch}, panel {panel['name']} {panel['version']}",
        *filter(None, [sample["note"]]),
    ]
    if pending := result.pending:
        subject = "this sample" if pending["sample_id"] else "its plate"
        lines.append(
            f"A decision is pending: {pending['user']} chose to {pending['action']} {subject} "
            f"({pending['reason']}). Resume batch {result.batch} to apply it."
        )
    rows = []
    for continent in _largest_first(result.continents):
        rows.append((continent["continent"], continent))
        regions = result.regions[result.regions["continent"] == continent["continent"]]
        if list(regions["region"]) != [continent["continent"]]:
            rows += [(f"  {region['region']}", region) for region in _largest_first(regions)]
    if rows:
        width = max(len(label) for label, _ in rows)
        lines += ["", *(f"{label:<{width}}  {_share(share)}" for label, share in rows), ""]
        lines.append("Genetic similarity to each reference region: █▓ estimate, ▓░ likely range")
    if result.study:
        lines.append(f"Study {result.study['study']}: {result.study['verdict']}")
    return [*lines, *([f"Page: {nearby(result.page)}"] if result.page else [])]


def _largest_first(shares: Any) -> list[dict[str, Any]]:
    shown = shares[shares["estimate"] >= _LEAST_SHOWN]
    return list(shown.sort_values("estimate", ascending=False).to_dict("records"))


def _share(share: dict[str, Any]) -> str:
    estimate, low, high = share["estimate"], share["low"], share["high"]
    known = not math.isnan(low)
    sure, likely, possible = (
        round(_WIDTH * value) for value in ((low, estimate, high) if known else [estimate] * 3)
    )
    bar = "█" * sure + "▓" * (likely - sure) + "░" * (possible - likely)
    return f"{estimate:4.0%} {bar:·<{_WIDTH}}" + (f" {low:.0%} to {high:.0%}" if known else "")
