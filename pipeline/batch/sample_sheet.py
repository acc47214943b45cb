"""A plate's sample table: what the lab says about each well."""

import logging
from pathlib import Path

import pandas as pd

from pipeline.codes import BLANK_ROLES
from pipeline.errors import InputError
from pipeline.genotypes.read import listed_samples
from pipeline.tables import Table, read_table

log = logging.getLogger(__name__)

COLUMNS = ["sheet_plate", "reported_sex", "well", "role", "study", "extraction_id", "positive"]

_OPTIONAL = ("sex", "well", "role", "study", "positive", "extraction_id", "sample_plate")
_ALIASES = {
    "iid": "sample_id",
    "id": "sample_id",
    "sample": "sample_id",
    "gender": "sex",
    "reported_sex": "sex",
    "expected_sex": "sex",
    "sample_well": "well",
    "plate": "sample_plate",
}
_SEXES = (
    dict.fromkeys(("male", "m", "1", "man", "xy"), "male")
    | dict.fromkeys(("female", "f", "2", "woman", "xx"), "female")
    | dict.fromkeys(("unknown", "u", "0", "-9", "other", "not specified", "undetermined"), "")
)
_ROLES = {role: role for role in ("customer", "control", "ancient", *BLANK_ROLES)}


def describe_samples(genotyped: pd.DataFrame, sheet: Path | None) -> pd.DataFrame:
    """`sample_id` and `COLUMNS` for each genotyped sample (`sample_id`, `sex`), in their order.

    A sample that the sheet omits is a customer. Where it states no sex, the genotype file's holds.
    """
    ids = genotyped["sample_id"]
    table = _read_rows(sheet, ids) if sheet else Table(Path(), pd.DataFrame({"sample_id": []}))
    defaults = dict.fromkeys(COLUMNS[:-1], "") | {"role": "customer"}
    samples = _stated(table).reindex(ids).fillna(defaults).reset_index()
    samples["reported_sex"] = samples["reported_sex"].where(
        samples["reported_sex"] != "", genotyped["sex"].to_numpy()
    )
    return samples


def check_sheet(sheet: Path, genotypes: Path | None) -> None:
    """Raise any fault in a sheet's header and, if the plate's IDs are at hand, in its rows."""
    if genotypes and (listed := listed_samples(genotypes)) is not None:
        describe_samples(listed, sheet)
    else:
        _read(sheet)


def _read(sheet: Path) -> Table:
    return read_table(sheet, ["sample_id"], _OPTIONAL, _ALIASES)


def _stated(table: Table) -> pd.DataFrame:
    """`COLUMNS`, by sample ID."""
    study, role = table.names("study"), table.choice("role", _ROLES, default="customer")
    return pd.DataFrame(
        {
            "sheet_plate": table.names("sample_plate"),
            "reported_sex": table.choice("sex", _SEXES),
            "well": table.text("well"),
            "role": role,
            "study": study,
            "extraction_id": table.names("extraction_id", study, role),
            "positive": table.flags("positive"),
        }
    ).set_axis(table.text("sample_id"))


def _read_rows(sheet: Path, ids: pd.Series) -> Table:
    """The rows about these samples. One sheet may serve several genotype files."""
    table = _read(sheet)
    listed = table.text("sample_id")
    ours = listed.isin(ids)
    mistyped = ~ours & _loosely(listed).isin(_loosely(ids[~ids.isin(listed)]))
    table.refuse(mistyped, "sample_id", "the genotypes spell that ID another way, so copy theirs")
    if len(ids) and not ours.any():
        raise InputError(f"{sheet}: lists none of the plate's sample IDs; name the right table")
    # A control has a row for every plate of such a sheet; ours is the one among our other samples.
    repeated, plate = listed.duplicated(keep=False), table.text("sample_plate")
    if (ours & ~repeated).any():
        ours &= ~repeated | plate.isin(plate[ours & ~repeated])
    absent = ~listed.isin(ids) & (listed != "") & plate.isin(plate[ours])
    if absent.any():
        log.warning(
            "%s, line %d: the plate has no genotypes for this sample (%d such in all); "
            "such rows get no result and count in no study",
            *(sheet, absent.idxmax(), absent.sum()),
        )
    table = Table(sheet, table.rows[ours])
    if unlisted := len(ids) - len(table.unique("sample_id")):
        log.warning("%s has no row for %d of the plate's samples", sheet, unlisted)
    return table


def _loosely(ids: pd.Series) -> pd.Series:
    """IDs less what typing or a spreadsheet changes: case, accents' encoding, leading zeros."""
    return (
        ids.astype(str).str.normalize("NFKC").str.casefold().str.replace(r"^0+\B", "", regex=True)
    )
