"""The command line's operations, for Python. docs/python.md shows them at work."""

from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.authenticity.analysis import analyse as analyse_studies
from pipeline.authenticity.design import Design
from pipeline.authenticity.planning import plan as plan_study
from pipeline.authenticity.studies import read_studies
from pipeline.batch.nightly import Night, NightlySettings, load_nightly, run_nightly
from pipeline.batch.overlap import plate_overlaps
from pipeline.batch.settings import BatchSettings, EstimateSettings, PlateSettings, ReportSettings
from pipeline.batch.submit import check_batch, resume_batch, submit_batch
from pipeline.batch.transient import run_transient
from pipeline.errors import UsageError
from pipeline.evaluation.commands.batch_effect import evaluate_batch_effect
from pipeline.evaluation.commands.panels import compare_panels, evaluate_leave_one_out
from pipeline.evaluation.commands.people import (
    evaluate_known,
    evaluate_pedigrees,
    evaluate_relatives,
)
from pipeline.evaluation.commands.replicates import evaluate_replicates
from pipeline.execution.progress import Progress, unwatched
from pipeline.execution.settings import ClusterSettings
from pipeline.genotypes import read
from pipeline.genotypes.dataset import Genotypes
from pipeline.panel import build
from pipeline.panel.builtin import BUILT_IN_PANEL
from pipeline.panel.from_objects import build_from_objects
from pipeline.panel.panel import PanelSummary
from pipeline.panel.record import BuildRecord, read_record
from pipeline.panel.settings import PanelSettings
from pipeline.qc.thresholds import Thresholds
from pipeline.results import BatchResults, read_results, shares_table
from pipeline.settings import Settings, load_settings
from pipeline.simulation.scenario import Scenario, simulate
from pipeline.workspace import review
from pipeline.workspace.current import current_results
from pipeline.workspace.evidence import with_evidence
from pipeline.workspace.export import (
    export_ancestry,
    export_genotypes,
    export_plate,
    export_results,
)
from pipeline.workspace.export_phased import export_phased
from pipeline.workspace.forget import forget
from pipeline.workspace.history import sample_history
from pipeline.workspace.lookup import batch_results, sample_result, stored_plate
from pipeline.workspace.relatives import sample_relatives
from pipeline.workspace.repair import repair_workspace
from pipeline.workspace.review import decide
from pipeline.workspace.status import batch_log, batch_status, cancel_batch, list_batches
from pipeline.workspace.verify import verify_workspace

__all__ = [
    "BatchResults",
    "BatchSettings",
    "ClusterSettings",
    "Design",
    "EstimateSettings",
    "NightlySettings",
    "PanelSettings",
    "PlateSettings",
    "ReportSettings",
    "Scenario",
    "Thresholds",
    "analyse_studies",
    "batch_log",
    "batch_results",
    "batch_status",
    "build_panel",
    "cancel_batch",
    "compare_panels",
    "current_results",
    "decide",
    "dry_run",
    "estimate",
    "evaluate_batch_effect",
    "evaluate_known",
    "evaluate_leave_one_out",
    "evaluate_pedigrees",
    "evaluate_relatives",
    "evaluate_replicates",
    "export_ancestry",
    "export_genotypes",
    "export_phased",
    "export_plate",
    "export_results",
    "forget",
    "list_batches",
    "nightly",
    "panel_record",
    "plan_study",
    "read_genotypes",
    "read_results",
    "read_studies",
    "repair_workspace",
    "resume",
    "review_history",
    "review_queue",
    "sample_history",
    "sample_relatives",
    "sample_result",
    "shares_table",
    "simulate",
    "stored_plate",
    "submit",
    "verify_workspace",
]


def build_panel(
    panel: Any,
    samples: pd.DataFrame | Path | str | Progress | None = None,
    progress: Progress = unwatched,
    **settings: Any,
) -> PanelSummary:
    """Build a panel from its settings or its YAML file, or from genotypes and their labels.

    Args:
        panel: `PanelSettings` or their file. With `samples`, any genotypes that `estimate` takes.
        samples: The samples table, with `sample_id` and `region`. After settings, `progress` may
            stand here.
        settings: With `samples`, the other keys of panel.yaml, of which only `output` is required.
            `regions` may be a DataFrame too.
    """
    if callable(samples):
        return build_panel(panel, progress=samples, **settings)
    if samples is not None:
        return build_from_objects(panel, samples, progress, **settings)
    if settings or not isinstance(panel, PanelSettings | Path | str):
        raise UsageError("pass a panel's settings alone, or genotypes, `samples` and `output`")
    return build.build_panel(_settings(panel, PanelSettings), progress)


def panel_record(panel: Path | str = BUILT_IN_PANEL) -> BuildRecord:
    """A panel's regions, what each step of its build removed and why, and advice."""
    return read_record(Path(panel))


def submit(batch: BatchSettings | Path | str, progress: Progress = unwatched) -> BatchResults:
    """Run a batch from its settings or its YAML file. `plates` tells of any that failed."""
    status = submit_batch(_settings(batch, BatchSettings), progress)
    return batch_results(status.workspace, status.name)


def dry_run(batch: BatchSettings | Path | str) -> pd.DataFrame:
    """Check a batch and run nothing. Returns each `plate`'s `shared_snps`, and any `warning`."""
    overlaps = plate_overlaps(check_batch(_settings(batch, BatchSettings)))
    rows = [(each.plate.name, each.shared_snps, each.warning) for each in overlaps]
    return pd.DataFrame(rows, columns=["plate", "shared_snps", "warning"])


def resume(workspace: Path | str, batch: str, progress: Progress = unwatched) -> BatchResults:
    """Finish a batch that stopped, or estimate the samples that have since been cleared."""
    return batch_results(workspace, resume_batch(workspace, batch, progress).name)


def nightly(settings: NightlySettings | Path | str, progress: Progress = unwatched) -> Night:
    """Run one nightly round from its settings or its YAML file."""
    if isinstance(settings, Path | str):
        settings = load_nightly(Path(settings))
    return run_nightly(settings, progress)


def estimate(
    genotypes: object,
    panel: Path | str = BUILT_IN_PANEL,
    settings: EstimateSettings | None = None,
    qc: Thresholds | None = None,
    *,
    manifest: Path | str | None = None,
    progress: Progress = unwatched,
) -> BatchResults:
    """Check and estimate some people as a batch would, and keep nothing on disk.

    Args:
        genotypes: A path, an sgkit Dataset, a pandas-plink DataArray or `Genotypes`.
        panel: A panel's folder. By default, the built-in one.
        manifest: The array's, for a Final Report that needs one.

    Raises:
        InputError: The genotypes cannot be read.
    """
    chosen = {"estimate": settings or EstimateSettings(), "qc": qc or Thresholds()}
    return run_transient(genotypes, manifest, progress, panel=panel, **chosen)


def read_genotypes(source: Path | str, manifest: Path | str | None = None) -> Genotypes:
    """Read a file, a glob or a folder in any supported format."""
    return read.read_genotypes(Path(source), Path(manifest) if manifest else None)


def review_queue(workspace: Path | str) -> pd.DataFrame:
    """The plates and samples that wait for a decision, with the evidence in `note`."""
    queue = with_evidence(workspace, review.review_queue(workspace))
    return pd.DataFrame(queue, columns=review.QUEUE_COLUMNS)


def review_history(workspace: Path | str) -> pd.DataFrame:
    """Every decision, oldest first."""
    return pd.DataFrame(review.review_history(workspace), columns=review.HISTORY_COLUMNS)


def _settings[S: Settings](given: S | Path | str, model: type[S]) -> S:
    return load_settings(Path(given), model) if isinstance(given, Path | str) else given
