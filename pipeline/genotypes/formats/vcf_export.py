"""Genotypes out as VCF."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from cyvcf2 import VCF, Writer

from pipeline.files import atomic, remove
from pipeline.genotypes.dataset import CONTIGS, Genotypes
from pipeline.genotypes.normalise import contig_numbers
from pipeline.genotypes.strings import joined, words

_MODES = {".gz": "wz", ".bgz": "wz", ".bcf": "wb"}
# Indexed by call, so ABSENT and MISSING count from the end.
_CALL_TEXT = np.frombuffer(b"\t0/0\t0/1\t1/1\t./.\t./.", np.uint32)
_COLUMNS = ("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT")


def write_vcf(genotypes: Genotypes, path: Path) -> None:
    """Write in genome order: bgzipped if `path` ends in .gz, BCF if in .bcf, or else plain text.

    REF is the dataset's `ref`, which need not be the genome's reference allele.
    """
    with atomic(path) as draft:
        if not (mode := _MODES.get(path.suffix.lower())):
            _write_text(genotypes, draft)
            return
        text = draft.with_suffix(".text")
        try:
            _write_text(genotypes, text)
            with (
                closing(VCF(str(text.absolute()))) as reader,
                closing(Writer(str(draft.absolute()), reader, mode)) as writer,
            ):
                writer.write_header()
                for record in reader:
                    writer.write_record(record)
        finally:
            remove(text)


def _write_text(genotypes: Genotypes, path: Path) -> None:
    with path.open("wb") as file:
        file.write(_header(genotypes).encode())
        file.writelines(_records(_in_genome_order(genotypes)))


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
    return replace(genotypes, variants=variants.iloc[order], calls=genotypes.calls[:, :][order])


def _records(genotypes: Genotypes) -> Iterator[bytes]:
    for rows, calls in genotypes.blocks():
        sites = genotypes.variants.iloc[rows]
        columns = [sites["contig"], sites["position"], words(sites["id"], ".")]
        columns += [words(sites["ref"], "N"), words(sites["alt"], ".")]
        for site, text in zip(joined(columns, "\t").to_pylist(), _CALL_TEXT[calls], strict=True):
            yield b"%s\t.\t.\t.\tGT%s\n" % (site.encode(), text.tobytes())
