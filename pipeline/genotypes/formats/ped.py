"""PLINK 1 text sets: .ped and .map."""

import re
from pathlib import Path

import numpy as np

from pipeline.arrays import Integers
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.sets import MAP, read_variants
from pipeline.genotypes.formats.spelled import LETTERS, Masks, count_masks, mask_of_pair
from pipeline.genotypes.formats.text import Block, line_blocks, shown
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.normalise import allele_name, sample_table

_PEDIGREE_COLUMNS = 6
_ALLELE = re.compile(r"[A-Za-z0-9]+|[-+.*]|<[A-Za-z0-9_:]+>")


def read_ped(ped: Path, map_: Path) -> Genotypes:
    """Read a text set. Alleles may be words, or two letters may be written as one."""
    sites = read_variants(map_, MAP)
    alleles = _Alleles(len(sites))
    people, masks = [], bytearray()
    for block in line_blocks(ped):
        for number, row in enumerate(block.rows()):
            if row.startswith(b"# "):
                continue
            *pedigree, calls = row.split(None, _PEDIGREE_COLUMNS)
            masks += alleles.masks(
                block, number, calls if len(pedigree) == _PEDIGREE_COLUMNS else b""
            ).tobytes()
            people.append([block.decode(number, cell) for cell in pedigree])
            check_size(ped, variants=len(sites), samples=len(people), in_memory=True)
    families, ids, fathers, mothers, sexes = ([person[n] for person in people] for n in range(5))
    samples = sample_table(ped, ids, sexes, families, (fathers, mothers))
    matrix = np.frombuffer(masks, np.uint8).reshape(len(ids), len(sites)).T
    return count_masks(sites, samples, matrix, (list(alleles.codes), alleles.of_bits.T))


class _Alleles:
    """Gives the alleles of each site their bits, in the order in which they turn up."""

    def __init__(self, sites: int) -> None:
        self.codes = {"": 0}
        self.of_bits = np.zeros((len(LETTERS), sites), np.int32)

    def masks(self, block: Block, row: int, calls: bytes) -> Masks:
        first, second = self._codes(block, row, calls.strip()).reshape(-1, 2).T
        return mask_of_pair(self._bits(block, row, first), self._bits(block, row, second))

    def _codes(self, block: Block, row: int, calls: bytes) -> Integers:
        count = 2 * self.of_bits.shape[1]
        if len(calls) == 2 * count - 1 and not calls[1::2].strip():
            letters = calls[::2]
        else:
            words = calls.split()
            if len(words) == count:
                codes = {word: self._code(block, row, word) for word in dict.fromkeys(words)}
                return np.fromiter(map(codes.__getitem__, words), np.int32, count)
            letters = b"".join(words) if set(map(len, words)) == {2} else b""
            if len(letters) != count:
                block.fail(
                    row,
                    f"has {len(words):,} alleles where the .map needs {count:,}; the set is "
                    "truncated or mismatched, so copy it again",
                )
        values, table = np.frombuffer(letters, np.uint8), np.zeros(256, np.int32)
        for value in np.flatnonzero(np.bincount(values)):
            table[value] = self._code(block, row, bytes([value]))
        return table.take(values)

    def _code(self, block: Block, row: int, word: bytes) -> int:
        if not _ALLELE.fullmatch(text := block.decode(row, word)):
            block.fail(row, f"{shown(text)} is not an allele; copy or export the set again")
        return self.codes.setdefault(allele_name(text), len(self.codes))

    def _bits(self, block: Block, row: int, codes: Integers) -> Masks:
        bits, waiting = np.zeros(len(codes), np.uint8), codes != 0
        for bit, known in enumerate(self.of_bits):
            np.copyto(known, codes, where=waiting & (known == 0))
            found = waiting & (known == codes)
            bits |= found.view(np.uint8) << bit
            waiting &= ~found
            if not waiting.any():
                break
        else:
            block.fail(
                row, f"gives variant {waiting.argmax() + 1} an eighth allele; remove that variant"
            )
        return bits
