"""Agreement between relatives."""

from collections.abc import Iterator

from pipeline.evaluation.relatives import OTHER_PAIRS, RelativesAgreement
from pipeline.reports import blocks
from pipeline.reports.axes import Axis
from pipeline.reports.bars import BOX_KEY, Box, box_plots
from pipeline.reports.evaluation.tables import shown, words
from pipeline.reports.markup import Content, counted


def relatives_page(title: str, result: RelativesAgreement, least_share: float) -> str:
    finding, *rest = relatives_summary(result, least_share)
    pairs = result.pairs.sort_values("overlap")
    pairs["relationship"] = pairs["relationship"].map(words)
    return blocks.page(
        "Relatives",
        title,
        blocks.lede(finding),
        rest,
        blocks.section(
            "Overlap",
            _overlap(result),
            blocks.small_print(BOX_KEY),
            blocks.fold("Least alike first", shown(pairs, "pairs.tsv")),
        ),
        blocks.section("Children and their parents", _trios(result, least_share)),
    )


def relatives_summary(result: RelativesAgreement, least_share: float) -> list[Content]:
    """The finding, as text, and its table."""
    finding = (
        f"In {counted(len(result.pairs), 'pair')} of relatives, the estimates overlap by "
        f"{result.pairs['overlap'].mean():.1%} on average."
    )
    if len(result.trios):
        finding += (
            f" In {counted(len(result.trios), 'trio')}, a child has on average "
            f"{result.trios['new'].mean():.2f} regions that neither parent has."
        )
    summary = result.summary.assign(relationship=result.summary["relationship"].map(words))
    return [
        finding,
        shown(summary),
        blocks.small_print(
            "Overlap is the ancestry that two estimates have in common. Regions in common are "
            f"those that both have, of all that either has, from {100 * least_share:g}% on. "
            "Relatives inherit different parts of a genome, so they need not agree exactly.",
            " Other pairs are of the same people, paired with those who are not their relatives."
            if OTHER_PAIRS in set(result.summary["relationship"])
            else None,
        ),
    ]


def _overlap(result: RelativesAgreement) -> Content:
    groups = dict(list(result.pairs.groupby("relationship")))
    kinds = [kind for kind in result.summary["relationship"] if kind in groups]
    return (
        blocks.figure(
            title, box_plots([Box(words(k), groups[k][column]) for k in kinds], Axis("Overlap"))
        )
        for title, column in (("By region", "overlap"), ("By continent", "continent_overlap"))
    )


def _trios(result: RelativesAgreement, least_share: float) -> Iterator[Content]:
    if result.trios.empty:
        return
    yield blocks.paragraph(
        f"A region is new in a child who has {100 * least_share:g}% or more of it, where each "
        "parent has less. A child's ancestry should be near the mean of the parents'."
    )
    yield shown(result.inheritance, new_per_child=".2f")
    trios = result.trios.sort_values("new_share", ascending=False)
    yield blocks.fold("Most new ancestry first", shown(trios, "trios.tsv"))
