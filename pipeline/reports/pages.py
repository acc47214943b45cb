"""The Jinja environment, and the number formats and tables that every template can use.

Autoescaping is on, so users' text stays text. Markup belongs in `templates/`.
"""

import math
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from jinja2.bccache import Bucket
from markupsafe import Markup

from pipeline import __version__
from pipeline.reports.regions import tint

type Row = dict[str, Any]
"""A row of a result table."""

UNKNOWN = "\N{EN DASH}"

# Column headings that are not just the column's name in words.
_HEADINGS = {
    "sample_id": "Sample",
    "other_id": "Other sample",
    "id": "SNP",
    "fst": "Fst",
    "ibd1": "IBD1",
    "ibd2": "IBD2",
    "ibd1_excess": "IBD1 excess",
    "ibd2_excess": "IBD2 excess",
    "heterozygosity_excess": "Excess",
    "misassigned": "Mis-assigned",
    "continent_misassigned": "Mis-assigned, by continent",
    "continent_moved": "Moved, by continent",
    "continent_old_misassigned": "Old, by continent",
    "continent_new_misassigned": "New, by continent",
    "true": "Mean expected",
    "estimated": "Mean estimate",
    "old_misassigned": "Mis-assigned, old",
    "new_misassigned": "Mis-assigned, new",
    "change_error": "Standard error",
    "new": "New regions",
    "new_regions": "Which",
    "from_parents_mean": "From parents' mean",
    "flipped": "Of those, flipped",
    "strand_ambiguous": "Strand unknown",
    "allele_mismatch": "Other alleles",
    "repeated": "Repeated probes",
    "masked_site_filter": "Masked: site filter",
    "masked_sample_filter": "Masked: sample filter",
    "masked_depth": "Masked: depth",
    "masked_quality": "Masked: quality",
    "masked_imputation": "Masked: imputation",
    "unplaced": "Unplaced probes",
}
_SECTION = re.compile(r'<section id="([\w-]+)">\s*<h2>(.*?)</h2>')


def render(template: str, /, **values: object) -> str:
    """Return the page that a file of `templates/` makes of these values."""
    return _environment().get_template(template).render(values)


def macro(template: str, name: str, /, *arguments: object) -> Markup:
    """Return the HTML that one macro of a template makes of these arguments."""
    return Markup(getattr(_environment().get_template(template).module, name)(*arguments))


def number(value: float, style: str = ",") -> str:
    """Format a number; a missing one is a dash."""
    return UNKNOWN if pd.isna(value) else format(value, style)


def percent(value: float, decimals: int = 0) -> str:
    return number(value, f"z.{decimals}%")


def percent_down(value: float) -> str:
    """Format a call rate or a lower limit, which must never be rounded up to its threshold.

    >>> percent_down(0.949999), percent_down(0.95)
    ('94.99%', '95.00%')
    """
    return UNKNOWN if pd.isna(value) else f"{math.floor(round(1e4 * value, 6)) / 1e4:.2%}"


def likely_range(shown: int, low: float, high: float) -> str:
    """Format the range of a share that is `shown` as a whole percentage. It is empty if unknown.

    Rounding shares so that they add up must not put one outside its range, so that is widened.

    >>> likely_range(49, 0.496, 0.52), likely_range(50, 0.498, 0.503)
    ('49% to 52%', 'about 50%')
    """
    if pd.isna(low):
        return ""
    least, most = min(round(100 * low), shown), max(round(100 * high), shown)
    return f"{least}% to {most}%" if least < most else f"about {shown}%"


def whole_percentages(shares: Sequence[float], total: int = 100) -> list[int]:
    """Round proportions to percentages that sum to `total`, by the largest remainder method.

    >>> whole_percentages([0.334, 0.333, 0.333])
    [34, 33, 33]
    """
    exact = 100 * np.array(shares)
    whole = np.floor(exact).astype(int)
    whole[np.argsort(whole - exact, kind="stable")[: max(total - whole.sum(), 0)]] += 1
    return list(whole.tolist())


def counted(count: int, noun: str, plural: str = "") -> str:
    """
    >>> counted(1, "plate"), counted(1200, "person", "people")
    ('1 plate', '1,200 people')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[str]) -> Markup:
    """
    >>> print(listed(["a", "b", "c"]))
    a, b and c
    """
    every = list(items)
    return Markup(" and ").join(filter(None, [Markup(", ").join(every[:-1]), *every[-1:]]))


def words(code: str) -> str:
    """
    >>> words("full_siblings"), words("poor_snps")
    ('Full siblings', 'Poor SNPs')
    """
    text = code.replace("parent_child", "parent and child").replace("_", " ")
    return (text[:1].upper() + text[1:]).replace("snps", "SNPs").replace("Snps", "SNPs")


def table(
    rows: pd.DataFrame,
    source: str = "",
    limit: int | None = 500,
    style: str = ".3f",
    remarks: Iterable[str] = (),
    formats: Mapping[str, str] = {},
) -> Markup:
    """Return a DataFrame as an HTML table whose first column names the rows.

    Args:
        rows: The table. An empty one gives nothing, and cells that are `Markup` are kept.
        source: The file that has the rows past `limit`.
        limit: The most rows shown.
        style: The format of fractions.
        remarks: A sentence to write under each row.
        formats: Formats for particular columns.
    """
    columns, cells = [], []
    for name, values in rows.iloc[:limit].items():
        values = values.map(words) if name == "relationship" else values
        numeric = values.dtype.kind in "iuf"
        own = formats.get(name, style if values.dtype.kind == "f" else ",")
        columns.append((_HEADINGS.get(name) or words(name), numeric))
        cells.append([number(v, own) if numeric else "" if pd.isna(v) else v for v in values])
    lines = list(zip(*cells, strict=True))
    return macro("parts.html", "data_table", columns, lines, list(remarks), len(rows), source)


def _sections(body: str) -> list[tuple[str, Markup]]:
    """The anchor and heading of each section of a rendered page, for its menu."""
    return [(anchor, Markup(title)) for anchor, title in _SECTION.findall(body)]


def _css_string(text: str) -> Markup:
    return Markup('"{}"').format("".join(f"\\{ord(character):x}" for character in text))


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Saves each process 0.2 s of compiling. A cache that cannot be written fails no page."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


@cache
def _environment() -> jinja2.Environment:
    from pipeline.compiled import cache_folder  # It imports numba, which `show` does not need.

    folder, names = cache_folder(), f"{__version__}-{jinja2.__version__}-%s.jinja"
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pipeline.reports"),
        bytecode_cache=_CompiledTemplates(str(folder), names) if folder else None,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    filters: list[Any] = [number, percent, percent_down, likely_range, counted, listed, words]
    filters += tint, _sections, _css_string
    environment.filters |= {each.__name__.lstrip("_"): each for each in filters}
    environment.filters |= {"shell": shlex.join, "records": lambda rows: rows.to_dict("records")}
    environment.tests["known"] = pd.notna
    environment.globals |= {"table": table, "version": __version__, "zip": zip}
    return environment
