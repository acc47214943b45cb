"""The `ingest` stage: store the plates, and enter their samples in the ledger."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from pipeline.batch.missing import record_missing
from pipeline.batch.plan import Batch, PlannedPlate
from pipeline.errors import InputError, PipelineError, StorageError
from pipeline.execution.stages import Task
from pipeline.files import faults, recover
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.read import Downloads, read_genotypes
from pipeline.genotypes.sources import require_listed_checksums, source_files
from pipeline.genotypes.store import open_store
from pipeline.workspace import sample_sheet
from pipeline.workspace.inputs import is_download, require_unchanged
from pipeline.workspace.layout import Workspace
from pipeline.workspace.plates import (
    Blanked,
    count_left_out,
    plate_lock,
    rebuild_plate,
    rewrite_plate,
    write_plate,
)
from pipeline.workspace.publishing import publishing
from pipeline.workspace.redaction import mask_forgotten, tombstone

log = logging.getLogger(__name__)

_FORGOTTEN = "Left out {} of the file's samples for a forgotten ID; someone new needs a new ID."
_UNLISTED = "Its sheet has no row for {:,} of its samples, and so no sex to check them against."
_EMPTIED = "its calls were erased, since it was shuffled and held someone who has been forgotten"
_RECORDED = ["digest", "sample_id", "plate", *sample_sheet.COLUMNS]


@dataclass(frozen=True)
class StoredPlate:
    """What the later stages need to know of a stored plate without opening it.

    Attributes:
        left_out: How many of the file's samples were not stored, because their IDs were forgotten.
        skipped: What else the reader left out, as in `Genotypes`.
    """

    samples: pd.DataFrame
    from_downloads: bool
    left_out: int
    skipped: Mapping[str, int]


def ingest(
    plate: PlannedPlate,
    workspace: Workspace,
    scratch: Path,
    tombstones: Collection[str],
    downloads: Downloads | None = None,
    *groups: Genotypes | None,
) -> StoredPlate | PipelineError:
    """Store a plate, unless it is stored and sound.

    One plate's failure must not stop the others, so it is returned and not raised.

    Args:
        groups: What `_read_group` made of each group of the plate's `downloads`. If one failed,
            the plate is read here, which says why.
    """
    folder = workspace.plates / plate.digest
    try:
        with plate_lock(workspace, plate.digest):
            recover(folder)
            blanked, damage = Blanked.read(folder), faults(folder)
            if blanked.suspects and plate.sheet and plate.sheet_digest not in blanked.sheets:
                blanked, damage = Blanked(blanked.theirs), [_EMPTIED]
            if damage:
                if plate.genotypes is None:
                    raise StorageError(f"{damage[0]}; submit the plate's genotypes again")
                with publishing(workspace, folder, scratch) as draft:
                    require_unchanged(plate.files)
                    require_listed_checksums(file.path for file in plate.files)
                    if downloads and all(groups):
                        offered = downloads.merge(list(filter(None, groups)))
                    else:
                        offered = read_genotypes(
                            plate.genotypes,
                            plate.manifest,
                            hashcheck=plate.hashcheck,
                            only=_only(plate, tombstones),
                        )
                    if plate.relabelled and plate.sheet:
                        require_unchanged([plate.sheet])
                        offered = sample_sheet.relabel(offered, plate.sheet.path)
                    genotypes = write_plate(
                        workspace, plate.digest, offered, draft, tombstones, blanked=blanked
                    )
                    require_unchanged(plate.files)
            else:
                genotypes = open_store(workspace.store(plate.digest))
                # A plate that was restored from a backup may hold people forgotten since.
                if any(tombstone(name) in tombstones for name in genotypes.samples["sample_id"]):
                    genotypes = rewrite_plate(workspace, plate.digest, tombstones)
            return StoredPlate(
                genotypes.samples,
                genotypes.from_downloads,
                count_left_out(folder),
                genotypes.skipped,
            )
    except PipelineError as error:
        return error
    except (OSError, MemoryError):
        raise  # The machine's trouble, which `resume` may get past.
    except Exception as error:  # A library has met damage that no reader foresaw.
        return InputError(f"{plate.genotypes}: could not be read ({error!r:.200}); check the file")


def _only(plate: PlannedPlate, tombstones: Collection[str]) -> set[Path] | None:
    """The plate's own files, if its folder has other downloads, which are another plate's."""
    own = {file.path for file in plate.files}
    if plate.genotypes and plate.genotypes.is_dir() and not plate.only_new:
        others = (str(path) for path in source_files(plate.genotypes) if path not in own)
        # A forgotten person's download is not in the plan, but is read in order to be counted.
        grown = any(mask_forgotten(path, tombstones) == path for path in others)
        return own if grown and any(map(is_download, own)) else None
    return own if plate.only_new else None


def _read_group(downloads: Downloads, group: list[Path]) -> Genotypes | None:
    with suppress(Exception):
        return downloads.read(group)
    return None


def _start(batch: Batch, plate: PlannedPlate, tombstones: Collection[str]) -> Task:
    """Submit a plate's task, after one for each group of its downloads if it has many."""
    submit, downloads = partial(batch.stages.submit, "ingest"), None
    if plate.genotypes and not (batch.workspace.plates / plate.digest).exists():
        with suppress(PipelineError, OSError):
            downloads = Downloads.of(plate.genotypes, _only(plate, tombstones))
    groups = [submit(_read_group, downloads, g) for g in downloads.groups] if downloads else []
    return submit(ingest, plate, batch.workspace, batch.work, tombstones, downloads, *groups)


@dataclass(frozen=True)
class Intake:
    """The plates that could be read, and those that could not.

    Attributes:
        samples: A row per sample, plate by plate and in each store's order: `digest`, `sample_id`,
            `plate`, the sample sheet's columns and `from_downloads`. Later stages know a sample
            by its row number here.
        failures: Why each failed plate did, by its name.
        notes: What the results should say of a plate, by its digest.
    """

    samples: pd.DataFrame
    failures: dict[str, str]
    notes: dict[str, str]


def take_in(batch: Batch) -> Intake:
    plates, failures = _distinct([plate for plate in batch.plan.plates if not plate.forgotten])
    tombstones = batch.ledger.erasure.tombstones()
    outcomes = batch.stages.gather("ingest", [_start(batch, one, tombstones) for one in plates])
    outcomes = list(map(partial(_after_mending, batch, tombstones), plates, outcomes))
    left_out = sum(plate.forgotten for plate in batch.plan.plates)
    left_out += sum(outcome.left_out for outcome in outcomes if isinstance(outcome, StoredPlate))
    batch.ledger.batches.update(batch.name, left_out=left_out)
    described, notes = {}, {}
    for plate, outcome in zip(plates, outcomes, strict=True):
        try:
            if isinstance(outcome, PipelineError):
                raise outcome
            if outcome.samples.empty:
                log.warning("a plate was left out, since everyone on it has been forgotten")
                continue
            said = [_FORGOTTEN.format(outcome.left_out)] if outcome.left_out else []
            said += [f"Left out {what}: {count:,}." for what, count in outcome.skipped.items()]
            described[plate] = _describe(batch, plate, outcome)
            if unlisted := _count_unlisted(plate, outcome):
                said.append(_UNLISTED.format(unlisted))
            if said:
                notes[plate.digest] = " ".join(said)
                log.warning("plate %s: %s", plate.name, notes[plate.digest])
        except PipelineError as error:
            failures[plate.name] = _read_later(batch, plate) or mask_forgotten(
                str(error), tombstones
            )
    for name, cause in failures.items():
        log.error("plate %s failed: %s", name, cause)
    if not described:
        return Intake(pd.DataFrame(columns=_RECORDED), failures, notes)
    samples = _name_physical_plates(described, [plate.name for plate in batch.plan.plates])
    _record(batch, list(described), samples)
    return Intake(samples, failures, notes)


def _after_mending(
    batch: Batch,
    tombstones: Collection[str],
    plate: PlannedPlate,
    outcome: StoredPlate | PipelineError,
) -> StoredPlate | PipelineError:
    """Rebuild a damaged plate that is only named, from the files that an earlier batch read."""
    if isinstance(outcome, StorageError) and plate.genotypes is None:
        with suppress(StorageError):
            with plate_lock(batch.workspace, plate.digest):
                rebuild_plate(batch.workspace, batch.ledger, plate.digest)
            return ingest(plate, batch.workspace, batch.work, tombstones)
    return outcome


def _distinct(plates: list[PlannedPlate]) -> tuple[list[PlannedPlate], dict[str, str]]:
    """An assay is never counted twice, so a second copy of a plate fails."""
    first: dict[str, PlannedPlate] = {}
    copies = {
        plate.name: f"the same content as plate {first[plate.digest].name}; submit it once"
        for plate in plates
        if first.setdefault(plate.digest, plate) is not plate
    }
    return list(first.values()), copies


def _read_later(batch: Batch, plate: PlannedPlate) -> str | None:
    """What to say of a plate that failed here, if a later batch has read one of its name."""
    later = batch.ledger.plates.read_later(batch.id, plate.name, plate.digest)
    return f"it could not be read then, and batch {later} has a later copy" if later else None


def _describe(batch: Batch, plate: PlannedPlate, stored: StoredPlate) -> pd.DataFrame:
    """What is known of a plate's wells: from the ledger if it can say, else from the sheet."""
    recorded = batch.ledger.samples.of_plate(plate.digest, batch.id)
    # To leave out the sheet must not lift a hold that its sexes brought about.
    if not recorded and plate.sheet is None:
        recorded = batch.ledger.samples.of_plate(plate.digest)
    if not recorded:
        require_unchanged([plate.sheet] if plate.sheet else [])
        sheet = plate.sheet.path if plate.sheet else None
        # The file's pedigree goes first, since only this reading has it and the sheet may fail.
        _record_parents(batch, plate, sample_sheet.reported_parents(stored.samples))
        samples = sample_sheet.describe_samples(stored.samples, sheet, partial=plate.only_new)
        if sheet:
            _record_parents(batch, plate, sample_sheet.reported_parents(stored.samples, sheet))
    else:
        rows = pd.DataFrame(map(vars, recorded)).astype({"role": str})
        rows = rows[["sample_id", *sample_sheet.COLUMNS]].astype({"positive": "boolean"})
        samples = stored.samples[["sample_id"]].merge(rows, how="left")
    return samples.assign(digest=plate.digest, from_downloads=stored.from_downloads)


def _count_unlisted(plate: PlannedPlate, stored: StoredPlate) -> int:
    """How many samples have neither a row in the plate's sheet nor a sex in their file."""
    with suppress(PipelineError):  # A resumed batch does without a sheet that has gone.
        if plate.sheet:
            ids = stored.samples["sample_id"]
            listed = sample_sheet.listed_wells(plate.sheet.path, ids)["sample_id"]
            return int((~ids.isin(listed) & (stored.samples["sex"] == "")).sum())
    return 0


def _record_parents(batch: Batch, plate: PlannedPlate, parents: Mapping[str, list[str]]) -> None:
    forgotten = batch.ledger.erasure.tombstones()
    known = {
        child: [p for p in own if tombstone(p) not in forgotten] for child, own in parents.items()
    }
    batch.ledger.relatives.set_parents(plate.digest, known)


def _name_physical_plates(
    described: dict[PlannedPlate, pd.DataFrame], taken: list[str]
) -> pd.DataFrame:
    """A file that holds several plates gives each its `Sample_Plate`, made unique if need be."""
    labels = {plate: set(samples["sheet_plate"]) for plate, samples in described.items()}
    split = {plate: found - {""} for plate, found in labels.items() if len(found) > 1}
    uses = Counter([*taken, *(label for found in split.values() for label in found)])

    def named(plate: PlannedPlate) -> pd.DataFrame:
        names = {
            label: label if uses[label] == 1 else f"{plate.name}/{label}"
            for label in split.get(plate, ())
        }
        sheet_plate = described[plate]["sheet_plate"]
        return described[plate].assign(plate=[names.get(key, plate.name) for key in sheet_plate])

    return pd.concat(map(named, described), ignore_index=True)


def _record(batch: Batch, plates: list[PlannedPlate], samples: pd.DataFrame) -> None:
    ledger = batch.ledger
    with ledger.transaction():
        ledger.plates.add({p.digest: {str(f.path): f.sha256 for f in p.files} for p in plates})
        new = samples.loc[~samples["digest"].isin(ledger.samples.digests(batch.id)), _RECORDED]
        ledger.samples.add(batch.id, new.to_dict("records"))
        for plate in plates:
            if len(own := new[new["digest"] == plate.digest]):
                record_missing(batch, plate, own)
