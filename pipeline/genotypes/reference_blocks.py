"""A gVCF's reference blocks: kept as rows with an `end`, and expanded at a panel's SNPs.

A block says that a person has the genome's own base, but not what that base is. A panel need not
say either, since PLINK reorders alleles. So either the person's variant records show that the
panel's alleles are in the genome's order, or only the SNPs of `KNOWN_ALLELES` are used.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.arrays import Flags, Integers
from pipeline.genotypes.dataset import ABSENT, FIELDS, Genotypes
from pipeline.genotypes.genetic_map import MAPS_FOLDER
from pipeline.genotypes.matching import (
    NOWHERE,
    Fit,
    Letters,
    compare,
    places_by_build,
    snp_places,
    unpack_places,
)
from pipeline.genotypes.stack import stack

KNOWN_ALLELES = MAPS_FOLDER / "alleles.parquet"
"""A table of SNPs on both builds, whose `ref` is the genome's base."""

# A panel whose alleles were reordered by frequency disagrees with REF at about a third of a
# person's variants. Of this many records, this share must agree.
_LEAST_RECORDS = 100
_LEAST_AGREEMENT = 0.995
# On another build records meet the panel's positions by chance, and most have other letters.
_LEAST_FITTING = 0.9

type _Fields = dict[str, NDArray[Any]]


def join_blocks(variants: pa.Table, fields: _Fields) -> tuple[pa.Table, _Fields]:
    """Make one row of adjoining blocks that say the same. GATK starts one at each change of GQ."""
    starts, ends = np.asarray(variants["position"]), np.asarray(variants["end"])
    if not ends.any():
        return variants, fields
    contigs = np.asarray(variants["contig"].combine_chunks().dictionary_encode().indices)
    joins = (ends[1:] > 0) & (ends[:-1] > 0) & (starts[1:] == ends[:-1] + 1)
    joins &= contigs[1:] == contigs[:-1]
    alike = (np.diff(fields["calls"], axis=0) == 0) & (np.diff(fields["masked"], axis=0) == 0)
    if "likelihoods" in fields:  # They matter where there is no call.
        alike &= (fields["calls"][1:] >= 0) | ~np.diff(fields["likelihoods"], axis=0).any(axis=2)
    firsts = np.flatnonzero(np.r_[True, ~(joins & alike.all(axis=1))])
    joined = variants.take(firsts).drop_columns("end")
    joined = joined.append_column("end", pa.array(np.maximum.reduceat(ends, firsts)))
    return joined, {name: np.minimum.reduceat(values, firsts) for name, values in fields.items()}


def expand_blocks(genotypes: Genotypes, target: pd.DataFrame) -> tuple[Genotypes, Flags]:
    """Replace reference blocks with a row for each of the target's SNPs that they cover.

    Returns:
        The dataset, and the people whose blocks could not be used, because their records do not
        establish the genome's base at the target's SNPs.
    """
    is_block = genotypes.variants["end"].to_numpy() > 0
    records = genotypes.at(np.flatnonzero(~is_block))
    places = snp_places(records.variants)
    at = max(places_by_build(target), key=lambda own: np.isin(own, places).sum())
    starts, stops = _extent(genotypes.variants)
    ordered = np.sort(at)
    useful = np.searchsorted(ordered, stops, "right") > np.searchsorted(ordered, starts)
    blocks = genotypes.at(np.flatnonzero(is_block & useful & (starts != NOWHERE)))
    has_blocks = _is_listed(blocks).any(axis=0)

    ref_first = _allele_order(records, places, target, at)
    # One order serves everyone, so that they share rows.
    turned = np.nansum(ref_first - 0.5) < 0
    in_order = has_blocks & (ref_first == (not turned))
    sites = target.assign(ref=target["alt"], alt=target["ref"]) if turned else target
    added, refused = [_reference_calls(blocks, in_order, sites, at)], has_blocks & ~in_order
    if refused.any():
        sites, at = _known_alleles(at)
        known = refused & (_allele_order(records, places, sites, at) == 1)
        added.append(_reference_calls(blocks, known, sites, at))
        # Their variants at the other SNPs must go too, or they would seem to have too many.
        for name, values in records.fields.items():
            np.asarray(values)[np.ix_(~np.isin(places, at), known)] = FIELDS[name].fill
        refused &= ~known
    return stack([records, *added]), refused


def _extent(blocks: pd.DataFrame) -> tuple[Integers, Integers]:
    """The first and last place of each block."""
    starts = snp_places(blocks)
    return starts, starts + (blocks["end"] - blocks["position"]).to_numpy()


def _is_listed(genotypes: Genotypes) -> Flags:
    """Which rows are in each person's own file, for a dataset in memory."""
    masked = np.asarray(0 if genotypes.masked is None else genotypes.masked)
    return np.asarray((np.asarray(genotypes.calls) != ABSENT) | (masked != 0))


def _known_alleles(places: Integers) -> tuple[pd.DataFrame, Integers]:
    """The rows of `KNOWN_ALLELES` at these places, on the build that has the most, and theirs."""
    known = pd.read_parquet(KNOWN_ALLELES).assign(id="")
    at = max(places_by_build(known), key=lambda own: np.isin(own, places).sum())
    shared = np.isin(at, places)
    return known[shared], at[shared]


def _reference_calls(
    blocks: Genotypes, people: Flags, sites: pd.DataFrame, places: Integers
) -> Genotypes:
    """The `sites`, which are at `places`, where some `people` have a block, with what it says."""
    starts, stops = _extent(blocks.variants)
    order, listed = np.argsort(starts, kind="stable"), _is_listed(blocks)
    fields: dict[str, Any] = {n: FIELDS[n].filled(len(sites), len(people)) for n in blocks.fields}
    used = np.zeros(len(sites), bool)
    for person in np.flatnonzero(people):
        own = order[listed[order, person]]
        last = own[np.maximum(np.searchsorted(starts[own], places, "right") - 1, 0)]
        covered = (starts[last] <= places) & (places <= stops[last])
        used |= covered
        for name, values in blocks.fields.items():
            fields[name][covered, person] = np.asarray(values)[last[covered], person]
    # The rows have no names, which would otherwise outvote the file's own on its build.
    variants = sites[["contig", "ref", "alt"]].assign(id="")
    variants["position"] = unpack_places(places)["position"].to_numpy()
    return replace(blocks, variants=variants, **fields).at(np.flatnonzero(used))


def _allele_order(
    records: Genotypes, places: Integers, target: pd.DataFrame, target_places: Integers
) -> NDArray[np.float64]:
    """For each person, 1 if the target's `ref` is the genome's base, 0 if its `alt` is, or NaN."""
    if not len(target):
        return np.full(len(records.samples), np.nan)
    order = np.argsort(target_places, kind="stable")
    nearest = order[np.searchsorted(target_places[order], places).clip(max=len(order) - 1)]
    letters = Letters.of(records.variants)
    rows = np.flatnonzero(
        (target_places[nearest] == places) & (places != NOWHERE) & letters.are_snps
    )
    fit, swapped = compare(letters[rows], Letters.of(target)[nearest[rows]])
    listed = _is_listed(records)[rows]
    fitting = listed[np.isin(fit, (Fit.SAME_STRAND, Fit.AMBIGUOUS))].sum(axis=0)
    telling = fit == Fit.SAME_STRAND
    kept, total = listed[telling & ~swapped].sum(axis=0), listed[telling].sum(axis=0)
    enough = (total >= _LEAST_RECORDS) & (fitting >= _LEAST_FITTING * listed.sum(axis=0))
    sure = np.maximum(kept, total - kept) >= _LEAST_AGREEMENT * total
    return np.where(enough & sure, 2 * kept > total, np.nan)
