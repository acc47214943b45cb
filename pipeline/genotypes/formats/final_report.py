"""GenomeStudio Final Reports, standard or matrix, whole or split into a file per sample.

GenomeStudio lists each sample's SNPs in one order. Checking that costs little, and spares looking
up every name. A report in any other order is read again, by name.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.manifest import STRANDS, Manifest, best_strand, with_letters
from pipeline.genotypes.formats.names import source_name
from pipeline.genotypes.formats.reader import Format, Options, Piece
from pipeline.genotypes.formats.spelled import (
    NO_CALL,
    NOT_LISTED,
    Masks,
    count_masks,
    drop_low_scores,
    masks_of_alleles,
    read_call_table,
    unplaced_sites,
)
from pipeline.genotypes.formats.text import (
    Block,
    Layout,
    cells,
    content_rows,
    first_lines,
    line_blocks,
    separator_of,
)
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.normalise import sample_table, site_table
from pipeline.genotypes.strings import Numbering, joined, string_bytes
from pipeline.spelling import bare

_FIRST_LINE = re.compile(rb'(?i)^"?\[(Header|Data)\]|SNP.?Name')
# This lets a file that is damaged below its first lines fail as what it is.
_START = re.compile(rb'(?is)"?\[Header\].*\b((GSGT|BSGT) Version|Num SNPs)')
_MATRIX_CELL = re.compile(r"[ACGTBDIN0-]{2}([^A-Za-z].*)?")
_COUNTS = (("numsnps", -1), ("numsamples", -1), ("file", 0), ("file", -1))
_MATRIX_CORNER = ("", "snp", "snpname", "name")
# Files with under this share of their headers' SNPs were cut by hand, and the headers no longer
# describe them. No filter on an array's SNPs leaves so few.
_EXCERPT = 0.01


@dataclass(frozen=True)
class ReportHeader:
    """How a report is laid out.

    Attributes:
        lines: How many come before the calls.
        names: The column names as typed. In a matrix they are the samples, after one corner cell.
        snps, samples: The header's counts, or 0.
        part, parts: For a report that was split, this file's number and how many there are.
    """

    lines: int
    names: list[str]
    layout: Layout
    is_matrix: bool
    snps: int
    samples: int
    part: int
    parts: int

    def column(self, *names: str) -> int | None:
        """The number of the first of these columns that is there, by `bare` name."""
        present = [bare(name) for name in self.names]
        return next((present.index(name) for name in names if name in present), None)

    def allele_columns(self) -> dict[str, tuple[int, int]]:
        """The two columns of each strand that is there, in the order of `STRANDS`."""
        pairs = {s: (self.column(f"allele1{s}"), self.column(f"allele2{s}")) for s in STRANDS}
        return {s: (a, b) for s, (a, b) in pairs.items() if a is not None and b is not None}


def report_header(lines: Iterable[bytes]) -> ReportHeader | None:
    """None unless the lines begin a report, standard or matrix, with or without `[Header]`."""
    rows = content_rows(lines, _FIRST_LINE)
    facts: dict[str, str] = {}
    in_header = False
    for number, line in rows:
        separator = separator_of(line)
        names = cells(line, separator) or [""]
        if (first := names[0].strip(' "').lower()) in ("[header]", "[data]"):
            in_header = first == "[header]"
        elif in_header:
            facts[bare(first)] = " ".join(names[1:])
        else:
            counts = [_number(facts, key, at) for key, at in _COUNTS]
            known = set(map(bare, names))
            if "snpname" in known and any(name.startswith("allele1") for name in known):
                return ReportHeader(
                    number + 1, names, Layout(separator, len(names)), False, *counts
                )
            below = cells(next(rows, (0, b""))[1], separator)
            if below[1:] and _MATRIX_CELL.fullmatch(below[1]) and bare(first) in _MATRIX_CORNER:
                return ReportHeader(number + 1, names, Layout(separator, len(below)), True, *counts)
            break
    return None


def _number(facts: Mapping[str, str], key: str, at: int) -> int:
    numbers = re.findall(r"[0-9]{1,18}", facts.get(key, ""))
    return int(numbers[at]) if numbers else 0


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


def read_rows(path: Path, header: ReportHeader, alleles: tuple[int, int]) -> Body:
    """Read the calls in the two columns `alleles`."""
    return _in_one_order(path, _blocks(path, header, alleles)) or _by_name(
        path, _blocks(path, header, alleles)
    )


def _blocks(path: Path, header: ReportHeader, alleles: tuple[int, int]) -> Iterator[_Rows]:
    sample, score = header.column("sampleid", "samplename"), header.column("gcscore")
    columns = [c for c in (header.column("snpname"), *alleles, sample, score) if c is not None]
    found = False
    for block in line_blocks(path, header.lines):
        names, first, second, *more = block.columns(header.layout, columns)
        if len(names):
            found, masks = True, masks_of_alleles(block, first, second)
            if score is not None:
                drop_low_scores(block, masks, more.pop())
            samples = more[0] if more else pa.repeat(source_name(path), len(names))
            yield _Rows(block, header, names, samples, masks)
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


def read_reports(pieces: Sequence[Piece], options: Options) -> Iterator[Genotypes]:
    """Read each file, and after the last, refuse a delivery that holds less than its headers count.

    Fewer SNPs are no truncation if several samples or files have the same number. Fewer samples are
    none if the report was split and the other files make up the count.
    """
    few_snps: list[tuple[Path, int, int]] = []
    few_samples: list[tuple[Path, int, int]] = []
    splits: dict[int, list[tuple[Path, int]]] = defaultdict(list)
    for (path,) in pieces:
        header, body, strand = _read(path, options.manifest)
        if body.fewest_rows < header.snps and not body.repeats_order:
            few_snps.append((path, body.fewest_rows, header.snps))
        if len(body.ids) < header.samples:
            few_samples.append((path, len(body.ids), header.samples))
        splits[header.parts].append((path, header.part))
        genotypes = count_masks(body.sites, sample_table(path, body.ids), body.masks)
        yield with_letters(path, genotypes, options.manifest, strand)

    if few_snps:
        _, kept, declared = few_snps[0]
        if len(pieces) == 1 or [found for _, found, _ in few_snps] != [kept] * len(pieces):
            raise _truncated(*few_snps[0], "SNPs")
        if kept < _EXCERPT * declared:
            return
    for parts, files in splits.items():
        _require_all_parts(parts, files)
    if few_samples and sum(found for _, found, _ in few_samples) < few_samples[0][2]:
        raise _truncated(*few_samples[0], "samples")


def _require_all_parts(parts: int, files: list[tuple[Path, int]]) -> None:
    """Each number must be there, and as often as the others if there are several reports."""
    seen = Counter(number for _, number in files)
    if (absent := parts * max(seen.values()) - len(files)) > 0:
        numbers = (n for n in range(1, parts + 1) if seen[n] < max(seen.values()))
        listed = ", ".join(map(str, islice(numbers, 10))) + ", ..." * (absent > 10)
        raise InputError(
            f"{files[0][0]}: is one of a report's {parts:,} files, of which these are missing: "
            f"{listed}; name a folder or a glob that holds them all"
        )


def _truncated(path: Path, found: int, declared: int, things: str) -> InputError:
    return InputError(
        f"{path}: is truncated, with {found:,} of the {declared:,} {things} that its header "
        "counts; copy it again, or correct the header if it was cut on purpose"
    )


def _read(path: Path, manifest: Manifest | None) -> tuple[ReportHeader, Body, str | None]:
    """The header, the calls, and their strand if the report names it."""
    header = report_header(first_lines(path))
    if header and header.is_matrix:
        return header, _read_matrix(path, header), None
    if not header or not (columns := header.allele_columns()):
        raise InputError(
            f"{path}: is truncated, or lacks SNP Name and a pair of allele columns below [Data]; "
            "export the report again with them"
        )
    strand = best_strand(columns, bool(manifest and manifest.gives_plus_strand))
    return header, read_rows(path, header, columns[strand]), strand


def _read_matrix(path: Path, header: ReportHeader) -> Body:
    """A row per SNP and a column per sample, or two where the scores have columns of their own."""
    ids = [name for name in header.names[1:] if name]
    step = 2 if header.layout.width == 1 + 2 * len(ids) else 1
    fits = header.layout.width in (1 + step * len(ids), len(header.names))
    if not fits or "\N{REPLACEMENT CHARACTER}" in "".join(ids):
        raise InputError(
            f"{path}, line {header.lines}: does not name one sample per column in UTF-8; "
            "export the report again"
        )
    sample_table(path, ids if step == 2 else header.names[1 : 1 + len(ids)])
    calls = range(1, 1 + step * len(ids), step)
    scores = [column + 1 for column in calls] if step == 2 else []
    _, sites, masks = read_call_table(path, header.lines, header.layout, {"name": 0}, calls, scores)
    return Body(sites, ids, masks, len(sites))


def _recognises(lines: list[bytes]) -> bool:
    # A matrix may name so many samples that its calls lie beyond what was read.
    wide = len(lines) == 1 and lines[0].startswith(b"\t") and lines[0].count(b"\t") > 1_000
    return bool(wide or report_header(lines) or _START.match(b"\n".join(lines)))


FINAL_REPORT = Format("a Final Report", read_reports, recognises=_recognises, takes_manifest=True)
