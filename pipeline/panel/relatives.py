"""The step that removes relatives."""

from dataclasses import dataclass, fields
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
import pandas as pd

from pipeline.arrays import Bits, Flags, Floats, Integers, spans
from pipeline.execution.stages import Stages
from pipeline.panel.bits import BitFiles
from pipeline.panel.leave_one_out import own_shares_apart
from pipeline.panel.pca import usual_spread
from pipeline.panel.record import SMALL_REGION
from pipeline.panel.refinement import Pool, Refinement, count_together
from pipeline.panel.settings import PanelThresholds
from pipeline.relatedness.estimators import standard_error
from pipeline.relatedness.sharing import ChanceSharing, Sharing, count_sharing, plink_ibd
from pipeline.relatedness.unrelated import people_to_remove

_SCREEN_WORDS = 256
_SCREEN_ERRORS = 2.5
_SUSPECT_ERRORS = 4.0
_CERTAIN_ERRORS = 5.0
# KING's kinship is noisier than P(IBD1) / 4, so it need confirm only this much of the threshold.
_CONFIRMED = 2 / 3


def suspect_pairs(first: Bits, second: Bits, wanted: Flags, ibd1: float) -> pd.DataFrame:
    """The `wanted` pairs whose KING-robust kinship is near or above that of sharing `ibd1`.

    KING needs no allele frequencies, so it is not raised by a wrong label or a mixed population,
    as P(IBD1) is. A sample of the SNPs rules most pairs out first.

    Returns:
        `first` and `second` (row numbers), and the fields of `Sharing`.
    """
    least = _CONFIRMED * ibd1 / 4
    if (step := first.shape[2] // _SCREEN_WORDS) > 1:
        rough = count_sharing(first[:, :, ::step], second[:, :, ::step], wanted)
        wanted = wanted & ~(rough.king + _SCREEN_ERRORS * standard_error(rough) < least)
    rows, columns = np.nonzero(wanted)
    sharing = count_sharing(first, second, wanted)[rows, columns]
    suspect = sharing.king >= np.maximum(least, _SUSPECT_ERRORS * standard_error(sharing))
    return pd.DataFrame(
        {"first": rows[suspect], "second": columns[suspect], **vars(sharing[suspect])}
    )


def related_by_kinship(sharing: Sharing, ibd1: float) -> Flags:
    """Whether KING alone shows pairs to share at least `ibd1`."""
    least = np.maximum(ibd1 / 4, _CERTAIN_ERRORS * standard_error(sharing))
    return np.asarray(sharing.king >= least)


@dataclass(frozen=True)
class IbdLimits:
    """The P(IBD1) and P(IBD2) above which two members of one population are related."""

    ibd1: float
    ibd2: float

    @classmethod
    def above(cls, ibd1: Floats, ibd2: Floats, thresholds: PanelThresholds) -> Self:
        """Limits that stand clear of the background, given the shares of a population's pairs.

        The background of P(IBD2) is mostly SNPs that do not vary in the population. They show no
        sharing, so they scale every relative's excess down, and the margins with it.
        """
        shares = np.nan_to_num(np.column_stack([ibd1, ibd2]))
        background = np.median(shares, axis=0)
        margins = np.maximum(
            np.multiply([thresholds.ibd1, thresholds.ibd2], 1 - background[1]),
            thresholds.ibd_deviations * usual_spread(shares - background),
        )
        return cls(*(background + margins).tolist())

    def exceeded(self, ibd1: Floats, ibd2: Floats) -> Flags:
        return (ibd1 > self.ibd1) | (ibd2 > self.ibd2)


_TILE = 1024
_BACKGROUND_PEOPLE = 300
_HIGHEST_SHOWN, _OTHERS_SHOWN = 500, 1500
_RELATIVES_NAMED = 3


@dataclass(frozen=True)
class _Population:
    """`background` holds `first`, `second`, `ibd1` and `ibd2` of enough pairs to draw it."""

    chance: ChanceSharing
    limits: IbdLimits
    background: pd.DataFrame


def remove_relatives(work: Refinement) -> None:
    pool = work.pool
    pairs, work.tables["ibd_thresholds"] = find_pairs(work.stages, pool, work.thresholds)
    ids = pool.ids.to_numpy()
    work.tables["ibd_pairs"] = pairs.assign(
        sample_id=ids[pairs["first"]], other_id=ids[pairs["second"]]
    )

    related = pairs[pairs["related"]]
    swapped = related.rename(columns={"first": "second", "second": "first"})
    links = pd.concat([related, swapped], ignore_index=True).sort_values(
        "kinship", ascending=False, kind="stable"
    )
    protected = np.flatnonzero(pool.ids.isin(list(work.decisions.keep))).tolist()
    edges = zip(related["first"].tolist(), related["second"].tolist(), strict=True)
    removed = people_to_remove(edges, _merit(work, links).tolist(), protected)
    # Two relatives who are both on the keep list stay, with the finding beside them.
    links = links[links["first"].isin([*removed, *protected]) & ~links["second"].isin(removed)]
    why = {ids[person]: _explain(kin, ids) for person, kin in links.groupby("first")}
    rule = "IBD sharing with a kept sample, well above the population's background."
    work.remove("Relatives", "relative", rule, why)


def find_pairs(
    stages: Stages, pool: Pool, thresholds: PanelThresholds
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The record's `ibd_pairs`, with rows of the pool for IDs, and its `ibd_thresholds`."""
    tiles = combinations_with_replacement(spans(len(pool.samples), _TILE), 2)
    jobs = [(a.start, b.start, pool.bits.select(a), pool.bits.select(b)) for a, b in tiles]
    suspects = pd.concat(stages.map("kinship", _screen, jobs, thresholds.ibd1), ignore_index=True)
    groups = [people for people in pool.populations if len(people) > 1]
    members = [(people, pool.bits.select(people)) for people in groups]
    populations = stages.map("ibd", _survey, members, thresholds)

    tables, limits = [], []
    elsewhere = np.ones(len(suspects), np.bool_)
    for people, population in zip(groups, populations, strict=True):
        within = suspects[["first", "second"]].isin(people).all(axis=1).to_numpy()
        elsewhere &= ~within
        names = pool.samples.loc[people[0], ["region", "population"]].to_dict()
        judged = _judge(suspects[within], population, len(people), thresholds)
        table = pd.concat([judged, population.background.assign(related=False)])
        tables.append(table.drop_duplicates(["first", "second"]).assign(**names))
        pairs = len(people) * (len(people) - 1) // 2
        limits.append({**names, "pairs": pairs, **vars(population.limits)})
    tables.append(_judge_across(suspects[elsewhere], thresholds).assign(region="", population=""))
    return pd.concat(tables, ignore_index=True), pd.DataFrame(limits)


def _screen(job: tuple[int, int, BitFiles, BitFiles], ibd1: float) -> pd.DataFrame:
    top, left, first, second = job
    wanted = np.triu(np.ones((first.shape[0], second.shape[0]), np.bool_), 1 + top - left)
    pairs = suspect_pairs(first.load(), second.load(), wanted, ibd1)
    return pairs.assign(first=pairs["first"] + top, second=pairs["second"] + left)


def _survey(job: tuple[Integers, BitFiles], thresholds: PanelThresholds) -> _Population:
    people, files = job
    counts = count_together(files)
    chance = ChanceSharing.of(counts.alternate[:, 0], counts.called[:, 0])
    some = _evenly(len(people), _BACKGROUND_PEOPLE)
    bits = files.select(some).load()
    wanted = np.triu(np.ones((len(some), len(some)), np.bool_), 1)
    ibd1, ibd2 = plink_ibd(count_sharing(bits, bits, wanted)[wanted], chance)
    first, second = people[some][np.array(np.nonzero(wanted))]
    pairs = pd.DataFrame({"first": first, "second": second, "ibd1": ibd1, "ibd2": ibd2})
    order = np.argsort(-(ibd1 / 2 + ibd2), kind="stable")
    highest, others = np.split(order, [_HIGHEST_SHOWN])
    shown = np.concatenate([highest, others[_evenly(len(others), _OTHERS_SHOWN)]])
    return _Population(chance, IbdLimits.above(ibd1, ibd2, thresholds), pairs.iloc[np.sort(shown)])


def _evenly(length: int, most: int) -> Integers:
    return np.linspace(0, length - 1, min(length, most)).round().astype(int)


def _sharing(pairs: pd.DataFrame) -> Sharing:
    return Sharing(*(pairs[count.name].to_numpy() for count in fields(Sharing)))


def _judge(
    suspects: pd.DataFrame, population: _Population, size: int, thresholds: PanelThresholds
) -> pd.DataFrame:
    sharing = _sharing(suspects)
    ibd1, ibd2 = plink_ibd(sharing, population.chance)
    # A few people, or one large family, are their own background. KING needs none.
    obvious = related_by_kinship(sharing, thresholds.ibd1 * (1 if size < SMALL_REGION else 2))
    related = population.limits.exceeded(ibd1, ibd2) | obvious
    return suspects[["first", "second"]].assign(
        ibd1=ibd1, ibd2=ibd2, kinship=sharing.king, related=related
    )


def _judge_across(suspects: pd.DataFrame, thresholds: PanelThresholds) -> pd.DataFrame:
    """The related pairs among those with no population in common, and so no IBD shares."""
    sharing = _sharing(suspects)
    pairs = suspects[["first", "second"]].assign(
        ibd1=np.nan, ibd2=np.nan, kinship=sharing.king, related=True
    )
    return pairs[related_by_kinship(sharing, thresholds.ibd1)]


def _merit(work: Refinement, links: pd.DataFrame) -> Floats:
    """Who is better kept: of relatives in different regions, the one whose label fits better."""
    regions = work.pool.sample_region
    merit = np.array(work.pool.ids.map(work.decisions.call_rates))
    across = links[regions[links["first"]] != regions[links["second"]]]
    kin = {person: others.to_numpy() for person, others in across.groupby("first")["second"]}
    if kin:
        merit[list(kin)] += own_shares_apart(work, kin) - 1
    return merit


def _explain(kin: pd.DataFrame, ids: np.ndarray) -> str:
    def describe(other: int, kinship: float, ibd1: float, ibd2: float) -> str:
        shares = "" if np.isnan(ibd1) else f", P(IBD1) {ibd1:.2f}, P(IBD2) {ibd2:.2f}"
        return f"{ids[other]} (kinship {kinship:.3f}{shares})"

    named = kin[["second", "kinship", "ibd1", "ibd2"]].head(_RELATIVES_NAMED)
    more = f" and {len(kin) - len(named)} more" if len(kin) > len(named) else ""
    return f"Related to {', '.join(describe(*row) for row in named.to_records(index=False))}{more}."
