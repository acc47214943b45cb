"""What PLINK and EIGENSTRAT sets share: tables of SNPs and of people, and two-bit calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.arrays import Calls, spans
from pipeline.errors import InputError
from pipeline.genotypes.dataset import LazyArray
from pipeline.genotypes.formats.text import WHITESPACE, Layout, line_blocks
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.normalise import sample_table, variant_table

type Columns = Mapping[int, Sequence[str]]
"""For each number of columns that a file without a header may have, their names."""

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

_VARIANT_COLUMNS = ("ID", "CHROM", "POS", "REF", "ALT")


def read_variants(path: Path, columns: Columns) -> pd.DataFrame:
    """A .bim, .pvar, .map or .snp as `Genotypes.variants`, with a site's every ALT in `alt`."""
    skip, layout, names = _header(path, columns, ("#CHROM",))
    present = [name for name in _VARIANT_COLUMNS if name in names]
    if not {"ID", "POS"} <= set(present):
        raise InputError(f"{path}, line {skip}: has no ID or no POS column; export the set again")
    parts, count = [], 0
    for block in line_blocks(path, skip):
        read = block.columns(layout, [names.index(name) for name in present])
        part = dict(zip(present, read, strict=True))
        parts.append(pa.table(part | {"POS": block.positions(part["POS"])}))
        count += len(parts[-1])
        check_size(path, variants=count)
    if not count:
        raise InputError(f"{path}: lists no variants; export the set again")
    table = pa.concat_tables(parts)
    ref, alt = (table[name] if name in present else None for name in ("REF", "ALT"))
    return variant_table(table["ID"], table["CHROM"], np.asarray(table["POS"]), ref, alt)


def read_samples(path: Path, columns: Columns) -> pd.DataFrame:
    """A .fam, .psam or .ind as `Genotypes.samples`."""
    people = read_people(path, columns, ("IID", "SEX", "FID", "PAT", "MAT"))
    parents = people.get("PAT", []), people.get("MAT", [])
    return sample_table(
        path, people["IID"], people.get("SEX"), people.get("FID"), parents if all(parents) else ()
    )


def read_people(path: Path, columns: Columns, wanted: Sequence[str]) -> dict[str, list[str]]:
    """Those of the `wanted` columns, of which IID must be one, that such a file has."""
    skip, layout, names = _header(path, columns, ("#FID", "#IID"))
    if "IID" not in names:
        raise InputError(f"{path}, line {skip}: has no IID column; export the set again")
    people: dict[str, list[str]] = {name: [] for name in wanted if name in names}
    for block in line_blocks(path, skip):
        read = block.columns(layout, [names.index(name) for name in people])
        for values, column in zip(people.values(), read, strict=True):
            values += column.to_pylist()
        check_size(path, samples=len(people["IID"]))
    return people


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
            if not words or line.startswith(b"##") or words[0] == "#":
                skip += 1
                continue
            for separator, width in (
                (WHITESPACE, len(line.split())),
                ("\t", line.count(b"\t") + 1),
            ):
                if width in columns:
                    return skip, Layout(separator, width), columns[width]
            raise InputError(
                f"{path}, line {skip + 1}: has {len(words)} columns where {max(columns)} are "
                "expected; copy or export the set again"
            )
    raise InputError(f"{path}: is empty; copy the set again")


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
