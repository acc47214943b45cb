"""EIGENSTRAT sets: .geno as text, packed, or packed and transposed, with .snp and .ind.

A .geno counts the .snp's fifth column, which is `ref`.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.arrays import Calls
from pipeline.errors import InputError
from pipeline.genotypes.dataset import MISSING, CallArray, Genotypes
from pipeline.genotypes.formats.compression import head, open_calls
from pipeline.genotypes.formats.reader import Format, Options, Piece, one_by_one
from pipeline.genotypes.formats.sets import (
    IND,
    SNP,
    VARIANT_COLUMNS,
    TwoBitFile,
    byte_table,
    is_ignored,
    read_columns,
    read_samples,
    variants_of,
)
from pipeline.genotypes.formats.text import line_blocks
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.strings import as_text, string_bytes

_HEADER_BYTES = 48
_CALLS = (2, 1, 0, MISSING)
_DIGITS = b"0129"
_DIGIT_CALLS = bytes.maketrans(_DIGITS, np.array(_CALLS, np.int8).tobytes())
_BYTE_CALLS = byte_table(_CALLS, shifts=(6, 4, 2, 0))


def read_eigenstrat(piece: Piece, options: Options) -> Genotypes:
    """Read a set, without the people labelled `Ignore`. Packed calls stay on disk."""
    geno, snp, ind = piece
    snps, people = read_columns(snp, SNP, VARIANT_COLUMNS), read_columns(ind, IND, ("IID", "GROUP"))
    shape, kept = (len(snps), len(people)), np.flatnonzero(~is_ignored(people))
    if not len(kept):
        raise InputError(f"{ind}: labels everyone Ignore; give someone another label")
    variants, samples = variants_of(snps), read_samples(ind, IND)

    def dataset(calls: CallArray) -> Genotypes:
        if len(kept) == len(people):
            return Genotypes(variants, samples, calls)
        chosen = Genotypes(variants, people.to_pandas(), calls).select(kept)
        skipped = {"samples labelled Ignore": len(people) - len(kept)}
        return replace(chosen, samples=samples, skipped=skipped)

    header = head(geno)[:_HEADER_BYTES].split(b"\0")[0].split()
    if header[:1] not in ([b"GENO"], [b"TGENO"]):
        return dataset(_text_calls(geno, shape))
    if header[1:3] != [b"%d" % len(people), b"%d" % len(snps)]:
        raise InputError(
            f"{geno}: its header does not count the set's {len(people):,} samples and "
            f"{len(snps):,} SNPs; copy the set again"
        )
    for path, ids, stated in zip((ind, snp), (people["IID"], snps["ID"]), header[3:], strict=False):
        # Programs that compute no hashes write 0. Whether a C char is signed varies.
        hashes = (b"%x" % _hash(ids, kind) for kind in (np.int8, np.uint8))
        if options.hashcheck and stated.strip(b"0") and stated.lower().lstrip(b"0") not in hashes:
            raise InputError(
                f"{path}: its IDs or their order do not match the hash in {geno.name}, so calls "
                "would go to the wrong rows; restore it or, if IDs were only renamed, set "
                "`hashcheck: false`"
            )

    def open_plain(plain: Path) -> Genotypes:
        if header[0] == b"TGENO":
            record = -(-len(snps) // 4)
            file = TwoBitFile(plain, shape, _BYTE_CALLS, _HEADER_BYTES, record, transposed=True)
        else:
            record = max(_HEADER_BYTES, -(-len(people) // 4))
            file = TwoBitFile(plain, shape, _BYTE_CALLS, record, record)
        return dataset(file.calls(geno))

    return open_calls(geno, open_plain)


EIGENSTRAT = Format("EIGENSTRAT", one_by_one(read_eigenstrat), ending=".geno")


def _hash(ids: pa.ChunkedArray, character: type[np.int8 | np.uint8]) -> int:
    """EIGENSOFT's 32-bit hash: each ID is a number in base 23, folded in by 17 and XOR."""
    data, bounds = string_bytes(as_text(ids))
    lengths, own = np.diff(bounds), np.zeros(len(ids), np.uint32)
    rows = np.arange(len(ids))
    for place in range(lengths.max()):
        rows = rows[lengths[rows] > place]
        own[rows] = own[rows] * 23 + data.view(character)[bounds[rows] + place].astype(np.uint32)
    total = 0
    for value in own.tolist():
        total = (total * 17 & 0xFFFFFFFF) ^ value
    return total


def _text_calls(path: Path, shape: tuple[int, int]) -> Calls:
    variants, samples = shape
    check_size(path, variants=variants, samples=samples, in_memory=True)
    calls, filled = np.empty(shape, np.int8), 0
    for block in line_blocks(path):
        rows = [row.strip() for row in block.rows()]
        for number, row in enumerate(rows):
            if len(row) != samples or row.translate(None, _DIGITS):
                block.fail(number, f"is not {samples:,} digits of 0, 1, 2 or 9; copy the set again")
        if filled + len(rows) > variants:
            block.fail(variants - filled, "is one more than the .snp has; copy the set again")
        digits = np.frombuffer(b"".join(rows).translate(_DIGIT_CALLS), np.int8)
        calls[filled : filled + len(rows)] = digits.reshape(-1, samples)
        filled += len(rows)
    if filled < variants:
        raise InputError(
            f"{path}: is truncated, with {filled:,} of {variants:,} SNPs; copy it again"
        )
    return calls
