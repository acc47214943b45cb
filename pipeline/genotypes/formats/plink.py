"""PLINK 1 binary sets: .bed, .bim and .fam."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bed_reader import open_bed

from pipeline.arrays import Calls
from pipeline.errors import InputError
from pipeline.files import atomic
from pipeline.genotypes.dataset import MISSING, Genotypes
from pipeline.genotypes.normalise import as_text, sample_table, variant_table

BED_MAGIC = b"\x6c\x1b\x01"


@dataclass(frozen=True)
class _BedCalls:
    path: Path
    shape: tuple[int, int]

    def __getitem__(self, key: tuple[slice, slice], /) -> Calls:
        variants, samples = self.shape
        bed = open_bed(self.path, iid_count=samples, sid_count=variants, num_threads=1)
        calls: Calls = bed.read(key[::-1], dtype="int8", order="F").T
        return np.maximum(calls, MISSING, out=calls)


def _columns(path: Path):
    with path.open("rb") as f:
        sep = "\t" if b"\t" in f.readline() else " "
    names = list("abcdef")
    try:
        return pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=sep, quote_char=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        ).columns
    except pa.ArrowInvalid as error:
        raise InputError(f"{path}: {error}") from error


def read_bed(bed: Path, bim: Path, fam: Path) -> Genotypes:
    """Open a binary set. The calls stay on disk."""
    contigs, ids, _, positions, alt, ref = _columns(bim)
    variants = variant_table(ids, contigs, positions.cast(pa.int64()).to_numpy(), ref, alt)
    families, names, _, _, sexes, _ = (column.to_pylist() for column in _columns(fam))
    samples = sample_table(fam, names, sexes, families)
    expected = len(BED_MAGIC) + len(variants) * -(-len(samples) // 4)
    if (size := bed.stat().st_size) != expected:
        raise InputError(
            f"{bed}: has {size:,} bytes where {len(samples):,} samples and {len(variants):,} SNPs "
            f"need {expected:,}; it is truncated or from another set, so copy the set again"
        )
    return Genotypes(variants, samples, _BedCalls(bed, (len(variants), len(samples))))


def write_plink(genotypes: Genotypes, prefix: Path) -> None:
    """Write `prefix`.bed, .bim and .fam, with `alt` as allele 1."""
    bed, bim, fam = (prefix.with_name(prefix.name + ending) for ending in (".bed", ".bim", ".fam"))
    with atomic(bed) as bed_draft, atomic(bim) as bim_draft, atomic(fam) as fam_draft:
        fam_draft.write_text(_fam_text(genotypes.samples), encoding="utf-8")
        _write_bim(genotypes.variants, bim_draft)
        with bed_draft.open("wb") as file:
            file.write(BED_MAGIC)
            for _, calls in genotypes.blocks():
                file.write(_bed_bytes(calls))


def _fam_text(samples: pd.DataFrame) -> str:
    codes = {"male": 1, "female": 2}
    people = zip(samples["sample_id"], samples["sex"], strict=True)
    return "".join(f"{name}\t{name}\t0\t0\t{codes.get(sex, 0)}\t-9\n" for name, sex in people)


def _write_bim(variants: pd.DataFrame, path: Path) -> None:
    def filled(column: str, blank: str) -> pa.Array:
        text = as_text(variants[column])
        return pc.if_else(pc.equal(text, ""), blank, text)

    columns = [filled("contig", "0"), filled("id", "."), np.zeros(len(variants), np.int8)]
    columns += [variants["position"].to_numpy(), filled("alt", "0"), filled("ref", "0")]
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns, names=list("123456")), path, options)


def _bed_bytes(calls: Calls) -> bytes:
    """Four people a byte, lowest bits first: 0, 1 and 2 copies are 11, 10 and 00; no call is 01."""
    codes = np.zeros((len(calls), -(-calls.shape[1] // 4) * 4), np.uint8)
    codes[:, : calls.shape[1]] = (calls <= 0).view(np.uint8) + 2 * (calls.view(np.uint8) < 2).view(
        np.uint8
    )
    fours = codes.view("<u4")
    return (fours | fours >> 6 | fours >> 12 | fours >> 18).astype(np.uint8).tobytes()
