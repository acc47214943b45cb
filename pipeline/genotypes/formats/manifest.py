"""An array's manifest: where its probes are, and their alleles on the plus strand.

That is Illumina's manifest CSV or Axiom's annotation CSV. GenomeStudio's SNP map, and a bare list
of name, chromosome and position, serve as far as they go.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError, require_file
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.compression import head
from pipeline.genotypes.formats.text import Layout, cells, first_lines, line_blocks, separator_of
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.matching import Letters
from pipeline.genotypes.normalise import contig_name
from pipeline.genotypes.strings import as_text, map_text
from pipeline.spelling import bare

_COLUMNS = {
    "name": ("name", "snpname", "probesetid"),
    "contig": ("chrid", "chr", "chromosome"),
    "position": ("start", "chromosomestart", "physicalposition", "mapinfo", "position"),
    "alleles": ("snp",),
    "design_strand": ("ilmnstrand",),
    "source_strand": ("sourcestrand", "customerstrand"),
    "reference_strand": ("refstrand", "plusminusstrand"),
    "allele_a": ("allelea",),
    "allele_b": ("alleleb",),
    "strand": ("strand",),
    "rsid": ("extendedrsid", "rsid", "dbsnprsid"),
}
STRANDS = ("plus", "forward", "top", "design", "ab")
"""The ways in which GenomeStudio spells alleles, the most useful first."""
_COMPLEMENT = str.maketrans("ACGT", "TGCA")


@dataclass(frozen=True)
class Manifest:
    """`probes` has those of `_COLUMNS` that the file gives. Its `alleles`, such as `[T/C]`, are
    A and B on the design strand."""

    path: Path
    probes: pd.DataFrame

    @classmethod
    def of(cls, path: Path, columns: pa.Table) -> Self:
        """From a file's own columns. Axiom's alleles and strand become Illumina's."""
        probes = columns.to_pandas()
        if {"allele_a", "allele_b"} <= set(probes):
            a, b = probes.pop("allele_a"), probes.pop("allele_b")
            is_snp = a.isin(list("ACGT")) & b.isin(list("ACGT"))
            probes["alleles"] = ("[" + a + "/" + b + "]").where(is_snp, "[D/I]")
            probes["reference_strand"] = probes.get("strand", "+")
        return cls(path, probes)

    @property
    def gives_plus_strand(self) -> bool:
        return {"alleles", "reference_strand"} <= set(self.probes)


def read_manifest(path: Path) -> Manifest:
    """Read the probes, which end at `[Controls]`."""
    require_file(path, "check the manifest's path")
    if head(path).startswith((b"BPM", b"SQLite")):
        raise InputError(f"{path}: is a binary manifest; name the array's manifest CSV instead")
    skip, layout, columns, declared = _header(path)
    parts, count = [], 0
    for block in line_blocks(path, skip):
        probes, controls, _ = block.data.partition(b"[Controls]")
        block = block.edited(probes)
        part = dict(zip(columns, block.columns(layout, list(columns.values())), strict=True))
        parts.append(pa.table(part | {"position": block.positions(part["position"])}))
        count += len(parts[-1])
        check_size(path, variants=count)
        if controls:
            break
    if count < max(declared, 1):
        raise InputError(f"{path}: is truncated, with only {count:,} probes; copy it again")
    return Manifest.of(path, pa.concat_tables(parts))


def manifest_columns(names: Sequence[str]) -> dict[str, int]:
    """The place of each column that describes a probe, by our name for it."""
    plain = list(map(bare, names))
    return {ours: plain.index(n) for ours, theirs in _COLUMNS.items() for n in theirs if n in plain}


def _header(path: Path) -> tuple[int, Layout, dict[str, int], int]:
    """The lines above the probes, their layout, the columns by our names, and `Loci Count`."""
    declared = 0
    for number, line in enumerate(first_lines(path)):
        separator = separator_of(line)
        names = [bare(cell) for cell in cells(line, separator)]
        layout = Layout(separator, len(names))
        columns = manifest_columns(names)
        if {"name", "contig", "position"} <= set(columns):
            return number + 1, layout, columns, declared
        if number == 0 and len(names) == 3 and names[2].isdecimal():
            return 0, layout, {"name": 0, "contig": 1, "position": 2}, 0
        if len(names) > 1 and names[0] == "locicount" and names[1].isdecimal():
            declared = int(names[1][:18])
    raise InputError(f"{path}: has no columns Name, Chr and MapInfo; name the array's manifest CSV")


def best_strand(given: Collection[str], translatable: bool) -> str:
    """Which of a file's `STRANDS` to read. A/B is best if it leads to the plus strand."""
    if translatable and "ab" in given and "plus" not in given:
        return "ab"
    return next(strand for strand in STRANDS if strand in given)


def with_letters(
    path: Path, genotypes: Genotypes, manifest: Manifest | None, strand: str | None
) -> Genotypes:
    """`apply_manifest` to an export of GenomeStudio's, which is useless as A/B without one."""
    if manifest:
        return apply_manifest(path, genotypes, manifest, strand)
    if strand == "ab" or (strand is None and Letters.of(genotypes.variants).are_a_and_b):
        raise InputError(
            f"{path}: has only A/B alleles; name the array's manifest CSV as `manifest`, or "
            "export the Plus alleles"
        )
    return genotypes


def apply_manifest(
    path: Path, genotypes: Genotypes, manifest: Manifest, strand: str | None = None
) -> Genotypes:
    """Give the genotypes of `path` positions if they have none, rsIDs, and plus-strand letters.

    `strand` is `plus`, `ab`, `top`, `design` or `forward`; if it is unknown, only A/B calls are
    translated. A probe that cannot be translated loses its letters, and so goes unused. Genotypes
    that need nothing from a manifest may be of any array.
    """
    variants = genotypes.variants.copy()
    if strand is None and Letters.of(variants).are_a_and_b:
        strand = "ab"
    needed = strand not in (None, "plus") or not variants["position"].any()
    if not needed and "rsid" not in manifest.probes:
        return genotypes
    rows = pc.index_in(as_text(variants["id"]), as_text(manifest.probes["name"]))
    if 2 * rows.null_count > len(rows):
        if not needed:
            return genotypes
        raise InputError(
            f"{manifest.path}: lacks {rows.null_count:,} of the {len(rows):,} probes of "
            f"{path.name}; name the manifest of that array"
        )
    listed = np.asarray(rows.is_valid())
    probes = manifest.probes.iloc[np.asarray(rows.fill_null(0))].reset_index(drop=True)
    if "rsid" in probes:
        rsids = probes["rsid"].where(listed & probes["rsid"].str.startswith("rs"))
        variants["id"] = rsids.fillna(variants["id"])
    if not variants["position"].any() and {"contig", "position"} <= set(probes):
        contigs = map_text(probes["contig"], contig_name, pa.large_string()).to_pandas()
        variants = variants.assign(
            contig=contigs.where(listed, variants["contig"]),
            position=probes["position"].where(listed & probes["position"].between(0, 2**31 - 1), 0),
        )
    if strand == "ab":
        if "alleles" not in probes:
            raise InputError(
                f"{manifest.path}: has no SNP column, which A/B calls need; "
                "name the array's manifest CSV"
            )
        a, b = (probes["alleles"].str.slice(at, at + 1).where(listed, "") for at in (1, 3))
        for allele in ("ref", "alt"):
            codes = variants[allele]
            variants[allele] = a.where(codes == "A", b.where(codes == "B", ""))
        strand = "design"
    if (flip := _off_plus_strand(probes, strand)) is not None:
        known = listed & probes["reference_strand"].isin(("+", "-"))
        for allele in ("ref", "alt"):
            letters = variants[allele]
            variants[allele] = letters.mask(flip, _complement(letters)).where(known, "")
    return replace(genotypes, variants=variants)


def _off_plus_strand(probes: pd.DataFrame, strand: str | None) -> pd.Series | None:
    """Which probes' letters on `strand` are the plus strand's complement, if the manifest tells."""
    if "reference_strand" not in probes:
        return None
    design_is_minus = probes["reference_strand"] == "-"
    if strand == "design":
        return design_is_minus
    if strand == "top" and "design_strand" in probes:
        return design_is_minus ^ (probes["design_strand"].str.upper() == "BOT")
    if strand == "forward" and {"design_strand", "source_strand"} <= set(probes):
        return design_is_minus ^ (probes["design_strand"] != probes["source_strand"])
    return None


def _complement(letters: pd.Series) -> pd.Series:
    return map_text(
        letters, lambda letter: letter.translate(_COMPLEMENT), pa.large_string()
    ).to_pandas()
