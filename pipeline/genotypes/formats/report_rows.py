"""The body of a standard Final Report: a row per sample and SNP, 67 million for a plate.

GenomeStudio lists each sample's SNPs in one order. Checking that costs little, and spares looking
up every name. A report in any other order is read again, by name.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.genotypes.formats.names import source_name
from pipeline.genotypes.formats.report_header import ReportHeader
from pipeline.genotypes.formats.spelled import NO_CALL, NOT_LISTED, Masks, masks_of_alleles
from pipeline.genotypes.formats.text import Block, line_blocks
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.normalise import site_table
from pipeline.genotypes.strings import Numbering, joined, string_bytes

_REPEATED_SAMPLE = 1.5
"""With this many rows for each SNP, it is the sample that is repeated, not a few probes."""


@dataclass(frozen=True)
class Body:
    """A report's calls as masks, shaped (sites, samples).

    `fewest_rows` is for any one sample. `repeats_order` says that several samples have the same
    SNPs in the same order, which no truncation could bring about.
    """

    sites: pd.DataFrame
    ids: list[str]
    masks: Masks
    fewest_rows: int
    repeats_order: bool = False


@dataclass(frozen=True)
class _Rows:
    block: Block
    header: ReportHeader
    names: pa.Array
    samples: pa.Array
    masks: Masks

    def sites(self) -> pa.Table:
        """Names, contigs and positions. The last two are parsed only when asked for."""
        contig, position = self.header.column("chr", "chromosome"), self.header.column("position")
        if contig is None or position is None:
            return unplaced_sites(self.names)
        contigs, text = self.block.columns(self.header.layout, [contig, position])
        positions = self.block.positions(text)
        return pa.table({"id": self.names, "contig": contigs, "position": positions})


def unplaced_sites(names: pa.Array) -> pa.Table:
    """Sites of which a report gives only the names."""
    nowhere = {"contig": pa.repeat("0", len(names)), "position": np.zeros(len(names), np.int64)}
    return pa.table({"id": names} | nowhere)


def read_rows(path: Path, header: ReportHeader, alleles: tuple[int, int]) -> Body:
    """Read the calls in the two columns `alleles`."""
    return _in_one_order(path, _blocks(path, header, alleles)) or _by_name(
        path, _blocks(path, header, alleles)
    )


def _blocks(path: Path, header: ReportHeader, alleles: tuple[int, int]) -> Iterator[_Rows]:
    columns = (header.column("snpname"), *alleles, header.column("sampleid", "samplename"))
    found = False
    for block in line_blocks(path, header.lines):
        names, first, second, *named = block.columns(
            header.layout, [c for c in columns if c is not None]
        )
        if len(names):
            found = True
            samples = named[0] if named else pa.repeat(source_name(path), len(names))
            yield _Rows(block, header, names, samples, masks_of_alleles(block, first, second))
    if not found:
        raise InputError(f"{path}: is truncated, with no calls below its header; copy it again")


def _runs(samples: pa.Array) -> Iterator[tuple[str, int, int]]:
    """Each stretch of rows of one sample: its ID, start and stop."""
    data, bounds = string_bytes(samples)
    first = samples[0].as_py()
    if data[bounds[0] : bounds[-1]].tobytes() == first.encode() * len(samples):
        yield first, 0, len(samples)
        return
    runs = pc.run_end_encode(samples)
    stops = runs.run_ends.to_pylist()
    yield from zip(runs.values.to_pylist(), [0, *stops[:-1]], stops, strict=True)


def _in_one_order(path: Path, blocks: Iterator[_Rows]) -> Body | None:
    """None as soon as a sample departs from the first one's order."""
    parts: list[pa.Table] = []
    ids: dict[str, None] = {}
    order, masks, done = None, bytearray(), 0
    for rows in blocks:
        for sample, start, stop in _runs(rows.samples):
            if sample != next(reversed(ids), None):
                if ids and order is None:
                    order = pa.concat_arrays([part["id"].chunk(0) for part in parts])
                if sample in ids or (order is not None and done != len(order)):
                    return None
                ids[sample], done = None, 0
            if order is None:
                parts.append(rows.sites()[start:stop])
            elif not rows.names[start:stop].equals(order[done : done + stop - start]):
                return None
            done += stop - start
            check_size(path, variants=done, samples=len(ids), in_memory=True)
        masks += rows.masks.tobytes()
    sites = site_table(parts)
    names = sites["id"]
    if (names == names[0]).sum() > 1 and len(names) >= _REPEATED_SAMPLE * names.nunique():
        return None
    if order is not None and done != len(order):
        raise InputError(
            f"{path}: is truncated, with {done:,} of {len(order):,} SNPs for sample "
            f"{next(reversed(ids))!r}; copy it again"
        )
    matrix = np.frombuffer(masks, np.uint8).reshape(len(ids), done).T
    return Body(sites, list(ids), matrix, done, repeats_order=len(ids) > 1)


def _by_name(path: Path, blocks: Iterator[_Rows]) -> Body:
    """Rows in any order. Where a sample has a probe twice, the calls must agree to count."""
    number_sites, number_samples, parts = Numbering(), Numbering(), []
    # The largest mask, and the complement of the smallest, that each cell was given.
    extremes, rows_of = np.zeros((2, 0, 0), np.uint8), np.zeros(0, np.int64)
    for rows in blocks:
        table = rows.sites()
        sites, new = number_sites(joined(table.columns, "\t"))
        parts.append(table.take(new))
        samples, _ = number_samples(rows.samples)
        shape = len(number_sites.known), len(number_samples.known)
        check_size(path, variants=shape[0], samples=shape[1], in_memory=True)
        extremes = _with_room(extremes, shape)
        cells = sites * extremes.shape[2] + samples
        np.maximum.at(extremes[0].ravel(), cells, rows.masks)
        np.maximum.at(
            extremes[1].ravel(), cells, ~np.where(rows.masks, rows.masks, np.uint8(NOT_LISTED))
        )
        rows_of = np.bincount(samples, minlength=shape[1]) + np.pad(
            rows_of, (0, shape[1] - len(rows_of))
        )

    ids = number_samples.known.to_pylist()
    largest, smallest = extremes[:, : len(number_sites.known), : len(ids)]
    repeated = rows_of >= _REPEATED_SAMPLE * np.count_nonzero(smallest, axis=0)
    if repeated.any():
        name = ids[repeated.argmax()]
        raise InputError(f"{path}: sample {name!r} occurs more than once; give each its own ID")
    masks = np.where(largest == ~smallest, largest, np.uint8(NO_CALL))
    masks[smallest == 0] = NOT_LISTED
    return Body(site_table(parts), ids, masks, int(rows_of.min()))


def _with_room(extremes: Masks, shape: tuple[int, int]) -> Masks:
    more = [
        max(needed - size, size // 2) if needed > size else 0
        for needed, size in zip(shape, extremes.shape[1:], strict=True)
    ]
    return np.pad(extremes, [(0, 0), (0, more[0]), (0, more[1])]) if any(more) else extremes
