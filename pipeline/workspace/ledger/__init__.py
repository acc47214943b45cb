"""The workspace's SQLite record, and all of the package's SQL.

Commands write it; workers never do. Each subject's records and queries have a module here.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger.backup import Backup
from pipeline.workspace.ledger.batches import Batches
from pipeline.workspace.ledger.database import Database, connect
from pipeline.workspace.ledger.erasure import Erasure
from pipeline.workspace.ledger.missing import Missing
from pipeline.workspace.ledger.outcomes import Outcomes
from pipeline.workspace.ledger.plates import Plates
from pipeline.workspace.ledger.relatives import Relatives
from pipeline.workspace.ledger.review import Review
from pipeline.workspace.ledger.samples import Samples


class Ledger:
    """An open ledger. Outside `with ledger.transaction():`, each method commits at once."""

    def __init__(self, database: Database, backup: Path) -> None:
        self.backup = Backup(database, backup)
        self.batches = Batches(database)
        self.plates = Plates(database)
        self.samples = Samples(database)
        self.missing = Missing(database)
        self.outcomes = Outcomes(database)
        self.review = Review(database)
        self.relatives = Relatives(database)
        self.erasure = Erasure(database)
        self.transaction = database.transaction
        self.integrity_faults = database.integrity_faults


@contextmanager
def open_ledger(workspace: Workspace) -> Iterator[Ledger]:
    """Open a workspace's ledger, creating or migrating its tables if need be.

    One that is older than its backup is brought up to date, and changes are backed up on leaving.

    Raises:
        StorageError: It is damaged, cannot be written, or is from a newer release.
    """
    with connect(workspace.ledger) as database:
        ledger = Ledger(database, workspace.backup)
        if not os.access(workspace.ledger, os.W_OK):
            yield ledger
            return
        ledger.backup.restore()
        try:
            yield ledger
        finally:
            with suppress(OSError):  # On a full disk, the next command tries again.
                ledger.backup.update()
