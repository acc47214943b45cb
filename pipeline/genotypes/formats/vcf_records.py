"""A block of VCF records as biallelic rows and per-call fields, through compiled parsers."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.arrays import Calls, Flags, Floats, Integers
from pipeline.compiled import kernel
from pipeline.genotypes.dataset import ABSENT, MISSING, UNPHASED
from pipeline.genotypes.formats.cells import TAB, Cells
from pipeline.genotypes.formats.multiallelic import Split, site_evidence
from pipeline.genotypes.formats.text import Block
from pipeline.genotypes.formats.vcf import FIXED_COLUMNS
from pipeline.genotypes.masking import (
    HAPLOID,
    KEYS,
    NOT_CALLED,
    Evidence,
    allele_columns,
    mask_calls,
)
from pipeline.genotypes.matching import SiteList
from pipeline.genotypes.reference_blocks import join_blocks
from pipeline.genotypes.strings import info_numbers, string_bytes

_CHROM, _POS, _ID, _REF, _ALT, _QUAL, _FILTER, _INFO, _FORMAT = range(FIXED_COLUMNS)
_ZERO, _NINE, _DOT, _SLASH, _BAR, _COLON, _COMMA, _MINUS, _PLUS, _LOWER_E = b"09./|:,-+e"
_PASS = np.frombuffer(b"PASS", np.uint8)
_WHOLE_CALL = re.compile(rb"[/|]?[0-9.]+[/|][0-9.]+|.*[:,].*")
_DAMAGED = "does not hold one call per sample; the file is truncated or damaged, so copy it again"
_LACKING = -1
_STARTS_UNNAMED = np.isin(np.arange(256), list(b"<."))
_LOCAL_KEYS = {"PL": "LPL", "AD": "LAD"}


@dataclass(frozen=True)
class Records:
    """`variants` has the file's own spellings. `genotyped` says that some record has genotypes."""

    variants: pa.Table
    fields: dict[str, NDArray[Any]]
    genotyped: bool


def parse_records(block: Block, samples: int, sites: SiteList | None, gencall: bool) -> Records:
    """Parse whole lines of a VCF's body.

    Args:
        samples: How many the header names.
        sites: If given, other records are skipped without a look at their calls.
        gencall: Whether GQ is an array's GenCall score.

    Raises:
        InputError: A line is cut short or malformed.
    """
    cells = Cells.of(block, "\t", FIXED_COLUMNS)
    positions = _check(cells)
    if sites is not None:
        wanted = sites.holds(cells.text(_ID), cells.text(_CHROM), positions)
        # A record with no named alternate allele may be a block that covers one.
        letters, bounds = string_bytes(cells.columns[_ALT])
        wanted |= _STARTS_UNNAMED[np.append(letters, np.uint8(_DOT)).take(bounds[:-1])]
        cells, positions = cells[np.flatnonzero(wanted)], positions[wanted]
    formats = cells.text(_FORMAT).dictionary_encode()
    layouts = [text.split(":") for text in formats.dictionary.to_pylist()]
    genotyped = any({"GT", "PL", "GL", "GP", "DS", "HDS"} & set(keys) for keys in layouts)
    layout = np.asarray(formats.indices)

    listed = cells.text(_ALT)
    alts, split = Split.of(listed)
    if len(alts) > len(listed):
        cells, positions, layout = cells[split.sites], positions[split.sites], layout[split.sites]
    calls, phase = np.empty((2, len(alts), samples), np.int8)
    plain = all(keys == ["GT"] for keys in layouts)
    starts = np.empty((0 if plain else len(alts), samples), np.int64)
    has_gt = np.array([keys[0] == "GT" for keys in layouts], bool)[layout]
    spans = cells.rests.astype(np.int64)
    alleles = np.stack([split.alleles * has_gt, split.listed], axis=1).astype(np.int64)
    if (bad := _parse_genotypes(cells.data, spans, alleles, calls, phase, starts)) >= 0:
        block.fail(cells.rows[bad], _DAMAGED)

    values = _SampleValues(cells, starts, layouts, layout, split, gencall)
    info = cells.text(_INFO)
    verdicts, r2 = site_evidence(cells.text(_FILTER), info)
    fields = mask_calls(calls, phase, Evidence(values.evidence, verdicts, r2, values.filtered()))
    columns = {"id": cells.text(_ID), "contig": cells.text(_CHROM), "position": positions}
    columns |= {"ref": cells.text(_REF), "alt": alts}
    ends = _block_ends(positions, alts, listed.take(split.sites), info, values)
    return Records(*join_blocks(pa.table(columns | {"end": ends}), fields), genotyped)


def _check(cells: Cells) -> Integers:
    """The rows' positions, if they have samples and the file does not stop within the last."""
    block, positions = cells.block, cells.whole_numbers(_POS)
    if (short := cells.rests[:, 0] > cells.rests[:, 1]).any():
        block.fail(int(short.argmax()), _DAMAGED)
    if (positions < 0).any():
        positions = block.positions(cells.text(_POS))
    unfinished = len(positions) and not block.data.endswith((b"\n", b"\r"))
    if unfinished and not _WHOLE_CALL.fullmatch(block.data.rpartition(b"\t")[2]):
        block.fail(-1, _DAMAGED)
    return positions


@dataclass(frozen=True)
class _SampleValues:
    """The FORMAT fields other than GT.

    Attributes:
        starts: Where each call's cell starts.
        layouts: The keys of each distinct FORMAT, and `layout` each row's place among them.
    """

    cells: Cells
    starts: Integers
    layouts: list[list[str]]
    layout: Integers
    split: Split
    gencall: bool

    def places(self, *keys: str) -> Integers:
        """Where each row has the first of these keys in its FORMAT, or `_LACKING`."""
        found = [next((own.index(k) for k in keys if k in own), _LACKING) for own in self.layouts]
        return np.array(found, np.int64)[self.layout]

    def numbers(self, key: str, places: Integers) -> Floats | None:
        if not (places != _LACKING).any():
            return None
        columns = allele_columns(key, self.split.alleles).astype(np.int64)
        values = np.full((columns.shape[1], *self.starts.shape), np.nan, np.float32)
        _parse_numbers(self.cells.data, self.starts, places, columns, values)
        return values if len(values) > 1 else values[0]

    def evidence(self, key: str) -> Floats | None:
        """`Evidence.numbers`."""
        places = self.places(*KEYS[key])
        if key in _LOCAL_KEYS:  # With one alternate allele, VCF 4.5's local alleles are the same.
            local = (places == _LACKING) & (self.split.listed == 1)
            places = np.where(local, self.places(_LOCAL_KEYS[key]), places)
        if key == "AD":
            places[self.places("PL", "GL", "GP", "DS") != _LACKING] = _LACKING
        values = self.numbers(key, places)
        if key == "GC" and values is None and self.gencall:
            scaled = self.evidence("GQ")
            return None if scaled is None else 1 - 10 ** (scaled / -10)
        return values

    def filtered(self) -> Flags | None:
        if not ((places := self.places("FT")) != _LACKING).any():
            return None
        return _parse_filters(self.cells.data, self.starts, places)


def _block_ends(
    positions: Integers, alts: pa.Array, listed: pa.Array, info: pa.Array, values: _SampleValues
) -> Integers:
    """The last position of each row that is a reference block, and 0 for the others."""
    unnamed = np.asarray(pc.equal(alts, ""))
    if not unnamed.any():
        return np.zeros(len(positions), np.int64)
    ends = info_numbers(info, ["END"])
    if (lengths := values.numbers("LEN", values.places("LEN"))) is not None:
        # VCF 4.5 gives each sample's block its own length. The row has the shortest.
        ends = np.fmin(ends, positions - 1 + np.fmin.reduce(lengths, axis=1).astype(float))
    # Some tools also give an END to single sites with no alternate allele.
    blocks = unnamed & (ends >= positions + np.asarray(pc.equal(listed, ".")))
    return np.where(blocks, np.minimum(ends, 2**31 - 1), 0).astype(np.int64)


@kernel
def _parse_genotypes(
    data: Integers, spans: Integers, alleles: Integers, calls: Calls, phase: Calls, starts: Integers
) -> int:
    """Fill `calls`, `phase` and any `starts`. Returns the first malformed row, or -1.

    `alleles` has each row's allele to count, or 0 if it has no GT, and its site's number of ALTs.
    """
    samples = calls.shape[1]
    for row in range(len(spans)):
        at, stop, allele = spans[row, 0], spans[row, 1], alleles[row, 0]
        regular = not len(starts) and allele == 1 and stop - at == 4 * samples - 1
        if regular and _parse_regular(data[at : stop + 1], calls[row], phase[row]):
            continue
        for sample in range(samples):
            if at > stop:
                return row
            if len(starts):
                starts[row, sample] = at
            calls[row, sample], phase[row, sample] = NOT_CALLED, UNPHASED
            if allele:
                at, call, first = _parse_call(data, at, allele, alleles[row, 1])
                calls[row, sample], phase[row, sample] = call, first
                if at < stop and data[at] != TAB and data[at] != _COLON:
                    return row
            while at < stop and data[np.uint64(at)] != TAB:
                at += 1
            at += 1
        if at <= stop:
            return row
    return -1


@kernel
def _parse_regular(text: Integers, calls: Calls, phase: Calls) -> bool:
    """The usual row, of nothing but 0, 1 and dots in cells of one width. It has no branches."""
    words, odd, tabs = text.view(np.uint32), np.uint32(0), np.uint32(0)
    for sample in range(len(calls)):
        word = words[sample]
        first, between, second = np.uint8(word), np.uint8(word >> 8), np.uint8(word >> 16)
        lacks = (first == _DOT) | (second == _DOT)
        odd |= (first | 1 != _ZERO + 1) & (first != _DOT)
        odd |= (second | 1 != _ZERO + 1) & (second != _DOT)
        odd |= (between != _SLASH) & (between != _BAR)
        tabs += word >> 24 == TAB
        calls[sample] = MISSING if lacks else (first & 1) + (second & 1)
        phase[sample] = first & 1 if between == _BAR else UNPHASED
    return bool(odd == 0 and tabs == len(calls) - 1)


@kernel
def _parse_call(data: Integers, at: int, allele: int, listed: int) -> tuple[int, int, int]:
    """One GT of any ploidy: where it stops, its copies of `allele`, and its phase."""
    phased = data[at] != _SLASH
    if data[at] == _SLASH or data[at] == _BAR:  # From VCF 4.4, the first allele may have one too.
        at += 1
    ploidy, copies, first, unknown, other = 0, 0, 0, False, False
    while True:
        number, start = 0, at
        while _ZERO <= data[at] <= _NINE:
            number = min(10 * number + data[at] - _ZERO, listed + 1)
            at += 1
        unknown |= at == start or number > listed
        at += at == start and data[at] == _DOT
        other |= number != 0 and number != allele
        copies += number == allele
        first = first if ploidy else copies
        ploidy += 1
        if data[at] != _SLASH and data[at] != _BAR:
            break
        phased &= data[at] == _BAR
        at += 1
    if unknown or ploidy > 2:
        return at, MISSING, UNPHASED
    if other:
        return at, ABSENT, UNPHASED
    if ploidy == 1:
        return at, 2 * copies, HAPLOID
    return at, copies, first if phased else UNPHASED


@kernel
def _find_field(data: Integers, at: int, place: int) -> int:
    """Where a cell's field starts, or -1 if the cell's trailing fields were dropped."""
    while place:
        letter = data[np.uint64(at)]
        if letter < 32:
            return -1
        place -= letter == _COLON
        at += 1
    return at


@kernel
def _parse_numbers(
    data: Integers, starts: Integers, places: Integers, columns: Integers, values: Floats
) -> None:
    """Read each row's field at `places`: of its list of numbers, those in the rising `columns`."""
    for row in range(len(starts)):
        for sample in range(starts.shape[1] if places[row] != _LACKING else 0):
            at = _find_field(data, starts[row, sample], places[row])
            column, wanted = 0, 0
            while at >= 0 and wanted < columns.shape[1]:
                at, value = _parse_number(data, at)
                if column == columns[row, wanted]:
                    values[wanted, row, sample] = value
                    wanted += 1
                at, column = at + 1 if data[at] == _COMMA else -1, column + 1


@kernel
def _parse_number(data: Integers, at: int) -> tuple[int, float]:
    """Where a value stops, and the value: NaN for a dot, or for any word but infinity."""
    sign = -1.0 if data[at] == _MINUS else 1.0
    at += data[at] == _MINUS or data[at] == _PLUS
    value, scale, digits, fraction = 0.0, 1.0, 0, False
    while True:
        letter = data[np.uint64(at)]
        if _ZERO <= letter <= _NINE:
            value, digits = 10 * value + (letter - _ZERO), digits + 1
            scale *= 10.0 if fraction else 1.0
        elif letter == _DOT:
            fraction = True
        else:
            break
        at += 1
    if digits and data[at] | 32 == _LOWER_E:
        negative, exponent = data[at + 1] == _MINUS, 0.0
        at += 1 + (negative or data[at + 1] == _PLUS)
        while _ZERO <= data[at] <= _NINE:
            exponent, at = 10 * exponent + (data[at] - _ZERO), at + 1
        scale *= 10.0 ** (exponent if negative else -exponent)
    value = value / scale if digits else np.inf if data[at] | 32 == ord("i") else np.nan
    while data[at] >= 32 and data[at] != _COLON and data[at] != _COMMA:
        at += 1
    return at, sign * value


@kernel
def _parse_filters(data: Integers, starts: Integers, places: Integers) -> Flags:
    """Which calls have anything in FT but PASS or a dot."""
    failed = np.zeros(starts.shape, np.bool_)
    for row in range(len(starts)):
        for sample in range(starts.shape[1] if places[row] != _LACKING else 0):
            at = _find_field(data, starts[row, sample], places[row])
            if at >= 0 and data[at] >= 32 and data[at] != _DOT and data[at] != _COLON:
                same = 0
                while same < len(_PASS) and data[at + same] == _PASS[same]:
                    same += 1
                failed[row, sample] = same < len(_PASS)
    return failed
