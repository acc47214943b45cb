"""A panel's report.html: how the panel was made, and how well it works."""

from collections.abc import Iterator, Sequence

import pandas as pd
from markupsafe import Markup

from pipeline.panel.panel import PanelSummary
from pipeline.panel.polygons import Feature
from pipeline.panel.record import BuildRecord
from pipeline.reports import maps
from pipeline.reports.charts import MARKERS, Axis, Chart, Series, scatter_plot
from pipeline.reports.evaluation import Recovery, main_regions
from pipeline.reports.pages import counted, render
from pipeline.reports.regions import ALERT, HUES, INK, Palette, display_names, distinct, palette

# On the panel's map every region is drawn as large as this share is on a person's.
_DOT_SHARE = 0.06


def panel_page(
    summary: PanelSummary, record: BuildRecord, outlines: Sequence[Feature], *sections: Markup
) -> str:
    """Return the HTML of a panel's report. `sections` follow the leave-one-out evaluation."""
    colours = palette(record.regions["region"], record.regions["continent"])
    origins = record.samples.set_index("sample_id")["region"]
    stages = (record.leave_one_out_shares(stage) for stage in ("before", "after"))
    before, after = (Recovery(shares, origins[shares.index], colours) for shares in stages)
    failed = before.shares.drop(after.shares.index)
    own = record.leave_one_out.query("region == estimated_region")
    shapes = maps.project_regions(outlines)
    return render(
        "panel.html",
        summary=summary,
        record=record,
        colours=colours,
        names=display_names(record.regions),
        map=maps.region_map(shapes, dict.fromkeys(colours.regions, _DOT_SHARE)),
        own_share=own.groupby("stage")["share"].mean().to_dict(),
        before=before,
        after=after,
        failed={who: row[main_regions(row, origins[who])] for who, row in failed.iterrows()},
        sections=sections,
        splits=_splits(record),
        related=record.ibd_pairs[record.ibd_pairs["related"]],
        ibd_plots=list(_ibd_plots(record, colours)),
        pca_plots=_pca_plots(record, colours),
    )


def _ibd_plots(record: BuildRecord, colours: Palette) -> Iterator[tuple[bool, Chart]]:
    """The white paper's Figure 3.2 for each population, after whether it has any relatives."""
    keys, ibd = ["region", "population"], record.ibd_pairs
    thresholds = record.ibd_thresholds.set_index(keys)
    for (region, population), pairs in ibd[ibd["region"] != ""].groupby(keys):
        related, others = pairs[pairs["related"]], pairs[~pairs["related"]]
        limits = thresholds.loc[region, population]
        names = list(related["sample_id"] + " and " + related["other_id"])
        series = [
            Series("", others["ibd1_excess"], others["ibd2_excess"], colours.regions[region]),
            Series("", related["ibd1_excess"], related["ibd2_excess"], ALERT, names=names),
        ]
        x, y = (
            Axis(f"IBD{n} excess", (-0.04, 1.04), thresholds=[limits[f"ibd{n}_excess"]])
            for n in (1, 2)
        )
        title = population if population == region else f"{population}, {region}"
        caption = f"{counted(len(related), 'related pair')} of {limits['pairs']:,.0f}"
        yield bool(names), scatter_plot(title, caption, series, x, y)


def _splits(record: BuildRecord) -> dict[str, tuple[Chart, pd.DataFrame]]:
    """For each region advised to split: a plot of its clusters, and who is in which."""
    splits = {}
    for region, rows in record.pca[record.pca["cluster"] > 0].groupby("region"):
        scores = rows[["pc1", "pc2", "pc3", "pc4"]]
        gaps = (scores.groupby(rows["cluster"]).mean().diff().iloc[-1] / scores.std()).abs()
        first = 1 if gaps.idxmax() in ("pc1", "pc2") else 3
        rows = rows.assign(part="Cluster " + rows["cluster"].astype(str))
        hues = {"Cluster 1": HUES[0], "Cluster 2": HUES[3]}
        plot = _pca_plot(f"The clusters of {region}", rows, first, record, hues)
        members = rows.sort_values(["cluster", "sample_id"])
        splits[region] = plot, members[["sample_id", "cluster", "population"]]
    return splits


def _pca_plots(record: BuildRecord, colours: Palette) -> dict[str, dict[str, list[Chart]]]:
    """The white paper's Figure 3.3, by level and group."""
    plots: dict[str, dict[str, list[Chart]]] = {}
    for (level, group), rows in record.pca.groupby(["level", "group"]):
        parts = rows[{"global": "region", "continent": "region"}.get(level, "population")]
        if level == "global":
            parts = parts.map(record.continent)
        names = sorted(set(parts))
        # Shades of one hue cannot be told apart as small dots, so each part has its own hue.
        hues = dict(zip(names, distinct(len(names)), strict=True))
        hues = colours.continents if level == "global" else hues
        title = "All regions" if level == "global" else group
        plots.setdefault(level, {})[group] = [
            _pca_plot(title, rows.assign(part=parts), first, record, hues)
            for first in ((1, 3) if level == "global" or rows["outlier"].any() else (1,))
            if rows[f"pc{first}"].notna().any()
        ]
    return plots


def _pca_plot(
    title: str, rows: pd.DataFrame, first: int, record: BuildRecord, hues: dict[str, str]
) -> Chart:
    """Plot component `first` and the next, with a series for each `part` of the rows."""
    level, group = rows[["level", "group"]].iloc[0]
    axes = record.pca_axes
    axes = axes[(axes["level"] == level) & (axes["group"] == group)]
    variance = dict(zip(axes["component"], axes["variance_share"], strict=True))
    rows = rows.assign(x=rows[f"pc{first}"], y=rows[f"pc{first + 1}"].fillna(0))
    parts, outliers = rows.groupby("part"), rows[rows["outlier"]]
    series = [
        Series(name * (len(parts) > 1), part["x"], part["y"], hues[name], MARKERS[n % len(MARKERS)])
        for n, (name, part) in enumerate(parts)
    ]
    names = list(outliers["sample_id"] + ", " + outliers["population"])
    series.append(Series("Outlier", outliers["x"], outliers["y"], INK, "x", names))
    x, y = (
        Axis(f"PC{n}" + (f" ({variance[n]:.1%} of variance)" if n in variance else ""))
        for n in (first, first + 1)
    )
    caption = f"{counted(len(rows), 'candidate')}, {counted(len(names), 'outlier')}"
    return scatter_plot(title, caption, series, x, y)
