"""PLINK 1 text sets: a row per person (.ped), per SNP (.tped) or per call (.lgen)."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.arrays import Integers
from pipeline.errors import InputError
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.names import split_ending
from pipeline.genotypes.formats.reader import Format, Options, Piece, one_by_one
from pipeline.genotypes.formats.sets import (
    FAM,
    MAP,
    digits_as_bases,
    read_columns,
    read_samples,
    read_variants,
    variants_of,
)
from pipeline.genotypes.formats.spelled import (
    INVALID,
    LETTERS,
    Masks,
    count_masks,
    mask_of_pair,
    masks_of_cells,
)
from pipeline.genotypes.formats.text import (
    WHITESPACE,
    Block,
    Layout,
    first_lines,
    line_blocks,
    shown,
)
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.normalise import allele_name, sample_table
from pipeline.genotypes.strings import joined

# The columns between a .ped's IDs and its calls, by their number, as PLINK's --no-parents, --no-sex
# and --no-pheno leave them. A single code may be a sex or a phenotype, so it is not read.
_AFTER_IDS = ((), ("",), ("SEX", ""), ("PAT", "MAT", "SEX"), ("PAT", "MAT", "SEX", ""))
_PEDIGREE_COLUMNS = 6
_CODES = {"0", "1", "2", "-9", "NA"}
_ALLELE = re.compile(r"[A-Za-z0-9]+|[-+.*]|<[A-Za-z0-9_:]+>")


def read_ped(piece: Piece, options: Options) -> Genotypes:
    """Read a .ped and its .map. Alleles may be words, or two letters may be written as one."""
    ped, map_ = piece
    sites = read_variants(map_, MAP)
    alleles, leading = _Alleles(len(sites), {"": 0}), 0
    people, masks = [], bytearray()
    for block in line_blocks(ped):
        for number, row in enumerate(rows := block.rows()):
            if row.startswith((b"# ", b"##", b"#%", b"#Sample")):
                continue
            if not leading:  # A first row that was cut short must not pass for a narrower one.
                ended = number + 1 < len(rows) or block.data.endswith((b"\n", b"\r"))
                leading = _leading_columns(row, len(sites)) if ended else _PEDIGREE_COLUMNS
            *pedigree, calls = row.split(None, leading)
            codes = alleles.codes_of(block, number, calls * (len(pedigree) == leading), len(sites))
            masks += alleles.masks(block, number, codes).tobytes()
            people.append([block.decode(number, cell) for cell in pedigree])
            check_size(ped, variants=len(sites), samples=len(people), in_memory=True)
    samples = _people(ped, people)
    matrix = np.frombuffer(masks, np.uint8).reshape(len(people), len(sites)).T
    return _dataset(sites, samples, matrix, alleles.codes, alleles.of_bits)


def _leading_columns(row: bytes, sites: int) -> int:
    """How many columns precede the calls: all six, unless the rest of the row shows otherwise.

    If the .map is too long, the last of the six are taken for alleles, but are unlike the others.
    """
    words = row.split()
    for per_site in (2, 1):
        if 0 < (leading := len(words) - per_site * sites) < _PEDIGREE_COLUMNS:
            taken, rest = words[leading:_PEDIGREE_COLUMNS], set(words[_PEDIGREE_COLUMNS:])
            unlike = any(word.lstrip(b"-").isdigit() and word not in rest for word in taken)
            parents = leading > 1 and words[2:_PEDIGREE_COLUMNS] == [b"0"] * 4 and rest != {b"0"}
            if not unlike and not parents:
                return leading
    return _PEDIGREE_COLUMNS


def _people(path: Path, rows: list[list[str]]) -> pd.DataFrame:
    columns = [list(column) for column in zip(*rows, strict=True)] or [[]]
    if len(columns) == 1:  # Axiom's software writes the CEL file's name alone.
        return sample_table(path, [re.sub(r"(?i)\.cel$", "", name) for name in columns[0]])
    # Without a FID, the second column is a parent or a code, and the first tells people apart.
    coded = "0" in columns[1] or (len(rows) > 2 and set(columns[1]) <= _CODES)
    has_fid = len(columns) == _PEDIGREE_COLUMNS or not coded or len(set(columns[0])) < len(rows)
    names = ("FID",) * has_fid + ("IID", *_AFTER_IDS[len(columns) - 1 - has_fid])
    people = dict(zip(names, columns, strict=True))
    parents = (people["PAT"], people["MAT"]) if "PAT" in people else ()
    return sample_table(path, people["IID"], people.get("SEX"), people.get("FID"), parents)


def read_tped(piece: Piece, options: Options) -> Genotypes:
    """Read a .tped, whose rows are a .map's followed by everyone's alleles, and its .tfam."""
    tped, tfam = piece
    samples, codes = read_samples(tfam, FAM), {"": 0}
    parts, masks, of_bits = [], [], []
    for block in line_blocks(tped):
        if not (rows := [row.split(None, 4) for row in block.rows()]):
            continue
        alleles, calls = _Alleles(len(rows), codes), [b"".join(row[4:]).strip() for row in rows]
        for number, text in enumerate(calls):
            if len(text) != 4 * len(samples) - 1:
                alleles.codes_of(block, number, text, len(samples))
        pairs = alleles.codes_of(block, 0, b" ".join(calls), len(rows) * len(samples))
        by_person = pairs.reshape(len(rows), len(samples), 2).swapaxes(0, 1)
        masks.append(np.stack([alleles.masks(block, 0, own) for own in by_person], axis=1))
        of_bits.append(alleles.of_bits)
        starts = block.edited(b"".join(b" ".join(row[:4]) + b"\n" for row in rows))
        part = dict(zip(MAP[4], starts.columns(Layout(WHITESPACE, 4), range(4)), strict=True))
        parts.append(pa.table(part | {"POS": block.positions(part["POS"])}))
        check_size(tped, variants=sum(map(len, parts)), samples=len(samples), in_memory=True)
    if not parts:
        raise InputError(f"{tped}: is empty; copy the set again")
    sites = variants_of(pa.concat_tables(parts))
    return _dataset(sites, samples, np.concatenate(masks), codes, np.hstack(of_bits))


def read_lgen(piece: Piece, options: Options) -> Genotypes:
    """Read a .lgen, of FID, IID, SNP and one or two columns of letters, with its .map and .fam."""
    lgen, map_, fam = piece
    if (omitted := Path(f"{split_ending(lgen)[0]}.ref")).exists():
        raise InputError(f"{omitted}: stands for calls left out; convert with plink --make-bed")
    sites, samples = read_variants(map_, MAP), read_samples(fam, FAM)
    snps, people = read_columns(map_, MAP, ["ID"]), read_columns(fam, FAM, ["FID", "IID"])
    check_size(lgen, variants=len(sites), samples=len(samples), in_memory=True)
    masks = np.zeros((len(sites), len(samples)), np.uint8)
    layout = Layout(WHITESPACE, max(4, len(next(first_lines(lgen), b"").split())))
    for block in line_blocks(lgen):
        family, person, snp, *letters = block.columns(layout, range(min(5, layout.width)))
        rows = pc.index_in(snp, snps["ID"].combine_chunks())
        columns = pc.index_in(joined([family, person], " "), joined(people.columns, " "))
        found = masks_of_cells(joined(letters, "/"))
        bad = np.asarray(pc.or_(rows.is_null(), columns.is_null())) | (found == INVALID)
        if bad.any():
            block.fail(int(bad.argmax()), "is no call of a listed sample and SNP; export it again")
        masks[np.asarray(rows), np.asarray(columns)] = found
    return count_masks(sites, samples, masks)


PED = Format("PLINK", one_by_one(read_ped), ending=".ped")
TPED = Format("PLINK", one_by_one(read_tped), ending=".tped")
LGEN = Format("PLINK", one_by_one(read_lgen), ending=".lgen")


def _dataset(
    sites: pd.DataFrame,
    samples: pd.DataFrame,
    masks: Masks,
    codes: dict[str, int],
    of_bits: Integers,
) -> Genotypes:
    genotypes = count_masks(sites, samples, masks, (list(codes), of_bits.T))
    return replace(genotypes, variants=digits_as_bases(genotypes.variants))


class _Alleles:
    """Gives the alleles of each site their bits, in the order in which they turn up."""

    def __init__(self, sites: int, codes: dict[str, int]) -> None:
        self.codes = codes
        self.of_bits = np.zeros((len(LETTERS), sites), np.int32)

    def masks(self, block: Block, row: int, codes: Integers) -> Masks:
        """One person's masks, from the codes of their two alleles at each site."""
        first, second = codes.reshape(-1, 2).T
        return mask_of_pair(self._bits(block, row, first), self._bits(block, row, second))

    def codes_of(self, block: Block, row: int, calls: bytes, pairs: int) -> Integers:
        """The number in `codes` of each allele in the text of so many calls."""
        count, calls = 2 * pairs, calls.strip()
        if len(calls) == 2 * count - 1 and not calls[1::2].strip():
            letters = calls[::2]
        else:
            words = calls.split()
            if len(words) == count:
                codes = {word: self._code(block, row, word) for word in dict.fromkeys(words)}
                return np.fromiter(map(codes.__getitem__, words), np.int32, count)
            letters = b"".join(words) if set(map(len, words)) == {2} else b""
            if len(letters) != count:
                block.fail(
                    row,
                    f"has {len(words):,} alleles where the set needs {count:,}; the set is "
                    "truncated or mismatched, so copy it again",
                )
        values, table = np.frombuffer(letters, np.uint8), np.zeros(256, np.int32)
        for value in np.flatnonzero(np.bincount(values)):
            table[value] = self._code(block, row, bytes([value]))
        return table.take(values)

    def _code(self, block: Block, row: int, word: bytes) -> int:
        if not _ALLELE.fullmatch(text := block.decode(row, word)):
            block.fail(row, f"{shown(text)} is not an allele; copy or export the set again")
        return self.codes.setdefault(allele_name(text), len(self.codes))

    def _bits(self, block: Block, row: int, codes: Integers) -> Masks:
        bits, waiting = np.zeros(len(codes), np.uint8), codes != 0
        for bit, known in enumerate(self.of_bits):
            np.copyto(known, codes, where=waiting & (known == 0))
            found = waiting & (known == codes)
            bits |= found.view(np.uint8) << bit
            waiting &= ~found
            if not waiting.any():
                break
        else:
            block.fail(
                row, f"gives variant {waiting.argmax() + 1} an eighth allele; remove that variant"
            )
        return bits
