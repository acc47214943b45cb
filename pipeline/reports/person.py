"""The personal page. It is made from one person's figures and the panel's, and nothing else.

Its bars are table cells and its map is a template. Importing matplotlib and drawing two figures
a person would take a plate's pages from under 0.5 s to over 5 s.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.ancestry.frequencies import AlleleCounts
from pipeline.ancestry.groups import LEAST_MAIN, is_sure, sure_groups
from pipeline.arrays import Floats
from pipeline.codes import PanelFit
from pipeline.panel.advice import hudson_fst
from pipeline.panel.panel import Panel
from pipeline.panel.polygons import Feature
from pipeline.qc.absent_continents import in_a_sentence
from pipeline.qc.outside_panel import NEARLY_ALL
from pipeline.reports import maps
from pipeline.reports.cautions import caution, nothing_is_sure
from pipeline.reports.chromosomes import (
    LIKELY,
    SURE,
    Painting,
    certainty_in_words,
    chromosomes,
    side_rows,
)
from pipeline.reports.pages import Row, render, whole_percentages
from pipeline.reports.regions import LEAST_SHOWN, NEUTRAL, Palette, display_names, palette

# A region with no row is singled out if its range still reaches this.
_LEAST_POSSIBLE = 0.1
_MOST_NEIGHBOURS = 4
# Enough SNPs to give Fst to about 0.0005.
_FST_SNPS = 10_000
# A share moves between two regions with a standard deviation near 1 / sqrt(4 x SNPs x Fst), which
# is 0.04 at this product. Under the least Fst, the references' own noise matters at any density.
_CLOSE_FST_TIMES_SNPS = 150
_CLOSE_FST = 0.004
# Rates of damage and of wrong calls under these are usual for an array, and are not mentioned.
_LEAST_DAMAGE, _LEAST_ERRORS = 0.005, 0.003
# With fewer SNPs than this, the page warns that the estimate is less certain.
_FEW_SNPS = 10_000
# By method, how many times in 100 a region's range held its true share where that was not zero, in
# the hardest of the real test sets. Each method's page under docs/ has the measurement.
_COVERAGE = {"painted": 89, "calibrated": 85, "supervised": 56}


@dataclass(frozen=True)
class Atlas:
    """What every personal page shows of a panel. `fst` is (regions, regions)."""

    panel: Panel
    continent: dict[str, str]
    names: dict[str, str]
    description: dict[str, str]
    colours: Palette
    shapes: dict[str, maps.Shape]
    fst: Floats
    lacks: str

    @classmethod
    def of(cls, panel: Panel, outlines: Sequence[Feature], lacks: str = "") -> "Atlas":
        regions = panel.regions.set_index("region")
        some = slice(None, None, max(len(panel.variants) // _FST_SNPS, 1))
        return cls(
            panel,
            regions["continent"].to_dict(),
            display_names(panel.regions),
            regions["description"].to_dict(),
            palette(regions.index, regions["continent"]),
            maps.project_regions(outlines),
            hudson_fst(AlleleCounts(panel.counts.alternate[some], panel.counts.called[some])),
            lacks,
        )


@dataclass(frozen=True)
class Person:
    """One person's results.

    Attributes:
        regions: Rows of estimate, low and high, with a column per region in the panel's order.
        continents: The same by continent.
        study: For an ancient sample, its study's row of authenticity.tsv.
        painting: Their segments and sides, if the method gives them.
        sample: Their row of samples.tsv, for what it measures. The page must not show its plate.
    """

    sample_id: str
    snps_used: int
    regions: Floats
    continents: Floats
    study: Row | None = None
    painting: Painting | None = None
    sample: Row = field(default_factory=dict)


@dataclass(frozen=True)
class Share:
    """A row of the page's table. One with no `code` pools the shares too small for a row.

    Attributes:
        percent: The estimate as shown, rounded so that the rows add up.
        regions: The rows of a continent's or a group's regions.
    """

    code: str
    name: str
    colour: str
    estimate: float
    low: float = np.nan
    high: float = np.nan
    percent: int = 0
    regions: list["Share"] = field(default_factory=list)

    @property
    def is_main(self) -> bool:
        return bool(self.code) and self.estimate >= LEAST_MAIN

    @property
    def may_be_absent(self) -> bool:
        return self.low < LEAST_SHOWN

    @property
    def is_sure(self) -> bool:
        return bool(is_sure(self.estimate, self.low))


def person_page(person: Person, atlas: Atlas) -> str:
    """Return the HTML of a person's page."""
    outside = person.sample.get("panel_fit") == PanelFit.OUTSIDE
    if outside:
        # Ranges, tracts and sides describe a mixture of the regions, which this person is not.
        unranged = np.array([[1], [np.nan], [np.nan]])
        figures = {level: getattr(person, level) * unranged for level in ("regions", "continents")}
        person = replace(person, painting=None, **figures)
    if nothing_is_sure(person.continents[1]):
        person = replace(person, painting=None)
    regions = _shares(list(atlas.continent), person.regions, atlas.colours.regions, atlas)
    codes = list(dict.fromkeys(atlas.continent.values()))
    totals = _shares(codes, person.continents, atlas.colours.continents, atlas)
    continents = []
    for total in _rows(totals, 100):
        members = [each for each in regions if atlas.continent[each.code] == total.code]
        continents.append(replace(total, regions=_rows(members, total.percent)))
    shown = {each.code: each for total in continents for each in total.regions if each.code}
    groups = _groups(person, {each.code: each for each in regions} | shown, atlas)
    grouped = {each.code for group in groups.values() for each in group.regions}
    unlisted = [each for each in regions if each.code not in shown.keys() | grouped]
    painting, sure = person.painting, [code for code, each in shown.items() if each.is_sure]
    doubtful = {each.code for each in regions if each.may_be_absent}
    return render(
        "person.html",
        person=person,
        atlas=atlas,
        continents=continents,
        regions=shown,
        outside=outside,
        absent_continent=in_a_sentence(person.sample.get("absent_continent", "")),
        nearly_all=NEARLY_ALL,
        caution=caution(person.sample, *person.continents[:2]),
        groups=groups,
        coverage=_COVERAGE.get(person.sample.get("method", "")),
        ranged=not np.isnan(person.regions).any(),
        map=maps.region_map(atlas.shapes, {code: each.estimate for code, each in shown.items()}),
        chromosomes=painting and chromosomes(painting.segments, atlas.colours, doubtful),
        sides=painting and side_rows(painting.sides, atlas.colours, sure),
        certainty=painting and certainty_in_words(painting.side_certainty),
        sure_from=SURE,
        likely_from=LIKELY,
        damage=_detected(person.sample, "damage", _LEAST_DAMAGE),
        # To the fit, alleles from a population that it lacks look like wrong calls.
        errors=None if outside else _detected(person.sample, "error_rate", _LEAST_ERRORS),
        sparse=person.snps_used < _FEW_SNPS,
        close=_close_regions(shown, person.snps_used, atlas),
        possible=[each for each in unlisted if each.high >= _LEAST_POSSIBLE],
        absent=[each for each in unlisted if not each.high >= _LEAST_POSSIBLE],
    )


def _groups(person: Person, regions: Mapping[str, Share], atlas: Atlas) -> dict[str, Share]:
    """The sure group of regions in each continent that has one narrower than itself.

    Every member has a row, however small its estimate, since it could hold the group's share.
    """
    codes, continents = list(atlas.continent), list(dict.fromkeys(atlas.continent.values()))
    numbers = np.array([continents.index(each) for each in atlas.continent.values()])
    groups = {}
    for group in sure_groups(person.regions, person.continents, numbers):
        if not group.is_continent:
            continent, members = continents[group.continent], [codes[n] for n in group.regions]
            names = [atlas.names[code] for code in members]
            rows = [share for code, share in regions.items() if code in members]
            groups[continent] = Share(
                group.name(codes, continents),
                " or ".join([", ".join(names[:-1]), names[-1]]) if names[1:] else names[0],
                atlas.colours.continents[continent],
                group.estimate,
                group.low,
                group.high,
                sum(row.percent for row in rows),
                rows,
            )
    return groups


def _detected(sample: Row, rate: str, least: float) -> float | None:
    """A rate if it is over `least` and three standard errors, else 0. None if not fitted."""
    value, error = (sample.get(name, np.nan) for name in (rate, f"{rate}_se"))
    return None if np.isnan(error) else float(value * (value > max(least, 3 * error)))


def _shares(
    codes: Sequence[str], figures: Floats, colours: Mapping[str, str], atlas: Atlas
) -> list[Share]:
    """Largest first, and rounded as in ancestry.tsv."""
    rows = zip(codes, *figures.astype(float).round(6).tolist(), strict=True)
    shares = [Share(code, atlas.names[code], colours[code], *rest) for code, *rest in rows]
    return sorted(shares, key=lambda share: -share.estimate)


def _rows(shares: Sequence[Share], total: int) -> list[Share]:
    """The shares that have a row, and one for the rest if it takes any of the `total` percent."""
    rows = [each for each in shares if each.estimate >= LEAST_SHOWN]
    rows.append(Share("", "", NEUTRAL, sum(each.estimate for each in shares[len(rows) :])))
    percents = whole_percentages([each.estimate for each in rows], total)
    rows = [replace(each, percent=whole) for each, whole in zip(rows, percents, strict=True)]
    return [each for each in rows if each.code or each.percent]


def _close_regions(shown: Mapping[str, Share], snps: int, atlas: Atlas) -> dict[str, list[str]]:
    """The names of the regions that each main one could be mistaken for. A pair is given once."""
    codes, told, close = list(atlas.continent), set[str](), {}
    limit = max(_CLOSE_FST, _CLOSE_FST_TIMES_SNPS / max(snps, 1))
    for code, share in shown.items():
        fst = atlas.fst[codes.index(code)]
        near = [codes[n] for n in np.argsort(fst) if fst[n] < limit and codes[n] != code]
        if share.is_main and near and code not in told:
            close[code] = [atlas.names[other] for other in near[:_MOST_NEIGHBOURS]]
            told |= {code, *near[:_MOST_NEIGHBOURS]}
    return close
