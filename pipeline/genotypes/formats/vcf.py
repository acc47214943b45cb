"""VCF and BCF, through htslib."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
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
from pipeline.genotypes.formats.compression import compression, plain_file
from pipeline.genotypes.formats.multiallelic import NO_SECOND_ALLELE, Split, count_allele
from pipeline.genotypes.formats.spool import CallSpool
from pipeline.genotypes.formats.text import line_blocks, shown
from pipeline.genotypes.formats.vcf_check import check_vcf, is_bcf
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.normalise import allele_name, sample_table, variant_table

_BASES = frozenset("ACGT")
_BATCH_CALLS = 2**20

type _Site = tuple[str, str, int, str, str, Integers | None]


def read_vcf(path: Path) -> Genotypes:
    """Read every record's GT, whatever its FILTER. A gVCF's reference blocks are left out."""
    # htslib would print its complaints among the program's own output.
    set_htslib_log_level(0)
    tables, count, genotyped = [], 0, False
    contigs, tidy = check_vcf(path)
    with (
        _for_htslib(path, tidy) as readable,
        _open(path, readable, contigs) as (reader, names),
        CallSpool() as spool,
        CallSpool() as phases,
    ):
        samples = sample_table(path, names).assign(from_vcf=True)
        size = min(20_000, max(1, _BATCH_CALLS // len(samples)))
        for sites in batched(_sites(path, reader), size):
            variants, block, phase = _rows(sites, len(samples))
            phases.write(phase.tobytes())
            tables.append(variants)
            spool.write(block.tobytes())
            count += len(variants)
            genotyped = genotyped or any(site[-1] is not None for site in sites)
            check_size(path, variants=count, samples=len(samples), spooled=True)
        if not genotyped:
            raise InputError(f"{path}: holds no genotypes; export it again with the GT field")
        calls = spool.calls(count, len(samples))
        phase = phases.calls(count, len(samples))
    variants = pd.concat(tables, ignore_index=True)
    return Genotypes(variants, samples, calls, phase=phase if phase.max() >= 0 else None)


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
    """Each record, with cyvcf2's array of its calls: (samples, ploidy), and a column of phase."""
    number, binary = 1, is_bcf(path)
    try:
        for record in reader:
            alts = ",".join(record.ALT)
            if alts in _BASES or not _is_reference_block(record):
                called = "GT" in record.FORMAT
                if binary and called and not record.ploidy:
                    raise ValueError("GT holds no alleles, on which cyvcf2 would crash")
                genotypes = record.genotype.array() if called else None
                yield record.ID or "", record.CHROM, record.POS, record.REF, alts, genotypes
            number += 1
    except Exception as error:  # cyvcf2 raises nothing narrower
        raise InputError(
            f"{path}, record {number}: is truncated or malformed; copy or export the file again"
        ) from error


def _is_reference_block(record: Variant) -> bool:
    """A stretch with no named alternate allele. Some tools also give single sites an END."""
    if any(map(allele_name, record.ALT)) or record.INFO.get("END") is None:
        return False
    return bool(record.ALT or record.end > record.POS)


def _alleles(arrays: Sequence[Integers | None], samples: int) -> Integers:
    """cyvcf2's arrays as (sites, samples, ploidy), with three alleles standing for any more."""
    rows_of = defaultdict(list)
    for row, array in enumerate(arrays):
        if array is not None:
            rows_of[array.shape[1] - 1].append(row)
    most = min(max(rows_of, default=1), 3)
    # A plane for each allele, since the planes are what is compared.
    planes = np.full((most, len(arrays), samples), NO_SECOND_ALLELE, np.int16)
    for ploidy, rows in rows_of.items():
        alike = np.array([arrays[row] for row in rows])
        for allele in range(min(ploidy, most)):
            planes[allele, rows] = alike[:, :, allele]
    return planes.transpose(1, 2, 0)


def _rows(sites: tuple[_Site, ...], samples: int) -> tuple[pd.DataFrame, Calls, Calls]:
    ids, contigs, positions, refs, alts, arrays = zip(*sites, strict=True)
    genotypes = _alleles(arrays, samples)
    table = variant_table(ids, contigs, np.array(positions), refs, alts)
    variants, split = Split.of(table)
    calls = count_allele(genotypes[split.sites], split.alleles)
    listed = table["alt"].str.count(",").to_numpy() + 1
    calls[(genotypes > listed[:, None, None]).any(axis=2)[split.sites]] = MISSING
    phased = np.array([np.zeros(samples, bool) if a is None else a[:, -1] > 0 for a in arrays])
    phased &= genotypes[..., -1] >= 0 if genotypes.shape[2] > 1 else False
    known = phased[split.sites] & (calls >= 0)
    return variants, calls, np.where(known, genotypes[split.sites, :, 0] > 0, np.int8(-1))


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
