"""The operator's report on a batch. It needs only the results, so it can be written again."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from pipeline.authenticity.verdicts import ASSUMPTIONS
from pipeline.codes import PanelFit, Reason, Role, Status
from pipeline.qc.sex import FEMALE, MALE
from pipeline.reports.charts import (
    Axis,
    Chart,
    Series,
    ancestry_bar_plot,
    house_style,
    save_figure,
    scatter_plot,
)
from pipeline.reports.components import component_plots, components_figure
from pipeline.reports.families import LINES, families
from pipeline.reports.pages import counted, macro, percent_down, render
from pipeline.reports.plates import count_statuses, failed_check, plate_views
from pipeline.reports.queue import review_queue
from pipeline.reports.regions import ACCENT, ALERT, HUES, NEUTRAL, palette
from pipeline.results import BatchResults

_MOST_NAMED = 5

type Anchors = Mapping[tuple[str, str], str]
"""The ID of each sample's row in the report's index, by sample ID and plate."""

_OUTSIDE = "Outside the panel"
_PAGE_WIDTH = 7  # Inches.


def write_batch_page(results: BatchResults, workspace: Path | None, folder: Path) -> None:
    """Write report.html and its figures into `folder`. It suggests commands given a `workspace`."""
    if _has_figures(results):
        write_figures(results, folder / "figures")
    (folder / "report.html").write_text(batch_page(results, workspace), encoding="utf-8")


def _has_figures(results: BatchResults) -> bool:
    wanted = results.provenance["settings"].get("reports", {}).get("figures")
    return bool(wanted and results.ancestry.sizes["sample"] > 1)


@house_style()
def write_figures(results: BatchResults, folder: Path) -> None:
    """Write the bar plot and the components as SVG and PDF, as wide as a journal's page."""
    figures = {
        "ancestry": bar_plot(results, _PAGE_WIDTH).figure,
        "components": components_figure(results, _PAGE_WIDTH),
    }
    for name, figure in figures.items():
        if figure:
            save_figure(figure, folder / f"{name}.svg", folder / f"{name}.pdf")


@house_style()
def batch_page(results: BatchResults, workspace: Path | None) -> str:
    """Return the HTML of the operator's report."""
    samples, limits = results.samples, results.provenance["settings"]["qc"]
    keys = zip(samples["sample_id"], samples["plate"], strict=True)
    anchors = {key: f"s{row}" for row, key in enumerate(keys)}
    closest = results.relatives.sort_values("kinship", ascending=False, kind="stable")
    tested = samples[
        (samples["status"] != Status.BLANK) & (samples["decision"] != Reason.SUPERSEDED)
    ]
    estimated = results.ancestry.sizes["sample"]
    plates = plate_views(samples, results.plates, limits)
    everyone = [sample for plate in plates for sample in plate.samples]
    return render(
        "batch.html",
        results=results,
        provenance=results.provenance,
        workspace=str(workspace or ""),
        anchors=anchors,
        totals={look.label: count for look, count in count_statuses(everyone).items()},
        index=sorted(everyone, key=lambda sample: sample["sample_id"].casefold()),
        queue=review_queue(results),
        outside=_outside_panel(samples),
        no_second_opinion=estimated and samples["absent_share"].isna().all(),
        plates=plates,
        call_rates=call_rate_plot(tested, limits) if len(tested) else None,
        sexes=sex_check_plot(tested, limits),
        relatives=_pairs(closest.drop(columns="alternatives"), anchors),
        families=families(results.relatives),
        family_lines=LINES,
        replicates=_pairs(results.replicates, anchors),
        runs=_runs(samples),
        bar_plot=bar_plot(results) if estimated else None,
        components=component_plots(results),
        has_figures=_has_figures(results),
        regions=_region_summary(results.ancestry) if estimated else None,
        assumptions=ASSUMPTIONS,
    )


def call_rate_plot(samples: pd.DataFrame, limits: Mapping[str, float]) -> Chart:
    """Plot heterozygosity against call rate. A cleared sample is still marked as it failed."""
    limit = limits["call_rate"]
    # Sparse by nature, these would squeeze everyone else into a corner.
    exempt = samples["pseudo_haploid"].astype(bool) | (samples["role"] == Role.ANCIENT)
    exempt &= not exempt.all()
    floor = limit - max(1 - limit, 0.01) / 2
    rows = samples[~exempt].assign(x=samples["call_rate"].clip(floor), y=samples["heterozygosity"])
    low, mixed = (failed_check(rows, each) for each in (Reason.CALL_RATE, Reason.HETEROZYGOSITY))
    series = [
        _series("Within limits", rows[~low & ~mixed], ACCENT),
        _series("Low call rate", rows[low], ALERT, "x", named=True),
        _series("Too heterozygous", rows[mixed], ALERT, named=True),
    ]
    caption = (
        f"{low.sum():,} under the dashed limit of {100 * limit:g}%; "
        f"{mixed.sum():,} too heterozygous for their ancestry."
    )
    if cleared := rows["cleared"].str.contains("call_rate|heterozygosity").sum():
        caption += f" That includes {cleared:,} since cleared."
    if (rows["call_rate"] < floor).any():
        caption += f" Call rates under {100 * floor:g}% are drawn there."
    if exempt.any():
        caption += f" Leaves out {counted(exempt.sum(), 'ancient or pseudo-haploid sample')}."
    margin = (1 - floor) / 25
    x = Axis("Call rate", (floor - margin, 1 + margin), percent=True, thresholds=[limit])
    return scatter_plot("Call rate and heterozygosity", caption, series, x, Axis("Heterozygosity"))


def sex_check_plot(samples: pd.DataFrame, limits: Mapping[str, float]) -> Chart | None:
    """Plot Y call rate against X heterozygosity, or return None if nobody has calls on X."""
    ratio = samples["x_heterozygosity"] / samples["heterozygosity"].replace(0, np.nan)
    if ratio.isna().all():
        return None
    if samples["y_call_rate"].notna().any():
        up, y = samples["y_call_rate"].fillna(0), Axis("Y call rate", (-0.06, 1.06), percent=True)
    else:
        up, y = samples["call_rate"], Axis("Call rate", percent=True)
    rows = samples.assign(x=ratio, y=up)
    reported, conflicts = rows["reported_sex"], rows[failed_check(rows, Reason.SEX_MISMATCH)]
    series = [
        _series("Not reported", rows[~reported.isin([FEMALE, MALE])], NEUTRAL, "^"),
        _series("Reported female", rows[reported == FEMALE], HUES[0]),
        _series("Reported male", rows[reported == MALE], ACCENT, "s"),
        _series("Conflict", conflicts, ALERT, named=True),
    ]
    thresholds = [limits[f"{sex}_x_ratio"] for sex in (MALE, FEMALE)]
    x = Axis(
        "X heterozygosity over autosomal", (-0.07, max(ratio.max(), 1) + 0.07), False, thresholds
    )
    caption = (
        f"{counted(len(conflicts), 'conflict')} between reported and inferred sex. "
        "Left of the dashed lines is one X chromosome, and right of them two."
    )
    return scatter_plot("Sex check", caption, series, x, y)


def bar_plot(results: BatchResults, width: float = 4) -> Chart:
    """Plot everyone's proportions, by main continent, then main region there, then its share.

    People outside the panel have the last strip, since their bars are not mixtures.

    Args:
        results: With at least one estimated sample.
        width: In inches.
    """
    ancestry, samples = results.ancestry, results.samples
    colours = palette(ancestry["region"].to_numpy(), ancestry["region_continent"].to_numpy())
    shares = ancestry["estimate"].to_pandas()[list(colours.regions)]
    home = ancestry["continent"].to_numpy()[ancestry["continent_estimate"].to_numpy().argmax(1)]
    people = pd.DataFrame({key: ancestry[key].to_numpy() for key in ("sample_id", "plate")})
    outside = people.merge(samples, "left")["panel_fit"] == PanelFit.OUTSIDE
    continents = ancestry["region_continent"].to_pandas()[shares.columns].to_numpy()
    at_home = shares.to_numpy() * (continents == home[:, None])
    order = np.lexsort((-at_home.max(axis=1), at_home.argmax(axis=1)))
    strips = pd.Categorical(np.where(outside, _OUTSIDE, home), [*np.unique(home), _OUTSIDE])
    groups = {
        f"{name}: {counted(len(members), 'sample')}": members
        for name, members in shares.iloc[order].groupby(strips[order], observed=True)
    }
    caption = "Each upright bar is one sample, from 0% to 100%. A strip holds one main continent."
    if outside.any():
        caption += " Outside the panel, a bar shows only the closest regions, not a mixture."
    return ancestry_bar_plot("Everyone's estimate", caption, groups, colours.regions, width)


def _series(
    label: str, rows: pd.DataFrame, colour: str, marker: str = "o", named: bool = False
) -> Series:
    points = zip(rows["sample_id"], rows["plate"], rows["call_rate"], strict=True) if named else ()
    names = [f"{who} on {plate}, call rate {percent_down(rate)}" for who, plate, rate in points]
    return Series(label, rows["x"], rows["y"], colour, marker, names)


def _region_summary(ancestry: xr.Dataset) -> pd.DataFrame:
    shares = ancestry["estimate"].to_numpy()
    summary = {
        "region": ancestry["region"],
        "continent": ancestry["region_continent"],
        "mean_share": shares.mean(axis=0),
        "main_region_of": np.bincount(shares.argmax(axis=1), minlength=shares.shape[1]),
    }
    return pd.DataFrame(summary).sort_values(["continent", "region"])


def _outside_panel(samples: pd.DataFrame) -> pd.DataFrame:
    """The living people whom the panel lacks, by their own continent or else the closest one."""
    lacked = samples["panel_fit"].isin([PanelFit.OUTSIDE, PanelFit.PARTLY_OUTSIDE])
    living = samples[lacked & (samples["role"] != Role.ANCIENT)]
    absent = living["absent_continent"]
    people = living.assign(
        panel_needs=absent.mask(absent == "", "A population near " + living["closest_continent"]),
        panel_distance=living["panel_distance"].where(living["panel_fit"] == PanelFit.OUTSIDE),
        partly=living["panel_fit"] == PanelFit.PARTLY_OUTSIDE,
    ).groupby("panel_needs")
    summary = {
        "samples": people.size(),
        "only_in_part": people["partly"].sum(),
        "median_distance": people["panel_distance"].median(),
        "for_example": people["sample_id"].agg(lambda ids: ", ".join(ids[:_MOST_NAMED])),
    }
    return (
        pd.DataFrame(summary).sort_values("samples", ascending=False, kind="stable").reset_index()
    )


def _runs(samples: pd.DataFrame) -> pd.DataFrame:
    runs = samples[samples["status"] == Status.ESTIMATED].groupby("run")
    left_out = runs["excluded_references"].first().map(lambda names: names.replace(";", ", "))
    rows = {"samples": runs.size(), "plates": runs["plate"].nunique()}
    return pd.DataFrame(rows | {"references_left_out": left_out}).reset_index(names="run")


def _pairs(pairs: pd.DataFrame, anchors: Anchors) -> pd.DataFrame:
    """relatives.tsv or replicates.tsv, with each sample of this batch linked to the index."""

    def links(ids: pd.Series, plates: pd.Series) -> pd.Series:
        keys = zip(ids, plates, strict=True)
        cells = [macro("parts.html", "link", key[0], anchors.get(key)) for key in keys]
        return pd.Series(cells, pairs.index, object)

    source, plate = pairs["other_source"], pairs["other_plate"].astype(str)
    linked = pairs.assign(
        sample_id=links(pairs["sample_id"], pairs["plate"]),
        other_id=links(pairs["other_id"], plate.where(source == "batch")),
        other_plate=plate.mask(source == "earlier", plate + " (earlier)").replace("", "the panel"),
    )
    headings = {"other_plate": "found_in", "snps": "snps_compared"}
    return linked.drop(columns="other_source").rename(columns=headings)
