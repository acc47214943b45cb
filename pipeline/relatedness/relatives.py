"""Who is related, on the evidence of shared segments where there is any, and else of kinship.

Pairs and their segments are two tables, linked by the columns `first` and `second`:

- pairs: `kinship`, `ibd1` and `ibd2` (shares of the genome), `covered_cm` (the map on which they
  were compared) and `measured` (whether the segments are complete enough to give the first three).
- segments: `chromosome`, `start_cm`, `end_cm`, `ibd` (1 or 2) and `stretch`, which is the same for
  neighbouring segments that differ only in `ibd`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pipeline.arrays import Bits, Flags, Floats, Integers
from pipeline.relatedness import estimators
from pipeline.relatedness.estimators import BEYOND_DOUBT, DUPLICATE, THIRD_DEGREE
from pipeline.relatedness.gaps import CONCLUSIVE, SUGGESTIVE
from pipeline.relatedness.ibd import (
    MIN_SHARED_CM,
    Resolution,
    SharedSegments,
    screen,
    shared_segments,
)
from pipeline.relatedness.relationships import alternatives, contradicts_itself, relationship
from pipeline.relatedness.segments import Genome
from pipeline.relatedness.sharing import count_sharing

PAIR = ["first", "second"]
ESTIMATES = ["kinship", "ibd1", "ibd2"]
_PAIR_TYPES = dict.fromkeys(PAIR, "int") | dict.fromkeys([*ESTIMATES, "covered_cm"], "float")
_PAIR_TYPES |= {"measured": "bool"}
_SEGMENT_TYPES = dict.fromkeys([*PAIR, "chromosome", "ibd", "stretch"], "int")
_SEGMENT_TYPES |= dict.fromkeys(["start_cm", "end_cm"], "float")

# Among pairs that share less than this, a centimorgan is a pile-up if it is in the segments of at
# least so many pairs, and so many times as many as the average centimorgan.
_DISTANT_CM, _PILE_UP_PAIRS, _PILE_UP_EXCESS = 90, 12, 8
_MIN_SEGMENT_CM = 4
# With so many known errors between them, a parent and child can fail the screen.
_TOO_NOISY_TO_SCREEN = 0.02
# Wrong calls lower one genome's kinship with itself. It is still heterozygous twice at this many
# times as many SNPs as once, where siblings are at about 0.8 times.
_ONE_GENOME = 1.7


@dataclass(frozen=True)
class Relatives:
    """Related pairs and their segments, with the columns that this module describes."""

    pairs: pd.DataFrame
    segments: pd.DataFrame

    @classmethod
    def of(cls, pairs: Sequence[object] = (), segments: Sequence[object] = ()) -> Self:
        """Build the tables from rows."""
        tables = (
            np.array([*pairs], [*_PAIR_TYPES.items()]),
            np.array([*segments], [*_SEGMENT_TYPES.items()]),
        )
        return cls(*map(pd.DataFrame, tables))

    @classmethod
    def together(cls, parts: Sequence[Self]) -> Self:
        """Join the results of `placed`."""
        none = cls.of().placed(Genome(np.zeros(0, int), np.zeros(0)), np.zeros(0, int))
        parts = [*parts] or [none]
        pairs = pd.concat([part.pairs for part in parts], ignore_index=True)
        return cls(pairs, pd.concat([part.segments for part in parts], ignore_index=True))

    def placed(self, genome: Genome, positions: Integers) -> Self:
        """The same, with each segment's `start` and `end` at `positions` of the genome's SNPs."""
        chromosome, start, end = self.segments[["chromosome", "start_cm", "end_cm"]].to_numpy().T
        segments = self.segments.assign(
            start=positions[genome.snps_at(chromosome, start, "left")],
            end=positions[genome.snps_at(chromosome, end, "right")],
        )
        return type(self)(self.pairs, segments)

    def renumbered(self, first: ArrayLike, second: ArrayLike) -> Self:
        """The same, with each person known by their entry in `first` or `second`."""
        numbers = {"first": np.asarray(first, int), "second": np.asarray(second, int)}
        return type(self)(
            *(
                table.assign(**{side: numbers[side][table[side]] for side in PAIR})
                for table in (self.pairs, self.segments)
            )
        )


def compare(
    first: Bits,
    second: Bits,
    genome: Genome,
    wanted: Flags,
    proposed: pd.DataFrame | None = None,
    errors: ArrayLike = 0.0,
) -> Relatives:
    """Find the relatives between two groups of diploid people with calls at the same SNPs.

    Args:
        first, second: Their packed calls.
        genome: Where the SNPs lie.
        wanted: Which pairs to compare, (first, second).
        proposed: Every pair that `kinship.find_relatives` finds with the panel's frequencies.
            Without them, KING-robust kinship stands in where neither segments nor gaps serve.
        errors: The sum of each pair's known rates of wrong calls. It broadcasts to `wanted`.
    """
    words = len(genome.evidence_limits)
    first, second = first[..., :words], second[..., :words]
    candidates, estimates = screen(first, second, genome) & wanted, {}
    known = np.broadcast_to(errors, wanted.shape)
    if proposed is not None:
        estimates = {(i, j): rest for i, j, *rest in proposed[PAIR + ESTIMATES].itertuples(False)}
        candidates[proposed["first"], proposed["second"]] = True
        candidates |= wanted & (known >= _TOO_NOISY_TO_SCREEN)
    pairs, segments = [], []
    for i in np.flatnonzero(candidates.any(axis=1)):
        others = np.flatnonzero(candidates[i])
        sharing = count_sharing(first[i : i + 1], second[others])[0]
        alike = sharing.both_heterozygous > _ONE_GENOME * sharing.ibs1
        for j, king, same in zip(others, estimators.king_estimates(sharing), alike, strict=True):
            estimate = estimates.get((i, j), king if proposed is None else np.full(3, np.nan))
            if king[0] >= DUPLICATE or same:
                copy = estimates.get((i, j), king) if king[0] >= DUPLICATE else (0.5, 0, 1)
                pairs.append((i, j, *copy, genome.length, False))
                continue
            shared = shared_segments(first[i], second[j], genome, known[i, j])
            estimate = _best_estimate(shared, *estimate)
            if _is_related(shared, estimate[0], allows_for_ancestry=proposed is not None):
                measured = shared.resolution is Resolution.MEASURE
                pairs.append((i, j, *estimate, shared.covered_cm, measured))
                segments += [(i, j, *segment) for segment in _disjoint(shared)]
    return Relatives.of(pairs, segments)


def _best_estimate(shared: SharedSegments, kinship: float, ibd1: float, ibd2: float) -> Floats:
    """The `ESTIMATES` from the pair's gaps, or else the given ones as far as they can be true."""
    if shared.shares and sum(shared.shares) / 4 >= THIRD_DEGREE:
        once, twice = shared.shares
        return np.array([(once + twice) / 4, once - twice, twice])
    if contradicts_itself(kinship, ibd1, ibd2):
        ibd1 = ibd2 = np.nan
    return np.array([kinship, ibd1, ibd2])


def _is_related(shared: SharedSegments, kinship: float, *, allows_for_ancestry: bool) -> bool:
    """`kinship` may be NaN if it is short of the third degree's."""
    match shared.resolution:
        case Resolution.MEASURE:
            return shared.related
        case Resolution.CONFIRM:
            least = SUGGESTIVE if allows_for_ancestry else CONCLUSIVE
            return kinship >= BEYOND_DOUBT or (kinship >= THIRD_DEGREE and shared.gaps >= least)
        case Resolution.NONE:
            trusted = allows_for_ancestry or shared.related
            return kinship >= (THIRD_DEGREE if trusted else BEYOND_DOUBT)


def _disjoint(shared: SharedSegments) -> Iterator[tuple[float, ...]]:
    """Each stretch with a haplotype in common, cut where the second one starts and ends."""
    both = shared.ibd2.tolist()
    for stretch, (chromosome, start, end, _) in enumerate(shared.ibd1.tolist()):
        inner = [run[1:3] for run in both if run[0] == chromosome and start <= run[1] < end]
        edges = [start, *(edge for run in inner for edge in run), end]
        for piece in range(len(edges) - 1):
            if edges[piece + 1] > edges[piece]:
                yield chromosome, 1 + piece % 2, stretch, edges[piece], edges[piece + 1]


def describe(found: Relatives) -> Relatives:
    """Discount pile-ups, and add each pair's totals and relationship.

    The pairs gain `shared_cm`, `segments`, `longest_cm`, `relationship` and `alternatives`. Where
    the segments are too few to be measured, `shared_cm` follows from the kinship.
    """
    segments = found.segments.assign(cm=found.segments["end_cm"] - found.segments["start_cm"])
    measured = segments[PAIR].merge(found.pairs, how="left")["measured"].set_axis(segments.index)
    distant = measured & (segments.groupby(PAIR)["cm"].transform("sum") < _DISTANT_CM)
    sound = segments["cm"][distant] - _piled_up(segments[distant])
    totals = sound.groupby([segments[side] for side in PAIR]).transform("sum")
    segments = segments.drop(sound.index[(sound < _MIN_SEGMENT_CM) | (totals < MIN_SHARED_CM)])

    stretches = segments.groupby([*PAIR, "stretch"])["cm"].sum().groupby(PAIR)
    sums = stretches.agg(total="sum", segments="size", longest_cm="max")
    sums["twice"] = segments[segments["ibd"] == 2].groupby(PAIR)["cm"].sum()
    pairs = found.pairs.join(sums, on=PAIR).fillna({"twice": 0})
    pairs = pairs[~pairs["measured"] | (pairs["total"] > 0)].reset_index(drop=True)
    once, twice = (
        cm / pairs["covered_cm"] for cm in (pairs["total"] - pairs["twice"], pairs["twice"])
    )
    for name, values in zip(ESTIMATES, (once / 4 + twice / 2, once, twice), strict=True):
        pairs[name] = values.clip(upper=1).where(pairs["measured"], pairs[name])
    implied = (pairs["ibd1"] + pairs["ibd2"]) * pairs["covered_cm"].replace(0, np.nan)
    pairs["shared_cm"] = pairs["total"].where(pairs["measured"], implied)
    pairs["segments"] = pairs["segments"].astype("Int64")
    pairs["relationship"] = relationship(*(pairs[name].to_numpy() for name in ESTIMATES))
    pairs["alternatives"] = alternatives(pairs)
    return Relatives(pairs.drop(columns=["total", "twice"]), segments)


def _piled_up(segments: pd.DataFrame) -> Floats:
    """How much of each segment matches in far too many pairs, overall or of its first person.

    Such stretches are common haplotypes or gaps in the array, and no sign of a recent ancestor.
    """
    edges = np.rint(segments[["start_cm", "end_cm"]].to_numpy()).astype(int)
    widths = edges[:, 1] - edges[:, 0]
    segment = np.repeat(np.arange(len(segments)), widths)
    cells = segments[["first", "chromosome"]].iloc[segment].reset_index(drop=True)
    cells["cm"] = np.arange(len(cells)) - np.repeat(widths.cumsum() - edges[:, 1], widths)
    piled = np.zeros(len(cells), np.bool_)
    for owner in (cells["first"], pd.Series(0, cells.index)):
        depth = cells["cm"].groupby([owner, cells["chromosome"], cells["cm"]]).transform("size")
        usual = depth.groupby(owner).transform("size") / (1 / depth).groupby(owner).transform("sum")
        piled |= depth >= np.maximum(_PILE_UP_PAIRS, _PILE_UP_EXCESS * usual)
    return np.bincount(segment, piled, len(segments))
