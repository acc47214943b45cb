"""EIGENSTRAT sets: .geno as text, packed, or packed and transposed, with .snp and .ind.

A .geno counts the .snp's fifth column, which is `ref`.
"""

from pathlib import Path

import numpy as np

from pipeline.arrays import Calls
from pipeline.errors import InputError
from pipeline.genotypes.dataset import MISSING, Genotypes
from pipeline.genotypes.formats.compression import head, open_calls
from pipeline.genotypes.formats.sets import (
    IND,
    SNP,
    TwoBitFile,
    byte_table,
    read_samples,
    read_variants,
)
from pipeline.genotypes.formats.text import line_blocks
from pipeline.genotypes.limits import check_size

_HEADER_BYTES = 48
_CALLS = (2, 1, 0, MISSING)
_DIGITS = b"0129"
_DIGIT_CALLS = bytes.maketrans(_DIGITS, np.array(_CALLS, np.int8).tobytes())
_BYTE_CALLS = byte_table(_CALLS, shifts=(6, 4, 2, 0))


def read_eigenstrat(geno: Path, snp: Path, ind: Path) -> Genotypes:
    """Read a set. Packed calls stay on disk."""
    variants, samples = read_variants(snp, SNP), read_samples(ind, IND)
    shape = len(variants), len(samples)
    header = head(geno)[:_HEADER_BYTES].split(b"\0")[0].split()
    if header[:1] not in ([b"GENO"], [b"TGENO"]):
        return Genotypes(variants, samples, _text_calls(geno, shape))
    if header[1:3] != [b"%d" % len(samples), b"%d" % len(variants)]:
        raise InputError(
            f"{geno}: its header does not count the set's {len(samples):,} samples and "
            f"{len(variants):,} SNPs; copy the set again"
        )

    def open_plain(plain: Path) -> Genotypes:
        if header[0] == b"TGENO":
            record = -(-len(variants) // 4)
            file = TwoBitFile(plain, shape, _BYTE_CALLS, _HEADER_BYTES, record, transposed=True)
        else:
            record = max(_HEADER_BYTES, -(-len(samples) // 4))
            file = TwoBitFile(plain, shape, _BYTE_CALLS, record, record)
        return Genotypes(variants, samples, file.calls(geno))

    return open_calls(geno, open_plain)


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
