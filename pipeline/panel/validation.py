"""Validation of a new panel on its own candidates: pedigrees, relatives and batch effect."""

from dataclasses import dataclass
from functools import partial
from operator import call

import numpy as np
import pandas as pd
from markupsafe import Markup

from pipeline.ancestry.estimate import Method, fit, resample
from pipeline.ancestry.reference import Reference
from pipeline.arrays import Flags, Floats, Integers
from pipeline.evaluation.accuracy import measure_accuracy
from pipeline.evaluation.batch_effect import Run, Trial, fits_needed, measure_batch_effect
from pipeline.evaluation.relatives import LEAST_SHARE, from_kinship, measure_relatives
from pipeline.evaluation.truth import pedigree_truth
from pipeline.panel.bits import BitFiles
from pipeline.panel.pedigrees import assign_regions
from pipeline.panel.record import BuildRecord
from pipeline.panel.refinement import Candidates, Refinement
from pipeline.relatedness import unrelated
from pipeline.relatedness.kinship import Cohort, find_relatives
from pipeline.reports.evaluation import batch_effect_section, pedigrees_section, relatives_section

# The most relatives estimated; the size of the batch-effect run, and how many of its members are
# also fitted alone. These keep the cost to seconds.
_MAX_RELATIVES = 192
_RUN_SIZE, _FOLLOWED = 96, 4
# A run of references is taken out of the panel, and must be at most a tenth of it.
_MIN_REFERENCES = 10 * _RUN_SIZE


@dataclass(frozen=True)
class _Samples:
    """Some candidates' calls and regions, and which of them are in the finished panel."""

    bits: BitFiles
    region: Integers
    in_panel: Flags

    def __getitem__(self, rows: Integers) -> "_Samples":
        return _Samples(self.bits.select(rows), self.region[rows], self.in_panel[rows])

    def left_out_of(self, reference: Reference) -> Reference:
        members = self[np.flatnonzero(self.in_panel)]
        return reference.without(members.bits.calls(), members.region)


def validate_panel(
    state: Refinement, candidates: Candidates, record: BuildRecord, pedigrees: pd.DataFrame | None
) -> list[Markup]:
    """Return a section of the panel's report for each validation that its candidates allow.

    Args:
        state: The finished refinement.
        candidates: The candidates from before relatives were removed.
        record: The build's record.
        pedigrees: The pedigree table, if one was given.
    """
    in_panel = candidates.ids.isin(state.candidates.ids).to_numpy()
    samples = _Samples(candidates.bits, candidates.sample_region, in_panel)
    families, run = _families(record, candidates.ids), _choose_run(in_panel)
    sections = []
    if pedigrees is not None:
        ancestors = assign_regions(pedigrees, record.regions, state.thresholds.ancestor_distance_km)
        sections.append(_pedigrees(ancestors, record))
    if not families and not len(run):
        return sections

    ids, jobs = candidates.ids.to_numpy(), []
    if families:
        members = [(samples[rows], ids[rows]) for rows in families]
        jobs.append(partial(_relatives, members, record.continent))
    if len(run):
        jobs.append(partial(_batch_effect, samples[run], ids[run]))
    return sections + state.map_with_reference("evaluate", call, jobs)


def _pedigrees(ancestors: pd.DataFrame, record: BuildRecord) -> Markup:
    shares = record.leave_one_out_shares("before")
    truth = pedigree_truth(ancestors, list(shares))
    expected, skipped = truth.match(shares.index, pd.Series(dtype=str))
    if expected.empty:
        return Markup()
    return pedigrees_section(measure_accuracy(shares, expected, record.continent, skipped))


def _families(record: BuildRecord, sample_ids: pd.Series) -> list[Integers]:
    """Return the rows of each family of candidates, up to `_MAX_RELATIVES` samples in all."""
    pairs, index = record.ibd_pairs[record.ibd_pairs["related"]], pd.Index(sample_ids)
    ends = index.get_indexer(pairs["sample_id"]), index.get_indexer(pairs["other_id"])
    families = list(map(np.array, unrelated.families(zip(*ends, strict=True))))
    sizes = np.cumsum([len(rows) for rows in families])
    return [rows for rows, size in zip(families, sizes, strict=True) if size <= _MAX_RELATIVES]


def _choose_run(in_panel: Flags) -> Integers:
    """Choose the rows of one run of references, or none if the panel is small."""
    rows = np.flatnonzero(in_panel)
    size = _RUN_SIZE if len(rows) >= _MIN_REFERENCES else 0
    return np.random.default_rng(0).choice(rows, size, replace=False)


def _estimate(bits: BitFiles, reference: Reference, method: Method) -> Floats:
    return resample(fit(bits.calls(), reference, method), 0).regions.estimate


def _relatives(
    families: list[tuple[_Samples, np.ndarray]], continent: pd.Series, reference: Reference
) -> Markup:
    shares, pairs = [], []
    for family, ids in families:
        others = family.left_out_of(reference)
        estimates = _estimate(family.bits, others, "calibrated")
        shares.append(pd.DataFrame(estimates, ids, continent.index))
        cohort = Cohort(family.bits.load(), estimates, np.zeros(len(ids), np.bool_))
        found = find_relatives(cohort, None, others.frequencies)
        pairs.append(found.assign(sample_id=ids[found["first"]], other_id=ids[found["second"]]))
    related = from_kinship(pd.concat(pairs))
    if related.pairs.empty:
        return Markup()
    return relatives_section(measure_relatives(pd.concat(shares), continent, related), LEAST_SHARE)


def _batch_effect(run: _Samples, ids: np.ndarray, reference: Reference) -> Markup:
    others, everyone = run.left_out_of(reference), tuple(range(len(ids)))
    trials = [Trial(person, "random", everyone) for person in range(_FOLLOWED)]
    estimates: dict[tuple[str, Run], Floats] = {
        (method, members): _estimate(run.bits.select(np.array(members)), others, method)
        for method, members in fits_needed(trials)
    }
    return batch_effect_section(
        measure_batch_effect(trials, estimates, list(ids), reference.region_continent), len(ids)
    )
