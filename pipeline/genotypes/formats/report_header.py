"""What the first lines of a GenomeStudio Final Report say about the rest."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pipeline.genotypes.formats.headers import content_rows, separator_of
from pipeline.genotypes.formats.text import Layout, cells
from pipeline.spelling import bare

STRANDS = ("plus", "forward", "top", "design", "ab")

_FIRST_LINE = re.compile(rb'(?i)^"?\[(Header|Data)\]|SNP.?Name')
_MATRIX_CELL = re.compile(r"[ACGTBDIN0-]{2}([^A-Za-z].*)?")
_MATRIX_CORNER = ("", "snp", "snpname", "name")


@dataclass(frozen=True)
class ReportHeader:
    """How a report is laid out.

    Attributes:
        lines: How many come before the calls.
        names: The column names as typed. In a matrix they are the samples, after one corner cell.
        snps, samples: The header's counts, or 0.
        files: Into how many files the report was split.
    """

    lines: int
    names: list[str]
    layout: Layout
    is_matrix: bool
    snps: int
    samples: int
    files: int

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
    rows = iter(content_rows(lines, _FIRST_LINE))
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
            counts = [_last_number(facts, key) for key in ("numsnps", "numsamples", "file")]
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


def _last_number(facts: Mapping[str, str], key: str) -> int:
    numbers = re.findall(r"[0-9]{1,18}", facts.get(key, ""))
    return int(numbers[-1]) if numbers else 0
