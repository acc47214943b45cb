"""Tables as people save them, and tables that are safe to open in a spreadsheet."""

import csv
import difflib
import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from types import MappingProxyType
from typing import Any, NoReturn

import chardet
import pandas as pd

from pipeline.errors import InputError, MissingColumnError, require_file
from pipeline.files import atomic
from pipeline.spelling import bare, plain

MAX_BYTES = 256 * 2**20
MAX_TITLE_ROWS = 200
MAX_CELLS = 10_000_000
"""In a spreadsheet, from A1 to the last row and column with a value. Each takes memory."""
SPREADSHEET_ENDINGS = (".xlsx", ".xlsm", ".xls", ".ods")

# Unicode, and what Excel saves as "CSV" on Windows, in each of its languages, and on a Mac.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "mac-roman"),
    *(f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949)),
    *("gb18030", "big5"),
)
_SEPARATORS = "\t,;| "
_NOTHING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", ".", "?")
_YES = ("yes", "y", "true", "t", "1", "+", "positive", "pos")
_NO = ("no", "n", "false", "f", "0", "-", "negative", "neg")
_FLAGS = dict.fromkeys(_YES, "yes") | dict.fromkeys(_NO, "no")
# What a spreadsheet would run as a formula. Quotes already in front gain one more, which makes
# the guard reversible.
_FORMULA = r"('*[=+\-@\t\r])"

_XLSX_CELL = re.compile(
    rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,3})([0-9]{1,9})["'][^<>]*(?<!/)>"""
)
_ODS_TAG = re.compile(rb"<table:(?:covered-)?table(-row|-cell|)([\s/][^<>]*|)>")
_ODS_REPEATS = re.compile(rb"""-repeated=["']([0-9]{1,12})""")

type _Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    """A user's table: `rows` holds trimmed text, indexed by line number.

    The methods read one column each. An optional column that the file lacks reads as empty cells.
    """

    path: Path
    rows: pd.DataFrame

    def __contains__(self, column: str) -> bool:
        return column in self.rows

    def fail(self, line: int, problem: str) -> NoReturn:
        raise InputError(f"{self.path}, line {line}: {problem}")

    def refuse(self, bad: pd.Series, column: str, remedy: str) -> None:
        """Fail at the first row that `bad` marks, quoting its cell."""
        if bad.any():
            line = bad.idxmax()
            value = self.text(column)[line]
            self.fail(line, f"{column} is {repr(value) if value else 'empty'}; {remedy}")

    def text(self, column: str, *, required: bool = False) -> pd.Series:
        cells = self.rows[column] if column in self else pd.Series("", self.rows.index, dtype=str)
        if required:
            self.refuse(cells == "", column, "fill it in or remove the row")
        return cells

    def unique(self, column: str) -> pd.Series:
        cells = self.text(column, required=True)
        self.refuse(cells.duplicated(), column, "an earlier row has that too, so keep only one")
        return cells

    def names(self, column: str, *within: pd.Series) -> pd.Series:
        """Each name as first typed. Near misses, which would split a group in two, are refused.

        Encodings of one accented letter look the same, so they are one name, in composed form.
        """
        names = self.text(column).str.normalize("NFC")
        first = names.groupby([*within, names.map(plain)]).transform("first")
        if (differs := names != first).any():
            other = first[differs].iloc[0]
            remedy = f"an earlier row has {other!r}, so spell both alike or rename one"
            self.refuse(differs, column, remedy)
        return first

    def choice(self, column: str, meanings: Mapping[str, str], default: str = "") -> pd.Series:
        """What each cell means, whatever its letter case; `default` where it says nothing."""
        known = dict.fromkeys(_NOTHING, default) | {_word(k): v for k, v in meanings.items()}
        cells = self.text(column).map(lambda cell: known.get(_word(cell)))
        names = ", ".join(dict.fromkeys(filter(None, meanings.values())))
        self.refuse(cells.isna(), column, f"write one of {names}")
        return cells.astype(str)

    def flags(self, column: str) -> pd.Series:
        """True or false, or missing where the cell is empty."""
        return self.choice(column, _FLAGS).map({"yes": True, "no": False}).astype("boolean")

    def numbers(self, column: str, *, whole: bool = False) -> pd.Series:
        """Floats, with a decimal point or comma; NaN where the cell says nothing.

        With `whole`, they are counts, and `1.000` or `1,000` is refused as ambiguous.
        """
        cells = self.text(column).str.replace("\N{MINUS SIGN}", "-").str.replace(",", ".")
        given = ~cells.str.lower().isin(_NOTHING)
        pattern = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
        valid = cells.str.fullmatch(pattern)
        if whole:
            values = cells.where(valid).astype(float)
            ambiguous = cells.str.fullmatch(r".*\.[0-9]{3}")
            valid &= (values >= 0) & (values == values.round()) & ~ambiguous
        wanted = "a whole number, 0 or more, in plain digits" if whole else "a number"
        self.refuse(given & ~valid, column, f"write {wanted}")
        return cells.where(given).astype(float)


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] = MappingProxyType({}),
) -> Table:
    """Read delimited text or a spreadsheet's first sheet.

    The header is the first row that names every `required` column, so titles and the sections
    of an Illumina sample sheet are passed over. Names match whatever their case and punctuation,
    and `aliases` maps other names to ours. Further columns keep their names as typed.
    """
    known = {bare(name): name for name in (*required, *optional)}
    other_names = {bare(alias): name for alias, name in aliases.items()}

    def names(cells: list[str]) -> list[str]:
        typed = [bare(cell) for cell in cells]
        named = {known[name] for name in typed if name in known}
        spelled = known | {k: v for k, v in other_names.items() if v not in named}
        return [spelled.get(name, cell) for name, cell in zip(typed, cells, strict=True)]

    header, rows = _find_header(path, required, names)
    try:
        body = _body(path, header[1], rows)
    except csv.Error as error:
        raise InputError(f"{path}: {error}; check the quotation marks") from error
    table = Table(path, pd.DataFrame(body.values(), list(body), names(header[1]), dtype=str))
    _check_header(table, header[0], known)
    named = table.rows.loc[:, table.rows.columns != ""]
    return Table(path, _unguard(named))


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write tab-separated text atomically. Text that looks like a formula gains a leading `'`."""
    guarded = _replace_in_text(frame, f"^{_FORMULA}", r"'\1")
    with atomic(path) as draft:
        guarded.to_csv(draft, sep="\t", index=False, float_format="%.6g", lineterminator="\n")


def as_file[T](table: pd.DataFrame | T, path: Path) -> Path | T:
    """Save a user's DataFrame at `path`, to be read as their files are. Anything else is returned.

    A named index counts as a column.
    """
    if not isinstance(table, pd.DataFrame):
        return table
    table.to_csv(path, sep="\t", index=table.index.name not in (None, *table.columns))
    return path


def reread_table(path: Path, types: Mapping[str, str]) -> pd.DataFrame:
    """Read what `write_table` wrote, given some columns' types. Empty text stays text."""
    table = pd.read_csv(path, sep="\t", dtype=types, keep_default_na=False, na_values=[""])
    gaps = [name for name in table.columns[table.isna().any()] if types.get(name) == "str"]
    return _unguard(table.fillna(dict.fromkeys(gaps, "")))


def reread_tables(
    paths: Mapping[str, Path], key: str, text: Sequence[str], numbers: Sequence[str]
) -> pd.DataFrame:
    """Some columns of many files that `write_table` wrote, with each file's name under `key`.

    A column that a file lacks is empty. Arrow reads a small file in a fraction of pandas' time.
    """
    import pyarrow as pa
    from pyarrow import csv as arrow

    types = dict.fromkeys(text, pa.string()) | dict.fromkeys(numbers, pa.float64())
    options = {
        "parse_options": arrow.ParseOptions(delimiter="\t", newlines_in_values=True),
        "convert_options": arrow.ConvertOptions(
            column_types=types, include_columns=list(types), include_missing_columns=True
        ),
    }
    tables = [pa.schema(types | {key: pa.string()}).empty_table()]
    for name, path in paths.items():
        table = arrow.read_csv(path, **options)
        tables.append(table.append_column(key, pa.repeat(name, len(table))))
    joined = pa.concat_tables(tables).to_pandas()
    return joined.assign(**_unguard(joined[list(text)].fillna("")))


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows as plain data, with None for what is missing."""
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def _unguard(frame: pd.DataFrame) -> pd.DataFrame:
    """Remove the quotes that `write_table` puts before formulas."""
    return _replace_in_text(frame, f"^'{_FORMULA}", r"\1")


def _replace_in_text(frame: pd.DataFrame, pattern: str, replacement: str) -> pd.DataFrame:
    found = re.compile(pattern)
    result = frame.set_axis([found.sub(replacement, str(name)) for name in frame], axis=1)
    for name, cells in frame.set_axis(result.columns, axis=1).items():
        is_text = pd.api.types.infer_dtype(cells) in ("string", "categorical")
        # Hardly any column needs it, and looking takes a fraction of the time of replacing.
        if is_text and any(found.match(str(cell)) for cell in cells.unique()):
            result[name] = cells.astype(str).str.replace(pattern, replacement, regex=True)
    return result


def _word(cell: str) -> str:
    """A choice less its case and spacing. Signs and doubts stay: `-1` is not `1`, nor `M?` `M`."""
    return re.sub(
        r"(?<=\w)[\s_.-]+(?!\d)",
        "",
        unicodedata.normalize("NFKC", cell).casefold().removesuffix(".0"),
    )


def _find_header(
    path: Path, required: Sequence[str], names: Callable[[list[str]], list[str]]
) -> tuple[_Row, Iterator[_Row]]:
    """The header and the rows below it, under the first separator that reveals one."""
    nearest = set[str]()
    for rows in _readings(path):
        # Quoted cells are malformed under every separator but the right one.
        with suppress(csv.Error):
            for row in islice(rows, MAX_TITLE_ROWS):
                present = set(required) & set(names(row[1]))
                if len(present) == len(required):
                    return row, rows
                nearest = max(nearest, present, key=len)
    lacking = ", ".join(name for name in required if name not in nearest)
    raise MissingColumnError(f"{path}: no column named {lacking}; add it to the header row")


def _readings(path: Path) -> Iterator[Iterator[_Row]]:
    """The file's rows under each separator that it might use."""
    if require_file(path).stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: a table may have at most {MAX_BYTES >> 20} MiB; split it")
    if path.suffix.lower() in SPREADSHEET_ENDINGS:
        yield sheet_rows(path)
        return
    data = path.read_bytes()
    found = chardet.detect(data, max_bytes=max(len(data), 1), include_encodings=_ENCODINGS)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), found["encoding"] or "utf-8").read()
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not text; save it as CSV UTF-8 or .xlsx") from error
    for separator in _SEPARATORS:
        yield _text_rows(text, separator)


def _text_rows(text: str, separator: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    for cells in reader:
        yield reader.line_num, [cell.strip() for cell in cells]


def sheet_rows(path: Path) -> Iterator[_Row]:
    """The number and the cells, as text, of each row of a workbook's first sheet."""
    from python_calamine import CalamineError, load_workbook

    try:
        if zipfile.is_zipfile(path):
            _check_extent(path)
        sheet = load_workbook(path).get_sheet_by_index(0, load_merged_cells=False)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not a readable spreadsheet ({error}); save it again") from error
    for line, cells in enumerate(sheet.to_python(skip_empty_area=False), start=1):
        yield line, [f"{c:.15g}" if isinstance(c, float) else str(c).strip() for c in cells]


def _check_extent(path: Path) -> None:
    """Refuse a workbook with a far-off cell before the reader allots memory to the empty ones."""
    with zipfile.ZipFile(path) as book:
        parts = [part for part in book.infolist() if part.filename.endswith(".xml")]
        if sum(part.file_size for part in parts) > MAX_BYTES:
            raise InputError(f"{path}: a table may have at most {MAX_BYTES >> 20} MiB; split it")
        for part in parts:
            rows, columns = _extent(book.read(part))
            if rows * columns > MAX_CELLS:
                raise InputError(
                    f"{path}: a sheet spans {rows:,} rows and {columns:,} columns, and the limit "
                    f"is {MAX_CELLS:,} cells; delete the stray cells, or save it as CSV"
                )


def _extent(xml: bytes) -> tuple[int, int]:
    """The last row and column with a value, in a sheet of an .xlsx or the content of an .ods."""
    rows = columns = 0
    for letters, number in _XLSX_CELL.findall(xml):
        width = sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))
        rows, columns = max(rows, int(number)), max(columns, width)
    row, column = 0, 0
    for tag, attributes in _ODS_TAG.findall(xml):
        repeats = int(found[1]) if (found := _ODS_REPEATS.search(attributes)) else 1
        if tag == b"-cell":
            column += repeats
            if b"value-type" in attributes:
                rows, columns = max(rows, row), max(columns, column)
        else:
            row, column = (row + repeats if tag else 0), 0
    return rows, columns


def _body(path: Path, header: list[str], rows: Iterable[_Row]) -> dict[int, list[str]]:
    """The rows that hold data, each as wide as the header."""
    body, width = {}, len(header)
    for line, cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"{path}, line {line}: more cells than the header has; "
                "put quotation marks round text that holds the separator"
            )
        if any(cells) and cells != header:
            body[line] = (cells + [""] * width)[:width]
    return body


def _check_header(table: Table, line: int, known: Mapping[str, str]) -> None:
    """Refuse a repeated column, and a misspelt one, which would otherwise be silently ignored."""
    columns = [name for name in table.rows.columns if name]
    lacking = [key for key, name in known.items() if name not in columns]
    for name in columns:
        if columns.count(name) > 1:
            table.fail(line, f"two columns mean {name}; keep one")
        if name not in known.values():
            for near in difflib.get_close_matches(bare(name), lacking, n=1, cutoff=0.85):
                table.fail(line, f"unknown column {name!r}; did you mean {known[near]}?")
