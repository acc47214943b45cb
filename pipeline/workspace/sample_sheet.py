"""A plate's sample sheet: what the lab says about each well, and whose DNA it holds."""

import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pipeline.codes import Role
from pipeline.errors import InputError
from pipeline.files import digest
from pipeline.genotypes.dataset import PARENTS, Genotypes
from pipeline.genotypes.formats.compression import open_bytes
from pipeline.genotypes.normalise import NO_PARENT, PARENT_ALIASES
from pipeline.genotypes.read import listed_samples
from pipeline.genotypes.sources import source_files
from pipeline.qc.sex import FEMALE, MALE
from pipeline.spelling import bare
from pipeline.tables import Table, read_table

log = logging.getLogger(__name__)

COLUMNS = ["sheet_plate", "reported_sex", "well", "role", "study", "extraction_id", "positive"]

_OPTIONAL = (
    *("well", "role", "study", "positive", "extraction_id", "sample_plate", "genotype_id"),
    *PARENTS,
)
_ALIASES = dict.fromkeys(("iid", "id", "sample"), "sample_id") | {
    **PARENT_ALIASES,
    "sample_well": "well",
    "plate": "sample_plate",
}
_CHIP = ("sentrixbarcodea", "sentrixbarcode", "sentrixid", "chipbarcode", "chip", "slide")
_POSITION = ("sentrixpositiona", "sentrixposition", "chipposition", "position", "array")
# Enough of a file to reach its first sample's name, past the longest headers of VCFs.
_HEAD_BYTES = 2**22
_CHIP_NAME = re.compile(rb"[0-9]{9,12}_R[0-9]{2}C[0-9]{2}")

_SEX_WORDS = dict.fromkeys(
    ("male", "m", "man", "xy", "homme", "h", "männlich", "masculin", "masculino"), MALE
) | dict.fromkeys(
    ("female", "f", "woman", "xx", "femme", "w", "weiblich", "féminin", "femenino"), FEMALE
)
_NO_SEX = ("unknown", "u", "0", "-9", "other", "not specified", "undetermined", "prefer not to say")
_SEXES = _SEX_WORDS | {"1": MALE, "2": FEMALE} | dict.fromkeys(_NO_SEX, "")
_SEX_HEADING = re.compile(r"sex|gender|geschlecht|geslacht|sesso|genre|^mf$|^fm$|^malefemale$")
# Columns that report a check of sex, and so cannot be its input.
_SEX_RESULT = re.compile(
    r"infer|predict|estimat|comput|call|genetic|snp|check|match|imput|genderest"
)
# Columns of yes and no: what each answer means.
_SEX_FLAGS = dict.fromkeys(("male", "ismale"), (MALE, FEMALE)) | dict.fromkeys(
    ("female", "isfemale"), (FEMALE, MALE)
)
_ROLE_HEADING = re.compile(r"role|type|group|class|category")
_BLANK_WORDS = ("blank", "pcrblank", "ntc", "notemplatecontrol", "negativecontrol", "water")
# What a spreadsheet makes of a long barcode, and of an ID that looks like a date.
_MANGLED = r"(?i)[0-9]([.,][0-9]+)?E\+[0-9]+|[0-9]{1,2}-[a-z]{3}(-[0-9]+)?|[a-z]{3}-[0-9]{2}"


def describe_samples(
    genotyped: pd.DataFrame, sheet: Path | None, *, partial: bool = False
) -> pd.DataFrame:
    """`sample_id` and `COLUMNS` for each genotyped sample (`sample_id`, `sex`), in their order.

    A sample that the sheet omits is a customer. Where it states no sex, the genotype file's holds.
    If they are a `partial` delivery, such as a night's new downloads, it may omit any number.

    Raises:
        InputError: The sheet is malformed, or is not about these samples.
    """
    ids = genotyped["sample_id"]
    table = (
        _own_rows(_read(sheet), ids, partial=partial)
        if sheet
        else Table(Path(), pd.DataFrame({"sample_id": []}))
    )
    defaults = dict.fromkeys(COLUMNS[:-1], "") | {"role": Role.CUSTOMER.value}
    samples = _stated(table).reindex(ids).fillna(defaults).reset_index()
    samples["reported_sex"] = samples["reported_sex"].where(
        samples["reported_sex"] != "", genotyped["sex"].to_numpy()
    )
    return samples


def listed_wells(sheet: Path, ids: pd.Series) -> pd.DataFrame:
    """Every row's `sample_id`, `sample_plate` and `well` and whether it is a `blank`.

    The genotyped `ids` show how IDs are spelt.
    """
    table = _read(sheet)
    rows = pd.DataFrame({name: table.text(name) for name in ("sample_id", "sample_plate", "well")})
    rows["sample_id"] = _as_genotyped(rows["sample_id"], ids)
    rows["blank"] = _blanks(table) != ""
    return rows[rows["sample_id"] != ""]


def reported_parents(genotyped: pd.DataFrame, sheet: Path | None = None) -> dict[str, list[str]]:
    """The parents of each sample that has any: by the sheet or, given none, by the genotype file.

    A sample whose row says that it has none, as `0` does, is listed with none.
    """
    rows = genotyped
    if sheet:
        table = _read(sheet)
        if {*PARENTS}.isdisjoint(table.rows):
            return {}
        rows = _own_rows(table, rows["sample_id"], partial=True).rows
    stated = rows.set_index("sample_id").reindex(columns=PARENTS, fill_value="")
    return {
        child: [parent for parent in parents if parent not in (*NO_PARENT, child)]
        for child, *parents in stated.itertuples()
        if any(parents)
    }


def check_sheet(sheet: Path, genotypes: Path | None) -> None:
    """Raise any fault in a sheet's header and, if the plate's IDs are at hand, in its rows."""
    if genotypes and (listed := listed_samples(genotypes)) is not None:
        describe_samples(listed.assign(sample_id=_sheet_ids(listed["sample_id"], sheet)), sheet)
    else:
        _read(sheet)


def relabelled_digest(content: str, sheet: Path | None, genotypes: Path | None) -> str:
    """A plate's digest, which covers its sheet's rows if they rename the file's samples.

    A sheet that cannot be read leaves the `content` digest as it is, and fails its plate later.
    """
    with suppress(InputError):
        if sheet and ("genotype_id" in (table := _read(sheet)) or _by_chip(table, genotypes)):
            rows = zip(
                table.text("sample_plate"), _names(table), table.text("sample_id"), strict=True
            )
            if renamed := sorted(row for row in rows if row[1] != row[2]):
                return digest(content, renamed)[: len(content)]
    return content


def relabel(genotypes: Genotypes, sheet: Path) -> Genotypes:
    """The genotypes under the sample IDs that the sheet gives to the file's names."""
    ids = _sheet_ids(genotypes.samples["sample_id"], sheet)
    # A sex or a parent in the file came with the old name, and so may be someone else's.
    named = genotypes.samples.assign(sample_id=ids)
    if "genotype_id" in _read(sheet):
        named.loc[ids != genotypes.samples["sample_id"], named.columns.isin(["sex", *PARENTS])] = ""
    return replace(genotypes, samples=named)


def file_names(ids: pd.Series, sheet: Path) -> pd.Series:
    """The inverse of `relabel`: what the genotype file calls these samples."""
    table = _own_rows(_read(sheet), ids)
    return ids.map(dict(zip(table.text("sample_id"), _names(table), strict=True))).fillna(ids)


def _read(sheet: Path) -> Table:
    return read_table(sheet, ["sample_id"], _OPTIONAL, _ALIASES)


def _names(table: Table) -> pd.Series:
    """What a genotype file might call each row's sample, if not by its ID."""
    chip, position = _column(table, _CHIP), _column(table, _POSITION)
    names = (chip + "_" + position).where((chip != "") & (position != ""), "")
    names = table.text("genotype_id") if "genotype_id" in table else names
    return names.where(names != "", table.text("sample_id"))


def _column(table: Table, headings: Iterable[str]) -> pd.Series:
    present = {bare(name): name for name in table.rows.columns}
    return table.text(next((present[name] for name in headings if name in present), ""))


def _by_chip(table: Table, genotypes: Path | None) -> bool:
    """Whether the sheet has chips and positions, and the genotypes are named by them."""
    if not genotypes or _names(table).equals(table.text("sample_id")):
        return False
    if (listed := listed_samples(genotypes)) is not None:
        return bool(_CHIP_NAME.search(" ".join(listed["sample_id"]).encode()))
    first = source_files(genotypes)[0]
    with open_bytes(first) as file:
        return bool(_CHIP_NAME.search(first.name.encode() + b" " + file.read(_HEAD_BYTES)))


def _sheet_ids(names: pd.Series, sheet: Path) -> pd.Series:
    """The sample ID for each of the file's `names`."""
    table = _read(sheet)
    ids, keys = table.text("sample_id"), _names(table)
    if "genotype_id" not in table:
        keys = keys.where(keys.isin(names), ids)
    rows = _own_rows(Table(sheet, table.rows.assign(sample_id=keys)), names).text("sample_id")
    table.refuse((ids == "") & ids.index.isin(rows.index), "sample_id", "fill it in")
    found = names.map(dict(zip(rows, ids[rows.index], strict=True)))
    unsure = found.isna() & names.isin(ids)
    if (clashes := names[unsure | found.fillna(names).duplicated()]).size:
        raise InputError(
            f"{sheet}: does not say whose DNA the genotype file's {clashes.iloc[0]!r} is; "
            "give each sample one row, and an ID of its own"
        )
    return found.fillna(names)


def _stated(table: Table) -> pd.DataFrame:
    """`COLUMNS`, by sample ID."""
    study, role = table.names("study"), _roles(table)
    return pd.DataFrame(
        {
            "sheet_plate": table.names("sample_plate"),
            "reported_sex": _reported_sex(table),
            "well": table.text("well"),
            "role": role,
            "study": study,
            "extraction_id": table.names("extraction_id", study, role),
            "positive": table.flags("positive"),
        }
    ).set_axis(table.text("sample_id"))


def _roles(table: Table) -> pd.Series:
    """Roles, or without that column the blanks of any like it, lest a blank get an estimate."""
    roles = table.choice("role", {r.value: r.value for r in Role}, default=Role.CUSTOMER.value)
    return roles if "role" in table else _blanks(table).where(lambda kind: kind != "", roles)


def _blanks(table: Table) -> pd.Series:
    """The role of each row that a column such as `Sample Type` calls a blank, or else nothing."""
    kinds = table.text("")
    for name in filter(lambda name: _ROLE_HEADING.search(bare(name)), table.rows.columns):
        cells = table.text(name).map(bare)
        kinds = kinds.mask(cells.isin(_BLANK_WORDS), Role.PCR_BLANK.value)
        kinds = kinds.mask(cells == bare(Role.EXTRACTION_BLANK), Role.EXTRACTION_BLANK.value)
    return kinds


def _reported_sex(table: Table) -> pd.Series:
    """Sex, from whichever column has it. To overlook that column would switch off the sex check.

    A column headed `sex` comes first, then those with such a word in their heading, then any that
    holds both sexes and little else. Several of one rank must agree.
    """
    filled = [name for name in table.rows.columns if (table.text(name) != "").any()]
    filled = [name for name in filled if name != "sample_id" and name not in _OPTIONAL]
    stated = [name for name in filled if not _SEX_RESULT.search(bare(name))]
    headed = [name for name in stated if _SEX_HEADING.search(bare(name))]
    columns = (
        [name for name in headed if bare(name) == "sex"]
        or [name for name in headed if "sex" in bare(name) and _has_sexes(table, name, _SEXES)]
        or [name for name in headed if _has_sexes(table, name, _SEXES)]
        or [name for name in stated if _has_sexes(table, name, _SEX_WORDS) > 1]
        or [name for name in filled if "sex" in bare(name) and _has_sexes(table, name, _SEXES)]
        or headed
    )
    sex = table.text("")
    for name in columns:
        own = table.choice(name, _SEXES)
        remedy = f"column {columns[0]!r} differs, so head the reported sex `sex`"
        table.refuse((own != sex) & (own != "") & (sex != ""), name, remedy)
        sex = sex.where(sex != "", own)
    for name in () if columns else (name for name in filled if bare(name) in _SEX_FLAGS):
        meanings = dict(zip((True, False), _SEX_FLAGS[bare(name)], strict=True))
        sex = sex.where(sex != "", table.flags(name).map(meanings).fillna(""))
    return sex


def _has_sexes(table: Table, column: str, words: dict[str, str]) -> int:
    """How many sexes a column names, if they fill most of the cells that say anything."""
    cells = table.text(column).str.casefold()
    sexes = cells[cells != ""].map(words)
    return int(sexes[sexes != ""].nunique()) if sexes.notna().mean() > 0.8 else 0


def _own_rows(table: Table, ids: pd.Series, *, partial: bool = False) -> Table:
    """The rows about these samples. One sheet may serve several genotype files."""
    sheet = table.path
    listed = _as_genotyped(table.text("sample_id"), ids)
    ours, unlisted = listed.isin(ids), ids[~ids.isin(listed)]
    mistyped = ~ours & _loosely(listed).isin(_loosely(unlisted))
    table.refuse(mistyped, "sample_id", "the genotypes spell that ID another way, so copy theirs")
    if len(unlisted):
        remedy = (
            f"a spreadsheet has changed it, and there is no row for {len(unlisted)} of the "
            f"plate's {len(ids)} samples; format the column as text and enter the IDs again"
        )
        table.refuse(~ours & listed.str.fullmatch(_MANGLED), "sample_id", remedy)
    if len(ids) and not ours.any() and not partial:
        raise InputError(f"{sheet}: lists none of the plate's sample IDs; name the right table")
    # A sheet may list just the controls and blanks. One that lists customers must have most.
    if 2 * len(unlisted) > len(ids) and not partial and (_roles(table) == Role.CUSTOMER).any():
        raise InputError(
            f"{sheet}: has no row for {len(unlisted)} of the plate's {len(ids)} samples, such as "
            f"{unlisted.iloc[0]!r}; check that it is whole, and that its IDs are the genotypes'"
        )
    # A control has a row for every plate of such a sheet; ours is the one among our other samples.
    repeated, plate = listed.duplicated(keep=False), table.text("sample_plate")
    if (ours & ~repeated).any():
        ours &= ~repeated | plate.isin(plate[ours & ~repeated])
    table = Table(sheet, table.rows.assign(sample_id=listed)[ours])
    table.unique("sample_id")
    if len(unlisted):
        log.warning("%s has no row for %d of the plate's samples", sheet, len(unlisted))
    return table


def _as_genotyped(typed: pd.Series, ids: pd.Series) -> pd.Series:
    """Encodings of one accented letter look the same, so they are the same ID."""
    spellings = dict(zip(ids.astype(str).str.normalize("NFC"), ids, strict=True))
    return typed.where(typed.isin(ids), typed.str.normalize("NFC").map(spellings).fillna(typed))


def _loosely(ids: pd.Series) -> pd.Series:
    """IDs less what typing or a spreadsheet changes: case and leading zeros."""
    plain = ids.astype(str).str.normalize("NFKC").str.casefold()
    return plain.str.replace(r"^0+\B", "", regex=True)
