"""The `kinship` stage: relatives among a batch's samples, and between them and the panel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched, combinations_with_replacement

import numpy as np
import pandas as pd

from pipeline.ancestry.estimate import point_fit
from pipeline.arrays import Integers
from pipeline.batch.libraries import Links
from pipeline.batch.plan import Batch
from pipeline.batch.sample_qc import Part, load_cohort
from pipeline.genotypes.packed import pack, take_calls
from pipeline.panel.loaded import PanelHandle
from pipeline.qc.panel_fit import fit_metrics
from pipeline.relatedness.kinship import Cohort, find_relatives

# A tile of 576 people against as many takes long enough to dwarf the cost of loading them.
_PARTS_PER_TILE = 6


@dataclass(frozen=True)
class Kinship:
    """Related pairs, with the measures of `find_relatives`. `row` is a row number in the batch.

    Attributes:
        in_batch: The relative is `other_row` of the batch.
        in_panel: The relative is `panel_row` of the panel's samples, whose ID is `reference_id`.
        earlier: Both are pseudo-haploid, and the relative is `other_id` on the earlier plate
            `other_digest`.
    """

    in_batch: pd.DataFrame
    in_panel: pd.DataFrame
    earlier: pd.DataFrame


@dataclass(frozen=True)
class _Tile:
    """Some parts against `others`, which may be the same parts or, if empty, mean the panel."""

    parts: tuple[Part, ...]
    others: tuple[Part, ...]
    panel: PanelHandle


def find_kinship(
    batch: Batch, samples: pd.DataFrame, parts: Sequence[Part], links: Links
) -> tuple[pd.DataFrame, Kinship]:
    """Find relatives down to the third degree, and add those among pseudo-haploid samples' `links`.

    Returns:
        The samples, with any that look contaminated measured again without their relatives in the
        panel: someone who makes up much of a small region looks too heterozygous for it. And the
        pairs.
    """
    groups = list(batched(parts, _PARTS_PER_TILE))
    pairs = [*((group, ()) for group in groups), *combinations_with_replacement(groups, 2)]
    tiles = [_Tile(own, others, batch.panel) for own, others in pairs]
    found = batch.stages.map_saved("kinship", _search, tiles, batch.work)
    in_panel = pd.concat(found[: len(groups)]).sort_values(["row", "reference_id"])
    in_batch = pd.concat(found[len(groups) :])
    linked = links.pairs[links.pairs["relationship"] != ""]
    if len(ours := linked[linked["other_row"] >= 0]):
        in_batch = pd.concat([in_batch, ours[[*in_batch.columns, "alternatives"]]])
    in_batch = in_batch.sort_values(["row", "other_row"], ignore_index=True)

    excessive = samples["heterozygosity_excess"] > batch.plan.settings.qc.heterozygosity_excess
    members = in_panel[in_panel["row"].isin(samples.index[excessive])]
    jobs = [
        (next(part for part in parts if row in part.rows), row, references, batch.panel)
        for row, references in members.groupby("row")["panel_row"].agg(tuple).items()
    ]
    samples = samples.copy()
    for metrics in batch.stages.map_saved("kinship", _measure_without, jobs, batch.work):
        samples.update(metrics)
    return samples, Kinship(
        in_batch, in_panel.reset_index(drop=True), linked[linked["other_row"] < 0]
    )


def _search(tile: _Tile) -> pd.DataFrame:
    loaded = tile.panel.load()
    panel, frequencies = loaded.panel, loaded.thinned.frequencies

    def thinned(parts: Sequence[Part]) -> tuple[Cohort, Integers]:
        cohort, rows = load_cohort(parts)
        if len(snps := panel.thinning.usual) < len(panel.variants):
            cohort = replace(cohort, bits=pack(take_calls(cohort.bits, snps)))
        return cohort, rows

    cohort, rows = thinned(tile.parts)
    if tile.others:
        others, other_rows = (None, rows) if tile.others == tile.parts else thinned(tile.others)
        pairs = find_relatives(cohort, others, frequencies)
        pairs["other_row"] = other_rows[pairs["second"]]
    else:
        own_region = np.eye(len(panel.regions))[panel.sample_region]
        references = Cohort(panel.thinned_bits, own_region, np.zeros(len(own_region), np.bool_))
        pairs = find_relatives(cohort, references, frequencies)
        pairs["panel_row"] = pairs["second"]
        pairs["reference_id"] = panel.samples["sample_id"].to_numpy()[pairs["second"]]
    return pairs.assign(row=rows[pairs["first"]]).drop(columns=["first", "second"])


def _measure_without(job: tuple[Part, int, tuple[int, ...], PanelHandle]) -> pd.DataFrame:
    """One row's `fit_metrics`, on the panel less some of its samples."""
    part, row, references, handle = job
    person = part.cohort.load()[np.array([part.rows.index(row)])]
    [(_, snps, reference)] = handle.load().subsets(person.bits, references)
    calls = take_calls(person.bits, snps)
    proportions = point_fit(calls, reference)
    metrics = fit_metrics(calls, reference.frequencies, proportions, person.haploid)
    return metrics.drop(columns="snps_used").set_axis([row])
