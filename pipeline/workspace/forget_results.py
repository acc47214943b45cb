"""Erasing one person from a batch's results.

Our tables and the Zarr store are edited by their columns' names (see `redaction`), so a new table
needs no code here.
"""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import xarray as xr

from pipeline.files import (
    changed_files,
    file_stem,
    read_listing,
    seal,
    write_listing,
)
from pipeline.reports.batch import write_batch_page
from pipeline.results import ANCESTRY_STORE, read_results
from pipeline.tables import reread_table
from pipeline.workspace.layout import PROVENANCE, Workspace
from pipeline.workspace.ledger import Ledger
from pipeline.workspace.provenance import read_provenance
from pipeline.workspace.publishing import own_files, publishing
from pipeline.workspace.redaction import ID_COLUMNS, LIST_COLUMNS, TEXT_COLUMNS, Redactor

_NO_CHECKSUM = "0" * 64
_WELL_COLUMNS = ["genotype_id", "sample_plate", "well"]


@dataclass(frozen=True)
class ResultsEdit:
    """How a folder of results must change.

    Attributes:
        files: New content by name, or None for a page of theirs or a table past reading.
        has_rows: Whether they have rows or a page there, and are not only mentioned.
        aliases: The ID and `other_source` of each sample that was found to be the same person.
    """

    files: dict[str, str | None]
    has_rows: bool
    aliases: list[list[str]]


def plan_edit(folder: Path, sample_id: str, redact: Redactor) -> ResultsEdit:
    """Work out the changes. Tables are edited as text, so others' figures keep every digit."""
    ours, stem = own_files(folder), f"reports/{file_stem(sample_id)}"
    pages = (page for page in ours if page.removesuffix(".html").partition("@")[0] == stem)
    files: dict[str, str | None] = dict.fromkeys(pages)
    has_rows, aliases = bool(files), list[list[str]]()
    if (old := read_provenance(folder)) and (new := redact.record(old)) != old:
        files[PROVENANCE] = json.dumps(new, indent=2, ensure_ascii=False) + "\n"
    written = sample_id.replace('"', '""').casefold()
    paths = [path for path in folder.glob("*.tsv") if path.name in ours]
    mentioning = [p for p in paths if written in p.read_text("utf-8", "replace").casefold()]
    if not mentioning:
        return ResultsEdit(files, has_rows, aliases)

    before, after = {}, {}
    for path in paths:
        try:
            table = before[path.name] = pd.read_csv(path, sep="\t", dtype=str, na_filter=False)
            plain = reread_table(path, dict.fromkeys(table.columns, "str"))
        except ValueError:
            files |= {path.name: None} if path in mentioning else {}
            continue
        own = plain.filter(ID_COLUMNS).eq(sample_id).any(axis=1)
        has_rows |= bool(own.any())
        aliases += _aliases(plain[own], sample_id)
        after[path.name] = table[~own]
        if "genotype_id" in table and "sample_id" in table:
            # Without its row, the well with their DNA would keep the ID that it has in the file.
            moved = own & (plain["genotype_id"] != sample_id)
            marked = table[moved].filter(_WELL_COLUMNS).assign(sample_id=redact.mark)
            after[path.name] = pd.concat([table[~own], marked]).sort_index().fillna("")
    _recount_plates(before, after)
    for name, table in after.items():
        for column in (TEXT_COLUMNS | LIST_COLUMNS).intersection(table):
            redacted = {text: redact.cell(column, text) for text in set(table[column])}
            table[column] = table[column].map(redacted)
        if len(table) != len(before[name]) or (table != before[name]).to_numpy().any():
            files[name] = table.to_csv(sep="\t", index=False, lineterminator="\n")
    return ResultsEdit(files, has_rows, aliases)


def _aliases(rows: pd.DataFrame, sample_id: str) -> list[list[str]]:
    if not {"relationship", "other_source", "sample_id", "other_id"} <= set(rows):
        return []
    copies = rows[rows["relationship"] == "duplicate"][["sample_id", "other_id", "other_source"]]
    return [
        [other if first == sample_id else first, source]
        for first, other, source in copies.itertuples(index=False)
        if first == sample_id or source != "panel"
    ]


def _recount_plates(before: dict[str, pd.DataFrame], after: dict[str, pd.DataFrame]) -> None:
    """Lower plates.tsv's counts of samples, and drop a plate that nobody is left on."""
    if "plate" not in before.get("samples.tsv", ()):
        return
    left = after["samples.tsv"]["plate"].value_counts()
    emptied = set(before["samples.tsv"]["plate"]) - set(left.index)
    for name, table in after.items():
        if "plate" in table:
            after[name] = table[~table["plate"].isin(emptied)]
    if "samples" in (plates := after.get("plates.tsv", pd.DataFrame())):
        counts = plates["plate"].map(left.astype(str)).fillna(plates["samples"])
        after["plates.tsv"] = plates.assign(samples=counts)


def rewrite_results(
    workspace: Workspace,
    ledger: Ledger,
    name: str,
    edit: ResultsEdit,
    sample_id: str,
    redact: Redactor,
) -> None:
    """Replace a batch's folder. Only tables, stores, pages and provenance are carried over.

    The rest is the operator's report and figures, drawn again. A damaged file could hide them,
    so it is dropped; it stays in the listing, for `verify` to report and `resume` to write again.
    A file that a damaged listing omits is edited, and is reported likewise.
    """
    folder = workspace.results(name)
    listing, damaged = read_listing(folder), changed_files(folder)
    unlisted = dict.fromkeys(set(own_files(folder)).difference(listing), _NO_CHECKSUM)
    doubtful = [*damaged, *unlisted]
    with publishing(workspace, folder, sealed=True) as draft:
        for file in {*listing, *unlisted}.difference(damaged):
            if file == PROVENANCE or file.endswith(".tsv") or file.startswith("reports/"):
                (draft / file).parent.mkdir(exist_ok=True)
                if file not in edit.files:
                    shutil.copyfile(folder / file, draft / file)
                elif (content := edit.files[file]) is not None:
                    (draft / file).write_text(content, encoding="utf-8")
        if listing and not any(file.startswith(ANCESTRY_STORE) for file in doubtful):
            _copy_store(folder / ANCESTRY_STORE, draft / ANCESTRY_STORE, sample_id, redact)
        seal(draft)
        if all(file.startswith(("report", "figures/")) for file in doubtful):
            results = read_results(draft)
            write_batch_page(results, workspace.root, draft)
            seal(draft)
            ledger.batches.update(name, counts=results.counts)
        own_pages = {file for file in edit.files if file.startswith("reports/")}
        lost = set(listing).intersection(damaged) - own_pages
        checksums = {file: listing[file] for file in lost} | read_listing(draft)
        checksums |= {file: unlisted[file] for file in unlisted.keys() - own_pages}
        write_listing(draft, dict(sorted(checksums.items())))


def _copy_store(source: Path, target: Path, sample_id: str, redact: Redactor) -> None:
    dataset = xr.open_zarr(source, chunks=None).load()
    encoding = {name: {"chunks": array.encoding["chunks"]} for name, array in dataset.items()}
    dataset = dataset.drop_encoding()
    for column in ID_COLUMNS.intersection(dataset.variables):
        dataset = dataset.isel({dataset[column].dims[0]: dataset[column].to_numpy() != sample_id})
    for column in TEXT_COLUMNS.intersection(dataset.variables):
        texts = dataset[column].to_pandas().map(redact.text)
        dataset[column] = dataset[column].dims, texts.to_numpy(object)
    dataset.to_zarr(target, zarr_format=2, encoding=encoding)
