"""People whom a plate's sample sheet lists and its genotypes lack, and whether it was cut short.

A file that has one person after another is still well formed when it ends between two of them, so
only its sheet can show the loss. But a sheet may cover several plates, and labs drop failed wells.
"""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from pipeline.batch.plan import Batch, PlannedPlate
from pipeline.codes import Reason, Status
from pipeline.errors import PipelineError
from pipeline.genotypes.formats.compression import open_bytes
from pipeline.genotypes.formats.detect import detect
from pipeline.genotypes.formats.download import DOWNLOAD
from pipeline.genotypes.formats.final_report import FINAL_REPORT
from pipeline.genotypes.formats.ped import LGEN, PED
from pipeline.genotypes.sources import pieces
from pipeline.qc.plates import STANDARD_PLATE, PlateVerdict
from pipeline.results import COLUMNS
from pipeline.workspace.ledger.missing import MissingSample
from pipeline.workspace.ledger.plates import FORGOTTEN
from pipeline.workspace.redaction import tombstone
from pipeline.workspace.sample_sheet import listed_wells

# Labs lose a few wells in a hundred. A cut loses more, or the sheet's last person.
_MOST_DROPPED = 0.1
_HEADER_BYTES = 4096


def record_missing(batch: Batch, plate: PlannedPlate, samples: pd.DataFrame) -> None:
    """Enter in the ledger whom a plate lacks, once it has all of the batch's samples.

    Args:
        samples: The plate's `sample_id` and `sheet_plate`.
    """
    missing = batch.ledger.missing.of_plate(plate.digest, batch.id)
    if plate.sheet:
        cuttable = any(sample.looks_cut for sample in missing) or _can_be_cut(batch, plate)
        missing = list(_missing(batch, plate, samples, cuttable))
    else:  # To leave out the sheet must not lift a hold that it brought about.
        missing = [one for one in missing if not _is_elsewhere(batch, plate, one.sample_id)]
    batch.ledger.missing.add(batch.id, missing)


def _missing(
    batch: Batch, plate: PlannedPlate, samples: pd.DataFrame, cuttable: bool
) -> Iterator[MissingSample]:
    assert plate.sheet
    labels = dict(zip(samples["sample_id"], samples["sheet_plate"], strict=True))
    rows = listed_wells(plate.sheet.path, samples["sample_id"])
    forgotten = batch.ledger.erasure.tombstones()
    # A control has a row on every plate of a sheet, and so does not show which plate this is.
    rows["genotyped"] = rows["sample_id"].isin(labels) & ~rows["sample_id"].duplicated(keep=False)
    for wells in _own_plates(rows):
        label = labels[wells["sample_id"][wells["genotyped"]].iloc[0]]
        lacking = wells["sample_id"].map(
            lambda name: (
                not (
                    name in labels
                    or name.startswith(FORGOTTEN)
                    or tombstone(name) in forgotten
                    or _is_elsewhere(batch, plate, name)
                )
            )
        )
        people = lacking[wells["genotyped"] | (lacking & ~wells["blank"])]
        cut = cuttable and bool(people.iloc[-1] or people.mean() > _MOST_DROPPED)
        for name, well, blank in wells.loc[lacking, ["sample_id", "well", "blank"]].to_numpy():
            yield MissingSample(plate.digest, label, name, well, cut and not blank)


def _own_plates(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """A sheet's rows for each physical plate that has someone `genotyped`.

    If it does not name its plates, a new one starts where a well is used again. Failing that too,
    a long list is taken 96 rows at a time, from the first that is genotyped.
    """
    plates = rows["sample_plate"]
    if (plates == "").all():
        plates = pd.Series(_number_plates(rows["well"]), rows.index)
    for _, wells in rows.groupby(plates, sort=False):
        (found,) = wells["genotyped"].to_numpy().nonzero()
        if not len(found):
            continue
        if len(wells) <= STANDARD_PLATE or (wells[["sample_plate", "well"]] != "").any(axis=None):
            yield wells
        elif found[-1] < (stop := found[0] + len(found) + -len(found) % STANDARD_PLATE):
            yield wells.iloc[found[0] : stop]
        elif 2 * len(found) > len(wells):
            yield wells


def _number_plates(wells: pd.Series) -> Iterator[int]:
    plate, used = 0, set[str]()
    for well in wells:
        if well and well in used:
            plate, used = plate + 1, set()
        used.add(well)
        yield plate


def _is_elsewhere(batch: Batch, plate: PlannedPlate, sample_id: str) -> bool:
    """Whether an ID has genotypes on another plate, or an estimate from an earlier copy of this."""
    return any(
        record.plate != plate.name or record.status == Status.ESTIMATED
        for record in batch.ledger.samples.with_id(sample_id)
    )


def _can_be_cut(batch: Batch, plate: PlannedPlate) -> bool:
    """Whether a plate's source has one person after another, and does not count them itself."""
    if not plate.genotypes:
        return False
    with suppress(PipelineError, OSError):
        files = [piece[0] for piece in pieces(plate.genotypes)]
        known = detect(files[0])
        if known is DOWNLOAD:
            growing = any(p.only_new for p in batch.plan.settings.plates if p.name == plate.name)
            return not (growing or plate.genotypes.is_file())
        if known is FINAL_REPORT:
            with open_bytes(files[0]) as report:
                if b"Num Samples" not in report.read(_HEADER_BYTES):
                    return True
        by_chromosome = all("chr" in file.name.casefold() for file in files)
        return known in (PED, LGEN) or (len(files) > 1 and not by_chromosome)
    return False


def missing_table(batch: Batch, samples: pd.DataFrame) -> pd.DataFrame:
    """missing.tsv, for the plates that these `samples` are on."""
    batch.ledger.missing.drop_arrived(batch.id)
    rows = map(vars, batch.ledger.missing.of_batch(batch.id))
    missing = pd.DataFrame(rows, columns=list(MissingSample.__annotations__))
    plates = samples[["digest", "sheet_plate", "plate"]].drop_duplicates()
    return missing.merge(plates).astype({"looks_cut": bool})[COLUMNS["missing"]]


def missing_verdict(missing: pd.DataFrame) -> PlateVerdict:
    """What one physical plate's rows of missing.tsv mean for it."""
    if missing.empty:
        return PlateVerdict()
    note = f"There are no genotypes for {len(missing):,} of its sheet's samples (see missing.tsv)."
    if not missing["looks_cut"].any():
        return PlateVerdict((), note)
    note += (
        " The delivery looks cut short: submit all of it, or clear the plate if they were left out"
        " on purpose."
    )
    return PlateVerdict((Reason.MISSING_SAMPLES,), note)
