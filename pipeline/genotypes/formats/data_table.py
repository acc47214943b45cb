"""GenomeStudio's Full Data Table: a row per SNP, and columns such as `ID.GType` for each sample."""

import re
from collections import defaultdict
from collections.abc import Iterable

from pipeline.errors import InputError
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.manifest import (
    Manifest,
    best_strand,
    manifest_columns,
    with_letters,
)
from pipeline.genotypes.formats.reader import Format, Options, Piece, one_by_one
from pipeline.genotypes.formats.spelled import count_masks, read_call_table
from pipeline.genotypes.formats.text import (
    Block,
    Layout,
    cells,
    content_rows,
    first_lines,
    separator_of,
)
from pipeline.genotypes.normalise import sample_table
from pipeline.spelling import bare

_CALL_COLUMN = re.compile(rb"(?i)\.(GType|(Top|Plus.Minus|Plus|Forward|Design).Alleles)\b")
_SAMPLE_COLUMN = re.compile(
    r"(?i)(.+)\.(GType|Score|(?:Top|Plus(?:.Minus)?|Forward|Design).Alleles)"
)
_STRANDS = {"gtype": "ab", "plusminus": "plus"}
# Columns of the SNP itself, once R has put dots for their spaces.
_SITE_SCORES = {"gentrainscore", "origscore"}


def read_data_table(piece: Piece, options: Options) -> Genotypes:
    """Read the calls on the best strand that the table has, without those that score too low."""
    (path,) = piece
    number, line = _names(first_lines(path))
    Block(path, 0, b"").decode(0, line)
    names = cells(line, separator := separator_of(line))
    kinds: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for column, name in enumerate(names):
        if (found := _SAMPLE_COLUMN.fullmatch(name)) and bare(name) not in _SITE_SCORES:
            kind = bare(found[2]).removesuffix("alleles")
            kinds[_STRANDS.get(kind, kind)].append((found[1], column))
    scores, annotation = dict(kinds.pop("score", [])), manifest_columns(names)
    if "name" not in annotation or not kinds:
        raise InputError(f"{path}: lacks Name or GType; export the table again with them")

    # The SNP and Plus/Minus Strand columns make the table its own manifest.
    translates = {"alleles", "reference_strand"} <= set(annotation)
    strand = best_strand(
        kinds, translates or bool(options.manifest and options.manifest.gives_plus_strand)
    )
    ids, columns = zip(*kinds[strand], strict=True)
    samples, layout = sample_table(path, ids), Layout(separator, len(names))
    scored = [scores[name] for name in ids] if set(ids) <= set(scores) else []
    probes, sites, masks = read_call_table(path, number + 1, layout, annotation, columns, scored)
    manifest = options.manifest
    if translates or (not manifest and "alleles" in annotation):
        manifest = Manifest.of(path, probes)
    return with_letters(path, count_masks(sites, samples, masks), manifest, strand)


def _names(lines: Iterable[bytes]) -> tuple[int, bytes]:
    """The first line with content, below any title, and its number."""
    return next(content_rows(lines, re.compile(rb"(?i)\bName\b.*(\bChr|\.GType)")), (0, b""))


DATA_TABLE = Format(
    "a Full Data Table",
    one_by_one(read_data_table),
    recognises=lambda lines: bool(_CALL_COLUMN.search(_names(lines)[1])),
    takes_manifest=True,
)
