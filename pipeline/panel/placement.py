"""The genome build and genetic positions of a panel's SNPs."""

from dataclasses import dataclass

import pandas as pd

from pipeline.arrays import Floats
from pipeline.errors import InputError
from pipeline.genotypes.genetic_map import (
    Build,
    GeneticMap,
    detect_build,
    has_placeholder_positions,
    shipped_map,
)


@dataclass(frozen=True)
class Placement:
    """Where a panel's SNPs lie.

    Attributes:
        build: The genome build of their positions, if it is known.
        genetic_map: The name of the map, or empty if the positions are placeholders.
        centimorgans: Of each SNP, never falling within a chromosome; None for placeholders.
    """

    build: Build | None
    genetic_map: str
    centimorgans: Floats | None


def place_snps(
    variants: pd.DataFrame, build: Build | None = None, own_map: GeneticMap | None = None
) -> Placement:
    """Give SNPs in genome order their centimorgans, by `own_map` or that of their build.

    Args:
        build: What panel.yaml says it is. By default it is told from the positions.

    Raises:
        InputError: The positions are plainly on another `build`, or `own_map` lacks a chromosome.
    """
    found = detect_build(variants)
    if build and found and build != found:
        raise InputError(
            f"the first source's positions are on {found}, not {build}; correct or remove `build`"
        )
    if has_placeholder_positions(variants):
        return Placement(None, "", None)
    genetic_map = own_map or shipped_map(build or found)
    contigs = variants["contig"]
    if unmapped := [
        c for c in contigs[variants["position"] > 0].unique() if c not in genetic_map.knots
    ]:
        raise InputError(
            f"{genetic_map.name}: has no chromosome {', '.join(unmapped)}; "
            "give a map of every chromosome, with a wildcard if it is in several files"
        )
    # A SNP without a position takes that of its neighbour in the panel.
    cm = pd.Series(genetic_map.centimorgans(variants), variants.index).groupby(contigs).bfill()
    cm = cm.groupby(contigs).cummax().groupby(contigs).ffill().fillna(0)
    return Placement(build or found, genetic_map.name, cm.to_numpy())
