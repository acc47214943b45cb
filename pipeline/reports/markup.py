"""HTML from text. Whatever is not already `Markup` is escaped, so users' text stays text."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from markupsafe import Markup, escape

type Content = str | Iterable[Content] | None
"""Text, markup, nothing, or any nesting of them."""

type Format = str | Callable[[Any], str]
"""A format specification such as `.1%`, or a function."""

UNKNOWN = "\N{EN DASH}"


def join(*content: Content) -> Markup:
    return Markup(_flat(content))


def tag(name: str, /, *content: Content, **attributes: object) -> Markup:
    """An element. `class_` is written `class`, `aria_label` `aria-label`; None is left out.

    >>> print(tag("p", "a < b", tag("b", "!"), class_="note", id=None))
    <p class="note">a &lt; b<b>!</b></p>
    """
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>{_flat(content)}</{name}>")


def _flat(content: Content) -> str:
    if isinstance(content, str):
        return escape(content)
    return "" if content is None else "".join(map(_flat, content))


def formatted(value: float, style: Format) -> str:
    """A number as text; one that is not known is a dash."""
    if math.isnan(value):
        return UNKNOWN
    return format(value, style) if isinstance(style, str) else style(value)


def counted(count: int, noun: str, plural: str = "") -> str:
    """
    >>> counted(1, "plate"), counted(1200, "person", "people")
    ('1 plate', '1,200 people')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[str]) -> Markup:
    """
    >>> print(listed(["a", "b", "c"]))
    a, b and c
    """
    return Markup(" and ").join(filter(None, [Markup(", ").join(items[:-1]), *items[-1:]]))
