"""A panel's report.html: how it was made, and how well it works."""

from collections.abc import Iterator, Sequence

import pandas as pd

from pipeline.panel.panel import PanelSummary
from pipeline.panel.polygons import Feature
from pipeline.panel.record import BuildRecord
from pipeline.reports import blocks, maps, recovery
from pipeline.reports.colours import Palette, palette
from pipeline.reports.markup import Content, counted, tag
from pipeline.reports.structure import ibd_plots, pca_plots

_CLOSEST_PAIRS = 15


def panel_page(
    summary: PanelSummary, record: BuildRecord, outlines: Sequence[Feature], *more: blocks.Section
) -> str:
    """`more` are further sections, which follow the leave-one-out evaluation."""
    colours = palette(record.regions["region"], record.regions["continent"])
    before, after = (_own_shares(record, stage) for stage in ("before", "after"))
    totals = {
        "References": f"{summary.references:,}",
        "Candidates": f"{len(record.samples):,}",
        "Regions": f"{summary.regions:,}",
        "SNPs": f"{summary.snps:,}",
    }
    return blocks.page(
        "Reference panel",
        f"{summary.name} {summary.version}",
        blocks.lede(_finding(before["share"], after["share"])),
        blocks.facts(totals),
        blocks.small_print("Checksum ", tag("code", summary.checksum)),
        blocks.section("Advice", blocks.bullets(record.advice["advice"])),
        blocks.section("Regions", _regions(record, outlines, colours)),
        blocks.section("What was removed", _removals(record)),
        blocks.section("Leave-one-out", _leave_one_out(record, before, after, colours)),
        *more,
        blocks.section("Relatives", ibd_plots(record, colours)),
        blocks.section("Principal components", pca_plots(record, colours)),
    )


def _own_shares(record: BuildRecord, stage: str) -> pd.DataFrame:
    rows = record.leave_one_out
    return rows[(rows["stage"] == stage) & (rows["region"] == rows["estimated_region"])]


def _finding(before: pd.Series, after: pd.Series) -> str:
    if after.empty:
        return "This panel was built without refinement, so its accuracy has not been measured."
    finding = (
        f"Left out in turn, its references get {after.mean():.1%} of their own region on average"
    )
    if len(before) == len(after):
        return f"{finding}. Nobody was removed for failing that test."
    return f"{finding}, or {before.mean():.1%} before those who failed that test were removed."


def _regions(
    record: BuildRecord, outlines: Sequence[Feature], colours: Palette
) -> Iterator[Content]:
    yield maps.region_map(maps.project_regions(outlines), colours.regions, tier=2)
    regions = record.regions.set_index("region").loc[list(colours.regions)]
    rows = {
        "Region": pd.Series(
            [blocks.swatch(colours.regions[name], name) for name in regions.index],
            regions.index,
            object,
        ),
        "Continent": regions["continent"],
        "Candidates": regions["candidates"],
        "References": regions["references"],
    }
    yield blocks.table(pd.DataFrame(rows), source="regions.tsv", remarks=regions["description"])
    if len(record.fst):
        closest = record.fst.nsmallest(_CLOSEST_PAIRS, "fst")
        closest = closest.set_axis(["Region", "Other region", "Fst"], axis=1)
        yield blocks.fold("The closest regions", blocks.table(closest, {"Fst": ".4f"}))


def _removals(record: BuildRecord) -> Iterator[Content]:
    steps = record.steps
    rows = {
        "Step": steps["step"],
        "Samples removed": steps["samples_removed"],
        "Samples left": steps["samples_left"],
        "SNPs removed": steps["snps_removed"],
        "SNPs left": steps["snps_left"],
    }
    removals = dict.fromkeys(("Samples removed", "SNPs removed"), _removed)
    yield blocks.table(pd.DataFrame(rows), removals, remarks=steps["rule"])
    removed = record.samples[record.samples["status"] == "removed"]
    if len(removed):
        rows = removed[["sample_id", "region", "reasons"]]
        rows = rows.set_axis(["Sample", "Region", "Reasons"], axis=1)
        title = f"{counted(len(removed), 'candidate')} removed"
        yield blocks.fold(
            title, blocks.table(rows, source="samples.tsv", remarks=removed["explanation"])
        )


def _removed(count: int) -> str:
    return tag("b", f"{count:,}") if count else "0"


def _leave_one_out(
    record: BuildRecord, before: pd.DataFrame, after: pd.DataFrame, colours: Palette
) -> Iterator[Content]:
    if after.empty:
        return
    origins = record.samples.set_index("sample_id")["region"]
    removed = len(before) - len(after)
    yield blocks.paragraph(
        "Each reference is estimated against the panel without them. ",
        f"Removing the {removed:,} who failed flatters the result, so it is shown both ways."
        if removed
        else "Nobody failed, so the result is the same before and after removal.",
    )
    first, last = (record.leave_one_out_shares(stage) for stage in ("before", "after"))
    kept = last, origins[last.index]
    yield recovery.before_and_after((first, origins[first.index]), kept, colours)
    yield recovery.where_it_goes(*kept, colours)
    if removed:
        yield recovery.failure_bars(first.drop(last.index), origins, colours)
