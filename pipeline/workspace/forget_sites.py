"""What a plate's table of variants says of an erased person, which is often their genotypes.

A file of variant sites has a site because somebody carries its allele. A file that spells out its
calls has the letters that somebody carries, with the first person's as `ref`. What nobody who
remains accounts for came from the person who has gone.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Flags, spans
from pipeline.genotypes.align import variants_only
from pipeline.genotypes.dataset import (
    ABSENT,
    FIELDS,
    CallArray,
    Genotypes,
    LazyArray,
    block_height,
    blocks_of,
    swap_alleles,
)
from pipeline.genotypes.variant_sites import alleles, sampled_sites, site_floors
from pipeline.qc.low_coverage import is_low_coverage
from pipeline.qc.metrics import is_pseudo_haploid


def without_traces(genotypes: Genotypes, gone: Flags) -> Genotypes:
    """The plate with the sites and letters that it would have, had these people never been in it.

    Their own calls are left for the caller to remove.
    """
    if gone.all():
        return genotypes.where(np.zeros(len(genotypes.variants), np.bool_))
    theirs = _in_their_files_alone if genotypes.merged else _brought_in
    return _respelled(genotypes.where(~theirs(genotypes, gone)), gone)


def _in_their_files_alone(genotypes: Genotypes, gone: Flags) -> Flags:
    theirs = np.ones(len(genotypes.variants), np.bool_)
    for name, array in genotypes.select(np.flatnonzero(~gone)).fields.items():
        for rows, values in blocks_of(array):
            theirs[rows] &= (values == FIELDS[name].fill).reshape(len(values), -1).all(axis=1)
    return theirs


def _brought_in(genotypes: Genotypes, gone: Flags) -> Flags:
    """The sites that would fall short of the file's filter, if it had one, without them."""
    sampled, theirs = sampled_sites(genotypes), np.zeros(len(genotypes.variants), np.bool_)
    calls = np.asarray(sampled.calls)
    reads = is_pseudo_haploid((calls >= 0).sum(axis=0), (calls == 1).sum(axis=0))
    reads |= is_low_coverage(sampled)
    floors = site_floors(sampled, reads)
    if variants_only(sampled.samples, calls)[gone].any():
        floors = max(floors[0], 1), floors[1]
    if any(floors):
        for snps in spans(len(theirs), block_height(len(gone))):
            for own, floor in zip(alleles(genotypes, reads, snps), floors, strict=True):
                theirs[snps] |= (own @ gone > 0) & (own @ ~gone < floor)
    return theirs


def _respelled(genotypes: Genotypes, gone: Flags) -> Genotypes:
    """If the letters are those that were seen, keep the others' alone, in alphabetical order."""
    letters = genotypes.variants[["ref", "alt"]].to_numpy().T
    seen, stays = np.zeros((2, *letters.shape), np.bool_)
    vcf = np.asarray(genotypes.samples.get("from_vcf", np.zeros_like(gone)), np.bool_) & ~gone
    in_vcf, first = np.zeros(letters.shape[1], np.bool_), gone.copy()
    for rows, calls in genotypes.blocks():
        carries = np.stack([(calls == 0) | (calls == 1), calls > 0])
        if genotypes.likelihoods is not None:
            carries |= (calls < 0) & genotypes.likelihoods[rows, :].any(axis=2)
        seen[:, rows], stays[:, rows] = carries.any(axis=2), carries[..., ~gone].any(axis=2)
        in_vcf[rows] = (calls[:, vcf] != ABSENT).any(axis=1)
        first &= (calls != 2).all(axis=0)
    # A VCF's `ref` is the genome's own base, whoever carries it.
    seen[0, in_vcf] = stays[0, in_vcf] = True
    # Where every letter was seen, only a person who is never `alt` twice shows where they are from.
    as_seen = first.any() if seen.all() else (letters[~seen] == "").mean() > 0.5
    if not (as_seen or genotypes.merged):
        return genotypes
    ref, alt = np.where(stays, letters, "")
    swapped = (alt != "") & ((ref == "") | (alt < ref)) & ~in_vcf
    ref, alt = np.where(swapped, [alt, ref], [ref, alt])
    variants = genotypes.variants.assign(ref=ref, alt=alt).astype(genotypes.variants.dtypes)
    fields: dict[str, Any] = {
        name: LazyArray(
            partial(_read_swapped, name, array, swapped),
            array.shape,
            FIELDS[name].dtype,
            getattr(array, "chunk_height", None),
        )
        for name, array in genotypes.fields.items()
    }
    return replace(genotypes, variants=variants, **fields)


def _read_swapped(
    name: str, array: CallArray, swapped: Flags, rows: slice, people: slice
) -> NDArray[Any]:
    return swap_alleles(name, array[rows, people], swapped[rows])
