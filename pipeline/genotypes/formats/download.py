"""One person's raw data from 23andMe, AncestryDNA, MyHeritage, FamilyTreeDNA or Living DNA.

All have an ID, a chromosome and a position, and then a genotype in one column or two.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.errors import InputError
from pipeline.genotypes.dataset import AUTOSOMES, Genotypes
from pipeline.genotypes.formats.names import source_name
from pipeline.genotypes.formats.spelled import count_masks, masks_of_alleles, masks_of_genotypes
from pipeline.genotypes.formats.text import (
    WHITESPACE,
    Layout,
    cells,
    content_rows,
    first_lines,
    line_blocks,
    separator_of,
)
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.normalise import contig_name, sample_table, site_table

_CALL = re.compile(r"[ACGTDI0N-]{1,2}")
# Or the comments that vendors put above the names.
_COLUMN_NAMES = re.compile(rb'(?i)^"?#|chr.*pos')
_ROWS_TO_JUDGE = 20


@dataclass(frozen=True)
class DownloadHeader:
    """The `lines` above the calls, of which `names` is the row of column names, if there is one."""

    lines: int
    names: bytes
    layout: Layout
    two_columns: bool


def download_header(lines: Iterable[bytes]) -> DownloadHeader | None:
    """How a download is laid out, or None if these are not the first lines of one."""
    rows = content_rows(lines, _COLUMN_NAMES)[:_ROWS_TO_JUDGE]
    start = [(number, line.replace(b'"', b"")) for number, line in rows]
    for names, body in ((b"", start), (start[0][1] if start else b"", start[1:])):
        if not body or (names and not re.search(rb"(?i)chr.*pos", names)):
            continue
        separator = separator_of(body[0][1]).replace("\t", WHITESPACE)
        first, *others = ([cell.strip() for cell in cells(row, separator)] for _, row in body)
        if len(first) >= 4 and first[2].isdecimal() and _CALL.fullmatch(first[3]):
            single = all(len(row[3]) == 1 for row in (first, *others) if len(row) > 3)
            two_columns = single and len(first) > 4 and bool(_CALL.fullmatch(first[4]))
            return DownloadHeader(
                body[0][0], names.strip(), Layout(separator, len(first)), two_columns
            )
    return None


def read_download(path: Path) -> Genotypes:
    """Read a download. The file's name, less its endings, is the sample's ID."""
    if not (header := download_header(first_lines(path))):
        raise InputError(
            f"{path}: its calls are missing, or the first is not an ID, a chromosome, a position "
            "and a genotype; download it again"
        )
    parts, count = [], 0
    for block in line_blocks(path, header.lines):
        # MyHeritage doubles its quotes at times, and FamilyTreeDNA repeats the names above X.
        data = block.data.replace(b'"', b"")
        data = data.replace(header.names, b"") if header.names else data
        spaced = header.layout.separator == WHITESPACE
        block = block.edited(data if spaced else data.replace(b" ", b""))
        ids, contigs, positions, *calls = block.columns(
            header.layout, range(4 + header.two_columns)
        )
        if not len(ids):
            continue
        if header.two_columns:
            masks = masks_of_alleles(block, *calls)
        else:
            masks = masks_of_genotypes(block, calls[0], haploid=True)
            half = len(calls[0][-1].as_py()) == 1 and contig_name(contigs[-1].as_py()) in AUTOSOMES
            if half and not data.endswith((b"\n", b"\r")):
                block.fail(-1, "ends within a call; the file is truncated, so download it again")
        parts.append(
            pa.table(
                [ids, contigs, block.positions(positions), masks],
                names=["id", "contig", "position", "mask"],
            )
        )
        count += len(ids)
        check_size(path, variants=count)
    masks = np.concatenate([part["mask"] for part in parts])[:, None]
    genotypes = count_masks(site_table(parts), sample_table(path, [source_name(path)]), masks)
    return replace(genotypes, from_downloads=True)
