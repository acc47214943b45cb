"""The array's performance, and the batch effect."""

import numpy as np
import pandas as pd

from pipeline.evaluation.array import ArrayPerformance
from pipeline.evaluation.batch_effect import BatchEffect
from pipeline.reports import blocks
from pipeline.reports.axes import Axis, short_count, short_percent
from pipeline.reports.bars import Bar, bars
from pipeline.reports.evaluation.tables import shown
from pipeline.reports.markup import Content, counted

_BANDS = {
    "100%": 1,
    "99.9% to 100%": 0.999,
    "99% to 99.9%": 0.99,
    "95% to 99%": 0.95,
    "80% to 95%": 0.8,
    "Under 80%": 0,
}


def replicates_page(result: ArrayPerformance, assays: int, plates: int) -> str:
    first, pairs = result.summary.iloc[0], result.pairs
    agreement = (
        f"In {counted(len(pairs), 'pair')} of replicates, the calls agree "
        f"{first['concordance']:.3%} of the time."
        if first["snps_compared"]
        else "No sample has been assayed twice, so concordance is not known."
    )
    poor = result.poor_snps.sort_values(["call_rate", "concordance"])
    return blocks.page(
        "Array performance",
        f"{counted(assays, 'assay')} on {counted(plates, 'plate')}",
        blocks.lede(
            f"The {first['snps']:,} SNPs ({first['contigs']}) are called "
            f"{first['call_rate']:.2%} of the time. {agreement}"
        ),
        shown(result.summary, style=".3%"),
        blocks.small_print("Each figure is a mean over SNPs. On Y, only males count."),
        blocks.section(
            "SNPs",
            blocks.columns(
                _bands("Call rate", result.snps["call_rate"]),
                _bands("Concordance", result.snps["concordance"]),
            ),
        ),
        blocks.section("Replicates", _pairs(result) if len(pairs) else None),
        blocks.section(
            "Poor SNPs",
            shown(poor, "poor_snps.tsv", position="d") or blocks.paragraph("No SNP keeps failing."),
        ),
    )


def _bands(title: str, rates: pd.Series) -> Content:
    if (rates := rates.dropna()).empty:
        return None
    sizes = np.diff([0, *((rates >= least).sum() for least in _BANDS.values())])
    rows = [Bar(band, size) for band, size in zip(_BANDS, sizes, strict=True)]
    chart = bars(rows, Axis("SNPs", 0, len(rates), short_count), ",")
    return blocks.figure(title, chart, caption="Each SNP is in the highest band that it reaches.")


def _pairs(result: ArrayPerformance) -> Content:
    pairs = shown(result.pairs.sort_values("concordance"), "pairs.tsv", concordance=".3%")
    return [
        blocks.paragraph(
            "The difference is the share of ancestry that moves between a pair's two estimates, "
            "where both were made on one panel and by one method."
        ),
        shown(result.estimates, style=".2%"),
        blocks.fold("Least concordant first", pairs),
    ]


def batch_effect_page(title: str, result: BatchEffect) -> str:
    finding, *rest = batch_effect_summary(result)
    people = result.people.sort_values("shift", ascending=False)
    return blocks.page(
        "Batch effect",
        title,
        blocks.lede(finding),
        rest,
        blocks.section(
            "Figures",
            shown(result.summary, style=".2%"),
            blocks.fold("Largest shift first", shown(people, "people.tsv", ".2%")),
        ),
    )


def batch_effect_summary(result: BatchEffect) -> list[Content]:
    """The finding, as text, and its charts."""
    largest = result.people.groupby("method")["shift"].max()
    axis = Axis("Shift", 0, max(1.05 * result.summary["mean_shift"].max(), 0.01), short_percent)
    figures = []
    for method, rows in result.summary.groupby("method", sort=False):
        shifts = [Bar(f"{row.run_size}, {row.mates}", row.mean_shift) for row in rows.itertuples()]
        caption = "The mean shift, by the size of the run and the kind of run-mates."
        figures.append(
            blocks.figure(method.capitalize(), bars(shifts, axis, ".2%"), caption=caption)
        )
    people = counted(result.people["sample_id"].nunique(), "person", "people")
    return [
        f"For {people}, run-mates move up to {largest['supervised']:.1%} of a person's ancestry "
        f"under the supervised method, and {largest['calibrated']:.1%} under the calibrated one.",
        blocks.columns(figures),
        blocks.small_print(
            "The shift is the share that moves from the estimate that the person gets alone.",
            " Similar run-mates are those nearest in ancestry."
            if "similar" in set(result.summary["mates"])
            else None,
        ),
    ]
