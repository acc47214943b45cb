"""One person's ancestry, drawn in text."""

import math
import textwrap
from typing import Any

from cli.text.batch import nearby
from pipeline.ancestry.groups import is_sure
from pipeline.codes import Action, PanelFit, Role, Status
from pipeline.reports.cautions import caution, nothing_is_sure
from pipeline.reports.chromosomes import certainty_in_words, side_rows
from pipeline.reports.pages import Row, likely_range, whole_percentages
from pipeline.reports.regions import LEAST_SHOWN, palette
from pipeline.results import RANGED
from pipeline.workspace.lookup import SampleResult

_WIDTH = 30
# With the widest figures and range, a line then has 88 columns.
_LONGEST_LABEL, _LINE = 39, 88


def describe_person(result: SampleResult) -> list[str]:
    sample, panel = result.sample, result.panel
    reasons = f" ({sample['reasons'].replace(';', ', ')})" if sample["reasons"] else ""
    withdrawn = result.pending and result.pending["action"] == Action.RECOLLECT
    lines = [
        f"{sample['sample_id']}: {Status.RECOLLECT if withdrawn else sample['status']}{reasons}",
        f"Plate {sample['plate']}, batch {result.batch}, panel {panel['name']} {panel['version']}",
        *filter(None, [result.findings, sample["note"][:1].upper() + sample["note"][1:]]),
    ]
    if pending := result.pending:
        subject = "this sample" if pending["sample_id"] else "its plate"
        lines.append(
            f"A decision is pending: {pending['user']} chose to {pending['action']} {subject} "
            f"({pending['reason']}). Resume batch {result.batch} to apply it."
        )
    lines += ancestry_lines(sample, result.continents, result.regions, result.groups)
    is_mixture = sample["panel_fit"] != PanelFit.OUTSIDE
    if len(result.parents) and is_mixture and not nothing_is_sure(result.continents["low"]):
        lines += _side_lines(result)
    if result.study:
        lines.append(f"Study {result.study['study']}: {result.study['verdict']}")
    return [*lines, *([f"Page: {nearby(result.page)}"] if result.page else [])]


def ancestry_lines(sample: Any, continents: Any, regions: Any, groups: Any) -> list[str]:
    """`share_lines`, worded as the closest regions if the `sample` is not a mixture of them."""
    outside, lead = sample["panel_fit"] == PanelFit.OUTSIDE, ""
    if sample["role"] == Role.ANCIENT:
        lead = "This sample is older than the panel's people."
    elif outside:
        lead = "The panel lacks this person's population."
    if outside:
        continents, regions = (t.assign(low=math.nan, high=math.nan) for t in (continents, regions))
    lines = share_lines(continents, regions, None if outside else groups)
    if lines and lead:
        lines = ["", f"{lead} These are the closest regions, not a mixture.", *lines]
    if lines and (doubt := caution(sample, continents["estimate"], continents["low"])):
        lines += ["", *textwrap.wrap(doubt, _LINE)]
    return lines


def share_lines(continents: Any, regions: Any, groups: Any = None) -> list[str]:
    """A bar for each continent, sure group and region, indented so that each level adds up.

    A table's `name` is shown if it has one.
    """
    if continents.empty:
        return []
    rows = []
    for continent in _largest_first(continents, 100):
        code = continent.get("continent", "")
        rows.append((str(continent.get("name", code)), continent))
        own = regions[regions["continent"] == code]
        if own.empty or list(own["region"]) == [code]:
            continue
        rest = _largest_first(own, continent["percent"])
        for group in [] if groups is None else groups.to_dict("records"):
            if group["continent"] == code != group["group"]:
                codes = group["regions"].split(";")
                members = [each for each in rest if each.get("region") in codes]
                rest = [each for each in rest if each not in members]
                group["percent"] = sum(each["percent"] for each in members)
                rows.append((f"  {group.get('name', group['group'])}", group))
                rows += [(f"    {each.get('name', each['region'])}", each) for each in members]
        rows += [(f"  {each.get('name', each.get('region'))}", each) for each in rest]
    width, bars = min(max(len(label) for label, _ in rows), _LONGEST_LABEL), []
    for label, share in rows:
        indent = label.removesuffix(label.lstrip())
        first, *more = textwrap.wrap(label, width, subsequent_indent=f"{indent} ") or [""]
        bars += [f"{first:<{width}}  {_share(share)}", *more]
    key = ": █▓ estimate, ▓░ likely range" if continents["low"].notna().any() else ""
    return ["", *bars, "", f"Genetic similarity to each reference region{key}"]


def _side_lines(result: SampleResult) -> list[str]:
    """Each parent's side by continent, and by the regions that are sure, as on the page."""
    regions = result.regions
    sides = [
        dict(zip(rows["region"], rows["estimate"], strict=True))
        for _, rows in result.parents.groupby("side")
    ]
    sure = [row.region for row in regions.itertuples() if is_sure(row.estimate, row.low)]
    table = side_rows(sides, palette(regions["region"], regions["continent"]), sure)
    rows = []
    for continent, (percents, own) in table.items():
        rows.append((continent or "Traces", percents))
        rows += [(f"  of which {region}", each) for region, each in own.items()]
    width = max(len(label) for label, _ in rows)
    return [
        "",
        f"{'':<{width}}  Side 1  Side 2",
        *(f"{label:<{width}}  {first:5}%  {second:5}%" for label, (first, second) in rows),
        "",
        "Each side is from one parent; nothing says which is the mother's.",
        certainty_in_words(result.sample["side_certainty"]),
    ]


def _largest_first(shares: Any, total: int) -> list[Row]:
    """The shares to show, then the traces, each with a `percent`. These add up to `total`."""
    shown = shares["estimate"] >= LEAST_SHOWN
    rows = shares[shown].sort_values("estimate", ascending=False, kind="stable").to_dict("records")
    traces = {"name": "Traces", "estimate": shares["estimate"][~shown].sum()}
    percents = whole_percentages([each["estimate"] for each in (*rows, traces)], total)
    rows += [traces] if percents[-1] else []
    return [row | {"percent": percent} for row, percent in zip(rows, percents, strict=False)]


def _share(share: Row) -> str:
    estimate, low, high = (share.get(name, math.nan) for name in RANGED)
    known = not math.isnan(low)
    sure, likely, possible = (
        round(_WIDTH * value) for value in ((low, estimate, high) if known else [estimate] * 3)
    )
    bar = "█" * sure + "▓" * (likely - sure) + "░" * (possible - likely)
    ends = likely_range(share["percent"], low, high)
    return f"{share['percent'] or '<1':>3}% {bar:·<{_WIDTH}} {ends}".rstrip()
