"""Two panels on the same people."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from pipeline.errors import InputError, UsageError
from pipeline.evaluation.array import compare_calls
from pipeline.evaluation.comparison import (
    CommonRegions,
    PanelComparison,
    compare_estimates,
    infer_links,
    read_mapping,
)
from pipeline.evaluation.measures import one_hot
from pipeline.evaluation.truth import read_truth, skipped_table
from pipeline.genotypes.dataset import Genotypes, spans
from pipeline.genotypes.packed import unpack
from pipeline.genotypes.store import CHUNK_SAMPLES
from pipeline.panel.panel import Panel, open_panel
from pipeline.panel.record import read_record
from pipeline.panel.summary import describe_panel
from pipeline.reports.evaluation.panels import comparison_page
from pipeline.workflows.batch.settings import BatchSettings, EstimateSettings, PlateSettings
from pipeline.workflows.batch.submit import submit_batch
from pipeline.workflows.clusters.settings import ClusterSettings
from pipeline.workflows.evaluate.estimates import Estimated
from pipeline.workflows.evaluate.output import publishing
from pipeline.workflows.evaluate.people import scorable
from pipeline.workflows.evaluate.references import continents_of, left_out, references_of
from pipeline.workflows.lookup import batch_results
from pipeline.workflows.progress import Progress, unwatched

log = logging.getLogger(__name__)

# Full siblings agree at some 80% of common SNPs, and two assays of one person at over 99%.
_SAME_GENOME = 0.9


def compare_panels(
    old: Path | str,
    new: Path | str,
    *,
    mapping: Path | str | None = None,
    genotypes: Path | str | None = None,
    manifest: Path | str | None = None,
    truth: Path | str | None = None,
    output: Path | str | None = None,
    cluster: ClusterSettings | None = None,
    progress: Progress = unwatched,
) -> PanelComparison:
    """Estimate the same people on two panels.

    Args:
        mapping: A table of `old` and `new` regions. By default, the shared references tell.
        genotypes: The people. By default, the references that the panels share, each left out.
        truth: Their true shares or labels. By default, the references' own labels.
    """
    if manifest and not genotypes:
        raise UsageError(f"{manifest}: a manifest goes with genotypes; name those too")
    paths = Path(old), Path(new)
    records = [read_record(path) for path in paths]
    was, now = map(continents_of, records)
    labels = pd.concat(map(references_of, records), axis=1, keys=["old", "new"], join="inner")
    strangers = _namesakes(*paths, labels.index)
    labels = labels.drop(strangers.index)
    if mapping:
        links = read_mapping(Path(mapping), was.index, now.index)
    else:
        for link in (links := infer_links(labels, was.index, now.index)):
            log.info("Going by the shared references, old region %s is linked to new %s", *link)
    common = CommonRegions.of(was, now, links)
    told = read_truth(Path(truth), list(common.by_any_name.index)) if truth else None
    if not genotypes and not truth:
        relabelled = labels["old"].map(common.old) != labels["new"].map(common.new)
        why = (
            "is labelled "
            + labels["old"]
            + " in the old panel and "
            + labels["new"]
            + " in the new"
        )
        strangers, labels = pd.concat([strangers, why[relabelled]]), labels[~relabelled]
    if not genotypes and labels.empty:
        raise UsageError(f"{old} and {new} share no references; name the genotypes to compare on")

    with publishing(PanelComparison, output) as publish:
        if genotypes:
            plate = PlateSettings(name="people", genotypes=genotypes, manifest=manifest)
            shares, absences = _estimate_on_both(plate, paths, cluster, progress)
        else:
            sides = zip(paths, records, strict=True)
            shares = [left_out(*side, labels.index, cluster, progress) for side in sides]
            absences = strangers
        true, skipped = None, skipped_table(absences)
        if told and truth:
            true, skipped = scorable(told, truth, shares[0].index, absences)
        elif not genotypes:
            true = one_hot(labels["new"])
        if true is not None:
            true = common.regroup(true, common.by_any_name)
            shares = [each.loc[true.index] for each in shares]
        before, after = map(common.regroup, shares, (common.old, common.new))
        result = compare_estimates(before, after, true, common, skipped)
        panels = [describe_panel(path) for path in paths]
        return publish(result, lambda: comparison_page(panels, result, (before, after), true))


def _namesakes(old: Path, new: Path, sample_ids: pd.Index) -> pd.Series:
    """Those of the IDs that stand for different people in the two panels, each with a reason."""
    panels, different = (open_panel(old), open_panel(new)), list[str]()
    for some in spans(len(sample_ids), 10 * CHUNK_SAMPLES):
        both, differ = compare_calls(*(_members(panel, sample_ids[some]) for panel in panels))
        different.extend(sample_ids[some][differ.sum(0) > (1 - _SAME_GENOME) * both.sum(0)])
    return pd.Series("is a different genome in each panel", different, str)


def _members(panel: Panel, sample_ids: pd.Index) -> Genotypes:
    rows = np.asarray(pd.Index(panel.samples["sample_id"]).get_indexer(sample_ids))
    calls = unpack(panel.bits[rows], len(panel.variants))
    return Genotypes(panel.variants, panel.samples.iloc[rows], calls)


def _estimate_on_both(
    plate: PlateSettings,
    panels: tuple[Path, Path],
    cluster: ClusterSettings | None,
    progress: Progress,
) -> tuple[list[pd.DataFrame], pd.Series]:
    """The shares of those whom a batch on each panel estimates, and why the others are not."""
    sides = []
    with TemporaryDirectory() as folder:
        for name, panel in zip(("old", "new"), panels, strict=True):
            batch = BatchSettings(
                name=name,
                panel=panel,
                workspace=Path(folder),
                plates=[plate],
                estimate=EstimateSettings(bootstrap=0),
                cluster=cluster or ClusterSettings(),
            )
            if (status := submit_batch(batch, progress)).message:
                raise InputError(status.message)
            results = batch_results(folder, name)
            if not results.ancestry.sizes["sample"]:
                first = " ".join(results.samples[["sample_id", "status", "reasons"]].iloc[0])
                raise InputError(
                    f"{plate.genotypes}: nobody gets an estimate on {panel} ({first.strip()}); "
                    "submit them as a batch to see why"
                )
            sides.append(Estimated.of(folder, results))
    people = sides[0].shares.index.intersection(sides[1].shares.index)
    if people.empty:
        raise InputError(f"{plate.genotypes}: nobody gets an estimate on both panels")
    absences = sides[0].absences.combine_first(sides[1].absences)
    return [side.shares.loc[people] for side in sides], absences
