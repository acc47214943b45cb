"""Checking that all that a workspace should hold is there, and unchanged."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pipeline.files import faults
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import open_ledger


@dataclass(frozen=True)
class Verification:
    """How much was checked, and a line for each fault, with its remedy."""

    plates: int
    batches: int
    faults: list[str]


def verify_workspace(workspace: Path | str) -> Verification:
    opened = Workspace.open(workspace)
    with open_ledger(opened) as ledger:
        found = [f"{opened.ledger}: {line}; restore it" for line in ledger.integrity_faults()]
        plates = ledger.plates.names()
        batches = [batch.name for batch in ledger.batches.all() if batch.finished]
    remedies = {
        opened.plates / digest: f"submit plate {name} again in a new batch"
        for digest, name in plates.items()
    } | {opened.results(name): f"`pipeline resume {name}` writes it again" for name in batches}
    with ThreadPoolExecutor(4) as pool:
        for remedy, damage in zip(remedies.values(), pool.map(faults, remedies), strict=True):
            found += [f"{fault}; {remedy}" for fault in damage]
    return Verification(len(plates), len(batches), found)
