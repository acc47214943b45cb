"""The step that removes leave-one-out failures, and the advice that follows from it.

A low share of the own region is not enough. Between neighbours as close as Britain and north-west
Europe, a third of sound references get the other region outright. What marks a wrong label is that
the share goes further away than it does for the region's other members, and than noise explains.
"""

import pickle
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from pipeline.ancestry.estimate import leave_one_out
from pipeline.ancestry.frequencies import AlleleCounts
from pipeline.ancestry.reference import Reference, prepare_reference
from pipeline.arrays import Flags, Floats, Integers, spans
from pipeline.panel.advice import fst_table, hudson_fst, indistinct_regions, small_regions
from pipeline.panel.bits import BitFiles
from pipeline.panel.panel import continent_numbers
from pipeline.panel.pca import INDEPENDENT_SHARE, usual_spread
from pipeline.panel.refinement import Pool, Refinement
from pipeline.panel.settings import PanelThresholds

# Standard errors between a region's typical member and the half-way point to another region.
_TELLS_APART = 2.5
_TIMES_USUAL = 1.5
# Wrong labels can drag a whole region's shares down, and must not hide behind that.
_LEAST_USUAL_SHARE = 0.2


@dataclass(frozen=True)
class Recovery:
    """A verdict on each reference.

    Attributes:
        distance: From the estimate to the labelled region, as the root of an Fst. All of another
            region is the root of the Fst between the two, and half of it is half as far.
        limit: The greatest sound `distance` in that person's region.
        low_share: Their own region's share is far below that of its median member.
    """

    distance: Floats
    limit: Floats
    low_share: Flags

    @classmethod
    def judge(
        cls,
        shares: Floats,
        sample_region: Integers,
        fst: Floats,
        snps: int,
        thresholds: PanelThresholds,
    ) -> Self:
        """Judge leave-one-out `shares`, shaped (samples, regions), from a panel of `snps`."""
        moved = shares - np.eye(len(fst))[sample_region]
        distance = np.sqrt((-((moved @ fst) * moved).sum(axis=1) / 2).clip(0))
        limit, low_share = np.empty(len(shares)), np.empty(len(shares), np.bool_)
        for region in np.unique(sample_region):
            members = sample_region == region
            own, usual = shares[members, region], np.median(distance[members])
            fence = usual + thresholds.share_deviations * usual_spread(distance[members] - usual)
            limit[members] = max(
                min(float(fence), thresholds.distinct_fst**0.5),
                _TIMES_USUAL * float(usual),
                resolvable_fst(len(own), snps) ** 0.5,
            )
            low_share[members] = own < thresholds.own_share * max(
                np.median(own), _LEAST_USUAL_SHARE
            )
        return cls(distance, limit, low_share)

    @property
    def failed(self) -> Flags:
        return self.low_share & (self.distance > self.limit)

    @property
    def doubtful(self) -> Flags:
        """Those whom a small change to the panel might fail."""
        return self.distance > self.limit / 2


def resolvable_fst(people: int, snps: int) -> float:
    """The least Fst at which two regions of so many people seldom take each other's members.

    Per standardised SNP, their frequencies differ by a mean square of D = 2 Fst, and by 1 / people
    more from sampling. Over M independent SNPs, a member is then sqrt(M D^2 / 2 / (D + 1 / people))
    standard errors from the half-way point. This solves that for D.
    """
    independent, squared = INDEPENDENT_SHARE * snps, _TELLS_APART**2
    root = (squared**2 + 2 * squared * independent / people) ** 0.5
    return float((squared + root) / independent / 2)


_PEOPLE_PER_TASK = 96
_LEAST_RECORDED = 0.0005
_RULE = (
    "Left out, gets little of the labelled region, and the rest from further away than its other "
    "members do. Repeated until nobody fails."
)

type _People = tuple[BitFiles, Integers]
"""Some references' calls and regions."""


def remove_poorly_recovered(work: Refinement) -> None:
    """Remove failures and estimate again, until everyone left passes against the final panel.

    While removals go on, only the doubtful are estimated again. The rest follow at the end.
    """
    pool, counts = work.pool, work.count_alleles()
    current = np.ones(len(pool.samples), np.bool_)
    shares = _estimate(work, counts, current)
    before = _long_table(pool, shares, "before")
    while True:
        fst = hudson_fst(counts)
        recovery = Recovery.judge(shares, pool.sample_region, fst, pool.bits.snps, work.thresholds)
        failed = np.flatnonzero(recovery.failed & current).tolist()
        why = {pool.ids[row]: _explain(pool, shares, row) for row in failed}
        work.remove("Leave-one-out", "leave_one_out", _RULE, why)
        stay = pool.ids.isin(work.pool.ids).to_numpy()
        if stay.all() and current.all():
            break
        if stay.all():
            again, current = ~current, stay
        else:
            pool, counts, shares = work.pool, work.count_alleles(), shares[stay]
            again = current = recovery.doubtful[stay]
        shares[again] = _estimate(work, counts, again)
    regions = list(pool.regions["region"])
    work.tables["leave_one_out"] = pd.concat([before, _long_table(pool, shares, "after")])
    work.tables["fst"] = fst_table(fst, regions)
    work.advice += indistinct_regions(shares, pool.sample_region, fst, regions)
    work.advice += small_regions(pool.sample_region, regions)


def own_shares_apart(work: Refinement, kin: Mapping[int, Integers]) -> Floats:
    """Some people's shares of their own regions, each left out together with their `kin`."""
    pool = work.pool
    families = [(_people(pool, np.array([row])), _people(pool, rest)) for row, rest in kin.items()]
    jobs = [families[some] for some in spans(len(families), _PEOPLE_PER_TASK)]
    reference = _save_reference(pool, work.count_alleles())
    return np.concatenate(work.stages.map("check-labels", _own_shares, jobs, reference))


def _estimate(work: Refinement, counts: AlleleCounts, people: Flags) -> Floats:
    pool, rows = work.pool, np.flatnonzero(people)
    jobs = [_people(pool, rows[some]) for some in spans(len(rows), _PEOPLE_PER_TASK)]
    reference = _save_reference(pool, counts)
    parts = work.stages.map("leave-one-out", _leave_out, jobs, reference)
    reference.unlink()
    return np.concatenate([np.empty((0, len(pool.regions))), *parts])


def _people(pool: Pool, rows: Integers) -> _People:
    return pool.bits.select(rows), pool.sample_region[rows]


def _save_reference(pool: Pool, counts: AlleleCounts) -> Path:
    path = pool.bits.paths[0].with_name(f"reference-{uuid.uuid4().hex}.pickle")
    reference = prepare_reference(counts, pool.variants, continent_numbers(pool.regions))
    path.write_bytes(pickle.dumps(reference))
    return path


def _load_reference(path: Path) -> Reference:
    reference: Reference = pickle.loads(path.read_bytes())
    return reference


def _leave_out(people: _People, reference: Path) -> Floats:
    bits, regions = people
    return leave_one_out(bits.calls(), regions, _load_reference(reference))


def _own_shares(families: list[tuple[_People, _People]], path: Path) -> list[float]:
    reference = _load_reference(path)
    return [
        leave_one_out(own.calls(), region, reference.without(kin.calls(), regions))[0, region[0]]
        for (own, region), (kin, regions) in families
    ]


def _explain(pool: Pool, shares: Floats, row: int) -> str:
    regions, own = pool.regions["region"], pool.sample_region[row]
    other = np.where(regions.index == own, -1, shares[row]).argmax()
    usual = np.median(shares[pool.sample_region == own, own])
    return (
        f"Left out, gets {shares[row, own]:.0%} {regions[own]}, where its median member gets "
        f"{usual:.0%}, and {shares[row, other]:.0%} {regions[other]}."
    )


def _long_table(pool: Pool, shares: Floats, stage: str) -> pd.DataFrame:
    own = np.eye(len(pool.regions), dtype=np.bool_)[pool.sample_region]
    rows, columns = np.nonzero(own | (shares >= _LEAST_RECORDED))
    people = pool.samples[["sample_id", "region"]].iloc[rows]
    regions = pool.regions["region"].to_numpy()[columns]
    return people.assign(stage=stage, estimated_region=regions, share=shares[rows, columns])
