"""Making out the first lines of a text file, whoever saved it."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from pipeline.genotypes.formats.text import WHITESPACE, line_blocks

HEADER_LINES = 500
_TITLE_LINES = 10
_HEADER_START = 1_000
_NO_CONTENT = re.compile(rb'"?#|("?sep=.)?[ \t\r,;"]*$')


def first_lines(path: Path) -> Iterator[bytes]:
    """As many lines as a header may have, blank ones included, without their line ends."""
    lines = (
        line for block in line_blocks(path) for line in block.data.removesuffix(b"\n").split(b"\n")
    )
    return (line.rstrip(b"\r") for line in islice(lines, HEADER_LINES))


def content_rows(lines: Iterable[bytes], header: re.Pattern[bytes]) -> list[tuple[int, bytes]]:
    """The numbered lines, less blank ones, comments, `sep=` and any title above the `header`."""
    numbered = list(enumerate(lines))
    top = next((n for n, line in numbered[:_TITLE_LINES] if header.search(line[:_HEADER_START])), 0)
    return [(n, line) for n, line in numbered[top:] if not _NO_CONTENT.match(line)]


def separator_of(line: bytes) -> str:
    """The commonest of tab, comma and semicolon in a line, or else `WHITESPACE`."""
    commonest = max("\t,;", key=lambda separator: line.count(separator.encode()))
    return commonest if commonest.encode() in line else WHITESPACE
