"""A gVCF's reference blocks: kept as rows with an `end`, and expanded at a panel's SNPs.

A block says that a person has the genome's own base, but not what that base is. A panel need not
say either, since PLINK reorders alleles. So the person's variant records must show that the
panel's alleles are in the genome's order.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.arrays import Flags, Integers
from pipeline.genotypes.dataset import ABSENT, FIELDS, Genotypes, rows_of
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
    variants, people = genotypes.variants, len(genotypes.samples)
    places, is_block = snp_places(variants), variants["end"].to_numpy() > 0
    target_places = max(
        places_by_build(target), key=lambda at: np.isin(at, places[~is_block]).sum()
    )
    blocks = np.flatnonzero(is_block & (places != NOWHERE))
    blocks = blocks[np.argsort(places[blocks], kind="stable")]
    starts = places[blocks]
    stops = starts + (variants["end"] - variants["position"]).to_numpy()[blocks]
    ordered = np.sort(target_places)
    useful = np.searchsorted(ordered, stops, "right") > np.searchsorted(ordered, starts)
    starts, stops = starts[useful], stops[useful]
    found = {name: rows_of(array, blocks[useful]) for name, array in genotypes.fields.items()}

    records = genotypes.at(np.flatnonzero(~is_block))
    ref_first = _allele_order(records, places[~is_block], target, target_places)
    # One order serves everyone, so that they share rows.
    turned = np.nansum(ref_first - 0.5) < 0
    established = ref_first == (not turned)
    expanded = {name: FIELDS[name].filled(len(target), people) for name in found}
    has_blocks = (found["calls"] != ABSENT) | (found.get("masked", 0) != 0)
    for person in np.flatnonzero(established & has_blocks.any(axis=0)):
        own = np.flatnonzero(has_blocks[:, person])
        last = own[np.maximum(np.searchsorted(starts[own], target_places, "right") - 1, 0)]
        covered = (starts[last] <= target_places) & (target_places <= stops[last])
        for name, values in found.items():
            expanded[name][covered, person] = values[last[covered], person]

    used = np.flatnonzero(((expanded["calls"] != ABSENT) | (expanded.get("masked", 0) != 0)).any(1))
    sites = target.iloc[used][["id", "contig", "position", "ref", "alt"]]
    sites = sites.assign(position=unpack_places(target_places[used])["position"].to_numpy())
    sites = sites.assign(ref=sites["alt"], alt=sites["ref"]) if turned else sites
    fields: dict[str, Any] = {name: values[used] for name, values in expanded.items()}
    # The rows have no names, which would otherwise outvote the file's own on its build.
    added = replace(records, variants=sites.assign(id=""), **fields)
    return stack([records, added]), has_blocks.any(axis=0) & ~established


def _allele_order(
    records: Genotypes, places: Integers, target: pd.DataFrame, target_places: Integers
) -> NDArray[np.float64]:
    """For each person, 1 if the target's `ref` is the genome's base, 0 if its `alt` is, or NaN."""
    order = np.argsort(target_places, kind="stable")
    nearest = order[np.searchsorted(target_places[order], places).clip(max=len(order) - 1)]
    letters = Letters.of(records.variants)
    rows = np.flatnonzero(
        (target_places[nearest] == places) & (places != NOWHERE) & letters.are_snps
    )
    fit, swapped = compare(letters[rows], Letters.of(target)[nearest[rows]])
    listed = records.calls_at(rows) != ABSENT
    if records.masked is not None:
        listed |= rows_of(records.masked, rows) != 0
    fitting = listed[np.isin(fit, (Fit.SAME_STRAND, Fit.AMBIGUOUS))].sum(axis=0)
    telling = fit == Fit.SAME_STRAND
    kept, total = listed[telling & ~swapped].sum(axis=0), listed[telling].sum(axis=0)
    enough = (total >= _LEAST_RECORDS) & (fitting >= _LEAST_FITTING * listed.sum(axis=0))
    sure = np.maximum(kept, total - kept) >= _LEAST_AGREEMENT * total
    return np.where(enough & sure, 2 * kept > total, np.nan)
