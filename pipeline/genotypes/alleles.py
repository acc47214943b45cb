"""Comparing allele letters between two tables of variants, on either strand."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.arrays import Flags, Integers
from pipeline.genotypes.strings import map_text

UNSEEN, A, C, G, T, PLACEHOLDER_A, PLACEHOLDER_B, OTHER = range(8)
_CODES = {"": UNSEEN, "A": A, "C": C, "G": G, "T": T, "B": PLACEHOLDER_B}
_COMPLEMENT = np.array([UNSEEN, T, G, C, A, OTHER, OTHER, OTHER], np.int8)


class Fit(IntEnum):
    """How a file's letters at a SNP relate to the target's."""

    SAME_STRAND = 0
    OTHER_STRAND = 1
    AMBIGUOUS = 2
    """An A/T or C/G SNP, whose letters fit both strands."""
    NEITHER = 3
    NO_LETTERS = 4


@dataclass(frozen=True)
class Letters:
    """The two alleles of each variant, as this module's codes."""

    ref: Integers
    alt: Integers

    @classmethod
    def of(cls, variants: pd.DataFrame) -> Self:
        """Code a table's alleles. Where they are mostly A and B, its A is not adenine."""
        both = np.array(
            [
                map_text(variants[column], lambda allele: _CODES.get(allele, OTHER), pa.int8())
                for column in ("ref", "alt")
            ]
        )
        uses = np.bincount(both.ravel(), minlength=OTHER)
        beside_b = both[::-1] == PLACEHOLDER_B
        coded = uses[PLACEHOLDER_B] > uses[C] + uses[G] + uses[T]
        both[(both == A) & (beside_b | coded)] = PLACEHOLDER_A
        return cls(*both)

    def __getitem__(self, rows: Integers) -> Self:
        return type(self)(self.ref[rows], self.alt[rows])

    @property
    def are_snps(self) -> Flags:
        """Whether each variant has two different letters, and nothing longer."""
        known = (np.minimum(self.ref, self.alt) > UNSEEN) & (np.maximum(self.ref, self.alt) < OTHER)
        flags: Flags = known & (self.ref != self.alt)
        return flags

    @property
    def are_bases(self) -> bool:
        """Whether any allele is a nucleotide."""
        return any(((codes >= A) & (codes <= T)).any() for codes in (self.ref, self.alt))

    @property
    def are_a_and_b(self) -> bool:
        """Whether the alleles are an array's A and B, with no base among them."""
        return self.are_codes and PLACEHOLDER_B in np.maximum(self.ref, self.alt)

    @property
    def are_codes(self) -> bool:
        """Whether the table has alleles, but only such as A/B or 1/2."""
        return bool(self.ref.any() or self.alt.any()) and not self.are_bases


def compare(ours: Letters, theirs: Letters) -> tuple[Integers, Flags]:
    """Row by row, the `Fit` of our letters to theirs, and whether our `alt` is their `ref`.

    One letter is enough where we never saw the other. At an ambiguous SNP the order assumes the
    same strand.
    """

    def equal(ref: Integers, alt: Integers) -> tuple[Flags, Flags]:
        def fits(letter: Integers, other: Integers) -> Flags:
            flags: Flags = (letter == UNSEEN) | ((letter == other) & (letter != OTHER))
            return flags

        return (
            fits(ref, theirs.ref) & fits(alt, theirs.alt),
            fits(ref, theirs.alt) & fits(alt, theirs.ref),
        )

    kept, swapped = equal(ours.ref, ours.alt)
    flipped, flipped_swapped = equal(_COMPLEMENT[ours.ref], _COMPLEMENT[ours.alt])
    same, other = kept | swapped, flipped | flipped_swapped
    fit = np.select(
        [(ours.ref == UNSEEN) & (ours.alt == UNSEEN), same & other, same, other],
        [Fit.NO_LETTERS, Fit.AMBIGUOUS, Fit.SAME_STRAND, Fit.OTHER_STRAND],
        Fit.NEITHER,
    )
    return fit.astype(np.int8), np.where(same, swapped, flipped_swapped)
