"""Evaluations' tables as pages show them."""

import pandas as pd
from markupsafe import Markup

from pipeline.reports import blocks
from pipeline.reports.colours import Palette, palette
from pipeline.reports.markup import counted

PRECISION = "How much of what is assigned to a region belongs there."
RECALL = "How much of a region's ancestry is assigned to it."

_ROWS_SHOWN = 50
_HEADS = {
    "sample_id": "Sample",
    "other_id": "Other sample",
    "id": "SNP",
    "snps": "SNPs",
    "snps_compared": "SNPs compared",
    "poor_snps": "Poor SNPs",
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
}


def shown(rows: pd.DataFrame, source: str = "", style: str = "z.1%", **formats: str) -> Markup:
    """A table whose fractions are in this `style`. With a `source`, only its top is shown."""
    heads = {name: _HEADS.get(name, words(name)) for name in rows}
    styles = dict.fromkeys(rows.select_dtypes(float), style) | formats
    return blocks.table(
        rows.rename(columns=heads),
        {heads[name]: each for name, each in styles.items()},
        _ROWS_SHOWN if source else len(rows),
        source,
    )


def words(code: str) -> str:
    """
    >>> words("full_siblings")
    'Full siblings'
    """
    return code.replace("parent_child", "parent and child").replace("_", " ").capitalize()


def colours_of(continent: pd.Series) -> Palette:
    """The palette of a panel, from its continents by region."""
    return palette(continent.index, continent)


def skipped_section(skipped: pd.DataFrame) -> blocks.Section:
    people = counted(len(skipped), "person", "people")
    listing = blocks.fold(f"{people}, with the reasons", shown(skipped, "skipped.tsv"))
    return blocks.section("Not counted", listing if len(skipped) else None)
