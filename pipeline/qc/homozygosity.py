"""Runs of homozygosity: the long stretches that a person has from one ancestor on both sides."""

import numpy as np
import pandas as pd

from pipeline.arrays import Bits, Flags, Integers
from pipeline.genotypes.dataset import AUTOSOMES, Genotypes, rows_of
from pipeline.genotypes.matching import NOWHERE, OTHER, UNSEEN, Letters, place_contigs, snp_places
from pipeline.genotypes.packed import HAS_ALT, HAS_REF, pack
from pipeline.relatedness.segments import Genome, count_sites, lengths, runs_of_homozygosity

# With fewer heterozygous calls than this to a centimorgan, even a run of 30 cM would not show.
_FEWEST_HETEROZYGOTES_PER_CM = 0.4


def run_metrics(
    genotypes: Genotypes, aligned: Bits, panel: pd.DataFrame, haploid: Flags
) -> pd.DataFrame:
    """A row per person, from the SNPs of their own file. It is NaN if runs could not show.

    Args:
        genotypes: The people as they were read, in memory.
        aligned, panel: Their packed calls at the panel's SNPs, and those SNPs. These serve if
            the file does not place its SNPs on the genetic map.
        haploid: Who is pseudo-haploid, and so looks homozygous everywhere.

    Columns:
        roh_cm, roh_count, roh_longest_cm: The runs' total length, their number and the longest.
        roh_share: Their share of the autosomes, which estimates the inbreeding coefficient.
    """
    rows = _placed_snps(genotypes.variants)
    places = genotypes.variants[["contig", "position"]].iloc[rows]
    if len(rows) and (genome := Genome.of(places)).length:
        bits = pack(rows_of(genotypes.calls, rows))
    else:
        bits, genome = aligned, Genome.of(panel)

    figures = np.full((len(haploid), 4), np.nan)
    for person in np.flatnonzero(~haploid):
        alt, ref = bits[person, HAS_ALT], bits[person, HAS_REF]
        covered = genome.covered(alt | ref)
        enough = 0 < _FEWEST_HETEROZYGOTES_PER_CM * covered < count_sites(alt & ref)
        if enough and count_sites(alt ^ ref):
            cm = lengths(runs_of_homozygosity(bits[person], genome))
            figures[person] = cm.sum(), len(cm), cm.max(initial=0), min(cm.sum() / covered, 1)
    table = pd.DataFrame(figures, columns=["roh_cm", "roh_count", "roh_longest_cm", "roh_share"])
    return table.round({"roh_cm": 1, "roh_longest_cm": 1}).astype({"roh_count": "Int64"})


def _placed_snps(variants: pd.DataFrame) -> Integers:
    """The first row at each autosomal position that has a SNP, in genome order."""
    letters, places = Letters.of(variants), snp_places(variants)
    # A file of letters shows one allele where everyone in it is homozygous. Those SNPs count too.
    one_letter = (letters.alt == UNSEEN) & (letters.ref != OTHER) & ("end" not in variants)
    placed = (variants["position"].to_numpy() > 0) & (places != NOWHERE)
    autosomal = placed & (place_contigs(places) < len(AUTOSOMES))
    rows = np.flatnonzero(autosomal & (letters.are_snps | one_letter))
    return rows[np.unique(places[rows], return_index=True)[1]]
