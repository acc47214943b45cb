"""Recognising a name however it was typed: a column's, a region's or a choice's."""

import re
import unicodedata
from collections.abc import Iterable


def bare(name: str) -> str:
    """A name less its case, spacing and punctuation. One that is all punctuation stays as it is.

    >>> bare("Sample ID"), bare("sample_id"), bare("+")
    ('sampleid', 'sampleid', '+')
    """
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold()) or name


def plain(name: str) -> str:
    """A name less the usual slips: its case, a last full stop, and odd forms of characters.

    >>> plain("Great\N{NO-BREAK SPACE}Britain."), plain("Great-Britain")
    ('great britain', 'great-britain')
    """
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def respelled(names: Iterable[str], known: Iterable[str]) -> list[str]:
    """Each name as the first of `known` that is the same when `bare`, unless it is known as typed.

    >>> respelled(["north-west", "South"], ["North West"])
    ['North West', 'South']
    """
    exact = dict.fromkeys(known)
    spellings = {bare(name): name for name in reversed(exact)}
    return [name if name in exact else spellings.get(bare(name), name) for name in names]
