"""`evaluate leave-one-out` and `panel compare`."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.estimate import leave_one_out
from pipeline.arrays import Floats, Integers, spans
from pipeline.batch.settings import EstimateSettings
from pipeline.batch.transient import run_transient
from pipeline.errors import InputError, UsageError
from pipeline.evaluation.array import compare_calls
from pipeline.evaluation.commands.people import scorable
from pipeline.evaluation.commands.results import Estimated, publishing
from pipeline.evaluation.comparison import (
    SIDES,
    CommonRegions,
    PanelComparison,
    compare_estimates,
    infer_links,
    read_mapping,
)
from pipeline.evaluation.measures import one_hot
from pipeline.evaluation.recovery import LeaveOneOut, measure_recovery
from pipeline.evaluation.truth import read_truth, skipped_table
from pipeline.execution.on_dask import open_stages
from pipeline.execution.progress import Progress, unwatched
from pipeline.execution.settings import ClusterSettings
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.packed import unpack
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES
from pipeline.panel.fitting import painted_shares
from pipeline.panel.loaded import PanelHandle
from pipeline.panel.panel import Panel, describe_panel, open_panel
from pipeline.panel.record import BuildRecord, read_record
from pipeline.reports.evaluation import comparison_page, leave_one_out_page

log = logging.getLogger(__name__)

# The concordance from which two references are one person. Full siblings agree at some 80% of
# common SNPs, and two assays of one person at over 99%.
_SAME_GENOME = 0.9
_PEOPLE_PER_TASK = 96
# Painting prepares the panel anew for whoever is left out, so each source goes in this many parts.
_PAINTED_PARTS = 8
# From about this many people times SNPs, worker processes repay the time that they take to start.
_LARGE_CALLS = 50_000_000


def evaluate_leave_one_out(
    panel: Path | str,
    output: Path | str | None = None,
    cluster: ClusterSettings | None = None,
    progress: Progress = unwatched,
    *,
    painted: bool = False,
) -> LeaveOneOut:
    """Measure how well each region is recovered when its references are left out in turn.

    Args:
        panel: The panel's folder. A refined panel has the estimates on record, and needs no tasks.
        output: A folder for the tables and report.html. By default nothing is written.
        cluster, progress: Where tasks run, and what to call as they finish.
        painted: Measure `painted`, which is far slower, in place of `calibrated`.

    Example::

        api.evaluate_leave_one_out("demo/panels/world").regions
    """
    path = Path(panel)
    summary, record = describe_panel(path), read_record(path)
    if not summary.references:
        raise UsageError(
            f"{path}: holds allele counts and no people to leave out; "
            "estimate people of known ancestry on it, and run `pipeline evaluate known`"
        )
    labels = record.samples.set_index("sample_id")["region"]
    continent = record.continent
    with publishing(LeaveOneOut, output) as publish:
        after = left_out(path, record, record.references.index, painted, cluster, progress)
        recorded = len(record.leave_one_out) and not painted
        before = record.leave_one_out_shares("before") if recorded else after
        stages = {
            stage: (shares, labels[shares.index])
            for stage, shares in (("before", before), ("after", after))
        }
        result = measure_recovery(stages, continent, "painted" if painted else "calibrated")
        return publish(result, lambda: leave_one_out_page(summary, result, stages, continent))


def left_out(
    path: Path,
    record: BuildRecord,
    sample_ids: pd.Index,
    painted: bool,
    cluster: ClusterSettings | None,
    progress: Progress,
) -> pd.DataFrame:
    """Return these references' leave-one-out shares: from the record, or else computed."""
    if len(record.leave_one_out) and not painted:
        return record.leave_one_out_shares("after").loc[sample_ids]
    panel = open_panel(path)
    rows = pd.Index(panel.samples["sample_id"]).get_indexer(sample_ids)
    jobs = [rows[some] for some in spans(len(rows), _PEOPLE_PER_TASK)]
    if painted:
        if panel.centimorgans is None:
            raise UsageError(f"{path}: its SNPs have no real positions, so it cannot paint")
        in_order = rows[np.argsort(panel.sample_source[rows], kind="stable")]
        jobs = [in_order[part::_PAINTED_PARTS] for part in range(min(_PAINTED_PARTS, len(rows)))]
    handle = PanelHandle(path.absolute(), panel.checksum)
    large = len(rows) * len(panel.variants) > _LARGE_CALLS
    with open_stages(cluster or ClusterSettings(), progress, [path], large=large) as stages:
        parts = stages.map("leave-one-out", _paint_out if painted else _leave_out, jobs, handle)
    shares = pd.DataFrame(np.concatenate(parts), np.concatenate(jobs), panel.regions["region"])
    return shares.loc[rows].set_axis(sample_ids)


def _paint_out(rows: Integers, handle: PanelHandle) -> Floats:
    assays = Assays.exact(np.zeros(len(rows), np.bool_))
    return painted_shares(handle, handle.load().panel.bits[rows], assays, rows.tolist())


def _leave_out(rows: Integers, handle: PanelHandle) -> Floats:
    loaded = handle.load()
    calls = unpack(loaded.panel.thinned_bits[rows], len(loaded.panel.thinning.usual))
    return leave_one_out(calls, loaded.panel.sample_region[rows], loaded.thinned)


def compare_panels(
    old: Path | str,
    new: Path | str,
    *,
    mapping: Path | str | None = None,
    genotypes: Path | str | None = None,
    manifest: Path | str | None = None,
    truth: Path | str | None = None,
    painted: bool = False,
    output: Path | str | None = None,
    cluster: ClusterSettings | None = None,
    progress: Progress = unwatched,
) -> PanelComparison:
    """Estimate the same people on two panels, and compare the results.

    Args:
        old, new: The panels' folders.
        mapping: A table of `old` and `new` regions. By default, inferred from shared references.
        genotypes: The people. By default, the references that the panels share, each left out.
        manifest: The array's manifest, if `genotypes` is a Final Report that needs one.
        truth: Their true shares or labels. By default, the references' own labels.
        painted: Paint the references, in place of `calibrated`. `genotypes` are always painted.
        output: A folder for the tables and report.html. By default nothing is written.
        cluster, progress: Where tasks run, and what to call as they finish.

    Example::

        api.compare_panels("panels/2026", "panels/2027").summary
    """
    if manifest and not genotypes:
        raise UsageError(f"{manifest}: a manifest goes with genotypes; name those too")
    paths = Path(old), Path(new)
    records = [read_record(path) for path in paths]
    old_continent, new_continent = (record.continent for record in records)
    labels = pd.concat([record.references for record in records], axis=1, keys=SIDES, join="inner")
    excluded = _id_collisions(*paths, labels.index)
    labels = labels.drop(excluded.index)
    if mapping:
        links = read_mapping(Path(mapping), old_continent.index, new_continent.index)
    else:
        for link in (links := infer_links(labels, old_continent.index, new_continent.index)):
            log.info("Going by the shared references, old region %s is linked to new %s", *link)
    common = CommonRegions.of(old_continent, new_continent, links)
    given_truth = read_truth(Path(truth), list(common.by_any_name.index)) if truth else None
    if not genotypes and not truth:
        relabelled = labels["old"].map(common.old) != labels["new"].map(common.new)
        reasons = "is labelled " + labels["old"] + " in the old panel and "
        reasons += labels["new"] + " in the new"
        excluded, labels = pd.concat([excluded, reasons[relabelled]]), labels[~relabelled]
    if not genotypes and labels.empty:
        raise UsageError(f"{old} and {new} share no references; name the genotypes to compare on")

    with publishing(PanelComparison, output) as publish:
        if genotypes:
            shares, absences, method = _estimate_on_both(
                genotypes, manifest, paths, cluster, progress
            )
        else:
            sides = zip(paths, records, strict=True)
            shares = [left_out(*side, labels.index, painted, cluster, progress) for side in sides]
            absences, method = excluded, "painted" if painted else "calibrated"
        true, skipped = None, skipped_table(absences)
        if given_truth and truth:
            true, skipped = scorable(given_truth, truth, shares[0].index, absences)
        elif not genotypes:
            true = one_hot(labels["new"])
        if true is not None:
            true = common.regroup(true, common.by_any_name)
            shares = [each.loc[true.index] for each in shares]
        before, after = map(common.regroup, shares, (common.old, common.new))
        result = compare_estimates(before, after, true, common, skipped, method)
        panels = [describe_panel(path) for path in paths]
        return publish(result, lambda: comparison_page(panels, result, (before, after), true))


def _id_collisions(old: Path, new: Path, sample_ids: pd.Index) -> pd.Series:
    """Return the IDs that stand for different people in the two panels, each with a reason."""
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
    genotypes: Path | str,
    manifest: Path | str | None,
    panels: tuple[Path, Path],
    cluster: ClusterSettings | None,
    progress: Progress,
) -> tuple[list[pd.DataFrame], pd.Series, str]:
    """Run a batch on each panel. Return the shares of those on both, why not, and the method."""
    settings = {"estimate": EstimateSettings(bootstrap=0), "cluster": cluster or ClusterSettings()}
    sides, methods = [], []
    for panel in panels:
        results = run_transient(genotypes, manifest, progress, panel=panel, **settings)
        if not results.ancestry.sizes["sample"]:
            first = " ".join(results.samples[["sample_id", "status", "reasons"]].iloc[0])
            raise InputError(
                f"{genotypes}: nobody gets an estimate on {panel} ({first.strip()}); "
                "submit them as a batch to see reasons"
            )
        methods += results.provenance["methods"]
        sides.append(Estimated.of(Path(), results))
    people = sides[0].shares.index.intersection(sides[1].shares.index)
    if people.empty:
        raise InputError(f"{genotypes}: nobody gets an estimate on both panels")
    absences = sides[0].absences.combine_first(sides[1].absences)
    return (
        [side.shares.loc[people] for side in sides],
        absences,
        " and ".join(dict.fromkeys(methods)),
    )
