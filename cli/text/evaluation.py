"""An evaluation's tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cli.terminal import print_json, print_table, say

ROWS_PRINTED = 20


def present(
    tables: Mapping[str, Any],
    printed: list[str],
    as_json: bool,
    output: Path | None,
    decimals: int = 3,
) -> None:
    """Print all the tables as JSON, or else the `printed` ones and who was not counted."""
    if as_json:
        print_json(tables)
        return
    for number, table in enumerate(tables[name] for name in printed if len(tables[name])):
        say(*[""] * bool(number))
        print_table(table.to_dict("records"), decimals=decimals)
    if len(skipped := tables.get("skipped", ())):
        say("", f"Not counted: {len(skipped):,}")
        reasons = tables["skipped"].groupby("reason", sort=False)["sample_id"].agg(list)
        for reason, people in reasons.head(ROWS_PRINTED).items():
            more = f", as for {len(people) - 1:,} more" if people[1:] else ""
            say(f"  {people[0]} {reason}{more}")
    if output:
        say("", f"The tables and report.html are in {output}")
