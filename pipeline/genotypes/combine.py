"""Several files as one dataset: stacked if they hold the same people, and merged if not.

Nothing is decided here. Files share a row only where the ID and position are the same and the
letters amount to two alleles, so alignment can still tell what each person's own file said.
"""

from collections import deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.arrays import Flags, Integers
from pipeline.genotypes.dataset import FIELDS, Genotypes, LazyArray, blocks_of, swap_alleles
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.normalise import everyone
from pipeline.genotypes.strings import Numbering, as_text, joined, map_text, string_bytes


def stack(parts: Sequence[Genotypes]) -> Genotypes:
    """The parts' variants in turn, lazily. People are matched by ID, and `ABSENT` where lacking."""
    if len(parts) == 1:
        return parts[0]
    samples = everyone([part.samples for part in parts]).drop_duplicates(
        "sample_id", ignore_index=True
    )
    columns = [
        pd.Index(part.samples["sample_id"]).get_indexer(samples["sample_id"]) for part in parts
    ]
    variants = pd.concat((part.variants for part in parts), ignore_index=True)
    if "end" in variants:
        variants["end"] = variants["end"].fillna(0).astype(np.int64)
    fields: dict[str, Any] = {
        name: LazyArray(
            partial(_read_stacked, name, parts, columns),
            (len(variants), len(samples), *field.axes),
            field.dtype,
        )
        for name, field in FIELDS.items()
        if any(name in part.fields for part in parts)
    }
    return Genotypes(variants, samples, merged=any(part.merged for part in parts), **fields)


def _read_stacked(
    name: str, parts: Sequence[Genotypes], columns: Sequence[Integers], rows: slice, people: slice
) -> NDArray[Any]:
    """`columns` has, for each part, every person's column in it, or -1."""
    values = FIELDS[name].filled(rows.stop - rows.start, people.stop - people.start)
    start = 0
    for part, places in zip(parts, columns, strict=True):
        first, stop = max(rows.start, start), min(rows.stop, start + len(part.variants))
        present = np.flatnonzero(places[people] >= 0)
        if first < stop and len(present) and name in part.fields:
            own = places[people][present]
            block = part.fields[name][first - start : stop - start, own.min() : own.max() + 1]
            block = block.take(own - own.min(), axis=1)
            values[first - rows.start : stop - rows.start, present] = block
        start += len(part.variants)
    return values


_SITE = ["id", "contig", "position", "end"]
_UNSEEN = 0
_NO_ROW = -1
# A folder of kits has a few versions of a few vendors' arrays. Numbering the sites of one takes
# several times as long as reading a file.
_ARRAYS_REMEMBERED = 8


class Merger:
    """Takes one file at a time, so that only the result is ever in memory."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self._number_sites = Numbering()
        self._sites: list[pd.DataFrame] = []
        self._arrays: deque[tuple[list[Integers], Integers]] = deque(maxlen=_ARRAYS_REMEMBERED)
        self._alleles = {"": _UNSEEN}
        self._first_row = np.zeros(0, np.int64)
        # For each row: its site, its two alleles, and the site's next row.
        self._site, self._next = np.zeros((2, 0), np.int64)
        self._ref, self._alt = np.zeros((2, 0), np.int32)
        self._samples: list[pd.DataFrame] = []
        self._fields: list[dict[str, NDArray[Any]]] = []
        self._from_downloads = False

    def add(self, genotypes: Genotypes) -> None:
        """Add people who are not there yet."""
        variants, people = genotypes.variants, len(genotypes.samples)
        variants = variants if "end" in variants else variants.assign(end=0)
        ref, alt = (self._codes(variants[column]) for column in ("ref", "alt"))
        keep_order = "from_vcf" in genotypes.samples
        rows, swapped = self._rows(self._site_numbers(variants[_SITE]), ref, alt, keep_order)
        total = people + sum(map(len, self._samples))
        check_size(self._source, variants=len(self._site), samples=total, in_memory=True)
        fields = {name: FIELDS[name].filled(len(self._site), people) for name in genotypes.fields}
        for name, array in genotypes.fields.items():
            for span, block in blocks_of(array):
                fields[name][rows[span]] = swap_alleles(name, block, swapped[span])
        self._samples.append(genotypes.samples)
        self._fields.append(fields)
        self._from_downloads |= genotypes.from_downloads

    def result(self) -> Genotypes:
        """Everyone who was added."""
        samples = everyone(self._samples)
        fields: dict[str, Any] = {}
        start = 0
        for people, own in zip(self._samples, self._fields, strict=True):
            for name, values in own.items():
                if name not in fields:  # A person's values lie together.
                    fields[name] = FIELDS[name].filled(len(samples), len(self._site)).swapaxes(0, 1)
                fields[name][: len(values), start : start + len(people)] = values
            start += len(people)
        names = as_text(list(self._alleles))
        variants = pd.concat(self._sites).iloc[self._site].reset_index(drop=True)
        ends = variants.pop("end")
        variants["ref"], variants["alt"] = (
            names.take(c).to_pandas() for c in (self._ref, self._alt)
        )
        variants = variants.assign(end=ends) if ends.any() else variants
        return Genotypes(
            variants, samples, merged=True, from_downloads=self._from_downloads, **fields
        )

    def _codes(self, alleles: pd.Series) -> Integers:
        known = self._alleles
        return np.asarray(map_text(alleles, lambda a: known.setdefault(a, len(known)), pa.int32()))

    def _site_numbers(self, sites: pd.DataFrame) -> Integers:
        """A probe that a file repeats is a site of its own each time."""
        columns = [sites["position"].to_numpy(), sites["end"].to_numpy()]
        columns += [*string_bytes(as_text(sites["id"])), *string_bytes(as_text(sites["contig"]))]
        for known, numbers in self._arrays:
            if all(map(np.array_equal, known, columns)):
                return numbers
        keys = joined([sites[column] for column in _SITE], "\t")
        codes = pd.Series(keys.dictionary_encode().indices)
        numbers, new = self._number_sites(joined([keys, codes.groupby(codes).cumcount()], "\t"))
        self._sites.append(sites.iloc[new])
        self._first_row = np.concatenate([self._first_row, self._new_rows(numbers[new])])
        self._arrays.appendleft((columns, numbers))
        return numbers

    def _new_rows(self, sites: Integers) -> Integers:
        self._site = np.concatenate([self._site, sites])
        self._ref, self._alt = (np.pad(codes, (0, len(sites))) for codes in (self._ref, self._alt))
        self._next = np.pad(self._next, (0, len(sites)), constant_values=_NO_ROW)
        return np.arange(len(self._site) - len(sites), len(self._site))

    def _rows(
        self, sites: Integers, ref: Integers, alt: Integers, keep_order: bool
    ) -> tuple[Integers, Flags]:
        """The first row of each site that can take these alleles, and whether in swapped order."""
        rows, swapped = self._first_row[sites], np.zeros(len(sites), bool)
        waiting, at = np.arange(len(sites)), rows
        while True:
            there = self._ref[at], self._alt[at]
            kept = _takes(there, ref, alt)
            turned = ~kept & _takes(there, alt, ref) & (not keep_order)
            swapped[waiting[turned]] = True
            placed = kept | turned
            self._ref[at] = np.maximum(there[0], ref * kept + alt * turned)
            self._alt[at] = np.maximum(there[1], alt * kept + ref * turned)
            if placed.all():
                return rows, swapped
            waiting, at, ref, alt = waiting[~placed], at[~placed], ref[~placed], alt[~placed]
            last = at[self._next[at] == _NO_ROW]
            added = self._new_rows(self._site[last])
            self._next[last] = added
            at = rows[waiting] = self._next[at]


def _takes(there: tuple[Integers, Integers], ref: Integers, alt: Integers) -> Flags:
    """Whether rows that hold the alleles `there` have room for these, in this order."""

    def fits(allele: Integers, slot: Integers, other: Integers) -> Flags:
        vacant = (slot == _UNSEEN) & (allele != other)
        return np.asarray((allele == _UNSEEN) | (allele == slot) | vacant)

    return fits(ref, *there) & fits(alt, *there[::-1])
