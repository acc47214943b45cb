"""Calls that a file spells out as letters, without listing each SNP's alleles.

A call is first held as a *mask*: one byte, with a bit set for each allele that the person carries.
The masks of a SNP together give its alleles, and only then can copies be counted.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.arrays import Calls, Integers, spans
from pipeline.errors import InputError
from pipeline.genotypes.dataset import ABSENT, Genotypes, Masked, block_height
from pipeline.genotypes.formats.text import Block, Layout, line_blocks, shown
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.masking import LEAST_GENCALL
from pipeline.genotypes.normalise import site_table
from pipeline.genotypes.strings import as_text, distinct_cells, string_bytes

type Masks = NDArray[np.uint8]

LETTERS = "ACGTBDI"
NO_CALL = 0
NOT_LISTED = 0x80
"""The mask of a probe that is not in this person's rows."""
LOW_SCORE = 0xFE
"""That of a call whose GenCall score is too low."""
INVALID = 0xFF

_NO_LETTER = b"-0N."
_NO_CALLS = {"", "---", "NA", "N/A", "?", "??", "?/?", "__", "NULL", "NOCALL", "UND"}
_NO_CALLS |= {"NOTDETERMINED", "ZEROCN", "OTV"}
_ALLELE = r"(?:[ACGTN]+|[DI*+-]|INS|DEL|<\w+>)"
_INDEL = re.compile(rf"{_ALLELE}(?:[/|]{_ALLELE})?|[ID][ID]?\d+|(?:INS|DEL)(?:INS|DEL|[ACGT]+)")
_SCORED = re.compile(r"[A-Z0-]{2}[^A-Za-z/](\d|NaN)")
_BITS = np.full(256, INVALID, np.uint8)
_BITS[list(_NO_LETTER)] = NO_CALL
_BITS[list(LETTERS.encode())] = _BITS[list(LETTERS.lower().encode())] = 1 << np.arange(len(LETTERS))


def masks_of_alleles(block: Block, first: pa.Array, second: pa.Array) -> Masks:
    """From two columns of one letter each."""
    letters = []
    for column in (first, second):
        data, bounds = string_bytes(column)
        letters.append(data[bounds[0] : bounds[-1]])
        if (odd := np.diff(bounds) != 1).any():
            _refuse(block, column, odd & np.asarray(pc.not_equal(column, "--")))
            letters[-1] = data[bounds[:-1]]
    if (masks := masks_of_letters(*letters)).max(initial=0) == INVALID:
        for column, own in zip((first, second), letters, strict=True):
            _refuse(block, column, _BITS[own] == INVALID)
    return masks


def masks_of_letters(first: Integers, second: Integers) -> Masks:
    """From each call's two letters, as bytes. `INVALID` if either is no letter of a call."""
    bits = (np.frombuffer(own.tobytes().translate(_BITS.data), np.uint8) for own in (first, second))
    return mask_of_pair(*bits)


def mask_of(cell: str) -> int:
    """The mask of a genotype however it is spelled: `NOT_LISTED` for a spelled-out indel.

    >>> [mask_of(cell) for cell in ("AG", "g/a", "A", "NoCall", "-/TTC", "A?G")]
    [5, 5, 1, 0, 128, 255]
    """
    text = cell.upper().replace(" ", "")
    if text in _NO_CALLS or text.startswith(("NOCALL_", "OTV_")):
        return NO_CALL
    slashed = len(text) == 3 and text[1] in "/|" and "-" not in text
    if text.isascii() and (len(text) <= 2 or slashed):
        first, second = (int(_BITS[ord(letter)]) for letter in (text[0], text[-1]))
        if INVALID not in (first, second):
            return first and second and first | second
    return NOT_LISTED if _INDEL.fullmatch(text) else INVALID


def masks_of_cells(column: pa.Array, spell: Callable[[str], int] = mask_of) -> Masks:
    """From a column of whole genotypes, as text or bytes. `spell` sees each spelling once."""
    cells, places = distinct_cells(column)
    return np.array([spell(cell.decode(errors="replace")) for cell in cells], np.uint8).take(places)


def drop_low_scores(block: Block, masks: Masks, scores: pa.Array) -> None:
    """Put `LOW_SCORE` in place of the calls that GenomeStudio's usual threshold would refuse."""
    # Most scores are 0.2 or more, as their third character shows. Only the rest are converted.
    data, bounds = string_bytes(scores)
    if len(data):
        tenths = data[2:].take(bounds[:-1], mode="clip") if len(data) > 2 else data[:1] * 0
        rows = np.flatnonzero((tenths - ord("2") > 7) | (np.diff(bounds) < 3))
        values = block.numbers(scores.take(rows))
        if len(rows) == len(scores) and not (values > 0).any():
            return  # Some vendors blank the column with zeros.
        low = rows[values < LEAST_GENCALL]
        masks[low[(masks[low] != NO_CALL) & (masks[low] < NOT_LISTED)]] = LOW_SCORE


def read_call_table(
    path: Path,
    skip: int,
    layout: Layout,
    annotation: Mapping[str, int],
    calls: Sequence[int],
    scores: Sequence[int] = (),
    spell: Callable[[str], int] = mask_of,
) -> tuple[pa.Table, pd.DataFrame, Masks]:
    """Read a table with a row per SNP and a column per sample, below `skip` lines.

    Args:
        annotation: The columns that describe the SNP, as `manifest_columns` names them.
        calls: Each sample's column. A score may follow the call in its cell, as in `AG|0.93`.
        scores: Each sample's column of GenCall scores, if there are any.

    Returns:
        Those annotation columns, the sites, and the masks.
    """
    parts, masks, count = [], bytearray(), 0
    for block in line_blocks(path, skip):
        columns = block.columns(layout, [*annotation.values(), *calls, *scores])
        part, columns = dict(zip(annotation, columns, strict=False)), columns[len(annotation) :]
        if not len(columns[0]):
            continue
        if "position" in part:
            part["position"] = block.positions(part["position"])
        parts.append(pa.table(part))
        scored = columns[len(calls) :] or [None] * len(calls)
        found = [_column(block, *pair, spell) for pair in zip(columns, scored, strict=False)]
        masks += np.stack(found, axis=1).tobytes()
        count += len(parts[-1])
        check_size(path, variants=count, samples=len(calls), in_memory=True)
        last = block.data.rpartition(layout.separator.encode())[2]
        if calls[-1] == layout.width - 1 and spell is mask_of and len(last) < 2 and last != b"\n":
            block.fail(-1, "ends within a call; the file is truncated, so copy it again")
    if not count:
        raise InputError(f"{path}: is truncated, with no calls below its header; copy it again")
    probes = pa.concat_tables(parts)
    sites = unplaced_sites(probes["name"])
    if {"contig", "position"} <= set(annotation):
        sites = probes.select(["name", "contig", "position"]).rename_columns({"name": "id"})
    return probes, site_table([sites]), np.frombuffer(masks, np.uint8).reshape(count, -1)


def _column(
    block: Block, calls: pa.Array, scores: pa.Array | None, spell: Callable[[str], int]
) -> Masks:
    if _SCORED.match(calls[0].as_py()):
        _refuse(block, calls, np.asarray(pc.ascii_is_alpha(pc.utf8_slice_codeunits(calls, 2, 3))))
        calls, scores = (pc.utf8_slice_codeunits(calls, *span) for span in ((0, 2), (3,)))
    masks = masks_of_cells(calls, spell)
    _refuse(block, calls, masks == INVALID)
    if scores is not None:
        drop_low_scores(block, masks, scores)
    return masks


def unplaced_sites(names: pa.Array) -> pa.Table:
    """Sites of which a file gives only the names."""
    nowhere = {"contig": pa.repeat("0", len(names)), "position": np.zeros(len(names), np.int64)}
    return pa.table({"id": names} | nowhere)


def mask_of_pair(first: Masks, second: Masks) -> Masks:
    """A half call is no call, unless the other half is an indel or `INVALID`."""
    both = first | second
    masks: Masks = both * ((first != NO_CALL) & (second != NO_CALL) | (both >= NOT_LISTED))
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
    *,
    categorical: bool = False,
) -> Genotypes:
    """The dataset for `masks`, shaped (sites, samples), which are overwritten.

    Bits stand for `LETTERS`, unless `spellings` gives a list of alleles that starts with the empty
    one and, shaped (sites, bits), each bit's place in that list. A site with more than two alleles
    gets a row for each pair, so that one person's odd letter costs nobody else the SNP.

    With `categorical`, the alleles are not spelled out, which suits a dataset made to be merged.
    """
    masked = None
    if masks.max(initial=0) == LOW_SCORE:
        masked = (masks == LOW_SCORE).view(np.int8) * np.int8(Masked.QUALITY)
        masks *= masked == Masked.NO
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
        masked = masked if masked is None else masked[numbers]

    ref = seen & -seen
    alt = seen ^ ref
    calls = masks.view(np.int8)
    for rows in spans(len(masks), block_height(8 * len(samples))):
        calls[rows] = _count(masks[rows], ref[rows, None], alt[rows, None])

    def names(bits: Masks) -> pd.Series:
        alleles, codes = ["", *LETTERS], np.bitwise_count(2 * bits - (bits > 0)).view(np.int8)
        if spellings:
            alleles, places = spellings
            codes = np.where(codes, places[numbers, codes - 1], 0)
        if categorical:
            return pd.Series(pd.Categorical.from_codes(codes, pd.Index(alleles)))
        return as_text(alleles).take(codes).to_pandas()

    return Genotypes(sites.assign(ref=names(ref), alt=names(alt)), samples, calls, masked=masked)


def _count(masks: Masks, ref: Masks, alt: Masks) -> Calls:
    has_ref, has_alt = (masks & ref != 0).view(np.int8), (masks & alt != 0).view(np.int8)
    # 0, 1 or 2 copies, and -1, which is MISSING, where there is neither allele.
    calls: Calls = has_alt * (3 - 2 * has_ref) + has_ref - 1
    calls[masks & ~(ref | alt) != 0] = ABSENT
    return calls
