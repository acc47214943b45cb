"""The panel build. `_run_steps` lists its steps, each of which has a module of its own."""

import json
import logging
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
from markupsafe import Markup

from pipeline.errors import UsageError
from pipeline.execution.on_dask import open_stages
from pipeline.execution.progress import Progress, unwatched
from pipeline.execution.stages import Stages
from pipeline.files import seal
from pipeline.panel.admission import admit
from pipeline.panel.clusters import find_sources, merge_small_sources
from pipeline.panel.counts import panel_of_counts
from pipeline.panel.finish import finish_panel
from pipeline.panel.genotype_qc import filter_samples, filter_snps, thin_snps
from pipeline.panel.inputs import Inputs, gather_inputs, provenance
from pipeline.panel.leave_one_out import remove_mislabelled
from pipeline.panel.merge import merge_sources, open_sources, remove_repeated_samples
from pipeline.panel.outliers import remove_outliers
from pipeline.panel.panel import SUMMARY_FILE, PanelSummary, describe_panel, verify_panel
from pipeline.panel.placement import place_snps
from pipeline.panel.polygons import outline_regions, write_outlines
from pipeline.panel.projection import write_axes
from pipeline.panel.record import BuildRecord, write_record
from pipeline.panel.refinement import Refinement
from pipeline.panel.relatives import remove_relatives
from pipeline.panel.settings import PanelSettings
from pipeline.panel.thinning import Thinning
from pipeline.panel.validation import validate_panel
from pipeline.panel.write import write_panel
from pipeline.reports.panel import panel_page

log = logging.getLogger(__name__)

PROVENANCE_FILE = "provenance.json"
# Bytes of input from which worker processes repay the seconds that they take to start.
_LARGE_BYTES, _LARGE_BYTES_TO_REFINE = 100 * 2**20, 16 * 2**20


def build_panel(settings: PanelSettings, progress: Progress = unwatched) -> PanelSummary:
    """Build a reference panel into `settings.output`, which appears whole or not at all.

    If the same inputs and settings have already made the panel there, nothing is done.

    Args:
        settings: The contents of panel.yaml.
        progress: Called with each stage's name, finished tasks and total tasks.

    Returns:
        The panel's identity and sizes.

    Raises:
        UsageError: The settings are wrong, or the output holds something else.
        InputError: A source or a table cannot be used.
    """
    output = settings.output
    inputs = gather_inputs(settings, progress)
    origin = provenance(settings, inputs)
    if _already_built(output, origin["recipe"]):
        log.info("%s was already built from these inputs and settings", output)
        return describe_panel(output)

    size = sum(path.stat().st_size for path in inputs.files)
    large = size > (_LARGE_BYTES_TO_REFINE if settings.refine else _LARGE_BYTES)
    with scratch_folder(output) as name:
        scratch = Path(name)
        draft = scratch / "panel"
        if inputs.counts:
            summary = _write_counts(settings, inputs, draft)
        else:
            shared = [scratch, *inputs.files]
            with open_stages(settings.cluster, progress, shared, large=large) as stages:
                summary = _run_steps(stages, settings, inputs, scratch, draft)
            origin["seconds"] = stages.seconds
        text = json.dumps(origin, indent=2)
        (draft / PROVENANCE_FILE).write_text(text + "\n", encoding="utf-8")
        _publish(draft, output)
    return summary


def _write_counts(settings: PanelSettings, inputs: Inputs, draft: Path) -> PanelSummary:
    contents, record = panel_of_counts(settings, inputs)
    draft.mkdir()
    summary = write_panel(draft, settings.name, settings.version, contents, settings.lacks)
    write_record(record, draft)
    _report(record, summary, [], draft)
    return summary


def _run_steps(
    stages: Stages, settings: PanelSettings, inputs: Inputs, scratch: Path, draft: Path
) -> PanelSummary:
    sources = open_sources(stages, inputs, scratch)
    removals, regions = admit(settings, inputs, [source.sample_ids for source in sources])
    merged = merge_sources(stages, sources, removals, regions, inputs, settings.qc.min_shared_snps)
    state = Refinement(stages, settings.qc, removals, remove_repeated_samples(merged, removals))

    # Before the refinement, so that a wrong build or map is told at once.
    build = place_snps(merged.variants, settings.build, inputs.genetic_map).build

    unthinned, thinning = state.candidates, Thinning.none(len(merged.variants))
    with_relatives = None
    if settings.refine:
        # The white paper's steps. The order matters: PCA needs thinned SNPs and unrelated samples.
        filter_samples(state)
        frequencies = filter_snps(state)
        unthinned = state.candidates
        thinning = thin_snps(state, priority=frequencies)
        with_relatives = state.candidates
        remove_relatives(state)
        find_sources(state)
        remove_outliers(state)
        remove_mislabelled(state)
        merge_small_sources(state)
    removals.warn_of_small_regions()

    thinned = state.candidates
    kept = replace(
        unthinned.select(unthinned.ids.isin(thinned.ids).to_numpy()), samples=thinned.samples
    )
    placement = place_snps(kept.variants, build, inputs.genetic_map)
    summary = finish_panel(stages, settings, kept, thinned, thinning, placement, draft)
    record = _record(state, len(kept.variants))
    write_record(record, draft)
    sections = []
    if with_relatives:
        sections = validate_panel(state, with_relatives, record, inputs.pedigrees)
    stages.map("components", write_axes, [draft])
    stages.map("report", _report, [record], summary, sections, draft)
    return summary


def _report(
    record: BuildRecord, summary: PanelSummary, sections: list[Markup], draft: Path
) -> None:
    outlines = outline_regions(record)
    write_outlines(outlines, draft)
    page = panel_page(summary, record, outlines, *sections)
    (draft / "report.html").write_text(page, encoding="utf-8")


def _record(state: Refinement, snps: int) -> BuildRecord:
    samples, kept = state.removals.sample_table(), state.candidates
    if "cluster" in kept.samples:
        clusters = kept.samples.set_index("sample_id")["cluster"]
        samples["cluster"] = samples["sample_id"].map(clusters).fillna(0)
    regions = kept.regions.assign(
        candidates=kept.regions["region"].map(samples["region"].value_counts()),
        references=kept.regions["region"].map(kept.samples["region"].value_counts()),
    )
    steps = state.removals.step_table(snps)
    return BuildRecord(steps, samples, regions, advice=pd.DataFrame(state.advice), **state.tables)


def _already_built(output: Path, recipe: object) -> bool:
    """Return whether `output` holds the panel of this `recipe`. Refuse any other content."""
    if not os.path.lexists(output) or (output.is_dir() and not any(output.iterdir())):
        return False
    if not (output / SUMMARY_FILE).exists():
        raise UsageError(f"{output}: exists and is not a panel; choose another output")
    verify_panel(output)
    if json.loads((output / PROVENANCE_FILE).read_bytes())["recipe"] != recipe:
        old = describe_panel(output)
        raise UsageError(
            f"{output}: already holds panel {old.name} {old.version}, made from other inputs or "
            "settings, and a panel is never changed; give the new one its own output and version"
        )
    return True


def scratch_folder(output: Path) -> tempfile.TemporaryDirectory[str]:
    """Make a private folder on the output's file system, so that the draft can be renamed."""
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
