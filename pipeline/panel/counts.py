"""A panel from a table of allele counts or frequencies. It holds no people."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.ancestry.frequencies import AlleleCounts
from pipeline.errors import InputError
from pipeline.genotypes.align import usable_variants
from pipeline.genotypes.genetic_map import BUILDS, Build
from pipeline.genotypes.matching import OTHER_POSITION
from pipeline.genotypes.normalise import variant_table
from pipeline.panel.advice import fst_table, hudson_fst
from pipeline.panel.inputs import Inputs
from pipeline.panel.labels import PLACE, describe_regions
from pipeline.panel.panel import TABLES
from pipeline.panel.placement import place_snps
from pipeline.panel.record import MIN_REGION, BuildRecord, RemovalLog, warn_if_small
from pipeline.panel.settings import PanelSettings
from pipeline.panel.snp_list import wanted_snps
from pipeline.panel.thinning import Thinning
from pipeline.panel.write import Contents
from pipeline.spelling import plain
from pipeline.tables import Table, read_table

_POSITIONS = {build: f"position_{build.lower()}" for build in BUILDS}
_ALIASES = {
    **dict.fromkeys(("chrom", "chr", "contig"), "chromosome"),
    **dict.fromkeys(("pos", "bp"), "position"),
    **dict.fromkeys(("rsid", "snp"), "id"),
}
# VCF's names for the count, the number and the frequency of alleles, before or after a region's.
_FIGURES = (
    re.compile(r"(?i)(?P<kind>A[CNF])[_ .](?P<region>.+)"),
    re.compile(r"(?i)(?P<region>.+)[_ .](?P<kind>A[CNF])"),
)
# Ten million people. The counts of all regions must add up within 32 bits.
_MOST_ALLELES = 20_000_000


def panel_of_counts(settings: PanelSettings, inputs: Inputs) -> tuple[Contents, BuildRecord]:
    """Read `inputs.counts`, whose columns docs/panels.md describes.

    Returns:
        What the panel is to hold, and its record. That gives each region's number of people.

    Raises:
        InputError: The table is malformed, or leaves too few SNPs or people.
    """
    assert inputs.counts
    optional = ["id", "position", *_POSITIONS.values()]
    table = read_table(inputs.counts, ["chromosome", "ref", "alt"], optional, _ALIASES)
    variants, build = _variants(table, settings.build)
    people = pd.Series() if inputs.regions is None else inputs.regions["people"]
    columns, sizes = _region_columns(table, people), people.dropna().rename(plain)
    unplaced = pd.DataFrame({"region": list(columns), "continent": ""})
    regions = describe_regions(unplaced.assign(**dict.fromkeys(PLACE, np.nan)), inputs.regions)
    figures = [_read_region(table, columns[r], sizes.get(plain(r))) for r in regions["region"]]

    nobody = pd.DataFrame(columns=TABLES["sample"], dtype=str)
    removals, usable = RemovalLog(nobody), variants.iloc[usable_variants(variants)]
    limit = settings.qc.min_shared_snps
    kept = wanted_snps(usable, len(variants), table.path, inputs, removals, limit)
    alternate, called = (np.stack(figure)[:, kept.index] for figure in zip(*figures, strict=True))
    counts, kept = AlleleCounts(alternate.T, called.T), kept.reset_index(drop=True)
    members = _members(table.path, pd.Series(called.max(axis=1), regions["region"]))

    placement, thinning = place_snps(kept, build, inputs.genetic_map), Thinning.none(len(kept))
    sources = np.arange(len(regions))
    contents = Contents(kept, nobody, regions, counts, sources, placement, thinning, None, None)
    return contents, BuildRecord(
        removals.step_table(len(kept)).assign(samples_left=sum(members)),
        nobody,
        regions.assign(candidates=members, references=members),
        fst=fst_table(hudson_fst(counts), list(regions["region"])),
    )


def _variants(table: Table, build: Build | None) -> tuple[pd.DataFrame, Build | None]:
    """The table's SNPs, and their build if that is stated. Of two builds, `build` comes first."""
    given = [known for known, column in _POSITIONS.items() if column in table]
    given.sort(key=lambda known: known != build)
    columns = [_POSITIONS[known] for known in given] or ["position"]
    if ("position" in table) == bool(given):
        raise InputError(
            f"{table.path}: needs a column position, or else one or both of "
            f"{' and '.join(_POSITIONS.values())}"
        )
    first, *other = (
        table.numbers(column, whole=True).fillna(0).clip(upper=2**31).to_numpy(np.int64)
        for column in columns
    )
    names, contigs, ref, alt = map(table.text, ("id", "chromosome", "ref", "alt"))
    variants = variant_table(names, contigs, first, ref, alt)
    if other:
        variants[OTHER_POSITION] = other[0]
    return variants, build or next(iter(given), None)


def _region_columns(table: Table, people: pd.Series) -> dict[str, dict[str, str]]:
    """Each region's columns, by kind. One named after a region of `people` is its `AF`."""
    found: dict[str, dict[str, str]] = {}
    sized = set(people.index.map(plain))
    for column in table.rows:
        if plain(column) in sized:
            kind, region = "AF", column
        elif match := next(filter(None, (form.fullmatch(column) for form in _FIGURES)), None):
            kind, region = match["kind"].upper(), match["region"]
        else:
            continue
        if (earlier := found.setdefault(region, {}).setdefault(kind, column)) != column:
            raise InputError(f"{table.path}: {earlier} and {column} mean the same; keep one")
    spelled = set(map(plain, found))
    if lacking := [name for name in people.dropna().index if plain(name) not in spelled]:
        raise InputError(f"{table.path}: has no column for region {lacking[0]}; check its spelling")
    if not found:
        raise InputError(
            f"{table.path}: has no counts; give each region X the columns AC_X and AN_X, or a "
            "column X of frequencies and its number of people in the regions table"
        )
    return found


def _read_region(table: Table, columns: dict[str, str], people: float | None) -> np.ndarray:
    """One region's alternate and called alleles, (2, SNPs). Both are 0 where a cell is empty."""
    some = next(iter(columns.values()))
    if set(columns) == {"AN"}:
        raise InputError(f"{table.path}: {some} has no AC or AF column to go with it; add one")
    if "AN" in columns:
        called = table.numbers(columns["AN"], whole=True)
    elif people is None:
        raise InputError(
            f"{table.path}: {some} has no AN column to go with it; add one, or give the region's "
            "number of people in the regions table"
        )
    else:
        called = pd.Series(2 * people, table.rows.index)
    if called.max() > _MOST_ALLELES:
        raise InputError(f"{table.path}: {some} may be of at most {_MOST_ALLELES // 2:,} people")
    if "AC" in columns:
        alternate = table.numbers(columns["AC"], whole=True)
        table.refuse(alternate > called, columns["AC"], "that is more than the alleles called")
    else:
        frequency = table.numbers(columns["AF"])
        table.refuse((frequency < 0) | (frequency > 1), columns["AF"], "write a share, 0 to 1")
        alternate = (frequency * called).round()
    # A single allele shows nothing of its own sampling noise.
    known = alternate.notna() & (called > 1)
    return np.where(known, [alternate, called], 0).astype(np.int32)


def _members(path: Path, alleles: pd.Series) -> list[int]:
    """The number of people behind each region's most `alleles` at a SNP."""
    sizes = -(-alleles // 2)
    if (few := sizes < MIN_REGION).any():
        raise InputError(
            f"{path}: region {few.idxmax()} has the counts of under {MIN_REGION} people; "
            "merge it with a neighbour, or leave it out"
        )
    warn_if_small(sizes)
    return list(sizes)
