"""The list of formats, and which of them a file is in, going by its first lines."""

import re
from codecs import BOM_UTF8
from enum import Enum, auto
from pathlib import Path

from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.axiom import AXIOM
from pipeline.genotypes.formats.beagle import BEAGLE
from pipeline.genotypes.formats.compression import head, is_bundle
from pipeline.genotypes.formats.data_table import DATA_TABLE
from pipeline.genotypes.formats.download import DOWNLOAD
from pipeline.genotypes.formats.eigenstrat import EIGENSTRAT
from pipeline.genotypes.formats.final_report import FINAL_REPORT
from pipeline.genotypes.formats.names import is_zarr, set_of
from pipeline.genotypes.formats.ped import LGEN, PED, TPED
from pipeline.genotypes.formats.pgen import PGEN
from pipeline.genotypes.formats.plink import BED
from pipeline.genotypes.formats.reader import Format, Options, Piece, one_by_one
from pipeline.genotypes.formats.text import HEADER_LINES, WHITESPACE, cells, separator_of
from pipeline.genotypes.formats.vcf import VCF
from pipeline.spelling import bare


def _read_vcf_zarr(piece: Piece, options: Options) -> Genotypes:
    from pipeline.genotypes.formats.vcf_zarr import read_vcf_zarr  # which loads xarray and zarr

    return read_vcf_zarr(piece, options)


VCF_ZARR = Format("VCF Zarr", one_by_one(_read_vcf_zarr))
FORMATS = (
    *(BED, PGEN, PED, TPED, LGEN, EIGENSTRAT, VCF_ZARR),
    *(VCF, BEAGLE, FINAL_REPORT, DATA_TABLE, AXIOM, DOWNLOAD),
)
"""A single file is in the first of these that recognises it."""

_ROW_OF_CALLS = re.compile(rb'\brs[0-9]+\b.*[\t,;" ][ACGT][/\t,; ]?[ACGT]([\t,;" ]|$)')
_TABLE_COLUMNS = {"sampleid", "samplename", "sample", "id", "iid", "study", "ilmnid", "name"}


class Other(Enum):
    """What a file is, if it is in no genotype format."""

    BUNDLE = auto()
    """A zip or tar archive of several files."""
    TABLE = auto()
    """A sample sheet, a manifest or the like."""
    CALLS = auto()
    """Rows of rsIDs and genotypes, in a layout that we do not know."""
    TEXT = auto()
    EMPTY = auto()
    BINARY = auto()


def detect(path: Path) -> Format | Other:
    """The format of a Zarr store, of a set's member by its ending, or of a file by its content.

    Raises:
        InputError: The start of the file cannot be read or decompressed.
    """
    if is_zarr(path):
        return VCF_ZARR
    if ending := set_of(path):
        return next(known for known in FORMATS if known.ending == ending)
    if is_bundle(path):
        return Other.BUNDLE
    start = head(path).removeprefix(BOM_UTF8)
    if not start.strip():
        return Other.EMPTY
    lines, binary = start.splitlines()[:HEADER_LINES], b"\0" in start
    for known in (VCF,) if binary else FORMATS:
        if known.recognises and known.recognises(lines):
            return known
    return Other.BINARY if binary else _other_text(lines)


def holds_genotypes(path: Path) -> bool:
    """Whether a file is in a genotype format, or is an archive that may hold one."""
    return isinstance(found := detect(path), Format) or found == Other.BUNDLE


def _other_text(lines: list[bytes]) -> Other:
    if any(re.match(rb'(?i)"?Probe Set ID', line) for line in lines):
        return Other.TABLE
    if sum(1 for line in lines if _ROW_OF_CALLS.search(line[:200])) > len(lines) / 2:
        return Other.CALLS
    for line in lines:
        separator = separator_of(line)
        names = cells(line, separator)
        is_prose = separator == WHITESPACE and len(names) > 1 and "_" not in names[0]
        if not is_prose and not _TABLE_COLUMNS.isdisjoint(map(bare, names)):
            return Other.TABLE
    return Other.TEXT
