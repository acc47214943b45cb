"""A person's page. It is made from their own figures and the panel's, and nothing else."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from markupsafe import Markup

from pipeline.ancestry.frequencies import AlleleCounts
from pipeline.arrays import Floats
from pipeline.panel.advice import hudson_fst
from pipeline.panel.panel import Panel
from pipeline.panel.polygons import Feature
from pipeline.reports import blocks, maps
from pipeline.reports.axes import Axis
from pipeline.reports.bars import Bar, bars, ribbon
from pipeline.reports.colours import Palette, palette
from pipeline.reports.markup import Content, counted, join, listed, tag
from pipeline.reports.studies import verdict

_LEAST_SHOWN = 0.005
_LEAST_NAMED = 0.05
_LEAST_POSSIBLE = 0.1
_MOST_NAMED = 4
_FST_SNPS = 10_000
# A share moves between two regions with a standard deviation near 1 / sqrt(4 x SNPs x Fst), which
# is 0.04 at this product. Under the least Fst, the references' own noise matters at any density.
_CLOSE_FST_TIMES_SNPS = 150
_CLOSE_FST = 0.004


@dataclass(frozen=True)
class Atlas:
    """What every person's page shows of a panel. `fst` is (regions, regions)."""

    panel: Panel
    continent: dict[str, str]
    description: dict[str, str]
    colours: Palette
    shapes: dict[str, maps.Shape]
    fst: Floats

    @classmethod
    def of(cls, panel: Panel, outlines: Sequence[Feature]) -> "Atlas":
        regions = panel.regions.set_index("region")
        some = slice(None, None, max(len(panel.variants) // _FST_SNPS, 1))
        return cls(
            panel,
            regions["continent"].to_dict(),
            regions["description"].to_dict(),
            palette(regions.index, regions["continent"]),
            maps.project_regions(outlines),
            hudson_fst(AlleleCounts(panel.counts.alternate[some], panel.counts.called[some])),
        )


@dataclass(frozen=True)
class Person:
    """`regions` and `continents` have rows of estimate, low and high, in the panel's order.

    Attributes:
        study: For an ancient sample, its study's row of authenticity.tsv.
    """

    sample_id: str
    snps_used: int
    regions: Floats
    continents: Floats
    study: Mapping[str, Any] | None = None


def person_page(person: Person, atlas: Atlas) -> str:
    regions = _largest_first(list(atlas.continent), person.regions, atlas.colours.regions)
    # With hundreds of regions, even the largest share could be under the least.
    least = min(_LEAST_SHOWN, max(bar.value for bar in regions.values()))
    shown = {name: bar for name, bar in regions.items() if bar.value >= least}
    rest = {name: bar for name, bar in regions.items() if name not in shown}
    ranged = not np.isnan(person.regions).any()
    totals = _largest_first(
        list(dict.fromkeys(atlas.continent.values())), person.continents, atlas.colours.continents
    )
    grouped = {
        continent: members
        for continent in totals
        if (members := [name for name in shown if atlas.continent[name] == continent])
    }
    shares = {name: shown[name].value for members in grouped.values() for name in members}
    return blocks.page(
        "Ancestry estimate",
        person.sample_id,
        blocks.lede(_finding(shown)),
        _caution(person.study),
        maps.region_map(
            atlas.shapes, atlas.colours.regions, {n: bar.value for n, bar in shown.items()}
        ),
        blocks.section(
            "Regions",
            ribbon(shares, atlas.colours.regions, ".0%"),
            bars(
                list(_rows(grouped, totals, shown, atlas)),
                Axis("Share of this DNA most like each region"),
                heads=("Estimate", "Likely range" if ranged else ""),
            ),
            _traces(shown),
            _close_regions(shown, person.snps_used, atlas),
            _others(rest),
        ),
        blocks.section("Is this ancient DNA authentic?", person.study and verdict(person.study)),
        blocks.section(
            "Reading this page",
            blocks.template(
                "reading.html", panel=atlas.panel, snps_used=person.snps_used, ranged=ranged
            ),
        ),
    )


def _largest_first(
    names: Sequence[str], figures: Floats, colours: Mapping[str, str]
) -> dict[str, Bar]:
    # Rounded as in ancestry.tsv, so that the page's percentages are that file's.
    rows = zip(names, *figures.astype(float).round(6).tolist(), strict=True)
    ranked = sorted(rows, key=lambda row: -row[1])
    return {name: Bar(name, value, colours[name], low, high) for name, value, low, high in ranked}


def _finding(shown: Mapping[str, Bar]) -> Markup:
    named = [name for name, bar in shown.items() if bar.value >= _LEAST_NAMED][:_MOST_NAMED]
    named = named or list(shown)[:1]
    parts = [join(tag("b", name), f"\N{NO-BREAK SPACE}({shown[name].value:.0%})") for name in named]
    more = len(shown) - len(named)
    return join(
        f"This DNA is most similar to the reference {'regions' if len(named) > 1 else 'region'} ",
        listed(parts),
        f", and less so to {counted(more, 'other')}." if more else ".",
    )


def _caution(study: Mapping[str, Any] | None) -> Content:
    return study and blocks.note(
        "This is an ancient sample. The verdict on its study is ",
        tag("b", study["verdict"]),
        ". If the DNA is a contaminant, the estimate describes the contaminant.",
    )


def _rows(
    grouped: Mapping[str, list[str]],
    totals: Mapping[str, Bar],
    shown: Mapping[str, Bar],
    atlas: Atlas,
) -> Iterator[Bar]:
    for continent, members in grouped.items():
        alone = atlas.colours.members[continent] == [continent]
        if not alone:
            yield replace(totals[continent], total=True)
        for name in members:
            about = atlas.description[name]
            yield replace(shown[name], label=(name, about and tag("small", about)), total=alone)


def _traces(shown: Mapping[str, Bar]) -> Content:
    doubtful = [tag("b", name) for name, bar in shown.items() if bar.low < _LEAST_SHOWN]
    if not doubtful:
        return None
    if len(doubtful) == 1:
        return blocks.note("The range for ", doubtful, " reaches 0%, so it may be absent.")
    ending = " reach 0%, so any one of them may be absent."
    return blocks.note("The ranges for ", listed(doubtful), ending)


def _close_regions(shown: Mapping[str, Bar], snps: int, atlas: Atlas) -> Content:
    names, told, sentences = list(atlas.continent), set[str](), []
    limit = max(_CLOSE_FST, _CLOSE_FST_TIMES_SNPS / max(snps, 1))
    for name, bar in shown.items():
        fst = atlas.fst[names.index(name)]
        close = [names[n] for n in np.argsort(fst) if fst[n] < limit and names[n] != name]
        close = close[:_MOST_NAMED]
        if bar.value >= _LEAST_NAMED and close and name not in told:
            told |= {name, *close}
            others = listed([tag("b", other) for other in close])
            sentences.append(join(tag("b", name), " is hard to tell apart from ", others, ". "))
    advice = "Such regions are genetically close, so a share given to one may belong to another."
    return blocks.note(sentences, advice) if sentences else None


def _others(rest: Mapping[str, Bar]) -> Content:
    """The regions at 0%. Those whose range leaves room for a real share come first."""
    if not rest:
        return None
    possible = sorted(
        (name for name in rest if rest[name].high >= _LEAST_POSSIBLE), key=lambda n: -rest[n].high
    )
    names = [f"{name} (could be up to {rest[name].high:.0%})" for name in possible[:1]]
    names += [f"{name} (up to {rest[name].high:.0%})" for name in possible[1:]]
    names += [name for name in sorted(rest) if name not in possible]
    return blocks.small_print(tag("b", "Also compared, and estimated at 0%: "), listed(names), ".")
