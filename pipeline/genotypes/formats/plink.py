"""PLINK 1 binary sets: .bed, .bim and .fam."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.arrays import Calls
from pipeline.errors import InputError
from pipeline.files import atomic
from pipeline.genotypes.dataset import MISSING, Genotypes
from pipeline.genotypes.formats.compression import head, open_calls
from pipeline.genotypes.formats.names import split_ending
from pipeline.genotypes.formats.pgen import read_pgen
from pipeline.genotypes.formats.reader import Format, Options, Piece, one_by_one
from pipeline.genotypes.formats.sets import (
    BIM,
    FAM,
    TwoBitFile,
    byte_table,
    read_samples,
    read_variants,
)
from pipeline.genotypes.normalise import sample_table
from pipeline.genotypes.strings import joined, string_bytes, words

BED_MAGIC = b"\x6c\x1b\x01"
_BY_SAMPLE_MAGIC = b"\x6c\x1b\x00"
_BYTE_CALLS = byte_table((2, MISSING, 1, 0), shifts=(0, 2, 4, 6))
_PADDING_CHECKED = 1_000


def read_bed(bed: Path, bim: Path, samples: pd.DataFrame) -> Genotypes:
    """Open a .bed of these `samples`, in either order. `alt` is the .bim's fifth column."""
    start = head(bed)[: len(BED_MAGIC)]
    if start not in (BED_MAGIC, _BY_SAMPLE_MAGIC):
        cause = "does not start like a PLINK .bed" if start else "is empty"
        raise InputError(f"{bed}: {cause}; copy it again, or rewrite it with plink --make-bed")
    variants, by_sample = read_variants(bim, BIM), start == _BY_SAMPLE_MAGIC

    def open_plain(plain: Path) -> Genotypes:
        shape = len(variants), len(samples)
        record = -(-shape[not by_sample] // 4)
        file = TwoBitFile(plain, shape, _BYTE_CALLS, len(BED_MAGIC), record, by_sample)
        calls = file.calls(bed)
        if not by_sample:
            _check_padding(file, bed)
        return Genotypes(variants, samples, calls)

    return open_calls(bed, open_plain)


def _read_set(piece: Piece, options: Options) -> Genotypes:
    bed, bim, fam = piece
    if split_ending(bim)[1] == ".pvar":  # which may have filters
        return read_pgen(piece, options)
    return read_bed(bed, bim, read_samples(fam, FAM))


BED = Format("PLINK", one_by_one(_read_set), ending=".bed")


def _check_padding(file: TwoBitFile, bed: Path) -> None:
    """A .fam that lost up to three lines still fits the .bed's length, with IDs on wrong people."""
    variants, samples = file.shape
    padding = file.read(slice(0, min(variants, _PADDING_CHECKED)), slice(samples, 4 * file.record))
    if (padding != padding[0]).any():
        raise InputError(
            f"{split_ending(bed)[0]}.fam: lists {samples:,} samples, but the .bed has calls for "
            "more; it is truncated or from another set, so copy the set again"
        )


def write_plink(genotypes: Genotypes, prefix: Path) -> None:
    """Write `prefix`.bed, .bim and .fam, with `alt` as allele 1.

    The format has no room for white space in an ID, so that becomes `_`. Nor has it for phase,
    likelihoods or a gVCF's reference blocks.
    """
    if "end" in genotypes.variants:
        genotypes = genotypes.at(np.flatnonzero(genotypes.variants["end"] == 0))
    bed, bim, fam = (prefix.with_name(prefix.name + ending) for ending in (".bed", ".bim", ".fam"))
    with atomic(bed) as bed_draft, atomic(bim) as bim_draft, atomic(fam) as fam_draft:
        fam_draft.write_text(_fam_text(fam, genotypes.samples), encoding="utf-8")
        _write_bim(genotypes.variants, bim_draft)
        with bed_draft.open("wb") as file:
            file.write(BED_MAGIC)
            for _, calls in genotypes.blocks():
                file.write(_bed_bytes(calls))


def _fam_text(path: Path, samples: pd.DataFrame) -> str:
    names = [re.sub(r"\s", "_", name) for name in samples["sample_id"]]
    sample_table(path, names)
    sexes = [{"male": 1, "female": 2}.get(sex, 0) for sex in samples["sex"]]
    # sgkit expects spaces, as PLINK 1 writes. PLINK 2 takes a line that starts with # for a header.
    return "".join(
        f"{name.lstrip('#') or 0} {name} 0 0 {sex} -9\n"
        for name, sex in zip(names, sexes, strict=True)
    )


def _write_bim(variants: pd.DataFrame, path: Path) -> None:
    columns = [variants["contig"], words(variants["id"], "."), ["0"] * len(variants)]
    columns += [variants["position"], words(variants["alt"], "0"), words(variants["ref"], "0")]
    data, bounds = string_bytes(joined([joined(columns, "\t"), [""] * len(variants)], "\n"))
    path.write_bytes(data[: bounds[-1]].tobytes())


def _bed_bytes(calls: Calls) -> bytes:
    """Four people a byte, lowest bits first: 0, 1 and 2 copies are 11, 10 and 00; no call is 01."""
    codes = np.zeros((len(calls), -(-calls.shape[1] // 4) * 4), np.uint8)
    low, high = calls <= 0, (calls == 0) | (calls == 1)
    codes[:, : calls.shape[1]] = low.view(np.uint8) + 2 * high.view(np.uint8)
    fours = codes.view("<u4")
    return bytes((fours | fours >> 6 | fours >> 12 | fours >> 18).astype(np.uint8))
