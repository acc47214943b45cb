"""Removing mislabelled references, found by leave-one-out estimates of their ancestry.

A low share of the labelled region is not enough. Between neighbours as close as Britain and
north-west Europe, a third of correctly labelled references get the other region outright. A label
is wrong when the share also goes to regions more distant, by Fst, than it does for the region's
other members, and than sampling noise explains. docs/panels.md measures the rule on planted labels.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.ancestry.estimate import leave_one_out
from pipeline.ancestry.reference import Reference
from pipeline.arrays import Flags, Floats, Integers, spans
from pipeline.panel.advice import (
    AdviceKind,
    fst_table,
    hudson_fst,
    indistinct_regions,
    small_regions,
)
from pipeline.panel.bits import BitFiles
from pipeline.panel.pca import INDEPENDENT_SHARE, robust_sd
from pipeline.panel.record import Removal
from pipeline.panel.refinement import Candidates, Refinement
from pipeline.panel.settings import PanelThresholds

# Two regions count as resolved when a typical member of one is this many standard errors from the
# half-way point to the other, which 0.6% of correctly labelled members then cross by chance.
_RESOLVING_Z = 2.5
# A failure must be at least this many times as far from its region as the median member.
_MIN_TIMES_MEDIAN = 1.5
# A floor on a region's median own share, which many wrong labels would otherwise pull down.
_MIN_MEDIAN_SHARE = 0.2
_MIN_RECORDED_SHARE = 0.0005  # Smaller shares round to 0.0%, and have no row in the record.
_SAMPLES_PER_TASK = 96
_RULE = (
    "Left out, gets little of the labelled region, and the rest from further away than its other "
    "members do. Repeated until nobody fails."
)


@dataclass(frozen=True)
class Recovery:
    """How well leave-one-out recovers each reference's labelled region.

    Attributes:
        distance: From the estimate to the label, in units of sqrt(Fst). An estimate wholly of
            another region is at the root of their Fst, and one half of it is at half of that.
        limit: The greatest acceptable `distance` in that sample's region.
        low_share: Whether their own region's share is far below that of its median member.
    """

    distance: Floats
    limit: Floats
    low_share: Flags

    @property
    def failed(self) -> Flags:
        return self.low_share & (self.distance > self.limit)

    @property
    def borderline(self) -> Flags:
        """The samples that a small change to the panel might fail."""
        return self.distance > self.limit / 2


def measure_recovery(
    shares: Floats, sample_region: Integers, fst: Floats, snps: int, thresholds: PanelThresholds
) -> Recovery:
    """Compare each reference's leave-one-out estimate with those of its region's other members.

    Args:
        shares: The estimates, shaped (samples, regions).
        sample_region: Each sample's labelled region.
        fst: Fst between all pairs of regions.
        snps: The panel's number of SNPs.
        thresholds: Of which `own_share`, `share_deviations` and `distinct_fst` apply.
    """
    moved = shares - np.eye(len(fst))[sample_region]
    distance = np.sqrt((-((moved @ fst) * moved).sum(axis=1) / 2).clip(0))
    limit, low_share = np.empty(len(shares)), np.empty(len(shares), np.bool_)
    for region in np.unique(sample_region):
        members = sample_region == region
        own, median = shares[members, region], np.median(distance[members])
        fence = median + thresholds.share_deviations * robust_sd(distance[members] - median)
        limit[members] = max(
            min(float(fence), thresholds.distinct_fst**0.5),
            _MIN_TIMES_MEDIAN * float(median),
            resolvable_fst(len(own), snps) ** 0.5,
        )
        low_share[members] = own < thresholds.own_share * max(np.median(own), _MIN_MEDIAN_SHARE)
    return Recovery(distance, limit, low_share)


def resolvable_fst(samples: int, snps: int) -> float:
    """Return the least Fst at which two regions of this size seldom take each other's members.

    Per standardised SNP, their frequencies differ by a mean square of D = 2 Fst, and by 1 / n
    more from sampling n people. Over M independent SNPs, a member is sqrt(M D^2 / 2 / (D + 1 / n))
    standard errors from the half-way point. This solves that for D.
    """
    independent, squared = INDEPENDENT_SHARE * snps, _RESOLVING_Z**2
    root = (squared**2 + 2 * squared * independent / samples) ** 0.5
    return float((squared + root) / independent / 2)


type _Samples = tuple[BitFiles, Integers]
"""Some references' calls, and their regions or sources."""


def remove_mislabelled(state: Refinement) -> None:
    """Remove failures and estimate again, until everyone left passes against the final panel.

    After a round that removes someone, only borderline samples are estimated again. The rest are
    brought up to date once a round removes nobody. The estimates, Fst and advice are recorded.
    """
    candidates, counts = state.candidates, state.count_alleles()
    up_to_date = np.ones(len(candidates.samples), np.bool_)
    shares = _estimate(state, up_to_date)
    before = _long_table(candidates, shares, "before")
    while True:
        fst = hudson_fst(counts)
        recovery = measure_recovery(
            shares, candidates.sample_region, fst, candidates.bits.snps, state.thresholds
        )
        failed = np.flatnonzero(recovery.failed & up_to_date).tolist()
        explanations = {candidates.ids[row]: _explain(candidates, shares, row) for row in failed}
        state.remove("Leave-one-out", Removal.LEAVE_ONE_OUT, _RULE, explanations)
        stay = candidates.ids.isin(state.candidates.ids).to_numpy()
        if stay.all() and up_to_date.all():
            break
        if stay.all():
            again, up_to_date = ~up_to_date, stay
        else:
            candidates, counts, shares = state.candidates, state.count_alleles(), shares[stay]
            again = up_to_date = recovery.borderline[stay]
        shares[again] = _estimate(state, again)
    regions = list(candidates.regions["region"])
    state.tables["leave_one_out"] = pd.concat([before, _long_table(candidates, shares, "after")])
    state.tables["fst"] = fst_table(fst, regions)
    to_split = [advice.region for advice in state.advice if advice.kind == AdviceKind.SPLITS]
    state.advice += indistinct_regions(shares, candidates.sample_region, fst, regions, to_split)
    state.advice += small_regions(candidates.sample_region, regions)


def own_shares_without_relatives(state: Refinement, kin: Mapping[int, Integers]) -> Floats:
    """Return some samples' shares of their labelled regions, each left out with their relatives.

    `kin` maps each such sample's row among the candidates to the rows of their relatives.
    """
    candidates = state.candidates
    families = [
        (_samples(candidates, np.array([row])), _samples(candidates, rest))
        for row, rest in kin.items()
    ]
    jobs = [families[some] for some in spans(len(families), _SAMPLES_PER_TASK)]
    return np.concatenate(state.map_with_reference("check-labels", _own_shares, jobs))


def _estimate(state: Refinement, samples: Flags) -> Floats:
    """Return these samples' leave-one-out shares of each source, summed into regions."""
    candidates, rows = state.candidates, np.flatnonzero(samples)
    source, region = candidates.sample_source, candidates.source_region
    jobs = [
        (candidates.bits.select(rows[some]), source[rows[some]])
        for some in spans(len(rows), _SAMPLES_PER_TASK)
    ]
    parts = state.map_with_reference("leave-one-out", _leave_out, jobs, by_source=True)
    shares = np.concatenate([np.empty((0, len(region))), *parts])
    return shares @ np.eye(len(candidates.regions))[region]


def _samples(candidates: Candidates, rows: Integers) -> _Samples:
    return candidates.bits.select(rows), candidates.sample_region[rows]


def _leave_out(samples: _Samples, reference: Reference) -> Floats:
    bits, regions = samples
    return leave_one_out(bits.calls(), regions, reference)


def _own_shares(families: list[tuple[_Samples, _Samples]], reference: Reference) -> list[float]:
    return [
        leave_one_out(own.calls(), region, reference.without(kin.calls(), regions))[0, region[0]]
        for (own, region), (kin, regions) in families
    ]


def _explain(candidates: Candidates, shares: Floats, row: int) -> str:
    regions, own = candidates.regions["region"], candidates.sample_region[row]
    other = np.where(regions.index == own, -1, shares[row]).argmax()
    median = np.median(shares[candidates.sample_region == own, own])
    return (
        f"Left out, gets {shares[row, own]:.0%} {regions[own]}, where its median member gets "
        f"{median:.0%}, and {shares[row, other]:.0%} {regions[other]}."
    )


def _long_table(candidates: Candidates, shares: Floats, stage: str) -> pd.DataFrame:
    own = np.eye(len(candidates.regions), dtype=np.bool_)[candidates.sample_region]
    rows, columns = np.nonzero(own | (shares >= _MIN_RECORDED_SHARE))
    samples = candidates.samples[["sample_id", "region"]].iloc[rows]
    regions = candidates.regions["region"].to_numpy()[columns]
    return samples.assign(stage=stage, estimated_region=regions, share=shares[rows, columns])
