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
from pipeline.reports.regions import ALERT, INK, Palette, display_names, distinct, palette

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
        ibd_plots=list(_ibd_plots(record, colours)),
        pca_plots=_pca_plots(record, colours),
    )


def _ibd_plots(record: BuildRecord, colours: Palette) -> Iterator[tuple[bool, Chart]]:
    """The white paper's Figure 3.2 for each population, after whether it has any relatives."""
    within = record.ibd_pairs[record.ibd_pairs["region"] != ""]
    limits = record.ibd_thresholds.set_index(["region", "population"]).to_dict("index")
    for (region, population), pairs in within.groupby(["region", "population"]):
        limit = limits[region, population]
        related, others = pairs[pairs["related"]], pairs[~pairs["related"]]
        names = list(related["sample_id"] + " and " + related["other_id"])
        series = [
            Series("", others["ibd1"], others["ibd2"], colours.regions[region]),
            Series("", related["ibd1"], related["ibd2"], ALERT, names=names),
        ]
        x, y = (Axis(f"P({n.upper()})", (-0.04, 1.04), False, [limit[n]]) for n in ("ibd1", "ibd2"))
        title = population if population == region else f"{population}, {region}"
        caption = f"{counted(len(related), 'related pair')} of {limit['pairs']:,}"
        yield bool(names), scatter_plot(title, caption, series, x, y)


def _pca_plots(record: BuildRecord, colours: Palette) -> dict[str, dict[str, list[Chart]]]:
    """The white paper's Figure 3.3, by level and group."""
    variance = record.pca_axes.set_index(["level", "group", "component"])["variance_share"]
    plots: dict[str, dict[str, list[Chart]]] = {}
    for (level, group), rows in record.pca.groupby(["level", "group"]):
        shares = {n: variance.get((level, group, n)) for n in range(1, 5)}
        parts = rows[{"global": "region", "continent": "region"}.get(level, "population")]
        if level == "global":
            parts = parts.map(record.continent)
        names = sorted(set(parts))
        # Shades of one hue cannot be told apart as small dots, so each part has its own hue.
        hues = dict(zip(names, distinct(len(names)), strict=True))
        hues = colours.continents if level == "global" else hues
        title = "All regions" if level == "global" else group
        plots.setdefault(level, {})[group] = [
            _pca_plot(title, level, rows.assign(part=parts), first, shares, hues)
            for first in ((1, 3) if level == "global" or rows["outlier"].any() else (1,))
            if rows[f"pc{first}"].notna().any()
        ]
    return plots


def _pca_plot(
    title: str,
    level: str,
    rows: pd.DataFrame,
    first: int,
    variance: dict[int, float | None],
    hues: dict[str, str],
) -> Chart:
    """Plot component `first` and the next, with a series for each `part` of the rows."""
    rows = rows.assign(x=rows[f"pc{first}"], y=rows[f"pc{first + 1}"].fillna(0))
    parts, outliers = rows.groupby("part"), rows[rows["outlier"]]
    series = [
        Series(name * (len(parts) > 1), part["x"], part["y"], hues[name], MARKERS[n % len(MARKERS)])
        for n, (name, part) in enumerate(parts)
    ]
    names = list(outliers["sample_id"] + ", " + outliers["population"])
    series.append(Series("Outlier", outliers["x"], outliers["y"], INK, "x", names))
    x, y = (
        Axis(f"PC{n}" + (f" ({variance[n]:.1%} of variance)" if variance[n] else ""))
        for n in (first, first + 1)
    )
    caption = f"Components {first} and {first + 1} of {counted(len(rows), 'candidate')}"
    caption += f" in this {level}" * (level != "global") + f"; {counted(len(names), 'outlier')}."
    return scatter_plot(title, caption, series, x, y)
