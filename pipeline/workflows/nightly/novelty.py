"""What in the inbox no batch has had yet, going by content."""

import json
from pathlib import Path

from pipeline.errors import UsageError
from pipeline.workflows.batch.settings import PlateSettings
from pipeline.workflows.status import NIGHTLY_PREFIX
from pipeline.workflows.storage.inputs import InputFile, hash_files, plate_digest, plate_files
from pipeline.workflows.storage.ledger import Ledger


def new_plates(
    plates: list[PlateSettings], ledger: Ledger
) -> tuple[list[PlateSettings], list[str]]:
    """The plates whose genotypes or sheet no batch has had, and an error for each unreadable one.

    A plate that failed stays failed until it is corrected or renamed, or the manifest changes.
    """
    stored = """
        SELECT 1 FROM submissions JOIN plates USING (digest)
        WHERE digest = ? AND ? IN ('', sheet_digest)
    """
    tried = "SELECT 1 FROM submissions WHERE digest = ? AND sheet_digest = ? AND name = ?"
    manifests = _earlier_manifests(ledger)
    new: dict[str, PlateSettings] = {}
    errors = []
    # Of two copies of a plate, the one with a sheet is taken.
    for plate in sorted(plates, key=lambda plate: plate.samples is None):
        assert plate.genotypes
        try:
            files = hash_files(plate_files(plate.genotypes, plate.manifest), ledger)
            sheet = plate.samples and hash_files([plate.samples], ledger)[plate.samples].sha256
        except UsageError as error:
            errors.append(f"plate {plate.name}: {error}")
            continue
        digest = plate_digest(plate.genotypes, list(files.values()))
        # A manifest is part of a plate's digest, but another manifest makes no plate new.
        own = [file for path, file in files.items() if path != plate.manifest]
        earlier = (plate_digest(plate.genotypes, [*own, *manifest]) for manifest in manifests)
        digests, sheet = [digest, *earlier], sheet or ""
        seen = ledger.run(tried, digest, sheet, plate.name) or any(
            ledger.run(stored, known, sheet) for known in digests
        )
        if not seen or (sheet and _last_sheet(plate.name, digests, ledger) not in (None, sheet)):
            new.setdefault(digest, plate)
    return [plate for plate in plates if plate in new.values()], errors


def _last_sheet(name: str, digests: list[str], ledger: Ledger) -> str | None:
    """The sheet that the inbox last gave a plate. To undo a correction is a change too."""
    query = """
        SELECT sheet_digest FROM submissions JOIN batches ON batches.id = batch
        WHERE submissions.name = ? AND digest IN (SELECT value FROM json_each(?))
        AND batches.name GLOB ? ORDER BY batch DESC LIMIT 1
    """
    return next(iter(ledger.column(query, name, json.dumps(digests), f"{NIGHTLY_PREFIX}*")), None)


def _earlier_manifests(ledger: Ledger) -> list[list[InputFile]]:
    """What plates have been read with: no manifest, or any of these."""
    query = """
        SELECT DISTINCT json_extract(value, '$.files[#-1].path'),
            json_extract(value, '$.files[#-1].sha256')
        FROM batches, json_each(plan, '$.plates')
        WHERE json_extract(value, '$.manifest') = json_extract(value, '$.files[#-1].path')
    """
    found = map(dict.values, ledger.run(query))
    return [[], *([InputFile(Path(path), "", sha256)] for path, sha256 in found)]


def studies_changed(studies: Path | None, ledger: Ledger) -> bool:
    """Whether the table differs from the last night's or, before the first, from every batch's."""
    if not studies:
        return False
    query = """
        SELECT json_extract(plan, '$.studies_file.sha256') AS sha256 FROM batches
        WHERE sha256 IS NOT NULL AND name GLOB ? ORDER BY id DESC
    """
    known = ledger.column(query, f"{NIGHTLY_PREFIX}*")[:1] or ledger.column(query, "*")
    return hash_files([studies], ledger)[studies].sha256 not in known
