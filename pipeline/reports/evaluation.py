"""The pages of `pipeline evaluate` and `pipeline panel compare`.

Throughout, `shares` has a row per person and a column per region, and `origins` is each row's own
region.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from markupsafe import Markup

from pipeline.evaluation.accuracy import Accuracy
from pipeline.evaluation.array import ArrayPerformance
from pipeline.evaluation.batch_effect import BatchEffect
from pipeline.evaluation.comparison import SIDES, PanelComparison
from pipeline.evaluation.recovery import LeaveOneOut
from pipeline.evaluation.relatives import RelativesAgreement
from pipeline.evaluation.truth import origins as single_origins
from pipeline.panel.panel import PanelSummary
from pipeline.reports.charts import MARKERS, Axis, Chart, Series, box_plot, scatter_plot
from pipeline.reports.pages import counted, macro, render, words
from pipeline.reports.regions import ACCENT, Palette, palette

# Beside a group's own region are shown the few others that take a share which would round to 1%.
_MOST_OTHERS, _LEAST_OTHER = 4, 0.005
# The bands in which SNPs' call rates and concordances are counted, each with its lower edge.
_BANDS = {
    "100%": 1,
    "99.9% to 100%": 0.999,
    "99% to 99.9%": 0.99,
    "95% to 99%": 0.95,
    "80% to 95%": 0.8,
    "Under 80%": 0,
}


@dataclass(frozen=True)
class Recovery:
    """Where people of one known region are placed: the white paper's Figures 3.4, 3.5 and 5.1-3."""

    shares: pd.DataFrame
    origins: pd.Series
    colours: Palette

    @property
    def groups(self) -> dict[str, pd.DataFrame]:
        """The shares of each region's members, in the palette's order."""
        groups = dict(list(self.shares.groupby(self.origins.to_numpy())))
        return {region: groups[region] for region in self.colours.regions if region in groups}

    @property
    def confusion(self) -> pd.DataFrame:
        """The mean share that each region's members (rows) get of every region (columns)."""
        means = {region: members.mean() for region, members in self.groups.items()}
        return pd.DataFrame(means).T.filter(list(self.colours.regions))

    def own_share_plot(self, title: str = "Own region") -> Chart:
        own = {region: members[region] for region, members in self.groups.items()}
        return self._boxes(title, len(self.shares), own, "Share of own region")

    def destination_plot(self, region: str, title: str = "", shown: Sequence[str] = ()) -> Chart:
        """Plot what a region's members get of it, and of the regions that take most of the rest."""
        members = self.shares[self.origins.to_numpy() == region]
        boxes = {name: members[name] for name in shown or main_regions(members.mean(), region)}
        return self._boxes(title or region, len(members), boxes, "Estimated share")

    def _boxes(self, title: str, people: int, boxes: dict[str, pd.Series], label: str) -> Chart:
        colours = [self.colours.regions[region] for region in boxes]
        return box_plot(title, counted(people, "person", "people"), boxes, colours, label)


def main_regions(means: pd.Series, own: str) -> list[str]:
    """Return a group's own region and the few others with the largest of its `means`."""
    others = means.drop(own).nlargest(_MOST_OTHERS)
    return [own, *others.index[others >= _LEAST_OTHER]]


def known_page(
    title: str, result: Accuracy, shares: pd.DataFrame, truth: pd.DataFrame, continent: pd.Series
) -> str:
    """Return the page on people of known ancestry. `continent` is by region."""
    return _accuracy_page("True", title, result, shares, truth, continent)


def pedigrees_page(
    title: str, result: Accuracy, shares: pd.DataFrame, expected: pd.DataFrame, continent: pd.Series
) -> str:
    """Return the page that compares estimates with what pedigrees lead one to expect."""
    return _accuracy_page("Pedigree", title, result, shares, expected, continent)


def _accuracy_page(
    source: str,
    title: str,
    result: Accuracy,
    shares: pd.DataFrame,
    truth: pd.DataFrame,
    continent: pd.Series,
) -> str:
    shares, colours = shares.loc[truth.index], palette(continent.index, continent)

    def plot(level: str) -> Chart:
        series = []
        for n, (name, regions) in enumerate(colours.members.items()):
            x, y = (
                table[regions].stack() if level == "region" else table[regions].sum(axis=1)
                for table in (truth, shares)
            )
            series.append(Series(name, x, y, colours.continents[name], MARKERS[n % len(MARKERS)]))
        axes = (Axis(f"{name} share", (-0.03, 1.03), True) for name in (source, "Estimated"))
        caption = f"A dot for each person and {level}. On the line, the two agree."
        return scatter_plot(f"By {level}", caption, series, next(axes), next(axes), diagonal=True)

    return render(
        "accuracy.html",
        pedigrees=source == "Pedigree",
        title=title,
        result=result,
        colours=colours,
        plots=[plot("region"), plot("continent")],
        recovery=_single_origin(shares, truth, colours),
    )


def _single_origin(shares: pd.DataFrame, truth: pd.DataFrame, colours: Palette) -> Recovery | None:
    origins = single_origins(truth)
    single = origins != ""
    return Recovery(shares[single], origins[single], colours) if single.any() else None


def leave_one_out_page(
    panel: PanelSummary,
    result: LeaveOneOut,
    stages: Mapping[str, tuple[pd.DataFrame, pd.Series]],
    continent: pd.Series,
) -> str:
    """Return the page. `stages` has the shares and origins `before` and `after` removal."""
    colours = palette(continent.index, continent)
    before, after = (Recovery(*stages[stage], colours) for stage in ("before", "after"))
    return render("leave_one_out.html", panel=panel, result=result, before=before, after=after)


def comparison_page(
    panels: Sequence[PanelSummary],
    result: PanelComparison,
    shares: Sequence[pd.DataFrame],
    truth: pd.DataFrame | None,
) -> str:
    """Return the page. `panels` and `shares` are the old and the new, by common region."""
    colours = palette(result.regions["region"], result.regions["continent"])
    sizes = pd.DataFrame(
        {"panel": side.capitalize(), "name": f"{panel.name} {panel.version}"}
        | {size: getattr(panel, size) for size in ("regions", "references", "snps")}
        for side, panel in zip(SIDES, panels, strict=True)
    )
    sides = {
        f"{side.capitalize()} panel": recovery
        for side, each in zip(SIDES, shares, strict=True)
        if truth is not None and (recovery := _single_origin(each, truth, colours))
    }
    # Both panels' plots of a region have the same rows.
    means = pd.concat([side.confusion for side in sides.values()] or [pd.DataFrame()])
    largest = means.groupby(level=0, sort=False).max()
    rows = {region: main_regions(row, region) for region, row in largest.iterrows()}
    return render("comparison.html", result=result, sizes=sizes, sides=sides, rows=rows)


def relatives_page(title: str, result: RelativesAgreement, least_share: float) -> str:
    """Return the page on agreement between relatives. A region counts from `least_share` on."""
    groups = dict(list(result.pairs.groupby("relationship")))
    kinds = [kind for kind in result.summary["relationship"] if kind in groups]
    plots = [
        box_plot(
            name, "", {words(k): groups[k][column] for k in kinds}, [ACCENT] * len(kinds), "Overlap"
        )
        for name, column in (("By region", "overlap"), ("By continent", "continent_overlap"))
        if kinds
    ]
    return render("relatives.html", title=title, result=result, least=least_share, plots=plots)


def replicates_page(result: ArrayPerformance, assays: int, plates: int) -> str:
    """Return the page on the array's call rates and concordance."""
    bands = {}
    for measure in "call_rate", "concordance":
        if len(rates := result.snps[measure].dropna()):
            sizes = np.diff([0, *((rates >= least).sum() for least in _BANDS.values())])
            bands[measure] = dict(zip(_BANDS, sizes.tolist(), strict=True))
    return render("replicates.html", result=result, assays=assays, plates=plates, bands=bands)


def batch_effect_page(title: str, result: BatchEffect) -> str:
    """Return the page on how much run-mates move a person's estimate."""
    return render("batch_effect.html", title=title, result=result)


def pedigrees_section(result: Accuracy) -> Markup:
    """Return the section of a panel's report on its candidates' pedigrees."""
    return macro("evaluations.html", "pedigrees_section", result)


def relatives_section(result: RelativesAgreement, least_share: float) -> Markup:
    """Return the section of a panel's report on agreement between related candidates."""
    return macro("evaluations.html", "relatives_section", result, least_share)


def batch_effect_section(result: BatchEffect, run_size: int) -> Markup:
    """Return the section of a panel's report on fitting `run_size` references together."""
    return macro("evaluations.html", "batch_effect_section", result, run_size)
