"""The manual's pages, and their fenced blocks."""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
_FENCED = re.compile(r"^ *(`{3,}|~{3,})([^\n]*)\n(.*?)^ *\1$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    language: str
    code: str

    def __str__(self):
        return f"{self.page}: {self.code.splitlines()[0]}"


def blocks(page):
    found = _FENCED.findall(page.read_text())
    return [Block(page.name, language, dedent(code)) for _, language, code in found]


def prose(page):
    return _FENCED.sub("", page.read_text())
