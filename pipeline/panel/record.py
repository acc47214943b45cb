"""The tables beside a panel's store, which show how it was made."""

from dataclasses import dataclass, field, fields
from pathlib import Path

import pandas as pd

from pipeline.panel.summary import describe_panel, require_sound
from pipeline.tables import reread_table, write_table

_COLUMNS = {
    "steps": "step reason samples_removed:i snps_removed:i samples_left:i snps_left:i rule",
    "samples": "sample_id region status reasons explanation population continent latitude:f "
    "longitude:f source:i call_rate:f",
    "regions": "region continent latitude:f longitude:f description candidates:i references:i",
    "ibd_pairs": "region population sample_id other_id ibd1:f ibd2:f kinship:f related:b",
    "ibd_thresholds": "region population pairs:i ibd1:f ibd2:f",
    "pca": "level group sample_id region population pc1:f pc2:f pc3:f pc4:f deviations:f outlier:b",
    "pca_axes": "level group component:i variance_share:f",
    "leave_one_out": "stage sample_id region estimated_region share:f",
    "fst": "region other_region fst:f",
    "advice": "kind region other_region value:f advice",
}
_TYPES = {"": "str", "i": "int64", "f": "float64", "b": "bool"}


def _types(table: str) -> dict[str, str]:
    columns = (column.partition(":") for column in _COLUMNS[table].split())
    return {name: _TYPES[code] for name, _, code in columns}


@dataclass(frozen=True)
class BuildRecord:
    """Each field is `<name>.tsv` in the panel's folder; docs/panels.md describes the columns.

    Without refinement, all but the first three have no rows.
    """

    steps: pd.DataFrame
    samples: pd.DataFrame
    regions: pd.DataFrame
    ibd_pairs: pd.DataFrame = field(default_factory=pd.DataFrame)
    ibd_thresholds: pd.DataFrame = field(default_factory=pd.DataFrame)
    pca: pd.DataFrame = field(default_factory=pd.DataFrame)
    pca_axes: pd.DataFrame = field(default_factory=pd.DataFrame)
    leave_one_out: pd.DataFrame = field(default_factory=pd.DataFrame)
    fst: pd.DataFrame = field(default_factory=pd.DataFrame)
    advice: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __post_init__(self) -> None:
        for table in fields(self):
            types, rows = _types(table.name), getattr(self, table.name)
            rows = rows[list(types)] if len(rows) else pd.DataFrame(columns=list(types))
            object.__setattr__(self, table.name, rows.astype(types).reset_index(drop=True))

    @property
    def continent(self) -> pd.Series:
        """Of each region."""
        return self.regions.set_index("region")["continent"]

    @property
    def references(self) -> pd.Series:
        """The region of each candidate who was kept, by sample ID."""
        return self.samples[self.samples["status"] == "kept"].set_index("sample_id")["region"]

    def leave_one_out_shares(self, stage: str) -> pd.DataFrame:
        """The estimates `before` or `after` removal: a row per sample ID, a column per region."""
        rows = self.leave_one_out[self.leave_one_out["stage"] == stage]
        shares = rows.pivot(index="sample_id", columns="estimated_region", values="share")
        return shares.reindex(columns=self.regions["region"]).fillna(0)


def write_record(record: BuildRecord, folder: Path) -> None:
    for table in fields(record):
        write_table(getattr(record, table.name), folder / f"{table.name}.tsv")


def read_record(folder: Path) -> BuildRecord:
    """The record of the sealed panel in `folder`."""
    describe_panel(folder)
    return BuildRecord(**{table.name: _read(folder, table.name) for table in fields(BuildRecord)})


def _read(folder: Path, table: str) -> pd.DataFrame:
    require_sound(folder, only=f"{table}.tsv")
    return reread_table(folder / f"{table}.tsv", _types(table))
