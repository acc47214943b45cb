"""EIGENSTRAT sets: .geno as text or packed, with .snp and .ind.

A .geno counts the .snp's fifth column, which is `ref`.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.arrays import Calls
from pipeline.errors import InputError
from pipeline.genotypes.dataset import MISSING, Genotypes
from pipeline.genotypes.formats.compression import head
from pipeline.genotypes.formats.on_disk import check_length, open_calls
from pipeline.genotypes.formats.set_tables import IND, SNP, read_samples, read_variants
from pipeline.genotypes.formats.text import line_blocks
from pipeline.genotypes.limits import check_size

_SHORTEST_RECORD = 48
_CALLS = np.array([2, 1, 0, MISSING], np.int8)
_DIGITS = b"0129"
_DIGIT_CALLS = bytes.maketrans(_DIGITS, _CALLS.tobytes())
# Four calls a byte, highest bits first.
_BYTE_CALLS = (
    _CALLS[np.arange(256)[:, None] >> np.array([6, 4, 2, 0]) & 3].copy().view(np.uint32)[:, 0]
)


def read_eigenstrat(geno: Path, snp: Path, ind: Path) -> Genotypes:
    """Read a set. Packed calls stay on disk."""
    variants, samples = read_variants(snp, SNP), read_samples(ind, IND)
    shape = len(variants), len(samples)
    header = head(geno)[:_SHORTEST_RECORD].split(b"\0")[0].split()
    if header[:1] == [b"TGENO"]:
        raise InputError(f"{geno}: is transposed; convert it to PACKEDANCESTRYMAP with convertf")
    if header[:1] != [b"GENO"]:
        return Genotypes(variants, samples, _text_calls(geno, shape))
    if header[1:3] != [b"%d" % len(samples), b"%d" % len(variants)]:
        raise InputError(
            f"{geno}: its header does not count the set's {len(samples):,} samples and "
            f"{len(variants):,} SNPs; copy the set again"
        )

    def open_plain(plain: Path) -> Genotypes:
        calls = _PackedCalls(plain, shape)
        check_length(geno, plain, calls.record * (1 + len(variants)), shape)
        return Genotypes(variants, samples, calls)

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


@dataclass(frozen=True)
class _PackedCalls:
    """A header and then each SNP, in records of one length."""

    path: Path
    shape: tuple[int, int]

    @property
    def record(self) -> int:
        return max(_SHORTEST_RECORD, -(-self.shape[1] // 4))

    def __getitem__(self, key: tuple[slice, slice], /) -> Calls:
        people = np.arange(self.shape[1])[key[1]]
        records = np.memmap(self.path, np.uint8, "r", self.record, (self.shape[0], self.record))
        first, last = (people.min() // 4, people.max() // 4) if len(people) else (0, 0)
        fours = _BYTE_CALLS.take(np.asarray(records[key[0], first : last + 1]))
        return fours.view(np.int8).take(people - 4 * first, axis=1)
