"""Several plates as one dataset for other programs, with one row for each SNP.

`merge` keeps what each file said, for alignment to judge. Here that judgement is made.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.arrays import Flags, Integers
from pipeline.errors import InputError
from pipeline.genotypes.align import align
from pipeline.genotypes.dataset import ABSENT, FIELDS, Genotypes, LazyArray, blocks_of, swap_alleles
from pipeline.genotypes.matching import NOWHERE, OTHER, Letters, snp_names, snp_places
from pipeline.genotypes.merge import Merger
from pipeline.genotypes.store import open_store, write_store
from pipeline.genotypes.zarr_arrays import CHUNK_VARIANTS

log = logging.getLogger(__name__)

_SITE = ["id", "contig", "position"]
# Files of one build place all but a few names alike, and files of two builds almost none.
_MOST_MOVED = 0.01
# Two builds have about 1% of their positions in common. Under this share, files do not match.
_LEAST_SHARED = 0.03
_COMPLEMENT = dict(zip("ACGT", "TGCA", strict=True))


def pool(plates: Sequence[Genotypes], scratch: Path) -> Genotypes:
    """Return everyone on these plates, whose IDs must differ. One plate is in memory at a time.

    Plates of one array keep every variant, in the first plate's order of alleles. Otherwise each
    is aligned to the union of their SNPs, and kept in the folder `scratch` until it is read.

    Raises:
        InputError: Someone's SNPs cannot be matched to the others'.
    """
    union, rows, swapped = _union(plates, scratch)
    sites = plates[0].variants[_SITE]
    if len(union) == len(sites) and all(
        not plate.merged and "end" not in plate.variants and plate.variants[_SITE].equals(sites)
        for plate in plates
    ):
        return _side_by_side(union, plates, swapped.T)
    heterozygotes = np.zeros(len(union), np.int64)
    for plate, own in zip(plates, rows, strict=True):
        for span, block in blocks_of(plate.calls):
            heterozygotes[own[span]] += np.count_nonzero(block == 1, axis=1)
    target, aligned = _one_row_each(union.assign(heterozygotes=heterozygotes), plates), []
    common = _of_first_sample(target, plates[0])
    for number, plate in enumerate(plates):
        found = align(plate, target)
        called = found.calls >= 0
        least = _LEAST_SHARED * np.minimum(called.sum(axis=0), common.sum())
        for name in plate.samples["sample_id"][called[common].sum(axis=0) <= least][:1]:
            raise InputError(
                f"the SNPs of sample {name!r} cannot be matched to the first sample's, as with "
                "another build and no rsIDs; use `pipeline export plate` for each plate"
            )
        fields: dict[str, Any] = {"phase": found.phase, "likelihoods": found.likelihoods}
        store = scratch / f"{number}.zarr"
        write_store(Genotypes(target, plate.samples, found.calls, **fields), store)
        aligned.append(replace(open_store(store), variants=target))
    return _side_by_side(target, aligned, np.zeros((len(plates), len(target)), bool))


def _union(plates: Sequence[Genotypes], source: Path) -> tuple[pd.DataFrame, list[Integers], Flags]:
    """Every variant, with the letters that any plate saw; each plate's rows; and its swaps."""
    merger, rows = Merger(source), []
    for number, plate in enumerate(plates):
        # This stand-in has the plate's `ref` throughout, so a 2 in the result is a swap.
        nobody = pd.DataFrame({"sample_id": [str(number)], "sex": ""})
        calls = np.zeros((len(plate.variants), 1), np.int8)
        rows.append(merger.add(Genotypes(plate.variants, nobody, calls)))
    merged = merger.result()
    return merged.variants, rows, np.asarray(merged.calls) == 2


def _one_row_each(union: pd.DataFrame, plates: Sequence[Genotypes]) -> pd.DataFrame:
    """The SNPs of the union in genome order, with one row for each name and each place."""
    letters = Letters.of(union)
    table = union.assign(name=snp_names(union).to_pandas(), place=snp_places(union))
    table = table.assign(place=table["place"].astype("Int64").replace(NOWHERE, None))
    longest = np.maximum(letters.ref, letters.alt)
    usable = (longest > 0) & (longest < OTHER) & (table.get("end", 0) == 0)
    places = table[usable].groupby("name")["place"].nunique()
    table = _first_of_each(table[usable], "name")
    if (places > 1).mean() > _MOST_MOVED or len({p.build for p in plates} - {None}) > 1:
        table = table[_of_first_sample(table, plates[0])]
        log.warning("The files are on different builds, so only the first sample's SNPs are kept")
    table = _first_of_each(table, "place")
    return table.sort_values("place", kind="stable", ignore_index=True)[[*_SITE, "ref", "alt"]]


def _first_of_each(table: pd.DataFrame, key: str) -> pd.DataFrame:
    """The first row for each `key`, given the alleles of that with the most `heterozygotes`.

    A row's own second letter may be a miscall, or a homozygote on the other strand. Keeping it
    would lose every carrier of the true allele. The first row still sets the strand and the order.
    """
    rows = table[table[key].notna() & table[key].duplicated(keep=False)]
    rows = rows.assign(
        letter=rows["ref"].where(rows["ref"] != "", rows["alt"]),
        lone=(rows["ref"] == "") | (rows["alt"] == ""),
        row=rows.index,
    )
    first = rows.groupby(key)[["row", "ref", "alt", "letter"]].transform("first")
    best = rows[~rows["lone"] | (rows["letter"] != first["letter"])]
    best = best.sort_values(["heterozygotes", "lone"], ascending=[False, True]).drop_duplicates(key)
    first = first.loc[best.index]

    ref = best["ref"].mask(best["lone"], first["letter"])
    alt = best["alt"].mask(best["lone"], best["letter"])
    pair, letter = pd.DataFrame({"ref": ref, "alt": alt}), first["letter"]
    turned = pair.replace(_COMPLEMENT)
    other_strand = turned.eq(letter, axis=0).any(axis=1) & ~pair.eq(letter, axis=0).any(axis=1)
    pair.loc[other_strand] = turned[other_strand]
    swap = (pair["alt"] == first["ref"]) | (pair["ref"] == first["alt"])
    pair.loc[swap] = pair.loc[swap, ["alt", "ref"]].to_numpy()

    kept = table[table[key].isna() | ~table[key].duplicated()]
    kept.update(pair.assign(heterozygotes=best["heterozygotes"]).set_axis(first["row"]))
    return kept


def _of_first_sample(variants: pd.DataFrame, plate: Genotypes) -> Flags:
    """Which of the variants are in the file of a plate's first sample."""
    own = plate.variants[plate.calls[:, :1][:, 0] != ABSENT] if plate.merged else plate.variants
    ours, theirs = (pd.MultiIndex.from_frame(table[_SITE]) for table in (variants, own))
    return np.asarray(ours.isin(theirs))


def _side_by_side(variants: pd.DataFrame, parts: Sequence[Genotypes], swapped: Flags) -> Genotypes:
    """The parts' people in turn, lazily. `swapped` is shaped (parts, variants)."""
    samples = pd.concat([part.samples[["sample_id", "sex"]] for part in parts], ignore_index=True)
    fields: dict[str, Any] = {
        name: LazyArray(
            partial(_read, name, parts, swapped),
            (len(variants), len(samples), *field.axes),
            field.dtype,
            CHUNK_VARIANTS,
        )
        for name, field in FIELDS.items()
        if all(name in part.fields for part in parts)
    }
    return Genotypes(variants, samples, **fields)


def _read(
    name: str, parts: Sequence[Genotypes], swapped: Flags, rows: slice, people: slice
) -> NDArray[Any]:
    blocks = [
        swap_alleles(name, part.fields[name][rows, :], turned[rows])
        for part, turned in zip(parts, swapped, strict=True)
    ]
    return np.concatenate(blocks, axis=1)[:, people]
