"""Removing relatives from a panel's candidates.

KING-robust kinship screens all pairs. Within a population, PLINK's P(IBD1) and P(IBD2) are then
compared with that population's background. The fewest samples that leave no related pair go.
"""

from dataclasses import dataclass, fields
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
import pandas as pd

from pipeline.arrays import Bits, Flags, Floats, Integers, spans
from pipeline.execution.stages import Stages
from pipeline.panel.bits import BitFiles
from pipeline.panel.leave_one_out import own_shares_without_relatives
from pipeline.panel.pca import robust_sd
from pipeline.panel.record import SMALL_REGION, Removal
from pipeline.panel.refinement import Candidates, Refinement, count_as_one_group
from pipeline.panel.settings import PanelThresholds
from pipeline.relatedness.estimators import standard_error
from pipeline.relatedness.sharing import ChanceSharing, Sharing, count_sharing, plink_ibd
from pipeline.relatedness.unrelated import people_to_remove

# The first pass uses about this many 64-SNP words, and drops the pairs whose kinship is this many
# standard errors under the threshold: a pair just at the threshold is lost 0.6% of the time.
_SCREEN_WORDS, _SCREEN_Z = 256, 2.5
# Standard errors of kinship above zero: for a pair to be examined, and for KING alone to call it
# related. By chance these pass about 3 pairs in 10^5, and 3 in 10^7.
_SUSPECT_Z, _CERTAIN_Z = 4.0, 5.0
# KING's kinship is noisier than P(IBD1) / 4, so it need confirm only this much of the threshold.
_CONFIRMED = 2 / 3
_TILE = 1024  # Samples on each side of one task's block of pairs.
_BACKGROUND_SAMPLES = 300  # The most that a population's background is measured on.
_HIGHEST_SHOWN, _OTHERS_SHOWN = 500, 1500  # Unrelated pairs recorded per population, for plots.
_RELATIVES_NAMED = 3  # In the explanation of a removal.
_EXCESS = ["ibd1_excess", "ibd2_excess"]


def screen_pairs(first: Bits, second: Bits, wanted: Flags, ibd1: float) -> pd.DataFrame:
    """Find the pairs whose KING-robust kinship is near or above that of sharing `ibd1`.

    KING needs no allele frequencies, so it is not inflated by a wrong label or by admixture, as
    P(IBD1) is. A first pass on a subset of the SNPs rules most pairs out.

    Args:
        first, second: Two sets of samples' packed calls.
        wanted: The pairs to test, shaped (first, second).
        ibd1: The P(IBD1) from which a pair is related.

    Returns:
        A row per pair found: `first` and `second` (row numbers), and the fields of `Sharing`.
    """
    least = _CONFIRMED * ibd1 / 4
    if (step := first.shape[2] // _SCREEN_WORDS) > 1:
        rough = count_sharing(first[:, :, ::step], second[:, :, ::step], wanted)
        wanted = wanted & ~(rough.king + _SCREEN_Z * standard_error(rough) < least)
    rows, columns = np.nonzero(wanted)
    sharing = count_sharing(first, second, wanted)[rows, columns]
    suspect = sharing.king >= np.maximum(least, _SUSPECT_Z * standard_error(sharing))
    return pd.DataFrame(
        {"first": rows[suspect], "second": columns[suspect], **vars(sharing[suspect])}
    )


def related_by_kinship(sharing: Sharing, ibd1: float) -> Flags:
    """Flag the pairs that KING alone shows to have a P(IBD1) of at least `ibd1`."""
    least = np.maximum(ibd1 / 4, _CERTAIN_Z * standard_error(sharing))
    return np.asarray(sharing.king >= least)


@dataclass(frozen=True)
class IbdLimits:
    """The P(IBD1) and P(IBD2) above which two members of one population are related.

    Attributes:
        background: The P(IBD1) and P(IBD2) of the population's median pair.
    """

    ibd1: float
    ibd2: float
    background: tuple[float, float]

    @classmethod
    def above(cls, ibd1: Floats, ibd2: Floats, thresholds: PanelThresholds) -> Self:
        """Set the limits above the background, given the IBD estimates of a population's pairs.

        Background P(IBD2) comes mostly from SNPs that are monomorphic in the population. They
        dilute every relative's excess sharing, so the margins are scaled down with it.
        """
        shares = np.nan_to_num(np.column_stack([ibd1, ibd2]))
        background = np.median(shares, axis=0)
        margins = np.maximum(
            np.multiply([thresholds.ibd1, thresholds.ibd2], 1 - background[1]),
            thresholds.ibd_deviations * robust_sd(shares - background),
        )
        first, second = (background + margins).tolist()
        return cls(first, second, tuple(background))

    def excess(self, ibd1: Floats | float, ibd2: Floats | float) -> dict[str, Floats]:
        """Return `ibd1_excess` and `ibd2_excess`: what is shared by descent, above the background.

        PLINK counts monomorphic SNPs as shared on both chromosomes, which gives unrelated people a
        P(IBD2) of up to 0.5. So the excess is divided by the share of SNPs that remain.
        """
        first, second = self.background
        excess = (np.array([ibd1 - first, ibd2 - second]) / max(1 - second, 1e-9)).clip(0, 1)
        return dict(zip(_EXCESS, excess, strict=True))

    def exceeded(self, ibd1: Floats, ibd2: Floats) -> Flags:
        """Flag the pairs that are over either limit."""
        return (ibd1 > self.ibd1) | (ibd2 > self.ibd2)


@dataclass(frozen=True)
class _Population:
    """One population's IBD model. `background` is a sample of its pairs, for plots."""

    chance: ChanceSharing
    limits: IbdLimits
    background: pd.DataFrame


def remove_relatives(state: Refinement) -> None:
    """Remove the fewest candidates that leave no related pair, and record the pairs."""
    candidates = state.candidates
    pairs, state.tables["ibd_thresholds"] = find_pairs(state.stages, candidates, state.thresholds)
    ids = candidates.ids.to_numpy()
    state.tables["ibd_pairs"] = pairs.assign(
        sample_id=ids[pairs["first"]], other_id=ids[pairs["second"]]
    )

    related = pairs[pairs["related"]]
    swapped = related.rename(columns={"first": "second", "second": "first"})
    links = pd.concat([related, swapped], ignore_index=True).sort_values(
        "kinship", ascending=False, kind="stable"
    )
    protected = np.flatnonzero(candidates.ids.isin(list(state.removals.keep))).tolist()
    edges = zip(related["first"].tolist(), related["second"].tolist(), strict=True)
    removed = people_to_remove(edges, _priority(state, links).tolist(), protected)
    # Two relatives who are both on the keep list stay, with the finding beside them.
    links = links[links["first"].isin([*removed, *protected]) & ~links["second"].isin(removed)]
    explanations = {ids[person]: _explain(kin, ids) for person, kin in links.groupby("first")}
    rule = "IBD sharing with a kept sample, well above the population's background."
    state.remove("Relatives", Removal.RELATIVE, rule, explanations)


def find_pairs(
    stages: Stages, candidates: Candidates, thresholds: PanelThresholds
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Find the related pairs among the candidates.

    Returns:
        The record's `ibd_pairs`, with row numbers `first` and `second` in place of IDs, and its
        `ibd_thresholds`.
    """
    tiles = combinations_with_replacement(spans(len(candidates.samples), _TILE), 2)
    jobs = [
        (a.start, b.start, candidates.bits.select(a), candidates.bits.select(b)) for a, b in tiles
    ]
    suspects = pd.concat(stages.map("kinship", _screen, jobs, thresholds.ibd1), ignore_index=True)
    groups = [rows for rows in candidates.populations if len(rows) > 1]
    members = [(rows, candidates.bits.select(rows)) for rows in groups]
    populations = stages.map("ibd", _measure_background, members, thresholds)

    tables, limits = [], []
    elsewhere = np.ones(len(suspects), np.bool_)
    for rows, population in zip(groups, populations, strict=True):
        within = suspects[["first", "second"]].isin(rows).all(axis=1).to_numpy()
        elsewhere &= ~within
        names = candidates.samples.loc[rows[0], ["region", "population"]].to_dict()
        classified = _classify_within(suspects[within], population, len(rows), thresholds)
        table = pd.concat([classified, population.background.assign(related=False)])
        table, limit = table.drop_duplicates(["first", "second"]), population.limits
        tables.append(table.assign(**names, **limit.excess(table["ibd1"], table["ibd2"])))
        pairs = len(rows) * (len(rows) - 1) // 2
        limits.append(names | {"pairs": pairs} | vars(limit) | limit.excess(limit.ibd1, limit.ibd2))
    tables.append(
        _classify_across(suspects[elsewhere], thresholds).assign(region="", population="")
    )
    return pd.concat(tables, ignore_index=True), pd.DataFrame(limits)


def _screen(job: tuple[int, int, BitFiles, BitFiles], ibd1: float) -> pd.DataFrame:
    top, left, first, second = job
    wanted = np.triu(np.ones((first.shape[0], second.shape[0]), np.bool_), 1 + top - left)
    pairs = screen_pairs(first.load(), second.load(), wanted, ibd1)
    return pairs.assign(first=pairs["first"] + top, second=pairs["second"] + left)


def _measure_background(job: tuple[Integers, BitFiles], thresholds: PanelThresholds) -> _Population:
    rows, files = job
    counts = count_as_one_group(files)
    chance = ChanceSharing.of(counts.alternate[:, 0], counts.called[:, 0])
    some = _evenly_spaced(len(rows), _BACKGROUND_SAMPLES)
    bits = files.select(some).load()
    wanted = np.triu(np.ones((len(some), len(some)), np.bool_), 1)
    ibd1, ibd2 = plink_ibd(count_sharing(bits, bits, wanted)[wanted], chance)
    first, second = rows[some][np.array(np.nonzero(wanted))]
    pairs = pd.DataFrame({"first": first, "second": second, "ibd1": ibd1, "ibd2": ibd2})
    order = np.argsort(-(ibd1 / 2 + ibd2), kind="stable")
    highest, others = np.split(order, [_HIGHEST_SHOWN])
    shown = np.concatenate([highest, others[_evenly_spaced(len(others), _OTHERS_SHOWN)]])
    return _Population(chance, IbdLimits.above(ibd1, ibd2, thresholds), pairs.iloc[np.sort(shown)])


def _evenly_spaced(length: int, most: int) -> Integers:
    return np.linspace(0, length - 1, min(length, most)).round().astype(int)


def _sharing(pairs: pd.DataFrame) -> Sharing:
    return Sharing(*(pairs[count.name].to_numpy() for count in fields(Sharing)))


def _classify_within(
    suspects: pd.DataFrame, population: _Population, size: int, thresholds: PanelThresholds
) -> pd.DataFrame:
    """Add IBD estimates and `related` to the screened pairs of a population of `size` samples."""
    sharing = _sharing(suspects)
    ibd1, ibd2 = plink_ibd(sharing, population.chance)
    # In a small population, or one large family, relatives raise the background and hide in it.
    # KING needs no background, so decides alone there, and everywhere from the second degree up.
    obvious = related_by_kinship(sharing, thresholds.ibd1 * (1 if size < SMALL_REGION else 2))
    related = population.limits.exceeded(ibd1, ibd2) | obvious
    return suspects[["first", "second"]].assign(
        ibd1=ibd1, ibd2=ibd2, kinship=sharing.king, related=related
    )


def _classify_across(suspects: pd.DataFrame, thresholds: PanelThresholds) -> pd.DataFrame:
    """Return the related pairs among those from different populations, by kinship alone."""
    sharing = _sharing(suspects)
    pairs = suspects[["first", "second"]].assign(
        ibd1=np.nan, ibd2=np.nan, kinship=sharing.king, related=True
    )
    return pairs[related_by_kinship(sharing, thresholds.ibd1)]


def _priority(state: Refinement, links: pd.DataFrame) -> Floats:
    """Rank whom to keep: by call rate, and across regions by how well the label fits."""
    regions = state.candidates.sample_region
    priority = np.array(state.candidates.ids.map(state.removals.call_rates))
    across = links[regions[links["first"]] != regions[links["second"]]]
    kin = {person: others.to_numpy() for person, others in across.groupby("first")["second"]}
    if kin:
        priority[list(kin)] += own_shares_without_relatives(state, kin) - 1
    return priority


def _explain(kin: pd.DataFrame, ids: np.ndarray) -> str:
    def describe(other: int, kinship: float, ibd1: float, ibd2: float) -> str:
        shares = "" if np.isnan(ibd1) else f", IBD1 {ibd1:.2f}, IBD2 {ibd2:.2f}"
        return f"{ids[other]} (kinship {kinship:.3f}{shares})"

    named = kin.reindex(columns=["second", "kinship", *_EXCESS]).head(_RELATIVES_NAMED)
    more = f" and {len(kin) - len(named)} more" if len(kin) > len(named) else ""
    return f"Related to {', '.join(describe(*row) for row in named.to_records(index=False))}{more}."
