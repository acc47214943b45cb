"""VCF 4.0 to 4.5, and BCF: the file and its header. `vcf_records` parses the records.

htslib turns a BCF into text for the same parser. It does not read VCF for us: through cyvcf2 a
plate took ten times as long as in plink2, and lines that were cut short went unnoticed.
"""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import batched, compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.arrays import Flags
from pipeline.errors import InputError
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.compression import compression, head, plain_file
from pipeline.genotypes.formats.reader import Format, Options, Piece, one_by_one
from pipeline.genotypes.formats.spool import spool
from pipeline.genotypes.formats.text import Block, line_blocks
from pipeline.genotypes.limits import MAX_LINE_BYTES
from pipeline.genotypes.matching import SiteList
from pipeline.genotypes.normalise import sample_table, variant_table
from pipeline.genotypes.strings import as_text

FIXED_COLUMNS = 9
# The parser takes 4 ms for a block of any size, so they are large: about 12 MB of text.
_BLOCK_SCALE, _BCF_BLOCK_CALLS = 3, 3 * 2**20
# Illumina's GTCtoVCF and its like put a Phred-scaled GenCall score in GQ, where 3 is a sound call.
_GENCALL_IN_GQ = re.compile(rb"(?im)^##FORMAT=<ID=GQ,.*GenCall|^##source=gtc_?to_?vcf")
_PEDIGREE = re.compile(r"(?m)^##PEDIGREE=<(.*)>")


def read_vcf(piece: Piece, options: Options) -> Genotypes:
    """Read every record, or those at `options.sites`, honouring what they say of their calls."""
    from pipeline.genotypes.formats.vcf_records import parse_records  # which loads numba

    (path,) = piece
    sites = None if options.sites is None else SiteList.of(options.sites)
    tables, genotyped = [], False
    binary = head(path).startswith(b"BCF")
    text = _bcf_blocks(path, sites) if binary else line_blocks(path, scale=_BLOCK_SCALE)
    with closing(text):
        meta, names, body = _header(path, text)
        samples = sample_table(path, names, parents=_parents(meta, names)).assign(from_vcf=True)
        gencall = bool(_GENCALL_IN_GQ.search(meta))

        def blocks() -> Iterator[dict[str, NDArray[Any]]]:
            nonlocal genotyped
            for block in body:
                records = parse_records(block, len(names), sites, gencall)
                genotyped |= records.genotyped
                tables.append(records.variants)
                yield records.fields

        fields = spool(path, len(names), blocks())
    if not genotyped and (sites is None or any(map(len, tables))):
        raise InputError(
            f"{path}: holds no genotypes; export it again with GT, or with PL, GL, GP or DS"
        )
    return Genotypes(_variants(pa.concat_tables(tables)), samples, **fields)


def lists_only_sites(path: Path) -> bool:
    """Whether a text VCF has no samples, like the reports that come with imputed genotypes."""
    return bool(re.search(rb"(?m)^#CHROM\t.*\tINFO\r?\n", head(path)))


def _variants(table: pa.Table) -> pd.DataFrame:
    positions, ends = np.asarray(table["position"]), np.asarray(table["end"])
    variants = variant_table(table["id"], table["contig"], positions, table["ref"], table["alt"])
    return variants.assign(end=ends) if ends.any() else variants


def _header(path: Path, blocks: Iterator[Block]) -> tuple[bytes, list[str], Iterator[Block]]:
    """The meta-information lines, the samples' names, and the blocks of records."""
    meta = b""
    for block in blocks:
        # The first line that is neither blank nor meta-information.
        if not (found := re.search(rb"(?m)^(?!##)[ \t\r]*[^ \t\r\n].*\n?", block.data)):
            meta += block.data
            if len(meta) > MAX_LINE_BYTES:
                raise InputError(f"{path}: has over {MAX_LINE_BYTES:,} bytes of header; trim it")
            continue
        above = block.edited(block.data[: found.end()])
        if not found[0].startswith(b"#CHROM"):
            above.fail(-1, "comes before the #CHROM line; export the file again")
        names = above.decode(-1, found[0].rstrip(b"\r\n")).split("\t")[FIXED_COLUMNS:]
        rest = Block(path, block.offset + found.end(), block.data[found.end() :])
        return meta + above.data, names, (part for parts in ([rest], blocks) for part in parts)
    raise InputError(f"{path}: is truncated before the #CHROM line; copy it again")


def _parents(meta: bytes, names: list[str]) -> list[list[str]]:
    """Each sample's father and mother, from `##PEDIGREE` lines."""
    declared = {}
    for line in _PEDIGREE.findall(meta.decode(errors="replace")):
        facts = {key.lower(): value for key, value in re.findall(r'(\w+)="?([^,"]*)', line)}
        declared[facts.get("child", facts.get("id"))] = facts
    return [[declared.get(n, {}).get(role, "") for n in names] for role in ("father", "mother")]


def _bcf_blocks(path: Path, sites: SiteList | None) -> Generator[Block]:
    import pysam

    pysam.set_verbosity(0)  # htslib would print its complaints among the program's own output.
    place = "its header"
    with plain_file(path, unless=compression(path) == "gzip") as readable:
        try:
            with pysam.VariantFile(str(readable.absolute())) as file:
                yield Block(path, 0, str(file.header).encode())
                size, place = 1 + _BCF_BLOCK_CALLS // (10 + len(file.header.samples)), "record 1"
                for number, records in enumerate(batched(file, size), start=1):
                    kept = records if sites is None else compress(records, _wanted(records, sites))
                    yield Block(path, 0, "".join(map(str, kept)).encode())
                    place = f"record {number * size + 1}"
        except (OSError, ValueError) as error:
            raise InputError(
                f"{path}: is truncated or malformed, at or after {place}; copy or export it again"
            ) from error


def _wanted(records: Sequence[Any], sites: SiteList) -> Flags:
    """Which of pysam's records are worth turning into text, which is most of the work."""
    ids, contigs, positions, lengths = zip(
        *((record.id, record.chrom, record.pos, record.rlen) for record in records), strict=True
    )
    held = sites.holds(as_text(ids), as_text(contigs), np.array(positions))
    return held | (np.array(lengths) > 1)  # A reference block may cover a site.


VCF = Format(
    "VCF or BCF",
    one_by_one(read_vcf),
    recognises=lambda lines: lines[0].startswith((b"##fileformat=VCF", b"BCF\x02")),
)
