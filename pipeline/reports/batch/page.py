"""report.html. It needs only the results, so it can be written again when they change."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.reports import blocks
from pipeline.reports.axes import Axis
from pipeline.reports.bars import Bar, bars
from pipeline.reports.batch import checks
from pipeline.reports.batch.ancestry import ancestry_bars
from pipeline.reports.batch.plates import plate_maps
from pipeline.reports.batch.queue import Queue
from pipeline.reports.batch.statuses import STATUSES
from pipeline.reports.markup import Content, counted
from pipeline.reports.studies import study_figures
from pipeline.results import BatchResults

_FATES = {
    "plate": "Plate",
    "matched": "Matched",
    "flipped": "Of those, flipped",
    "absent": "Absent",
    "strand_ambiguous": "Strand unknown",
    "allele_mismatch": "Other alleles",
    "repeated": "Repeated probes",
    "unplaced": "Unplaced probes",
}


def write_batch_page(results: BatchResults, workspace: Path, folder: Path) -> None:
    """Write report.html into `folder`. The commands that it suggests name `workspace`."""
    (folder / "report.html").write_text(batch_page(results, workspace), encoding="utf-8")


def batch_page(results: BatchResults, workspace: Path) -> str:
    provenance, queue = results.provenance, Queue(results, workspace)
    limits = provenance["settings"]["qc"]
    return blocks.page(
        "Batch report",
        provenance["batch"],
        blocks.lede(queue.summary()),
        blocks.facts(_totals(results)),
        blocks.section("Needs a decision", queue.decisions()),
        blocks.section("Plates", plate_maps(results.samples, results.plates, limits)),
        blocks.section("Sample checks", checks.sample_plots(results.samples, limits)),
        blocks.section("Relatives and runs", checks.relatives_and_runs(results)),
        blocks.section("Ancestry", ancestry_bars(results.ancestry)),
        blocks.section("Studies", study_figures(results.authenticity)),
        blocks.section("Alignment", _alignment(results.alignment, provenance["panel"])),
        blocks.section("How it ran", _running(provenance)),
    )


def _totals(results: BatchResults) -> dict[str, str]:
    counts = results.counts["samples"]
    totals = {status.label: counts.get(name) for name, status in STATUSES.items()}
    plates, studies = len(results.plates), len(results.authenticity)
    totals["Plate" if plates == 1 else "Plates"] = plates
    totals["Study" if studies == 1 else "Studies"] = studies
    return {label: f"{count:,}" for label, count in totals.items() if count}


def _alignment(alignment: pd.DataFrame, panel: dict[str, Any]) -> Iterator[Content]:
    if len(alignment):
        snps = counted(panel["snps"], "SNP")
        yield blocks.paragraph(f"What became of the panel's {snps} on each plate.")
        yield checks.folded_table("plate", alignment.rename(columns=_FATES), "alignment.tsv")


def _running(provenance: dict[str, Any]) -> Iterator[Content]:
    if seconds := provenance["stage_seconds"]:
        axis = Axis("Seconds, over every attempt", 0, max(seconds.values()) or 1, "g")
        yield bars([Bar(stage, time) for stage, time in seconds.items()], axis, "{:,.2f} s".format)
    panel, estimate = provenance["panel"], provenance["settings"]["estimate"]
    if panel:
        yield blocks.small_print(
            f"Panel {panel['name']}, version {panel['version']}, checksum {panel['checksum'][:12]}."
            f" Method {estimate['method']}, {counted(estimate['bootstrap'], 'resample')},"
            f" seed {estimate['seed']}."
        )
    published = f"{pd.Timestamp(provenance['published']):%Y-%m-%d %H:%M %Z}"
    yield blocks.small_print(f"Published {published}. provenance.json has every setting.")
