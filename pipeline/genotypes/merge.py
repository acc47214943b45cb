"""Files of different people as one dataset.

Nothing is decided here. Files share a row only where the ID and position are the same and the
letters amount to two alleles, so alignment can still tell what each person's own file said.
"""

from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.arrays import Flags, Integers
from pipeline.compiled import kernel, read_only
from pipeline.genotypes.dataset import FIELDS, Genotypes, blocks_of, swap_alleles
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.normalise import contig_numbers, everyone
from pipeline.genotypes.strings import as_text, string_bytes

_SITE = ["id", "contig", "position", "end"]
_UNSEEN = 0
_NO_ROW = -1
# A folder of downloads has a few versions of a few vendors' arrays. Numbering the sites of one
# takes as long as reading a file.
_ARRAYS_REMEMBERED = 8


class Merger:
    """Takes one file at a time, so that only the result is ever in memory."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self._sites: list[pd.DataFrame] = []
        self._arrays: deque[tuple[list[Integers], Integers]] = deque(maxlen=_ARRAYS_REMEMBERED)
        self._alleles = {"": _UNSEEN}
        # For each site: its hash, and its first row.
        self._hashes, self._first_row = pd.Index([], np.uint64), np.zeros(0, np.int64)
        # For each row: its site, the site's next row, and its two alleles.
        self._site, self._next = np.zeros((2, 0), np.int64)
        self._letters = np.zeros((0, 2), np.int32)
        self._samples: list[pd.DataFrame] = []
        self._fields: list[dict[str, NDArray[Any]]] = []
        self._from_downloads = False

    def add(self, genotypes: Genotypes) -> Integers:
        """Add people who are not there yet. Returns the result's row for each of their variants."""
        variants, people = genotypes.variants, len(genotypes.samples)
        ref, alt = (self._codes(variants[column]) for column in ("ref", "alt"))
        rows, swapped = self._first_rows(variants).copy(), np.zeros(len(variants), bool)
        may_swap = "from_vcf" not in genotypes.samples
        while len(full := _place(self._letters, self._next, rows, swapped, ref, alt, may_swap)):
            added = self._new_rows(self._site[full])
            self._next[full] = added
        total = people + sum(map(len, self._samples))
        check_size(self._source, variants=len(self._site), samples=total, in_memory=True)
        fields = {name: FIELDS[name].filled(len(self._site), people) for name in genotypes.fields}
        for name, array in genotypes.fields.items():
            for span, block in blocks_of(array):
                fields[name][rows[span]] = swap_alleles(name, block, swapped[span])
        self._samples.append(genotypes.samples)
        self._fields.append(fields)
        self._from_downloads |= genotypes.from_downloads
        return rows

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
        variants = pd.concat(self._sites, ignore_index=True)
        if len(variants) < len(self._site):
            variants = variants.iloc[self._site].reset_index(drop=True)
        ends = variants.pop("end")
        variants["ref"], variants["alt"] = (names.take(c).to_pandas() for c in self._letters.T)
        variants = variants.assign(end=ends) if ends.any() else variants
        return Genotypes(
            variants, samples, merged=True, from_downloads=self._from_downloads, **fields
        )

    def _codes(self, alleles: pd.Series) -> Integers:
        known, coded = self._alleles, alleles.astype("category").cat
        codes = [known.setdefault(allele, len(known)) for allele in coded.categories]
        return np.asarray(np.array(codes, np.int32).take(coded.codes.to_numpy()))

    def _first_rows(self, variants: pd.DataFrame) -> Integers:
        """The first row of each variant's site. A repeated probe is another site each time."""
        ids = string_bytes(as_text(variants["id"]))
        columns = [*ids, *string_bytes(as_text(variants["contig"]))]
        columns += [variants[name].to_numpy() for name in ("position", "end") if name in variants]
        for known, rows in self._arrays:
            if len(known) == len(columns) and all(map(np.array_equal, known, columns)):
                return rows
        sites = variants.reindex(columns=_SITE, fill_value=0)
        places = np.column_stack([contig_numbers(sites["contig"]), sites[["position", "end"]]])
        hashes = pd.Series(_hash_sites(*map(read_only, (*ids, places))))
        repeats = hashes[hashes.duplicated()]
        hashes[repeats.index] += repeats.groupby(repeats).cumcount().astype(np.uint64) + 1
        numbers = self._hashes.get_indexer(pd.Index(hashes))
        if len(new := np.flatnonzero(numbers < 0)):
            numbers[new] = len(self._hashes) + np.arange(len(new))
            self._hashes = self._hashes.append(pd.Index(hashes[new]))
            self._sites.append(sites if len(new) == len(sites) else sites.iloc[new])
            self._first_row = np.concatenate([self._first_row, self._new_rows(numbers[new])])
        self._arrays.appendleft((columns, self._first_row[numbers]))
        return self._arrays[0][1]

    def _new_rows(self, sites: Integers) -> Integers:
        self._site = np.concatenate([self._site, sites])
        self._letters = np.pad(self._letters, ((0, len(sites)), (0, 0)))
        self._next = np.pad(self._next, (0, len(sites)), constant_values=_NO_ROW)
        return np.arange(len(self._site) - len(sites), len(self._site))


@kernel
def _hash_sites(names: Integers, offsets: Integers, places: Integers) -> NDArray[np.uint64]:
    """64 bits of each name and place. Of two million sites, two agree in one merge in 10**7."""
    hashes = np.empty(len(places), np.uint64)
    for site in range(len(places)):
        value = np.uint64(1)
        for column in range(places.shape[1]):
            value = _mix(value, places[site, column])
        for at in range(offsets[site], offsets[site + 1]):
            value = _mix(value, names[at])
        hashes[site] = _mix(value, 0)
    return hashes


@kernel
def _mix(value: np.uint64, number: int) -> np.uint64:
    mixed = (value ^ np.uint64(number)) * np.uint64(0x9E3779B97F4A7C15)  # 2**64 / golden ratio
    return mixed ^ mixed >> np.uint64(32)


@kernel
def _place(
    letters: Integers,
    next_row: Integers,
    rows: Integers,
    swapped: Flags,
    ref: Integers,
    alt: Integers,
    may_swap: bool,
) -> Integers:
    """Move `rows` on to the first row of each site that has room for its alleles, and enter them.

    Returns:
        The last row of each site that has no such row yet.
    """
    full = np.zeros(len(rows), np.bool_)
    for variant in range(len(rows)):
        row, first, second = rows[variant], ref[variant], alt[variant]
        while True:
            there = letters[row, 0], letters[row, 1]
            kept = _fits(first, *there) & _fits(second, *there[::-1])
            turned = (not kept) & may_swap & _fits(second, *there) & _fits(first, *there[::-1])
            if kept | turned:
                letters[row, 0] = max(there[0], second if turned else first)
                letters[row, 1] = max(there[1], first if turned else second)
                break
            if next_row[row] == _NO_ROW:
                full[variant] = True
                break
            row = next_row[row]
        rows[variant], swapped[variant] = row, turned
    return rows[full]


@kernel
def _fits(allele: int, slot: int, other_slot: int) -> bool:
    return (allele == _UNSEEN) | (allele == slot) | ((slot == _UNSEEN) & (allele != other_slot))
