"""Calls that a file spells out as letters, without listing each SNP's alleles.

A call is first held as a *mask*: one byte, with a bit set for each allele that the person carries.
The masks of a SNP together give its alleles, and only then can copies be counted.
"""

from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.arrays import Calls, Integers, spans
from pipeline.genotypes.dataset import ABSENT, Genotypes, block_height
from pipeline.genotypes.formats.text import Block, shown
from pipeline.genotypes.strings import as_text, string_bytes

type Masks = NDArray[np.uint8]

LETTERS = "ACGTBDI"
NO_CALL = 0
NOT_LISTED = 0x80
"""The mask of a probe that is not in this person's rows."""

_NO_LETTER = b"-0N."
_INVALID = 0xFF
_BITS = np.full(256, _INVALID, np.uint8)
_BITS[list(_NO_LETTER)] = NO_CALL
_BITS[list(LETTERS.encode())] = _BITS[list(LETTERS.lower().encode())] = 1 << np.arange(len(LETTERS))
_BIT_NUMBER = np.array([mask.bit_length() for mask in range(256)])


def masks_of_alleles(block: Block, first: pa.Array, second: pa.Array) -> Masks:
    """From two columns of one letter each."""
    bits = []
    for column in (first, second):
        data, bounds = string_bytes(column)
        letters = data[bounds[0] : bounds[-1]]
        if (odd := np.diff(bounds) != 1).any():
            _refuse(block, column, odd & np.asarray(pc.not_equal(column, "--")))
            letters = data[bounds[:-1]]
        bits.append(np.frombuffer(letters.tobytes().translate(_BITS.data), np.uint8))
        _refuse(block, column, bits[-1] == _INVALID)
    return mask_of_pair(*bits)


def masks_of_genotypes(block: Block, column: pa.Array, *, haploid: bool) -> Masks:
    """From cells of two letters, which a score may follow, or of one if `haploid` calls may be."""
    data, bounds = string_bytes(column)
    starts, lengths = bounds[:-1], np.diff(bounds)
    _refuse(block, column, lengths < (1 if haploid else 2))
    first, second = _BITS.take(data[starts]), _BITS.take(data[starts + (lengths > 1)])
    bad = (first == _INVALID) | (second == _INVALID)
    longer = np.flatnonzero(lengths > 2)
    bad[longer] |= haploid or np.isin(data[starts[longer] + 2], list(LETTERS.encode()))
    _refuse(block, column, bad)
    return mask_of_pair(first, second)


def mask_of_pair(first: Masks, second: Masks) -> Masks:
    """A half call is no call."""
    masks: Masks = (first | second) * ((first != NO_CALL) & (second != NO_CALL))
    return masks


def _refuse(block: Block, column: pa.Array, bad: NDArray[np.bool_]) -> None:
    if bad.any():
        row = int(bad.argmax())
        block.fail(
            row,
            f"{shown(column[row].as_py())} is not a call; the file is truncated or damaged, so "
            "copy or export it again",
        )


def count_masks(
    sites: pd.DataFrame,
    samples: pd.DataFrame,
    masks: Masks,
    spellings: tuple[list[str], Integers] | None = None,
) -> Genotypes:
    """The dataset for `masks`, shaped (sites, samples), which are overwritten.

    Bits stand for `LETTERS`, unless `spellings` gives a list of alleles that starts with the empty
    one and, shaped (sites, bits), each bit's place in that list. A site with more than two alleles
    gets a row for each pair, so that one person's odd letter costs nobody else the SNP.
    """
    seen = np.bitwise_or.reduce(masks, axis=1) & ~np.uint8(NOT_LISTED)
    numbers = np.arange(len(sites))
    crowded = np.flatnonzero(np.bitwise_count(seen) > 2)
    if len(crowded):
        pairs = np.array(
            [1 << a | 1 << b for a, b in combinations(range(len(LETTERS)), 2)], np.uint8
        )
        site, pair = np.nonzero(seen[crowded, None] & pairs == pairs)
        numbers = np.concatenate([np.delete(numbers, crowded), crowded[site]])
        seen = np.concatenate([np.delete(seen, crowded), pairs[pair]])
        order = np.argsort(numbers, kind="stable")
        numbers, seen = numbers[order], seen[order]
        sites, masks = sites.iloc[numbers].reset_index(drop=True), masks[numbers]

    ref = seen & -seen
    alt = seen ^ ref
    calls = masks.view(np.int8)
    for rows in spans(len(masks), block_height(8 * len(samples))):
        calls[rows] = _count(masks[rows], ref[rows, None], alt[rows, None])

    def names(bits: Masks) -> pd.Series:
        number = _BIT_NUMBER[bits]
        if spellings is None:
            return as_text(["", *LETTERS]).take(number).to_pandas()
        alleles, places = spellings
        return as_text(alleles).take(np.where(number, places[numbers, number - 1], 0)).to_pandas()

    return Genotypes(sites.assign(ref=names(ref), alt=names(alt)), samples, calls)


def _count(masks: Masks, ref: Masks, alt: Masks) -> Calls:
    has_ref, has_alt = (masks & ref != 0).view(np.int8), (masks & alt != 0).view(np.int8)
    # 0, 1 or 2 copies, and -1, which is MISSING, where there is neither allele.
    calls: Calls = has_alt * (3 - 2 * has_ref) + has_ref - 1
    calls[masks & ~(ref | alt) != 0] = ABSENT
    return calls
