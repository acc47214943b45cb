"""What a panel's own candidates can show of it, besides leave-one-out: sections of its report."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.ancestry.estimate import Method, fit, resample
from pipeline.ancestry.reference import Reference, prepare_reference
from pipeline.arrays import Flags, Floats, Integers
from pipeline.evaluation.accuracy import measure_accuracy
from pipeline.evaluation.batch_effect import Trial, fits_needed, measure_batch_effect
from pipeline.evaluation.families import from_kinship
from pipeline.evaluation.relatives import LEAST_SHARE, measure_relatives
from pipeline.evaluation.truth import pedigree_truth
from pipeline.panel.bits import BitFiles
from pipeline.panel.panel import continent_numbers
from pipeline.panel.pedigrees import assign_regions
from pipeline.panel.record import BuildRecord
from pipeline.panel.refinement import Pool, Refinement
from pipeline.relatedness import unrelated
from pipeline.relatedness.kinship import Cohort, find_relatives
from pipeline.reports import blocks
from pipeline.reports.evaluation.accuracy import pedigrees_summary
from pipeline.reports.evaluation.lab import batch_effect_summary
from pipeline.reports.evaluation.relatives import relatives_summary
from pipeline.reports.markup import Content

# These keep the cost to seconds.
_MOST_RELATIVES = 192
_RUN_SIZE, _FOLLOWED = 96, 4
# A run of references is taken out of the panel, which must be left much as it is.
_LEAST_REFERENCES = 10 * _RUN_SIZE


@dataclass(frozen=True)
class _People:
    """Some candidates, and who of them is in the finished panel."""

    bits: BitFiles
    region: Integers
    in_panel: Flags

    def __getitem__(self, rows: Integers) -> "_People":
        return _People(self.bits.select(rows), self.region[rows], self.in_panel[rows])

    def left_out_of(self, reference: Reference) -> Reference:
        members = self[np.flatnonzero(self.in_panel)]
        return reference.without(members.bits.calls(), members.region)


def evaluate_candidates(
    work: Refinement, candidates: Pool, record: BuildRecord, pedigrees: pd.DataFrame | None
) -> list[blocks.Section]:
    """`work` is finished, and `candidates` is its pool from before relatives were removed."""
    in_panel = candidates.ids.isin(work.pool.ids).to_numpy()
    people = _People(candidates.bits, candidates.sample_region, in_panel)
    families, run = _families(record, candidates.ids), _run(in_panel)
    sections = []
    if pedigrees is not None:
        ancestors = assign_regions(pedigrees, record.regions, work.thresholds.ancestor_distance_km)
        sections.append(_pedigrees(ancestors, record))
    if not families and not len(run):
        return sections

    stages, ids, numbers = work.stages, candidates.ids.to_numpy(), continent_numbers(record.regions)
    counts, variants = work.count_alleles(), candidates.variants
    reference = stages.submit("evaluate", prepare_reference, counts, variants, numbers)
    tasks = []
    if families:
        jobs = [(people[rows], ids[rows]) for rows in families]
        tasks.append(stages.submit("evaluate", _relatives, jobs, reference, record.continent))
    if len(run):
        tasks.append(stages.submit("evaluate", _batch_effect, people[run], ids[run], reference))
    return sections + stages.gather("evaluate", tasks)


def _section(title: str, summary: list[Content], method: str) -> blocks.Section:
    finding, *rest = summary
    return blocks.section(title, blocks.paragraph(finding, " ", method), rest)


def _pedigrees(ancestors: pd.DataFrame, record: BuildRecord) -> blocks.Section:
    shares = record.leave_one_out_shares("before")
    truth = pedigree_truth(ancestors, list(shares))
    expected, skipped = truth.match(shares.index, pd.Series(dtype=str))
    if expected.empty:
        return blocks.section("Pedigrees")
    return _section(
        "Pedigrees",
        pedigrees_summary(measure_accuracy(shares, expected, record.continent, skipped)),
        "These are the admitted candidates, each left out of the panel, before leave-one-out "
        "failures were removed.",
    )


def _families(record: BuildRecord, sample_ids: pd.Series) -> list[Integers]:
    """The rows of each group of related candidates, until there are enough."""
    pairs, index = record.ibd_pairs[record.ibd_pairs["related"]], pd.Index(sample_ids)
    ends = index.get_indexer(pairs["sample_id"]), index.get_indexer(pairs["other_id"])
    families = list(map(np.array, unrelated.families(zip(*ends, strict=True))))
    sizes = np.cumsum([len(rows) for rows in families])
    return [rows for rows, size in zip(families, sizes, strict=True) if size <= _MOST_RELATIVES]


def _run(in_panel: Flags) -> Integers:
    """A run's worth of references, or none from a small panel."""
    rows = np.flatnonzero(in_panel)
    size = _RUN_SIZE if len(rows) >= _LEAST_REFERENCES else 0
    return np.random.default_rng(0).choice(rows, size, replace=False)


def _estimate(bits: BitFiles, reference: Reference, method: Method) -> Floats:
    return resample(fit(bits.calls(), reference, method), 0).regions.estimate


def _relatives(
    families: list[tuple[_People, np.ndarray]], reference: Reference, continent: pd.Series
) -> blocks.Section:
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
        return blocks.section("Agreement between relatives")
    return _section(
        "Agreement between relatives",
        relatives_summary(measure_relatives(pd.concat(shares), continent, related), LEAST_SHARE),
        "These are related candidates, estimated against the panel without their family.",
    )


def _batch_effect(run: _People, ids: np.ndarray, reference: Reference) -> blocks.Section:
    others, everyone = run.left_out_of(reference), tuple(range(len(ids)))
    trials = [Trial(person, "random", everyone) for person in range(_FOLLOWED)]
    estimates = {
        (method, members): _estimate(run.bits.select(np.array(members)), others, method)
        for method, members in fits_needed(trials)
    }
    return _section(
        "Batch effect",
        batch_effect_summary(
            measure_batch_effect(trials, estimates, list(ids), reference.region_continent)
        ),
        f"{len(ids)} references were taken out of the panel and fitted as one run.",
    )
