"""Mending a workspace: taking strays back into the ledger, and rebuilding damaged plates."""

import getpass
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.authenticity.analysis import COUNTS
from pipeline.codes import RECOLLECT_REASONS, Action, BatchState, Kind, PlateStatus, Status
from pipeline.errors import StorageError
from pipeline.files import faults, remove
from pipeline.genotypes.store import open_store
from pipeline.results import BatchResults, read_results
from pipeline.tables import records
from pipeline.workspace import verify
from pipeline.workspace.forget import erase
from pipeline.workspace.inputs import InputFile, hash_files, relocated
from pipeline.workspace.layout import Workspace, exclusive
from pipeline.workspace.ledger import Ledger, open_ledger
from pipeline.workspace.ledger.missing import MissingSample
from pipeline.workspace.ledger.plates import FORGOTTEN
from pipeline.workspace.ledger.review import Decision, Hold, failure_line
from pipeline.workspace.plates import (
    rebuild_plate,
    shows_the_erased,
    stored_ids,
    unreadable_indexes,
)
from pipeline.workspace.provenance import newer_batches, read_provenance, stray_batches
from pipeline.workspace.redaction import tombstone
from pipeline.workspace.sample_sheet import describe_samples
from pipeline.workspace.source import unchanged_source

_PUBLISHED = ["sample_id", "plate", "reported_sex", "well", "role", "study"]
_ONLY_IN_SHEET = ["sheet_plate", "extraction_id", "positive"]
_RECOVERED = "Recovered from the published results"


def repair_workspace(workspace: Path | str) -> list[str]:
    """Mend what `verify_workspace` finds, as far as the workspace and the source files allow.

    Batches that the ledger has lost are entered again from their results. Damaged plates are
    rebuilt, and erasures are finished.

    Args:
        workspace: The workspace's folder. Its ledger may be old, empty or missing.

    Returns:
        A line for each thing done.

    Example:
        print(*repair_workspace("workspace"), *verify_workspace("workspace").faults)
    """
    opened = Workspace(Path(workspace).resolve())
    if opened.stored_digests():
        opened.make_file(opened.ledger)
    opened = Workspace.create(Workspace.open(workspace).root)
    done = []
    with exclusive(opened), open_ledger(opened) as ledger:
        if ledger.backup.is_damaged():
            ledger.backup.save()
        verify.restore_displaced(opened, ledger)
        for lost in verify.lost_tombstones(opened, ledger):
            ledger.erasure.begin(lost, [])
        names = [*newer_batches(opened, ledger), *stray_batches(opened, ledger)]
        for name in sorted(names, key=lambda n: read_provenance(opened.results(n))["published"]):
            try:
                with ledger.transaction():
                    done += _take_in_batch(opened, ledger, read_results(opened.results(name)))
            except StorageError as error:
                done.append(
                    f"Could not take in batch {name}, so restore it or move it out: {error}"
                )
        for digest in verify.stray_plates(opened, ledger):
            name = ledger.plates.add_recovered(digest)
            done.append(f"Took in plate {name}, which has no results; submit it under that name")
        done += _rebuild_plates(opened, ledger)
        done += _finish_erasures(opened, ledger)
    return done


def _rebuild_plates(workspace: Workspace, ledger: Ledger) -> list[str]:
    for path in verify.damaged_snp_lists(workspace):
        remove(path)
    done, names = [], ledger.plates.known()
    for digest in dict.fromkeys([*ledger.plates.accepted(), *workspace.stored_digests()]):
        damaged = faults(workspace.plates / digest) or unreadable_indexes(workspace, [digest])
        if damaged or shows_the_erased(workspace, digest):
            try:
                rebuild_plate(workspace, ledger, digest)
                done.append(f"Rebuilt plate {names[digest]}")
            except StorageError:
                done.append(f"Could not rebuild plate {names[digest]} without its source files")
    return done


def _finish_erasures(workspace: Workspace, ledger: Ledger) -> list[str]:
    unfinished = ledger.erasure.unfinished()
    plates = stored_ids(workspace)
    stored = (name for ids in plates.values() for name in ids or ())
    everyone = {*stored, *ledger.erasure.sample_ids()} if unfinished else set()
    people = {name for name in everyone if tombstone(name) in unfinished}
    # The ledger's rows go last, so an erasure that has left no ID behind was all but finished.
    for finished in set(unfinished) - set(map(tombstone, people)):
        ledger.erasure.vacuum()
        ledger.erasure.finish(finished)
    people.update(verify.half_erased(workspace, ledger, plates))
    erased = sum(not erase(workspace, ledger, name).faults for name in sorted(people))
    return [f"Finished erasing {erased} of {len(people)} forgotten people"] if people else []


def _take_in_batch(workspace: Workspace, ledger: Ledger, results: BatchResults) -> list[str]:
    """Enter a batch in the ledger as its results show it."""
    provenance, name = results.provenance, results.provenance["batch"]
    plan = _plan(relocated(provenance, workspace.root), results)
    known = ledger.batches.find(name)
    same = known and [p["digest"] for p in ledger.batches.plan(name)["plates"]] == list(
        provenance["plates"].values()
    )
    batch = known.id if known and same else ledger.batches.add(name, plan)
    done, parts, unclaimed = [f"Took in batch {name}"], [], results.samples
    for plate in plan["plates"]:
        if plate["name"] in set(
            results.plates["plate"][results.plates["status"] == PlateStatus.FAILED]
        ):
            continue
        if not workspace.store(plate["digest"]).is_dir() and FORGOTTEN in plate["name"]:
            continue
        genotyped = open_store(workspace.store(plate["digest"])).samples
        # samples.tsv lists the plates in the plan's order.
        rows = unclaimed[unclaimed["sample_id"].isin(genotyped["sample_id"])]
        rows = rows.drop_duplicates("sample_id")
        unclaimed = unclaimed.drop(rows.index)
        if rows.empty:
            continue
        sheet = _sheet_columns(ledger, plate, genotyped)
        if sheet is None:
            label = rows["plate"].where(rows["plate"] != plate["name"], "")
            rows = rows.assign(sheet_plate=label, extraction_id="", positive=None)
            if (rows["study"] != "").any():
                done.append(
                    f"Plate {plate['name']} has study wells; submit it again with its sheet"
                )
        else:
            rows = rows.drop(columns=_ONLY_IN_SHEET, errors="ignore").merge(sheet, how="left")
        parts.append(rows.assign(digest=plate["digest"]))
    if parts:
        files = {p["digest"]: {f["path"]: f["sha256"] for f in p["files"]} for p in plan["plates"]}
        ledger.plates.add({part["digest"].iloc[0]: files[part["digest"].iloc[0]] for part in parts})
        _take_in_samples(ledger, batch, pd.concat(parts), results)
        _recover_decisions(ledger, pd.concat(parts), provenance["published"])
    failed = results.plates[results.plates["status"] == PlateStatus.FAILED]
    message = "\n".join(map(failure_line, failed["plate"], failed["reasons"]))
    # Results of version 1 do not say which decisions they reflect.
    reflected = provenance.get(
        "last_decision", ledger.review.last_decision(provenance["published"])
    )
    ledger.relatives.set_named(batch, results.relatives_elsewhere)
    ledger.batches.update(
        name,
        state=BatchState.PARTIAL if message else BatchState.DONE,
        message=message,
        counts=results.counts,
        last_decision=min(reflected, ledger.review.last_decision()),
        finished=provenance["published"],
    )
    return done


def _plan(provenance: dict[str, Any], results: BatchResults) -> dict[str, Any]:
    """The plan behind some results. It names only the input files that are still as they were."""
    settings, checksums = provenance["settings"], set(provenance["input_checksums"].values())
    entries = {entry["name"]: entry for entry in settings["plates"]}
    read = [
        {"path": path, "sha256": sha256} for path, sha256 in provenance["input_checksums"].items()
    ]

    def described(file: InputFile) -> dict[str, str]:
        return asdict(file) | {"path": str(file.path)}

    def unchanged(path: str | None) -> dict[str, str] | None:
        if not path or not Path(path).is_file():
            return None
        (file,) = hash_files([Path(path)], None).values()
        return described(file) if file.sha256 in checksums else None

    plates = []
    for name, digest in provenance["plates"].items():
        entry = entries.get(name, {})
        plate = {"name": name, "digest": digest, "sheet": unchanged(entry.get("samples"))}
        paths: dict[str, Any] = {key: entry.get(key) for key in ("genotypes", "manifest")}
        paths["hashcheck"] = entry.get("hashcheck", True)
        tables = entry.get("samples"), settings["studies"]
        own = [file for file in read if file["path"] not in tables]
        if source := unchanged_source(plate | paths | {"files": own}):
            how = {"relabelled": bool(source.labels), "only_new": source.partial}
            plates.append(plate | paths | how | {"files": list(map(described, source.files))})
        else:
            plates.append(plate | {"genotypes": None, "manifest": None, "files": []})
    studies = results.authenticity.reindex(columns=["study", *COUNTS, "source"])
    return {
        "settings": settings,
        "panel": provenance["panel"],
        "plates": plates,
        "studies": records(studies[studies["source"] == "studies table"].drop(columns="source")),
        "studies_file": unchanged(settings["studies"]),
    }


def _sheet_columns(
    ledger: Ledger, plate: dict[str, Any], genotyped: pd.DataFrame
) -> pd.DataFrame | None:
    """What a plate's sample sheet said that the results do not repeat, if that can be known."""
    if plate["sheet"]:
        table = describe_samples(genotyped, Path(plate["sheet"]["path"]), partial=True)
    elif recorded := ledger.samples.of_plate(plate["digest"]):
        table = pd.DataFrame(map(vars, recorded))
    else:
        return None
    return table[["sample_id", *_ONLY_IN_SHEET]]


def _take_in_samples(
    ledger: Ledger, batch: int, samples: pd.DataFrame, results: BatchResults
) -> None:
    columns = ["digest", *_PUBLISHED, *_ONLY_IN_SHEET, "call_rate", "status", "reasons"]
    ledger.samples.add(batch, records(samples[columns].fillna({"call_rate": 0})))
    keys = samples.drop_duplicates("plate")[["digest", "sheet_plate", "plate"]]
    missing = records(results.missing.merge(keys).drop(columns="plate"))
    ledger.missing.add(batch, (MissingSample(**row) for row in missing))
    physical = records(results.plates.merge(keys))
    held = [plate for plate in physical if plate["status"] == PlateStatus.HELD]
    fields = ("digest", "sheet_plate", "plate", "reasons", "note")
    ledger.review.set_holds(batch, (Hold(*(plate[key] for key in fields)) for plate in held))
    ledger.review.mark_turned()


def _recover_decisions(ledger: Ledger, samples: pd.DataFrame, published: str) -> None:
    """Record the decisions that results show, if the ledger's backup was lost along with it.

    Otherwise `resume` would publish what was withdrawn, or undo a clearance.
    """
    standing = ledger.review.standing(samples["digest"].unique())
    for row in records(samples):
        failed = row["reasons"].split(";")
        withdrawn = row["status"] == Status.RECOLLECT and RECOLLECT_REASONS.isdisjoint(failed)
        action = Action.RECOLLECT if withdrawn else Action.CLEAR
        key = row["digest"], Kind.SAMPLE, row["sample_id"]
        subjects = [key, *[(row["digest"], Kind.PLATE, row["sheet_plate"])] * withdrawn]
        made = (standing[subject] for subject in subjects if subject in standing)
        known = any(decision.action == action or decision.time >= published for decision in made)
        if (withdrawn or row["cleared"]) and not known:
            reasons, user = row["reasons"] if withdrawn else row["cleared"], getpass.getuser()
            decision = Decision(*key, row["plate"], action, reasons, _RECOVERED, user, published)
            ledger.review.add(decision)
