"""A panel's relatives and principal components: the white paper's Figures 3.2 and 3.3."""

from collections.abc import Iterator

import pandas as pd
from markupsafe import Markup

from pipeline.panel.record import BuildRecord
from pipeline.reports import blocks
from pipeline.reports.axes import Axis
from pipeline.reports.colours import ALERT, INK, Palette, distinct
from pipeline.reports.markup import Content, counted
from pipeline.reports.plots import Limit, Points, scatter

_MOST_OPEN = 6
_PAIRS = {
    "sample_id": "Sample",
    "other_id": "Other",
    "population": "Population",
    "kinship": "Kinship",
    "ibd1": "IBD1",
    "ibd2": "IBD2",
}
_LEVELS = {
    "global": "Global",
    "continent": "Continents",
    "region": "Regions",
    "population": "Populations",
}


def ibd_plots(record: BuildRecord, colours: Palette) -> Iterator[Content]:
    """A plot per population. Those with relatives are shown, and the rest folded away."""
    if record.ibd_pairs.empty:
        return
    within = record.ibd_pairs[record.ibd_pairs["region"] != ""]
    groups = dict(list(within.groupby(["region", "population"])))
    limits = record.ibd_thresholds.set_index(["region", "population"]).to_dict("index")
    plots: dict[bool, list[Markup]] = {True: [], False: []}
    for (region, population), pairs in groups.items():
        title = population if population == region else f"{population}, {region}"
        plot = _ibd_plot(title, pairs, colours.regions[region], limits[region, population])
        plots[bool(pairs["related"].any())].append(plot)
    yield blocks.paragraph(
        "How much of the genome each pair shares by descent, on one chromosome (IBD1) or on both "
        "(IBD2). The dashed limits follow each population's background. Large populations show "
        "their closest pairs and an even sample of the rest. Related pairs are ringed."
    )
    yield blocks.columns(plots[True], narrow=True)
    if quiet := plots[False]:
        title = f"{counted(len(quiet), 'population')} with no relatives"
        yield blocks.fold(
            title, blocks.columns(quiet, narrow=True), opened=len(quiet) <= _MOST_OPEN
        )
    if len(related := record.ibd_pairs[record.ibd_pairs["related"]]):
        rows = related.replace({"population": {"": "Two different ones"}})[list(_PAIRS)]
        table = blocks.table(rows.rename(columns=_PAIRS), source="ibd_pairs.tsv")
        yield blocks.fold(counted(len(related), "related pair"), table)


def _ibd_plot(title: str, pairs: pd.DataFrame, colour: str, limit: dict[str, float]) -> Markup:
    related, others = pairs[pairs["related"]], pairs[~pairs["related"]]
    names = list(map(" and ".join, zip(related["sample_id"], related["other_id"], strict=True)))
    series = [
        Points("", others["ibd1"], others["ibd2"], colour),
        Points("", related["ibd1"], related["ibd2"], ALERT, "ring", names),
    ]
    rules = [Limit("x", limit["ibd1"]), Limit("y", limit["ibd2"])]
    caption = f"{counted(len(related), 'related pair')} of {limit['pairs']:,}"
    x, y = (Axis(name, -0.04, 1.04, "g") for name in ("P(IBD1)", "P(IBD2)"))
    return blocks.figure(
        title, scatter(series, x, y, f"{title}: {caption}", rules), caption=caption
    )


def pca_plots(record: BuildRecord, colours: Palette) -> Iterator[Content]:
    if record.pca.empty:
        return
    yield blocks.paragraph(
        "Each level is analysed on its own, so that finer structure shows. A cross is an outlier "
        "from its population; a group with any is also drawn on its third and fourth components."
    )
    variance = record.pca_axes.set_index(["level", "group", "component"])[
        "variance_share"
    ].to_dict()
    for level, heading in _LEVELS.items():
        groups = dict(list(record.pca[record.pca["level"] == level].groupby("group")))
        plots = [
            _pca_plot(rows, (first, first + 1), variance, colours)
            for rows in groups.values()
            for first in ((1, 3) if level == "global" or rows["outlier"].any() else (1,))
        ]
        if level in ("global", "continent") and plots:
            yield blocks.heading(heading), blocks.columns(plots)
        elif plots:
            outliers = sum(rows["outlier"].sum() for rows in groups.values())
            title = f"{counted(len(groups), level)}, with {counted(outliers, 'outlier')}"
            yield blocks.fold(
                title, blocks.columns(plots, narrow=True), opened=len(plots) <= _MOST_OPEN
            )


def _pca_plot(
    rows: pd.DataFrame,
    components: tuple[int, int],
    variance: dict[tuple[str, str, int], float],
    colours: Palette,
) -> Content:
    level, group = rows["level"].iloc[0], rows["group"].iloc[0]
    across, up = (f"pc{number}" for number in components)
    if rows[across].isna().all():
        return None
    rows = rows.assign(x=rows[across], y=rows[up].fillna(0))
    parts, shades = _parts(rows, level, colours)
    members = dict(list(rows.groupby(parts)))
    several = len(members) > 1
    outliers = rows[rows["outlier"]]
    titles = [f"{row.sample_id}, {row.population}" for row in outliers.itertuples()]
    series = [Points(n if several else "", m["x"], m["y"], shades[n]) for n, m in members.items()]
    series.append(Points("Outlier", outliers["x"], outliers["y"], INK, "cross", titles))
    names = [(name, m["x"].median(), m["y"].median()) for name, m in members.items() if several]

    def axis(number: int, values: pd.Series) -> Axis:
        share = variance.get((level, group, number))
        return Axis.around(f"PC{number}" + (f" ({share:.1%} of variance)" if share else ""), values)

    x, y = axis(components[0], rows["x"]), axis(components[1], rows["y"])
    title = "All regions" if level == "global" else group
    caption = f"{counted(len(rows), 'candidate')}, {counted(len(outliers), 'outlier')}"
    plot = scatter(series, x, y, f"{title}: {caption}", names=names)
    return blocks.figure(title, plot, caption=caption)


def _parts(rows: pd.DataFrame, level: str, colours: Palette) -> tuple[pd.Series, dict[str, str]]:
    """Who belongs to which part of a group, one level down, and the parts' colours."""
    if level == "global":
        continent = {name: own for own, members in colours.members.items() for name in members}
        return rows["region"].map(continent), colours.continents
    if level == "continent":
        return rows["region"], colours.regions
    names = sorted(set(rows["population"]))
    shades = distinct(len(names)) if len(names) > 1 else [colours.regions[rows["region"].iloc[0]]]
    return rows["population"], dict(zip(names, shades, strict=True))
