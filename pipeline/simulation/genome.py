"""The simulated genome: human chromosomes, cut into tracts that are inherited whole."""

import numpy as np
import pandas as pd

from pipeline.arrays import Integers
from pipeline.genotypes.dataset import AUTOSOMES
from pipeline.simulation.geography import apportion

CONTIGS = (*AUTOSOMES, "X", "Y")
_MEGABASES = np.array(
    [249, 243, 198, 191, 180, 171, 159, 146, 141, 135, 135, 133, 115, 107, 102, 90, 81, 78, 59, 63,
     48, 51, 154, 28]
)  # fmt: skip
_AUTOSOMAL_MEGABASES = _MEGABASES[: len(AUTOSOMES)]
# SNPs on X and Y keep clear of the pseudoautosomal regions, where males are diploid.
_FIRST_POSITION = np.array([1] * len(AUTOSOMES) + [2_800_000] * 2)

AUTOSOMAL_TRACTS = 1000
_TRACTS = np.append(apportion(_AUTOSOMAL_MEGABASES, AUTOSOMAL_TRACTS), [50, 1])
TRACT_CONTIG = np.repeat(np.arange(len(CONTIGS)), _TRACTS)
TRACTS = len(TRACT_CONTIG)
X_TRACTS = slice(AUTOSOMAL_TRACTS, TRACTS - 1)
Y_TRACT = TRACTS - 1
MORGANS_PER_TRACT = 35 / AUTOSOMAL_TRACTS

_LETTERS = np.array(["AG", "CT", "GA", "TC", "AC", "GT", "CA", "TG", "AT", "TA", "CG", "GC"])
_LETTER_ODDS = np.repeat([0.75, 0.20, 0.05], 4) / 4


def place_snps(
    snps: int, sex_chromosomes: bool, rng: np.random.Generator
) -> tuple[pd.DataFrame, Integers]:
    """A variants table of `snps` rows in genome order, and each SNP's tract.

    With `sex_chromosomes`, 2.5% of the SNPs are on X and 0.25% on Y, as on common arrays. One SNP
    in twenty is strand-ambiguous.
    """
    on_x_and_y = [snps // 40, snps // 400] if sex_chromosomes else [0, 0]
    counts = np.append(apportion(_TRACTS[: len(AUTOSOMES)], snps - sum(on_x_and_y)), on_x_and_y)
    contig = np.repeat(np.arange(len(CONTIGS)), counts)
    rank = np.arange(snps) - (np.cumsum(counts) - counts)[contig]
    stride = (_MEGABASES * 1_000_000 - _FIRST_POSITION)[contig] // counts[contig]
    first_tract = np.cumsum(_TRACTS) - _TRACTS
    letters = rng.choice(len(_LETTERS), snps, p=_LETTER_ODDS)
    numbers = rng.permutation(1000 + np.cumsum(rng.integers(1, 60, snps)))

    def text(choices: object, chosen: Integers) -> object:
        return pd.array(choices, dtype="str").take(chosen)

    variants = pd.DataFrame(
        {
            "id": [f"rs{number}" for number in numbers.tolist()],
            "contig": text(CONTIGS, contig),
            "position": _FIRST_POSITION[contig] + rank * stride + rng.integers(stride),
            "ref": text([pair[0] for pair in _LETTERS], letters),
            "alt": text([pair[1] for pair in _LETTERS], letters),
        }
    )
    return variants, first_tract[contig] + rank * _TRACTS[contig] // counts[contig]
