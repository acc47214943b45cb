"""What PLINK and EIGENSTRAT sets share: tables of SNPs and of people, and two-bit calls."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.arrays import Calls, Flags, spans
from pipeline.errors import InputError
from pipeline.genotypes.dataset import LazyArray
from pipeline.genotypes.formats.names import split_ending
from pipeline.genotypes.formats.text import WHITESPACE, Layout, line_blocks
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.normalise import sample_table, variant_table

type Columns = Mapping[int, Sequence[str]]
"""For each number of columns that a file without a header may have, their names. It may have
further columns after the most that are listed."""

BIM: Columns = {
    6: ("CHROM", "ID", "CM", "POS", "ALT", "REF"),
    5: ("CHROM", "ID", "POS", "ALT", "REF"),
}
MAP: Columns = {4: ("CHROM", "ID", "CM", "POS"), 3: ("CHROM", "ID", "POS")}
SNP: Columns = {6: ("ID", "CHROM", "CM", "POS", "REF", "ALT"), 4: ("ID", "CHROM", "CM", "POS")}
FAM: Columns = {
    6: ("FID", "IID", "PAT", "MAT", "SEX", "PHENO"),
    5: ("FID", "IID", "PAT", "MAT", "SEX"),
}
IND: Columns = {3: ("IID", "SEX", "GROUP")}

VARIANT_COLUMNS = ("ID", "CHROM", "POS", "REF", "ALT")

_PERSON_COLUMNS = ("IID", "FID", "SID", "SEX", "PAT", "MAT", "GROUP")
_PEOPLE_STARTS = ("#FID", "#IID")
_DIGIT_BASES = {"1": "A", "2": "C", "3": "G", "4": "T"}
_ALLELES_JUDGED = 1_000


def read_columns(path: Path, columns: Columns, wanted: Sequence[str]) -> pa.Table:
    """Those of the `wanted` columns that a table has. POS is a number, and the rest are text."""
    is_people = "IID" in next(iter(columns.values()))
    skip, layout, names = _header(path, columns, _PEOPLE_STARTS if is_people else ("#CHROM",))
    for name in ("IID",) if is_people else ("ID", "POS"):
        if name not in names:
            raise InputError(f"{path}, line {skip}: has no {name} column; export the set again")
    present, parts, count = [name for name in wanted if name in names], [], 0
    for block in line_blocks(path, skip):
        part = dict(zip(present, block.columns(layout, [*map(names.index, present)]), strict=True))
        if "POS" in part:
            part["POS"] = block.positions(part["POS"])
        parts.append(pa.table(part))
        count += len(parts[-1])
        check_size(path, variants=count * (not is_people), samples=count * is_people)
    if not count:
        raise InputError(
            f"{path}: lists no {'samples' if is_people else 'variants'}; export the set again"
        )
    return pa.concat_tables(parts)


def read_variants(path: Path, columns: Columns) -> pd.DataFrame:
    """A .bim, .pvar, .map or .snp as `Genotypes.variants`, with a site's every ALT in `alt`."""
    return variants_of(read_columns(path, columns, VARIANT_COLUMNS))


def variants_of(table: pa.Table) -> pd.DataFrame:
    """The same from its columns. A negative position excludes a SNP: it loses name and place."""
    positions, ids, contigs = np.asarray(table["POS"]), table["ID"], table["CHROM"]
    if (excluded := positions < 0).any():
        ids, contigs = (pc.if_else(excluded, "0", column) for column in (ids, contigs))
    ref, alt = (table[name] if name in table.column_names else None for name in ("REF", "ALT"))
    return digits_as_bases(variant_table(ids, contigs, positions, ref, alt))


def digits_as_bases(variants: pd.DataFrame) -> pd.DataFrame:
    """Undo `plink --allele1234`. Alleles that are only ever 1 and 2 are codes, and stay."""
    seen = {*variants["ref"][:_ALLELES_JUDGED], *variants["alt"][:_ALLELES_JUDGED]}
    if not {"3", "4"} <= seen or not seen.isdisjoint("ACGT"):
        return variants
    return variants.replace({"ref": _DIGIT_BASES, "alt": _DIGIT_BASES})


def read_samples(path: Path, columns: Columns) -> pd.DataFrame:
    """A .fam, .psam or .ind as `Genotypes.samples`, less anyone whom a .ind labels `Ignore`.

    Samples that only their SID tells apart become `IID_SID`.
    """
    people = read_columns(path, columns, _PERSON_COLUMNS)
    listed = people.filter(~is_ignored(people)).to_pydict()
    ids, families = listed["IID"], listed.get("FID")
    if "SID" in listed:
        uses = Counter(keys := list(zip(families or ids, ids, strict=True)))
        ids = [k[1] + f"_{s}" * (uses[k] > 1) for k, s in zip(keys, listed["SID"], strict=True)]
    parents = (listed["PAT"], listed["MAT"]) if {"PAT", "MAT"} <= set(listed) else ()
    return sample_table(path, ids, listed.get("SEX"), families, parents)


def is_ignored(people: pa.Table) -> Flags:
    """Whom EIGENSOFT would leave out."""
    if "GROUP" not in people.column_names:
        return np.zeros(len(people), bool)
    return np.asarray(pc.equal(pc.ascii_lower(people["GROUP"]), "ignore"))


def _header(
    path: Path, columns: Columns, starts: tuple[str, ...]
) -> tuple[int, Layout, Sequence[str]]:
    """The number of lines above the data, their layout, and the columns' names."""
    skip = 0
    for block in line_blocks(path):
        for line in block.data.removesuffix(b"\n").split(b"\n"):
            words = line.decode(errors="replace").split()
            if words and words[0] in starts:
                names = [words[0].removeprefix("#"), *words[1:]]
                # A .pvar's INFO may hold spaces.
                tabbed = "INFO" in names and b"\t" in line
                return skip + 1, Layout("\t" if tabbed else WHITESPACE, len(names)), names
            # In a .fam or a .ind, an ID may start with #.
            is_id = len(words) in columns and split_ending(path)[1] in (".fam", ".tfam", ".ind")
            if not words or words[0] == "#" or line.startswith(b"#" + b"#" * is_id):
                skip += 1
                continue
            for separator, width in (
                (WHITESPACE, len(line.split())),
                ("\t", line.count(b"\t") + 1),
            ):
                if width in columns:
                    return skip, Layout(separator, width), columns[width]
            if len(words) > max(columns):
                return skip, Layout(WHITESPACE, len(words)), columns[max(columns)]
            raise InputError(
                f"{path}, line {skip + 1}: has {len(words)} columns where {max(columns)} are "
                "expected; copy or export the set again"
            )
    raise InputError(f"{path}: is empty; copy the set again")


# Some downloaders give a file its full length first. No real set ends with this many SNPs at which
# everyone is called with two copies of the first allele.
_UNWRITTEN_RECORDS = 2_000
_UNWRITTEN_BYTES = 2**12
_CACHED_BYTES = 2**15


def byte_table(calls: Sequence[int], shifts: Sequence[int]) -> NDArray[np.uint32]:
    """Each byte's four calls, given what the four codes mean and where in a byte they lie."""
    fours = np.array(calls, np.int8)[np.arange(256)[:, None] >> np.array(shifts) & 3]
    return np.frombuffer(fours.tobytes(), np.uint32)


@dataclass(frozen=True)
class TwoBitFile:
    """After `header` bytes, a `record` of bytes per variant, or per sample if `transposed`."""

    path: Path
    shape: tuple[int, int]
    table: NDArray[np.uint32]
    header: int
    record: int
    transposed: bool = False

    def calls(self, named: Path) -> LazyArray:
        """The calls, if the file, which the user knows as `named`, is of just their length."""
        expected = self.header + self.record * self.shape[self.transposed]
        if (size := self.path.stat().st_size) != expected:
            raise InputError(
                f"{named}: has {size:,} bytes where {self.shape[1]:,} samples and "
                f"{self.shape[0]:,} SNPs need {expected:,}; it is truncated or from another set, "
                "so copy the set again"
            )
        tail = max(_UNWRITTEN_BYTES, _UNWRITTEN_RECORDS * self.record)
        if size > 2 * tail:
            content = np.memmap(self.path, np.uint8, "r")
            if not content[-tail:].any() and content[self.header :][:tail].any():
                raise InputError(
                    f"{named}: ends in zeros, like a download that is not finished; copy it again"
                )
        return LazyArray(self.read, self.shape)

    def read(self, variants: slice, samples: slice) -> Calls:
        if self.transposed:
            return self._unpack(samples, variants).T
        return self._unpack(variants, samples)

    def _unpack(self, records: slice, items: slice) -> Calls:
        first, stop = items.start // 4, -(-items.stop // 4)
        fours = np.empty((records.stop - records.start, stop - first), np.uint32)
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.header + records.start * self.record)
            for part in spans(len(fours), max(1, _CACHED_BYTES // self.record)):
                packed = np.empty((part.stop - part.start, self.record), np.uint8)
                if file.readinto(packed.data) != packed.size:
                    raise InputError(f"{self.path}: changed while it was read; submit it again")
                self.table.take(packed[:, first:stop], out=fours[part], mode="wrap")
        return fours.view(np.int8)[:, items.start - 4 * first : items.stop - 4 * first]
