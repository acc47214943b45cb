"""The accuracy of local ancestry: painted segments against true ones, allele by allele."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.arrays import Floats, Integers
from pipeline.errors import as_configuration
from pipeline.evaluation.accuracy import Accuracy
from pipeline.genotypes.dataset import AUTOSOMES
from pipeline.genotypes.normalise import contig_name, contig_numbers
from pipeline.panel.labels import ALIASES
from pipeline.spelling import respelled
from pipeline.tables import read_table

TRUTH_COLUMNS = ["sample_id", "side", "chromosome", "start", "end", "region"]
SUMMARY_COLUMNS = ["level", "people", "wrongly_painted", "wrong_with_sides", "unpainted"]
CALIBRATION_COLUMNS = ["level", "from", "to", "segments", "share", "probability", "right"]
NO_SEGMENT = -1

_MAX_POSITION = 2**32 - 1
_PROBABILITY_COLUMNS = {"region": "probability", "continent": "continent_probability"}
# One bin is centred on each of 0.5 to 0.9. Most of a genome is near 1, so that has two.
_BIN_EDGES = np.array([0, 0.45, 0.55, 0.65, 0.75, 0.85, 0.95, 0.99, 1])
_ALIASES = ALIASES | {
    **dict.fromkeys(("chrom", "chr", "contig"), "chromosome"),
    "haplotype": "side",
    "stop": "end",
    "ancestry": "region",
}


@dataclass(frozen=True)
class KnownAccuracy(Accuracy):
    """The tables of `evaluate known`. These two have rows only if true segments were given.

    Attributes:
        segments: The share of alleles that is painted wrongly, for each `level`.
        calibration: How often segments are right, by `level` and bin of their probability.
    """

    segments: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=SUMMARY_COLUMNS))
    calibration: pd.DataFrame = field(default_factory=lambda: _calibration([]))


@as_configuration()
def read_true_segments(path: Path, regions: Sequence[str]) -> pd.DataFrame:
    """Read a table with `TRUTH_COLUMNS`, and return its autosomal rows.

    Args:
        path: The table. `side` is 1 or 2, and `start` and `end` are inclusive positions.
        regions: The panel's, whose spelling the result takes.
    """
    table = read_table(path, TRUTH_COLUMNS, aliases=_ALIASES)
    text = {name: table.text(name, required=True) for name in TRUTH_COLUMNS}
    side, start, end = (table.numbers(name, whole=True) for name in ("side", "start", "end"))
    table.refuse(~side.isin([1, 2]), "side", "write 1 or 2")
    table.refuse(start.isna(), "start", "write a position")
    table.refuse(~end.between(start, _MAX_POSITION), "end", "write a position, from start on")
    contigs = {name: contig_name(name) for name in text["chromosome"].unique()}
    segments = pd.DataFrame(text).assign(
        side=side.astype(int),
        chromosome=text["chromosome"].map(contigs).astype(str),
        start=start.astype(int),
        end=end.astype(int),
        region=respelled(text["region"], regions),
    )
    table.refuse(segments["chromosome"] == "0", "chromosome", "write 1 to 22")
    ordered = segments.drop_duplicates().sort_values("start")
    previous_end = ordered.groupby(TRUTH_COLUMNS[:3])["end"].shift()
    overlaps = (ordered["start"] <= previous_end).reindex(segments.index, fill_value=False)
    table.refuse(overlaps, "start", "another segment of this side reaches it; ends are inclusive")
    return ordered[ordered["chromosome"].isin(AUTOSOMES)].sort_index()


def genome_coordinates(contigs: pd.Series, positions: pd.Series) -> Integers:
    """Combine contigs and positions into one number each, which sorts in genome order."""
    numbers = contig_numbers(contigs.astype(str)).astype(np.int64)
    return np.asarray(numbers * (_MAX_POSITION + 1) + positions.to_numpy(np.int64))


def covering_segments(segments: pd.DataFrame, coordinates: Integers) -> Integers:
    """Find the segments of one person that cover some `genome_coordinates`.

    Returns:
        Row numbers of `segments`, or `NO_SEGMENT`, shaped (2 sides, coordinates).
    """
    starts, ends = segment_bounds(segments)
    found = np.full((2, len(coordinates)), NO_SEGMENT)
    for side, out in enumerate(found, start=1):
        if len(rows := np.flatnonzero(segments["side"] == side)):
            rows = rows[np.argsort(starts[rows])]
            last = rows[np.searchsorted(starts[rows], coordinates, "right") - 1]
            inside = (starts[last] <= coordinates) & (coordinates <= ends[last])
            out[inside] = last[inside]
    return found


def score_segments(
    painted: pd.DataFrame, truth: pd.DataFrame, variants: pd.DataFrame, continent: pd.Series
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Score the people who are in both tables, at the SNPs where both true sides are known.

    A SNP's two painted regions are matched with its two true ones, whichever way round fits better.
    An allele that no painted segment covers is wrong.

    Args:
        painted: Rows of segments.tsv, from one assay of each person.
        truth: From `read_true_segments`. Regions that the panel lacks count as unknown.
        variants: The panel's SNPs. Each has the same weight.
        continent: Each region's continent.

    Returns:
        The tables `segments` and `calibration` of `KnownAccuracy`, and each person's
        `wrongly_painted` and `continent_wrongly_painted`, indexed by sample ID.
    """
    snps = np.sort(genome_coordinates(variants["contig"], variants["position"]))
    groups = {"region": np.arange(len(continent)), "continent": continent.factorize()[0]}
    true_by_person = dict(list(truth[truth["region"].isin(continent.index)].groupby("sample_id")))
    people, scored = [], []
    for sample_id, own in painted.groupby("sample_id", sort=False):
        if (true := true_by_person.get(sample_id)) is None:
            continue
        weight, rows, true_rows = _common_intervals(own, true, snps)
        if not (alleles := 2 * weight.sum()):
            continue
        covered = rows != NO_SEGMENT
        region = continent.index.get_indexer(own["region"])[rows]
        true_region = continent.index.get_indexer(true["region"])[true_rows]
        for level, group in groups.items():
            ours, theirs = np.where(covered, group[region], NO_SEGMENT), group[true_region]
            right = _matches(ours, theirs) * weight
            sided = max(((ours == sides) * weight).sum() for sides in (theirs, theirs[::-1]))
            shares = np.array([right.sum(), sided, (covered * weight).sum()]) / alleles
            people.append((level, sample_id, *(1 - shares)))
            by_segment = {
                name: np.bincount(rows[covered], values[covered], len(own))
                for name, values in (("alleles", covered * weight), ("right", right))
            }
            probability = own[_PROBABILITY_COLUMNS[level]].to_numpy(float)
            scored.append(pd.DataFrame(by_segment).assign(level=level, probability=probability))

    each = pd.DataFrame(people, columns=["level", "sample_id", *SUMMARY_COLUMNS[2:]])
    by_level = each.drop(columns="sample_id").groupby("level", sort=False)
    summary = by_level.size().to_frame("people").join(by_level.mean()).reset_index()
    errors = each.pivot(index="sample_id", columns="level", values="wrongly_painted")
    errors = errors.reindex(columns=list(groups))
    errors.columns = pd.Index(["wrongly_painted", "continent_wrongly_painted"])
    return summary, _calibration(scored), errors


def segment_bounds(segments: pd.DataFrame) -> tuple[Integers, Integers]:
    """Return the `genome_coordinates` of the segments' starts, and of their ends."""
    contigs = segments["chromosome"]
    return (
        genome_coordinates(contigs, segments["start"]),
        genome_coordinates(contigs, segments["end"]),
    )


def _common_intervals(
    painted: pd.DataFrame, true: pd.DataFrame, snps: Integers
) -> tuple[Integers, Integers, Integers]:
    """Cut the SNPs wherever either table changes, and keep the intervals whose truth is known.

    Returns:
        Each interval's number of SNPs, and its `covering_segments` in each table.
    """
    edges = [
        edge for starts, ends in map(segment_bounds, (painted, true)) for edge in (starts, ends + 1)
    ]
    cuts = np.unique(np.searchsorted(snps, np.concatenate(edges)))
    rows, true_rows = (covering_segments(table, snps[cuts[:-1]]) for table in (painted, true))
    known = (true_rows != NO_SEGMENT).all(axis=0)
    return np.diff(cuts)[known], rows[:, known], true_rows[:, known]


def _matches(painted: Integers, true: Integers) -> Floats:
    """Score each side from 0 to 1. Where both are painted alike and one is true, they share it."""
    copies = (painted == true[0]).astype(float) + (painted == true[1])
    return np.asarray(np.where(painted[0] == painted[1], copies / 2, np.minimum(copies, 1)))


def _calibration(scored: list[pd.DataFrame]) -> pd.DataFrame:
    """Bin segments by probability, weighting each by its alleles."""
    if not scored:
        return pd.DataFrame(columns=CALIBRATION_COLUMNS)
    segments = pd.concat(scored).query("alleles > 0")
    bins = np.digitize(segments["probability"], _BIN_EDGES[1:-1])
    segments = segments.assign(
        **{"from": _BIN_EDGES[bins], "to": _BIN_EDGES[bins + 1]},
        segments=1,
        probability=segments["probability"] * segments["alleles"],
    )
    sums = segments.groupby(["level", "from", "to"], as_index=False).sum()
    sums = sums.sort_values(["level", "from"], ascending=[False, True], ignore_index=True)
    sums[["probability", "right"]] = sums[["probability", "right"]].div(sums["alleles"], axis=0)
    share = sums["alleles"] / sums.groupby("level")["alleles"].transform("sum")
    return sums.assign(share=share)[CALIBRATION_COLUMNS]
