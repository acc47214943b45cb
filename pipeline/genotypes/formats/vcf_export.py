"""Genotypes out as VCF."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pysam import BGZFile

from pipeline.files import atomic
from pipeline.genotypes.dataset import CONTIGS, UNPHASED, Genotypes
from pipeline.genotypes.normalise import contig_numbers
from pipeline.genotypes.strings import joined, words

# Level 4 is four times as quick as the default, for a sixth more bytes.
_BGZIP = "wb4"
# Indexed by phase and call, so UNPHASED, ABSENT and MISSING count from the end.
_CALL_TEXT = np.frombuffer(
    b"\t0|0\t0|1\t1|1\t./.\t./.\t0|0\t1|0\t1|1\t./.\t./.\t0/0\t0/1\t1/1\t./.\t./.", np.uint32
).reshape(3, 5)
_COLUMNS = ("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT")


def write_vcf(genotypes: Genotypes, path: Path) -> None:
    """Write in genome order, and bgzipped if `path` ends in .gz.

    REF is the dataset's `ref`, which need not be the genome's reference allele.
    """
    with (
        atomic(path) as draft,
        BGZFile(str(draft), _BGZIP) if path.suffix == ".gz" else draft.open("wb") as file,
    ):
        file.write(_header(genotypes).encode())
        for lines in _records(_in_genome_order(genotypes)):
            file.write(lines)


def _header(genotypes: Genotypes) -> str:
    present = set(genotypes.variants["contig"].unique())
    lines = [
        "##fileformat=VCFv4.3",
        "##source=pipeline",
        *(f"##contig=<ID={contig}>" for contig in CONTIGS if contig in present),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "\t".join(
            [*_COLUMNS, *genotypes.samples["sample_id"].str.replace(r"[\t\r\n]", "_", regex=True)]
        ),
    ]
    return "\n".join([*lines, ""])


def _in_genome_order(genotypes: Genotypes) -> Genotypes:
    variants = genotypes.variants
    order = np.lexsort((variants["position"], contig_numbers(variants["contig"])))
    if (np.diff(order) > 0).all():
        return genotypes
    return genotypes.at(order)


def _records(genotypes: Genotypes) -> Iterator[bytes]:
    for rows, calls in genotypes.blocks():
        sites = genotypes.variants.iloc[rows]
        columns = [sites["contig"], sites["position"], words(sites["id"], ".")]
        columns += [words(sites["ref"], "N"), words(sites["alt"], ".")]
        fixed = joined(columns, "\t").cast(pa.large_binary()).to_pylist()
        phase = UNPHASED if genotypes.phase is None else genotypes.phase[rows, :]
        records = zip(fixed, np.ascontiguousarray(_CALL_TEXT[phase, calls]), strict=True)
        yield b"".join(b"%s\t.\t.\t.\tGT%s\n" % record for record in records)
