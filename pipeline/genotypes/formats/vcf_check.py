"""What htslib overlooks in a VCF, or does not explain."""

import re
from codecs import BOM_UTF8
from pathlib import Path

from pipeline.errors import InputError
from pipeline.genotypes.formats.compression import head, open_bytes
from pipeline.genotypes.formats.text import BLOCK_BYTES, Block, ends_lines_with_cr, line_blocks
from pipeline.genotypes.limits import MAX_CONTIGS, check_size
from pipeline.genotypes.normalise import sample_table

_FIXED_COLUMNS = 9
_WHOLE_CALL = re.compile(rb"[0-9.]+[/|][0-9.]+|.*:.*")


def is_bcf(path: Path) -> bool:
    return head(path).startswith(b"BCF")


def check_vcf(path: Path) -> tuple[set[bytes], bool]:
    """Find the file whole and within the limits, in one quick pass.

    htslib accepts a line that was cut short, and does not say what is wrong with a header.

    Returns:
        A text file's contigs, and whether it is free of the blank lines, byte-order mark and
        CR line ends that htslib cannot take.
    """
    width, records, contigs = 0, 0, set[bytes]()
    if is_bcf(path):
        with open_bytes(path) as stream:
            while stream.read(BLOCK_BYTES):
                pass
        return contigs, True
    start = head(path)
    tidy = not (start.startswith(BOM_UTF8) or ends_lines_with_cr(start))
    for block in line_blocks(path):
        rows, first = block.rows(), 0
        tidy &= len(rows) == block.data.removesuffix(b"\n").count(b"\n") + 1
        if not width:
            first, width = _header_end(block, rows)
        body = rows[first:]
        records += len(body)
        contigs |= {row[: row.find(b"\t")] for row in body}
        for number, row in enumerate(body, first):
            if row.count(b"\t") != width - 1:
                _cut_short(block, number)
        check_size(path, variants=records, samples=max(0, width - _FIXED_COLUMNS), spooled=True)
        if len(contigs) > MAX_CONTIGS:
            raise InputError(f"{path}: more than {MAX_CONTIGS:,} contigs; keep the chromosomes")
        unfinished = records and rows and not block.data.endswith((b"\n", b"\r"))
        if unfinished and not _WHOLE_CALL.fullmatch(rows[-1].rpartition(b"\t")[2]):
            _cut_short(block, -1)
    if not width:
        raise InputError(f"{path}: is truncated before the #CHROM line; copy it again")
    return contigs, tidy


def _header_end(block: Block, rows: list[bytes]) -> tuple[int, int]:
    """How many of these rows are header, and the width of the #CHROM line if that is one."""
    for number, row in enumerate(rows):
        if row.startswith(b"#CHROM"):
            names = block.decode(number, row).split("\t")
            sample_table(block.path, names[_FIXED_COLUMNS:])
            return number + 1, len(names)
        if not row.startswith(b"##"):
            block.fail(number, "comes before the #CHROM line; export the file again")
    return len(rows), 0


def _cut_short(block: Block, row: int) -> None:
    block.fail(
        row, "does not hold one call per sample; the file is truncated or damaged, so copy it again"
    )
