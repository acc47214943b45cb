"""Calls at two bits each, in the layout that the bit-counting kernels read.

`Bits` is C-ordered uint64, shaped (samples, 2, words). Variant `v` is bit `v % 64` of word
`v // 64`, counting from the least significant bit. The two planes say which alleles were seen:

| Call    | Plane 0, `HAS_ALT` | Plane 1, `HAS_REF` |
|---------|--------------------|--------------------|
| 0       | 0                  | 1                  |
| 1       | 1                  | 1                  |
| 2       | 1                  | 0                  |
| no call | 0                  | 0                  |

So `alt | ref` is called, `alt & ref` heterozygous and `alt ^ ref` homozygous, and exchanging the
planes exchanges the alleles. Bits past the last variant are zero, so they count as no call.
"""

from collections.abc import Iterator

import numpy as np

from pipeline.arrays import Bits, Calls, Integers, spans

HAS_ALT = 0
HAS_REF = 1
WORD = 64

# Calls handled at a time, so that the temporary arrays stay in cache.
_BLOCK_CALLS = 1 << 18


def pack(calls: Calls) -> Bits:
    """Pack calls shaped (variants, samples), in any memory order. Any negative call is no call.

    >>> pack(np.array([[0], [1], [2], [-1]], dtype=np.int8)).tolist()
    [[[6], [3]]]
    """
    variants, samples = calls.shape
    bits = np.zeros((samples, 2, -(-variants // WORD)), dtype=np.uint64)
    octets = bits.view(np.uint8)
    for rows in _blocks(variants, samples):
        block = np.ascontiguousarray(calls[rows].T, dtype=np.int8)
        # Read as unsigned, a negative call is large.
        for plane, seen in (HAS_ALT, block > 0), (HAS_REF, block.view(np.uint8) < 2):
            packed = np.packbits(seen, axis=1, bitorder="little")
            octets[:, plane, rows.start // 8 :][:, : packed.shape[1]] = packed
    return bits


def unpack(bits: Bits, variants: int) -> Calls:
    """The first `variants` calls of each sample, Fortran-ordered, with -1 for no call."""
    calls = np.empty((len(bits), variants), dtype=np.int8)
    for people in spans(len(bits), max(1, _BLOCK_CALLS // max(variants, 1))):
        octets = np.ascontiguousarray(bits[people]).view(np.uint8)
        planes = np.unpackbits(octets, axis=2, count=variants, bitorder="little").view(np.int8)
        alt, ref = planes[:, HAS_ALT], planes[:, HAS_REF]
        calls[people] = alt + alt + (alt ^ ref) - 1
    return calls.T


def take_calls(bits: Bits, variants: Integers) -> Calls:
    """`unpack`, at these variants alone, which are in ascending order."""
    needed = int(variants.max(initial=-1)) + 1
    if needed == len(variants):
        return unpack(bits, needed)
    calls = np.empty((len(bits), len(variants)), dtype=np.int8)
    for person in range(len(bits)):
        calls[person] = unpack(bits[person : person + 1], needed)[:, 0].take(variants)
    return calls.T


def _blocks(variants: int, samples: int) -> Iterator[slice]:
    """Ranges of variants that start on a word."""
    step = WORD * max(8, _BLOCK_CALLS // (WORD * max(samples, 1)))
    return spans(variants, step)
