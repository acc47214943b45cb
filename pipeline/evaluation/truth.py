"""True ancestry, from a table of shares, from labels or from pedigrees."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from pipeline.errors import InputError, as_configuration
from pipeline.evaluation.measures import one_hot
from pipeline.panel.labels import ALIASES, NO_LABEL
from pipeline.panel.pedigrees import complete_depth
from pipeline.spelling import respelled
from pipeline.tables import Table, read_table

# Typed shares are rounded: three thirds may come to 0.99.
_TOLERANCE = 0.021
_SINGLE_ORIGIN = 0.999
_SHARE_ALIASES = {"proportion": "share", "fraction": "share", "true_share": "share"}


@dataclass(frozen=True)
class Truth:
    """Some people's true ancestry.

    Attributes:
        shares: Indexed by sample ID, with a column per region. Each row sums to 1.
        unknown: Why others who were listed have no row, by sample ID.
    """

    shares: pd.DataFrame
    unknown: pd.Series

    @classmethod
    def within(cls, shares: pd.DataFrame, regions: Sequence[str]) -> Self:
        """Express `shares` in a panel's `regions`, matching names whatever their case and spacing.

        No estimate could be right for a person with ancestry from elsewhere, so theirs is unknown.
        """
        names = respelled(shares.columns, regions)
        shares = shares.T.groupby(names).sum().T.rename_axis(index="sample_id", columns=None)
        inside = shares.reindex(columns=regions, fill_value=0.0)
        outside = shares.drop(columns=regions, errors="ignore")
        foreign = outside.sum(axis=1) > _TOLERANCE
        sources = outside[foreign].idxmax(axis=1) if foreign.any() else pd.Series(dtype=str)
        reasons = "has ancestry from " + sources + ", which is not a region of the panel"
        return cls(inside[~foreign].div(inside[~foreign].sum(axis=1), axis=0), reasons)

    def match(self, estimated: pd.Index, absences: pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the true shares of the `estimated` people, and the table of those skipped.

        `absences` says why others who were submitted have no estimate, by sample ID.
        """
        known = estimated.isin(self.shares.index)
        no_truth = self.unknown.reindex(estimated[~known]).fillna("is not in the table")
        listed = absences[absences.index.isin(self.shares.index)]
        return self.shares.loc[estimated[known]], skipped_table(no_truth, listed)


def skipped_table(*reasons: pd.Series) -> pd.DataFrame:
    """Join series of reasons by sample ID into a table of `sample_id` and `reason`."""
    rows = [row for some in reasons for row in some.items()]
    return pd.DataFrame(rows, columns=["sample_id", "reason"], dtype=str)


def origins(truth: pd.DataFrame) -> pd.Series:
    """Return each single-origin person's region, and an empty string for the admixed."""
    return truth.idxmax(axis=1).where(truth.max(axis=1) >= _SINGLE_ORIGIN, "")


@as_configuration()
def read_truth(path: Path, regions: Sequence[str]) -> Truth:
    """Read `sample_id` with a column per region; or with `region`; or with `region` and `share`.

    Shares are fractions or percentages. An empty cell is 0, and a row of them says nothing.
    """
    table = read_table(path, ["sample_id"], [*regions, "region", "share"], ALIASES | _SHARE_ALIASES)
    table.text("sample_id", required=True)
    table = Table(path, table.rows.drop_duplicates())
    if present := [name for name in regions if name in table]:
        return Truth.within(_by_column(table, present), regions)
    if "region" not in table:
        raise InputError(
            f"{path}: no column is named after a region of the panel, such as {regions[0]!r}; "
            "add a column of shares for each region, or a `region` column of labels"
        )
    table = Table(path, table.rows[~table.text("region").isin(NO_LABEL)])
    if "share" in table:
        return Truth.within(_by_row(table), regions)
    return Truth.within(one_hot(table.text("region").set_axis(table.unique("sample_id"))), regions)


def pedigree_truth(ancestors: pd.DataFrame, regions: Sequence[str]) -> Truth:
    """Return the shares expected from pedigrees, read by `read_pedigrees` with regions assigned.

    They are those of the deepest generation in which every birthplace is known.
    """
    depth = ancestors["sample_id"].map(complete_depth(ancestors)).astype(float)
    deepest = ancestors[ancestors["generation"] == depth]
    shares = one_hot(deepest["region"]).groupby(deepest["sample_id"]).mean()
    truth = Truth.within(shares, regions)
    gaps = pd.Index(ancestors["sample_id"]).difference(shares.index)
    reasons = pd.Series("has no generation in which every birthplace is known", gaps, str)
    return Truth(truth.shares, pd.concat([truth.unknown, reasons]))


def _by_column(table: Table, present: list[str]) -> pd.DataFrame:
    ids = table.unique("sample_id")
    shares = pd.DataFrame({name: _shares(table, name) for name in present})
    # Another numeric column is a region that the panel lacks if it is zero wherever the panel's
    # regions already sum to 1. That tells it from an age or a plate's number.
    whole = shares.sum(axis=1) >= _unit(shares) * (1 - _TOLERANCE)
    for name in table.rows.columns.difference(["sample_id", *present]):
        try:
            values = _shares(table, name)
        except InputError:
            continue
        if (values[whole] <= _unit(shares) * _TOLERANCE).all():
            shares[name] = values
    return _as_fractions(table, shares).set_axis(ids[shares.any(axis=1)])


def _by_row(table: Table) -> pd.DataFrame:
    ids, regions = table.text("sample_id"), table.text("region")
    again = table.rows.duplicated(["sample_id", "region"])
    table.refuse(again, "region", "this sample has a share of it already, so keep only one")
    first_line = ids.index.to_series().groupby(ids).transform("first")
    shares = one_hot(regions).mul(_shares(table, "share"), axis=0).groupby(first_line).sum()
    shares = _as_fractions(table, shares)
    return shares.set_axis(ids[shares.index])


def _shares(table: Table, column: str) -> pd.Series:
    cells = table.text(column)
    bare = Table(table.path, cells.str.removesuffix("%").str.strip().to_frame())
    values = bare.numbers(column).fillna(0)
    table.refuse(values < 0, column, "a share cannot be negative")
    return values.mask(cells.str.endswith("%"), values / 100)


def _unit(shares: pd.DataFrame) -> int:
    """Return 100 if most rows are in percentages, else 1."""
    totals = shares.sum(axis=1)
    return 100 if (totals > 10).sum() > (totals > 0).sum() / 2 else 1


def _as_fractions(table: Table, shares: pd.DataFrame) -> pd.DataFrame:
    """Return the non-empty rows as fractions, by line number. Refuse any that do not sum to 1."""
    shares, unit = shares[shares.any(axis=1)], _unit(shares)
    totals = shares.sum(axis=1)
    for line, total in totals[(totals / unit - 1).abs() > _TOLERANCE].items():
        sample_id = table.text("sample_id")[line]
        table.fail(line, f"the shares of {sample_id} come to {total:g}; make them total {unit}")
    return shares / unit
