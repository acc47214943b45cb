"""A panel's own references, each estimated against the panel without them."""

from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.ancestry.leave_one_out import leave_one_out
from pipeline.arrays import Floats, Integers, spans
from pipeline.evaluation.recovery import LeaveOneOut, measure_recovery
from pipeline.genotypes.packed import unpack
from pipeline.panel.panel import open_panel
from pipeline.panel.record import BuildRecord, read_record
from pipeline.panel.summary import describe_panel
from pipeline.reports.evaluation.panels import leave_one_out_page
from pipeline.workflows.clusters.settings import ClusterSettings
from pipeline.workflows.evaluate.output import publishing
from pipeline.workflows.panels import PanelHandle
from pipeline.workflows.progress import Progress, unwatched
from pipeline.workflows.stages import open_stages

_PEOPLE_PER_TASK = 96
# From about this many people times SNPs, worker processes repay the time that they take to start.
_LARGE_CALLS = 50_000_000


def evaluate_leave_one_out(
    panel: Path | str,
    output: Path | str | None = None,
    cluster: ClusterSettings | None = None,
    progress: Progress = unwatched,
) -> LeaveOneOut:
    """Measure how well each region is recovered. Only an unrefined panel needs a cluster."""
    path = Path(panel)
    summary, record = describe_panel(path), read_record(path)
    labels = record.samples.set_index("sample_id")["region"]
    continent = record.continent
    with publishing(LeaveOneOut, output) as publish:
        after = left_out(path, record, record.references.index, cluster, progress)
        before = record.leave_one_out_shares("before") if len(record.leave_one_out) else after
        stages = {
            stage: (shares, labels[shares.index])
            for stage, shares in (("before", before), ("after", after))
        }
        result = measure_recovery(stages, continent)
        return publish(result, lambda: leave_one_out_page(summary, result, stages, continent))


def left_out(
    path: Path,
    record: BuildRecord,
    sample_ids: pd.Index,
    cluster: ClusterSettings | None,
    progress: Progress,
) -> pd.DataFrame:
    """These references' shares: as the build recorded them, or else estimated as it would have."""
    if len(record.leave_one_out):
        return record.leave_one_out_shares("after").loc[sample_ids]
    panel = open_panel(path)
    rows = pd.Index(panel.samples["sample_id"]).get_indexer(sample_ids)
    jobs = [rows[some] for some in spans(len(rows), _PEOPLE_PER_TASK)]
    handle = PanelHandle(path.absolute(), panel.checksum)
    large = len(rows) * len(panel.variants) > _LARGE_CALLS
    with open_stages(cluster or ClusterSettings(), progress, [path], large=large) as stages:
        parts = stages.map("leave-one-out", _leave_out, jobs, handle)
    return pd.DataFrame(np.concatenate(parts), sample_ids, panel.regions["region"])


def _leave_out(rows: Integers, handle: PanelHandle) -> Floats:
    loaded = handle.load()
    calls = unpack(loaded.panel.bits[rows], len(loaded.panel.variants))
    return leave_one_out(calls, loaded.panel.sample_region[rows], loaded.reference)
