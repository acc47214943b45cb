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

from pipeline.arrays import Calls, Flags, spans
from pipeline.genotypes.align import best_guesses, variants_only
from pipeline.genotypes.dataset import (
    ABSENT,
    FIELDS,
    CallArray,
    Genotypes,
    LazyArray,
    block_height,
    from_vcf,
    swap_alleles,
)
from pipeline.genotypes.variant_sites import alleles, sampled_sites, site_floors
from pipeline.qc.low_coverage import is_low_coverage
from pipeline.qc.metrics import is_pseudo_haploid

# A file did not ask for the reference allele if nobody has it at this share of its sites.
_FIXED_SITES = 0.001


def without_traces(genotypes: Genotypes, gone: Flags) -> Genotypes:
    """The plate with the sites and letters that it would have, had these people never been in it.

    Their own calls are left for the caller to remove. If they have gone already, and nobody is
    marked, it still loses the sites and letters that nobody accounts for.
    """
    if gone.all():
        return genotypes.where(np.zeros(len(genotypes.variants), np.bool_))
    if genotypes.merged:
        return _respelled(_without_their_files(genotypes.load(), gone), gone)
    return _respelled(genotypes.where(~_brought_in(genotypes, gone)), gone)


def has_traces(genotypes: Genotypes) -> bool:
    """Whether a plate that someone was erased from still has sites or letters of theirs."""
    cleaned = without_traces(genotypes, np.zeros(len(genotypes.samples), np.bool_))
    return not cleaned.variants.equals(genotypes.variants)


def _without_their_files(genotypes: Genotypes, gone: Flags) -> Genotypes:
    """Take from each VCF of a merged plate the sites that they brought in, then any of theirs."""
    listed = np.zeros(genotypes.calls.shape, np.bool_)
    for name, values in genotypes.fields.items():
        listed |= np.reshape(values != FIELDS[name].fill, (*listed.shape, -1)).any(axis=2)
    lost, vcf = np.zeros_like(listed), from_vcf(genotypes.samples)
    for rows in {own.tobytes(): own for own in listed.T[gone & vcf]}.values():
        people = np.flatnonzero(vcf & (listed == rows[:, None]).all(axis=0))
        file = replace(genotypes.select(people).where(rows), merged=False)
        lost[np.ix_(np.flatnonzero(rows)[_brought_in(file, gone[people])], people)] = True
    return genotypes.blanked(lost).where((listed & ~lost & ~gone).any(axis=1))


def _brought_in(genotypes: Genotypes, gone: Flags) -> Flags:
    """The sites that would fall short of the file's filter, if it had one, without them."""
    sampled, theirs = sampled_sites(genotypes), np.zeros(len(genotypes.variants), np.bool_)
    calls = np.asarray(sampled.calls)
    reads = is_pseudo_haploid((calls >= 0).sum(axis=0), (calls == 1).sum(axis=0))
    reads |= is_low_coverage(sampled)
    sampled, genotypes = _guessed(sampled).load(), _guessed(genotypes)
    alternate, reference = site_floors(sampled, reads)
    if variants_only(sampled.samples, calls)[gone].any():
        alternate = max(alternate, 1)
    has_alternate, has_reference = alleles(sampled, reads).any(axis=2)
    if (has_alternate & ~has_reference).sum() > _FIXED_SITES * len(calls):
        reference = 0
    if not (alternate or reference):
        return theirs
    for snps in spans(len(theirs), block_height(len(gone))):
        copies = alleles(genotypes, reads, snps)
        # Where their call was masked, they may have had either allele.
        unknown = (genotypes.calls[snps, :][:, gone] == ABSENT).any(axis=1)
        for own, floor in zip(copies, (alternate, reference), strict=True):
            left = own @ ~gone
            theirs[snps] |= (left < floor) & (unknown | (own @ gone > 0) | (left == 0))
    return theirs


def _guessed(genotypes: Genotypes) -> Genotypes:
    """With the likeliest genotype for each masked call, as the file's writer saw it."""
    fields = {n: array for n, array in genotypes.fields.items() if n in ("calls", "likelihoods")}

    def read(rows: slice, people: slice) -> Calls:
        return best_guesses({name: array[rows, people] for name, array in fields.items()})

    height = getattr(genotypes.calls, "chunk_height", None)
    return replace(genotypes, calls=LazyArray(read, genotypes.calls.shape, np.int8, height))


def _respelled(genotypes: Genotypes, gone: Flags) -> Genotypes:
    """If the letters are those that were seen, keep the others' alone, in alphabetical order."""
    letters = genotypes.variants[["ref", "alt"]].to_numpy().T
    seen, stays = np.zeros((2, *letters.shape), np.bool_)
    vcf, counts = from_vcf(genotypes.samples) & ~gone, np.zeros((3, gone.sum()), np.int64)
    in_vcf = np.full(letters.shape[1], vcf.any())
    for rows, calls in _guessed(genotypes).blocks():
        carries = np.stack([(calls == 0) | (calls == 1), calls > 0])
        seen[:, rows], stays[:, rows] = carries.any(axis=2), carries[..., ~gone].any(axis=2)
        counts += [(calls[:, gone] == copies).sum(axis=0) for copies in range(3)]
        if not vcf[~gone].all():
            in_vcf[rows] = (calls[:, vcf] != ABSENT).any(axis=1)
    # A VCF's `ref` is the genome's own base, whoever carries it.
    seen[0, in_vcf] = stays[0, in_vcf] = True
    # Nobody lacks two copies of `alt` throughout, but the person whose letters came first.
    first = counts.any(axis=0) & (counts[2] == 0)
    as_seen = np.zeros_like(in_vcf)
    for kind in (in_vcf, ~in_vcf):
        unseen = letters[~seen & kind] == ""
        as_seen[kind] = unseen.mean() > 0.5 if unseen.size else first.any()
    as_seen |= genotypes.merged & ~in_vcf
    if not as_seen.any():
        return genotypes
    stays |= ~as_seen
    ref, alt = np.where(stays, letters, "")
    swapped = (alt != "") & ((ref == "") | (alt < ref)) & as_seen & ~in_vcf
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
