"""What pages are composed of. Each function returns markup, and takes text or other blocks."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import chain, repeat

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pipeline import __version__
from pipeline.reports.colours import Palette
from pipeline.reports.markup import UNKNOWN, Content, Format, counted, formatted, join, tag

_TEMPLATES = Environment(
    loader=PackageLoader("pipeline.reports", "assets"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    auto_reload=False,
)
_SECTIONS_WORTH_A_MENU = 5
_SHORT_LIST = 10


@dataclass(frozen=True)
class Section:
    title: str
    body: Markup

    @property
    def anchor(self) -> str:
        return "-".join(self.title.lower().split())


def section(title: str, *content: Content) -> Section:
    """A headed part of a page. One with no content is left out."""
    return Section(title, join(content))


def page(kind: str, title: str, *parts: Section | Content, menu: bool = True) -> str:
    """A whole document. Parts that are not sections open it, under the title."""
    sections = [part for part in parts if isinstance(part, Section) and part.body]
    return template(
        "page.html",
        kind=kind,
        title=title,
        opening=join(part for part in parts if not isinstance(part, Section)),
        sections=sections,
        menu=menu and len(sections) >= _SECTIONS_WORTH_A_MENU,
        style=Markup(asset("style.css")),
        version=__version__,
    )


def template(file: str, /, **values: object) -> Markup:
    return Markup(_TEMPLATES.get_template(file).render(values))


@cache
def asset(name: str) -> str:
    return (files("pipeline.reports") / "assets" / name).read_text(encoding="utf-8")


def lede(*content: Content) -> Markup:
    """The page's finding, in a sentence or two."""
    return tag("p", content, class_="lede")


def heading(*content: Content) -> Markup:
    return tag("h3", content)


def paragraph(*content: Content) -> Markup:
    return tag("p", content)


def small_print(*content: Content) -> Markup:
    return tag("p", content, class_="small")


def note(*content: Content) -> Markup:
    """A remark that the reader should not miss."""
    return tag("p", content, class_="note")


def bullets(items: Iterable[Content]) -> Markup:
    entries = join(tag("li", item) for item in items)
    return entries and tag("ul", entries)


def facts(values: Mapping[str, Content]) -> Markup:
    """A few headline figures, by label."""
    pairs = (tag("div", tag("dt", label), tag("dd", value)) for label, value in values.items())
    return tag("dl", pairs, class_="facts")


def figure(title: Content, *content: Content, caption: Content = None) -> Markup:
    head = tag("figcaption", tag("b", title) if title else None, caption and tag("span", caption))
    return tag("figure", head if title or caption else None, content)


def columns(*content: Content, narrow: bool = False) -> Markup:
    """Figures side by side, two (or three if `narrow`) to a line, and one on a phone."""
    return tag("div", content, class_="columns narrow" if narrow else "columns")


def fold(summary: Content, *content: Content, opened: bool = False) -> Markup:
    """Detail that the reader may open."""
    return tag("details", tag("summary", summary), content, open="" if opened else None)


def shortened(entries: Iterable[Markup], noun: str) -> Markup:
    """The first few of a long list, and the rest in a fold."""
    every = list(entries)
    if len(every) <= 2 * _SHORT_LIST:
        return join(every)
    rest = every[_SHORT_LIST:]
    return join(every[:_SHORT_LIST], fold(counted(len(rest), f"more {noun}"), rest))


def line(name: Content, aside: Content, *content: Content) -> Markup:
    """An entry of a list, as a fold's summary. Unlike other closed folds, these are printed."""
    head = tag("span", tag("b", name), tag("small", aside))
    return tag("span", head, tag("span", content), class_="line")


def command(words: Sequence[str], purpose: str) -> Markup:
    """A shell command, which one click selects."""
    return tag("div", tag("span", purpose), tag("code", shlex.join(words)), class_="command")


def swatch(colour: str, *label: Content) -> Markup:
    return join(tag("i", class_="swatch", style=f"background:{colour}"), label)


def legend(colours: Mapping[str, str], title: str = "") -> Markup:
    keys = (tag("span", swatch(colour, label)) for label, colour in colours.items())
    return tag("div", tag("b", title) if title else None, keys, class_="legend")


def region_legend(colours: Palette) -> Markup:
    """Every region's colour, a continent to a line."""
    if all(members == [name] for name, members in colours.members.items()):
        return legend(colours.regions)
    return join(
        legend({name: colours.regions[name] for name in members}, continent)
        for continent, members in colours.members.items()
    )


def table(
    rows: pd.DataFrame,
    formats: Mapping[str, Format] = {},
    limit: int = 500,
    source: str = "",
    remarks: Iterable[str] = (),
) -> Markup:
    """A table headed by its columns' names; nothing if it has no rows.

    Args:
        formats: By column. Other numbers get thousands separators, or three decimals.
        limit: The most rows shown.
        source: The file that holds the rest.
        remarks: A sentence for each row, written under it, where a phone has room for it.
    """
    if rows.empty:
        return Markup()
    heads, cells = [], []
    for name, values in rows.head(limit).items():
        kind = None
        if values.dtype.kind in "iuf":
            style = formats.get(name, ".3f" if values.dtype.kind == "f" else ",")
            texts = [UNKNOWN if pd.isna(value) else formatted(value, style) for value in values]
            kind = "number"
        else:
            texts = ["" if pd.isna(v) else v if isinstance(v, str) else str(v) for v in values]
        heads.append(tag("th", str(name), scope="col", class_=kind))
        cells.append([tag("td", text, class_=kind) for text in texts])
    under = (
        text and tag("tr", tag("td", text, colspan=len(heads)), class_="remark")
        for text in chain(remarks, repeat(""))
    )
    lines = (tag("tr", row) for row in zip(*cells, strict=True))
    body = tag("tbody", zip(lines, under, strict=False))
    rest = f"The first {limit:,} of {len(rows):,} rows" + (source and f"; {source} has them all")
    return join(
        scrolling(tag("table", tag("thead", tag("tr", heads)), body)),
        small_print(rest, ".") if len(rows) > limit else None,
    )


def scrolling(*content: Content) -> Markup:
    """Something that may be wider than a phone."""
    return tag("div", content, class_="scroll", tabindex=0)
