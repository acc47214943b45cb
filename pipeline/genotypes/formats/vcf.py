"""VCF and BCF, through htslib."""

import re
import tempfile
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd
from cyvcf2 import VCF, Variant
from cyvcf2.cyvcf2 import set_htslib_log_level

from pipeline.arrays import Calls, Integers
from pipeline.errors import InputError
from pipeline.genotypes.dataset import MISSING, Genotypes
from pipeline.genotypes.formats.compression import compression, head, open_bytes, plain_file
from pipeline.genotypes.formats.multiallelic import NO_SECOND_ALLELE, Split, count_allele
from pipeline.genotypes.formats.spool import CallSpool
from pipeline.genotypes.formats.text import (
    BLOCK_BYTES,
    Block,
    ends_lines_with_cr,
    line_blocks,
    shown,
)
from pipeline.genotypes.limits import MAX_CONTIGS, check_size
from pipeline.genotypes.normalise import allele_name, sample_table, variant_table

_FIXED_COLUMNS = 9
_BATCH_CALLS = 2**20
_WHOLE_CALL = re.compile(rb"[0-9.]+[/|][0-9.]+|.*:.*")

type _Site = tuple[str, str, int, str, str, Integers | None]


def read_vcf(path: Path) -> Genotypes:
    """Read every record's GT, whatever its FILTER. A gVCF's reference blocks are left out."""
    # htslib would print its complaints among the program's own output.
    set_htslib_log_level(0)
    tables, count, genotyped = [], 0, False
    contigs, tidy = _check(path)
    with (
        _for_htslib(path, tidy) as readable,
        _open(path, readable, contigs) as (reader, names),
        CallSpool() as spool,
    ):
        samples = sample_table(path, names).assign(from_vcf=True)
        size = min(20_000, max(1, _BATCH_CALLS // len(samples)))
        for sites in batched(_sites(path, reader), size):
            variants, block = _rows(sites, len(samples))
            tables.append(variants)
            spool.write(block.tobytes())
            count += len(variants)
            genotyped = genotyped or any(site[-1] is not None for site in sites)
            check_size(path, variants=count, samples=len(samples), spooled=True)
        if not genotyped:
            raise InputError(f"{path}: holds no genotypes; export it again with the GT field")
        calls = spool.calls(count, len(samples))
    return Genotypes(pd.concat(tables, ignore_index=True), samples, calls)


@contextmanager
def _open(path: Path, readable: Path, contigs: set[bytes]) -> Iterator[tuple[VCF, list[str]]]:
    """The reader and its samples' names.

    Every contig is declared: on meeting a new one cyvcf2 overlooks errors, and then crashes.
    """
    try:
        reader = VCF(str(readable.absolute()))
        names = reader.samples
        for contig in contigs:
            reader.add_to_header(f"##contig=<ID={contig.decode()}>")
        undeclared = {contig.decode() for contig in contigs}.difference(contigs and reader.seqnames)
    except Exception as error:  # cyvcf2 raises nothing narrower
        raise InputError(
            f"{path}: its header or a contig's name is damaged; export the file again"
        ) from error
    with closing(reader):
        if undeclared:
            raise InputError(f"{path}: {shown(min(undeclared))} cannot name a contig; rename it")
        yield reader, names


def _sites(path: Path, reader: VCF) -> Iterator[_Site]:
    number = 1
    try:
        for record in reader:
            if not _is_reference_block(record):
                genotypes = _alleles(record) if "GT" in record.FORMAT else None
                alts = ",".join(record.ALT)
                yield record.ID or "", record.CHROM, record.POS, record.REF, alts, genotypes
            number += 1
    except Exception as error:  # cyvcf2 raises nothing narrower
        raise InputError(
            f"{path}, record {number}: is truncated or malformed; copy or export the file again"
        ) from error


def _alleles(record: Variant) -> Integers:
    """Allele numbers, (samples, ploidy)."""
    if not record.ploidy:  # Only in a damaged BCF, on which cyvcf2 would crash.
        raise ValueError("GT holds no alleles")
    return np.asarray(record.genotype.array()[:, :-1])


def _is_reference_block(record: Variant) -> bool:
    """A stretch with no named alternate allele. Some tools also give single sites an END."""
    if any(map(allele_name, record.ALT)) or record.INFO.get("END") is None:
        return False
    return bool(record.ALT or record.end > record.POS)


def _rows(sites: tuple[_Site, ...], samples: int) -> tuple[pd.DataFrame, Calls]:
    ids, contigs, positions, refs, alts, arrays = zip(*sites, strict=True)
    ploidy = max((array.shape[1] for array in arrays if array is not None), default=1)
    genotypes = np.full((len(sites), samples, min(ploidy, 3)), NO_SECOND_ALLELE, np.int16)
    for row, array in zip(genotypes, arrays, strict=True):
        if array is not None:
            row[:, : array.shape[1]] = array[:, :3]
    table = variant_table(ids, contigs, np.array(positions), refs, alts)
    variants, split = Split.of(table)
    calls = count_allele(genotypes[split.sites], split.alleles)
    listed = table["alt"].str.count(",").to_numpy() + 1
    calls[(genotypes > listed[:, None, None]).any(axis=2)[split.sites]] = MISSING
    return variants, calls


@contextmanager
def _for_htslib(path: Path, tidy: bool) -> Iterator[Path]:
    """The file, or a copy without what htslib cannot open."""
    if not tidy:
        with tempfile.NamedTemporaryFile() as copy:
            copy.writelines(row + b"\n" for block in line_blocks(path) for row in block.rows())
            copy.flush()
            yield Path(copy.name)
    elif compression(path) == "gzip":
        yield path
    else:
        with plain_file(path) as plain:
            yield plain


def _check(path: Path) -> tuple[set[bytes], bool]:
    """Find the file whole and within the limits, in one quick pass.

    htslib accepts a line that was cut short, and does not say what is wrong with a header.

    Returns:
        A text file's contigs, and whether it is free of what `_for_htslib` leaves out.
    """
    width, records, contigs = 0, 0, set[bytes]()
    start = head(path)
    if start.startswith(b"BCF"):
        with open_bytes(path) as stream:
            while stream.read(BLOCK_BYTES):
                pass
        return contigs, True
    tidy = not (start.startswith(BOM_UTF8) or ends_lines_with_cr(start))
    for block in line_blocks(path):
        rows = block.rows()
        tidy &= len(rows) == block.data.removesuffix(b"\n").count(b"\n") + 1
        for number, row in enumerate(rows):
            if width:
                records += 1
                contigs.add(row[: row.find(b"\t")])
                if row.count(b"\t") != width - 1:
                    _cut_short(block, number)
            elif row.startswith(b"#CHROM"):
                names = block.decode(number, row).split("\t")
                sample_table(path, names[_FIXED_COLUMNS:])
                width = len(names)
            elif not row.startswith(b"##"):
                block.fail(number, "comes before the #CHROM line; export the file again")
        check_size(path, variants=records, samples=max(0, width - _FIXED_COLUMNS), spooled=True)
        if len(contigs) > MAX_CONTIGS:
            raise InputError(f"{path}: more than {MAX_CONTIGS:,} contigs; keep the chromosomes")
        unfinished = records and rows and not block.data.endswith((b"\n", b"\r"))
        if unfinished and not _WHOLE_CALL.fullmatch(rows[-1].rpartition(b"\t")[2]):
            _cut_short(block, -1)
    if not width:
        raise InputError(f"{path}: is truncated before the #CHROM line; copy it again")
    return contigs, tidy


def _cut_short(block: Block, row: int) -> None:
    block.fail(
        row, "does not hold one call per sample; the file is truncated or damaged, so copy it again"
    )
