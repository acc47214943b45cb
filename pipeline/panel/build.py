"""The whole build: admit, merge, refine, and publish once."""

import json
import logging
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pipeline.errors import UsageError
from pipeline.execution.progress import Progress, unwatched
from pipeline.execution.stages import Stages, open_stages
from pipeline.files import atomic, seal
from pipeline.panel.admission import admit
from pipeline.panel.genotype_qc import remove_poor_snps, remove_poorly_called_samples
from pipeline.panel.inputs import Inputs, gather_inputs, provenance
from pipeline.panel.leave_one_out import remove_poorly_recovered
from pipeline.panel.merge import merge_sources, open_sources, remove_repeats
from pipeline.panel.outliers import remove_outliers
from pipeline.panel.panel import (
    SUMMARY_FILE,
    PanelSummary,
    describe_panel,
    require_sound,
    write_panel,
)
from pipeline.panel.polygons import outline_regions, write_outlines
from pipeline.panel.record import BuildRecord, Decisions, write_record
from pipeline.panel.refinement import Pool, Refinement
from pipeline.panel.relatives import remove_relatives
from pipeline.panel.settings import PanelSettings
from pipeline.panel.validation import evaluate_candidates
from pipeline.reports.blocks import Section
from pipeline.reports.panel import panel_page

log = logging.getLogger(__name__)

PROVENANCE_FILE = "provenance.json"
# Bytes of input from which worker processes repay the seconds that they take to start.
_LARGE_BYTES, _LARGE_BYTES_TO_REFINE = 100 * 2**20, 16 * 2**20


def build_panel(settings: PanelSettings, progress: Progress = unwatched) -> PanelSummary:
    """Build the panel into `settings.output`, which appears whole or not at all.

    If the same inputs and settings have already made the panel there, nothing is done.
    """
    output = settings.output
    inputs = gather_inputs(settings, progress)
    origin = provenance(settings, inputs)
    if _already_built(output, origin["recipe"]):
        log.info("%s was already built from these inputs and settings", output)
        return describe_panel(output)

    size = sum(path.stat().st_size for path in inputs.files)
    large = size > (_LARGE_BYTES_TO_REFINE if settings.refine else _LARGE_BYTES)
    with _scratch_folder(output) as name:
        scratch = Path(name)
        draft = scratch / "panel"
        with open_stages(
            settings.cluster, progress, [scratch, *inputs.files], large=large
        ) as stages:
            summary = _build(stages, settings, inputs, scratch, draft)
        text = json.dumps(origin | {"seconds": stages.seconds}, indent=2)
        (draft / PROVENANCE_FILE).write_text(text + "\n", encoding="utf-8")
        _publish(draft, output)
    return summary


def _build(
    stages: Stages, settings: PanelSettings, inputs: Inputs, scratch: Path, draft: Path
) -> PanelSummary:
    sources = open_sources(stages, inputs, scratch)
    decisions, regions = admit(settings, inputs, [source.sample_ids for source in sources])
    pool = merge_sources(stages, sources, decisions, regions, inputs, settings.qc.min_shared_snps)
    pool = remove_repeats(pool, decisions)
    work = Refinement(stages, settings.qc, decisions, pool)
    candidates = _refine(work) if settings.refine else None
    pool, findings = work.pool, work.tables | {"advice": pd.DataFrame(work.advice)}
    decisions.warn_of_small_regions()

    (summary,) = stages.map("write-panel", _write, [pool], draft, settings.name, settings.version)
    record = _record(decisions, pool, findings)
    write_record(record, draft)
    sections = evaluate_candidates(work, candidates, record, inputs.pedigrees) if candidates else []
    stages.map("report", _report, [record], summary, sections, draft)
    return summary


def _refine(work: Refinement) -> Pool:
    """The white paper's steps. Each relies on those before it: PCA on thinned, unrelated data.

    Returns:
        The well-called candidates at the final SNPs, relatives included.
    """
    remove_poorly_called_samples(work)
    remove_poor_snps(work)
    candidates = work.pool
    remove_relatives(work)
    remove_outliers(work)
    remove_poorly_recovered(work)
    return candidates


def _write(pool: Pool, draft: Path, name: str, version: str) -> PanelSummary:
    with atomic(draft) as folder:
        tables = {"variants": pool.variants, "samples": pool.samples, "regions": pool.regions}
        return write_panel(folder, name, version, bits=pool.bits, **tables)


def _report(
    record: BuildRecord, summary: PanelSummary, sections: list[Section], draft: Path
) -> None:
    outlines = outline_regions(record)
    write_outlines(outlines, draft)
    page = panel_page(summary, record, outlines, *sections)
    (draft / "report.html").write_text(page, encoding="utf-8")


def _record(decisions: Decisions, pool: Pool, findings: Mapping[str, pd.DataFrame]) -> BuildRecord:
    samples, regions = decisions.sample_table(), pool.regions
    regions = regions.assign(
        candidates=regions["region"].map(samples["region"].value_counts()),
        references=regions["region"].map(pool.samples["region"].value_counts()),
    )
    return BuildRecord(decisions.step_table(len(pool.variants)), samples, regions, **findings)


def _already_built(output: Path, recipe: object) -> bool:
    """Whether `output` is this very panel. Anything else there is refused, and left alone."""
    if not os.path.lexists(output) or (output.is_dir() and not any(output.iterdir())):
        return False
    if not (output / SUMMARY_FILE).exists():
        raise UsageError(f"{output}: exists and is not a panel; choose another output")
    require_sound(output)
    if json.loads((output / PROVENANCE_FILE).read_bytes())["recipe"] != recipe:
        old = describe_panel(output)
        raise UsageError(
            f"{output}: already holds panel {old.name} {old.version}, made from other inputs or "
            "settings, and a panel is never changed; give the new one its own output and version"
        )
    return True


def _scratch_folder(output: Path) -> tempfile.TemporaryDirectory[str]:
    """A private folder on the output's file system, which is deleted whatever happens."""
    parent = next(folder for folder in output.resolve().parents if folder.exists())
    try:
        return tempfile.TemporaryDirectory(
            prefix=".panel-", suffix=".partial", dir=parent, ignore_cleanup_errors=True
        )
    except OSError as error:
        raise UsageError(f"{parent}: {error.strerror}; choose another output") from error


def _publish(draft: Path, output: Path) -> None:
    seal(draft)
    for path in (draft, *draft.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)
    output.parent.mkdir(parents=True, exist_ok=True)
    try:
        # Renaming fails on a folder that has content, so a build that finished first is safe.
        draft.rename(output.resolve())
    except OSError as error:
        raise UsageError(f"{output}: {error.strerror}; choose another output") from error
