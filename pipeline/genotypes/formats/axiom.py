"""Thermo Fisher's Axiom call tables, from Axiom Analysis Suite or Array Power Tools.

A row per probe set and a column per sample. Calls are bases (`A/G`), codes (`AB`) or numbers (1).
The array's annotation is in further columns, or in its own CSV file.
"""

import re
from pathlib import Path

import numpy as np

from pipeline.errors import InputError
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.manifest import Manifest, apply_manifest, manifest_columns
from pipeline.genotypes.formats.reader import Format, Options, Piece, one_by_one
from pipeline.genotypes.formats.spelled import (
    INVALID,
    NO_CALL,
    count_masks,
    mask_of,
    read_call_table,
)
from pipeline.genotypes.formats.text import Block, Layout, cells, line_blocks, separator_of
from pipeline.genotypes.normalise import sample_table

_NAMES = re.compile(rb'(?im)^"?probe.?set.?id"?[\t,;].*\n?')
_PREAMBLE = re.compile(rb"#%(affymetrix|guid|chip_type)|##(batch-folder|annotation-file)")
_SAMPLE_ENDING = re.compile(
    r"(?i)(\.AxiomGT1)?(\.(cel|chp))?[_ ](call.codes?|(forward.strand.)?base.calls?)$|\.(cel|chp)$"
)
# Array Power Tools lists its numbers above the table, as in `#%call-code-5=AA:0:2`.
_DECLARED_CODE = re.compile(rb"(?m)^#%call-code-\d+=(\w+):(-?\d+)")
_NUMBERS = {"0": "AA", "1": "AB", "2": "BB"}
_ROWS_TO_JUDGE = 200
_LONGEST_PREAMBLE = 2**24


def read_axiom(piece: Piece, options: Options) -> Genotypes:
    """Read a call table. A sample's ID is its column's name, less `.CEL` and what follows."""
    (path,) = piece
    preamble, names, layout, rows = _header(path)
    annotation = manifest_columns(names)
    columns = _sample_columns(names, rows, set(annotation.values()))
    samples = sample_table(path, [_SAMPLE_ENDING.sub("", names[column]) for column in columns])
    numbers = _NUMBERS | {n.decode(): c.decode() for c, n in _DECLARED_CODE.findall(preamble)}

    def mask_of_number(text: str) -> int:
        known = mask_of(numbers.get(text, "NoCall"))
        return (NO_CALL if known == INVALID else known) if _is_number(text) else INVALID

    numeric = all(_is_number(row[column]) for row in rows for column in columns)
    spell = mask_of_number if numeric else mask_of
    probes, sites, masks = read_call_table(
        path, preamble.count(b"\n") + 1, layout, annotation, columns, spell=spell
    )
    coded = numeric or bool(np.any(masks & mask_of("B")))
    genotypes, own = count_masks(sites, samples, masks), Manifest.of(path, probes)
    named = options.manifest
    places = {"position", "rsid"} & set(own.probes)
    if places and (not coded or "alleles" in own.probes) and not (named and "rsid" in named.probes):
        named = own
    if not named:
        raise InputError(
            f"{path}: gives no {'allele letters' if coded else 'positions or rsIDs'}; name the "
            "array's annotation CSV as `manifest`, or export base calls with their positions"
        )
    return apply_manifest(path, genotypes, named, "ab" if coded else "plus")


def _header(path: Path) -> tuple[bytes, list[str], Layout, list[list[str]]]:
    """What is above the column names, those names, their layout, and the first whole rows."""
    start = b""
    for block in line_blocks(path):
        start += block.data
        found = _NAMES.search(start)
        if (found and found.end() < len(start)) or len(start) > _LONGEST_PREAMBLE:
            break
    if found:
        line, separator = found[0].rstrip(b"\r\n"), separator_of(found[0])
        Block(path, found.start(), line).decode(0, line)
        names = cells(line, separator)
        below = start[found.end() :].splitlines()[:_ROWS_TO_JUDGE]
        if rows := [row for text in below if len(row := cells(text, separator)) == len(names)]:
            return start[: found.start()], names, Layout(separator, len(names)), rows
    raise InputError(f"{path}: is truncated, with no calls below probeset_id; copy it again")


def _sample_columns(names: list[str], rows: list[list[str]], annotation: set[int]) -> list[int]:
    """Those named after a CEL file or, if none is, those that hold nothing but calls."""
    others = [column for column in range(len(names)) if column not in annotation]

    def holds_calls(column: int) -> bool:
        seen = {row[column] for row in rows}
        if re.match(r"(?i)n_|(ref|alt).?allele|.*(allele|strand|flank)$", names[column]):
            return False
        return seen <= {"-1", *_NUMBERS} or all(mask_of(cell) != INVALID for cell in seen)

    named = [column for column in others if _SAMPLE_ENDING.search(names[column])]
    # Without such names, a column of dashes is more likely an empty annotation than a sample.
    return named or [c for c in others if holds_calls(c) and {r[c] for r in rows} - {"", "---"}]


def _is_number(text: str) -> bool:
    return text.removeprefix("-").isdecimal()


def _recognises(lines: list[bytes]) -> bool:
    """The annotation file starts alike, but spells its first column with spaces and has no CEL."""
    names = next(filter(_NAMES.match, lines), None)
    if names is None:
        return bool(_PREAMBLE.match(lines[0]))
    first, *others = cells(names, separator_of(names)) or [""]
    return " " not in first or any(map(_SAMPLE_ENDING.search, others))


AXIOM = Format(
    "an Axiom call table", one_by_one(read_axiom), recognises=_recognises, takes_manifest=True
)
