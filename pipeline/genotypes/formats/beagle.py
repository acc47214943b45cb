"""Genotype likelihoods in Beagle's format, as ANGSD writes them with `-doGlf 2`.

A row has a marker such as `chr1_69761`, its two alleles, and for each person three likelihoods:
of none, one and two copies of the second allele.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.arrays import Floats
from pipeline.errors import InputError
from pipeline.genotypes.dataset import UNPHASED, Genotypes
from pipeline.genotypes.formats.reader import Format, Options, Piece, one_by_one
from pipeline.genotypes.formats.spool import spool
from pipeline.genotypes.formats.text import WHITESPACE, Block, Layout, first_lines, line_blocks
from pipeline.genotypes.masking import NOT_CALLED, Evidence, mask_calls
from pipeline.genotypes.normalise import sample_table, variant_table
from pipeline.genotypes.strings import map_text

_HEADER = re.compile(rb"(?i)marker\s+allele\w\s+allele\w\s+\S")
_PLACE = r"^(?P<contig>.+?)[_:](?P<position>[0-9]{1,10})(?:[_:][ACGT].*)?$"
_BASES = {"0": "A", "1": "C", "2": "G", "3": "T"}


def read_beagle(piece: Piece, options: Options) -> Genotypes:
    """Read the likelihoods. Calls are made only where they leave no doubt."""
    (path,) = piece
    names = Block(path, 0, line := next(first_lines(path))).decode(0, line).split()[3:]
    if len(names) % 3 or names[::3] != names[2::3]:
        raise InputError(f"{path}, line 1: does not name each sample three times; export it again")
    samples, layout = sample_table(path, names[::3]), Layout(WHITESPACE, 3 + len(names))
    tables = []

    def blocks() -> Iterator[dict[str, NDArray[Any]]]:
        for block in line_blocks(path, skip=1):
            columns = block.columns(layout, range(layout.width))
            tables.append(pa.table(columns[:3], names=["marker", "ref", "alt"]))
            values = np.stack([_likelihoods(block, column) for column in columns[3:]], axis=1)
            with np.errstate(divide="ignore"):
                logarithms = np.log10(
                    values.reshape(len(values), len(samples), 3).transpose(2, 0, 1)
                )
            calls = np.full(logarithms.shape[1:], NOT_CALLED, np.int8)
            yield mask_calls(calls, np.full_like(calls, UNPHASED), Evidence({"GL": logarithms}.get))

    if not (fields := spool(path, len(samples), blocks())):
        raise InputError(f"{path}: is truncated, with no markers below its header; copy it again")
    table = pa.concat_tables(tables)
    places = pc.extract_regex(table["marker"], _PLACE)
    positions = np.asarray(pc.struct_field(places, "position").cast(pa.int64()).fill_null(0))
    ids = pc.if_else(places.is_valid(), "", table["marker"])
    ref, alt = (map_text(table[c], lambda a: _BASES.get(a, a), pa.string()) for c in ("ref", "alt"))
    variants = variant_table(ids, pc.struct_field(places, "contig"), positions, ref, alt)
    return Genotypes(variants, samples, **fields)


def _likelihoods(block: Block, column: pa.Array) -> Floats:
    values = block.numbers(column)
    if (bad := ~(values >= 0)).any():
        block.fail(int(bad.argmax()), "has a value that is no likelihood; copy the file again")
    return values


BEAGLE = Format(
    "Beagle likelihoods",
    one_by_one(read_beagle),
    recognises=lambda lines: bool(_HEADER.match(lines[0])),
)
