"""The workspace's SQLite record, and all of the package's SQL.

Commands write it; workers never do. Each subject's records and queries have a module here.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger.batches import Batches
from pipeline.workspace.ledger.database import Database, connect
from pipeline.workspace.ledger.erasure import Erasure
from pipeline.workspace.ledger.outcomes import Outcomes
from pipeline.workspace.ledger.plates import Plates
from pipeline.workspace.ledger.relatives import Relatives
from pipeline.workspace.ledger.review import Review
from pipeline.workspace.ledger.samples import Samples


class Ledger:
    """An open ledger. Outside `with ledger.transaction():`, each method commits at once."""

    def __init__(self, database: Database) -> None:
        self.batches = Batches(database)
        self.plates = Plates(database)
        self.samples = Samples(database)
        self.outcomes = Outcomes(database)
        self.review = Review(database)
        self.relatives = Relatives(database)
        self.erasure = Erasure(database)
        self.transaction = database.transaction
        self.integrity_faults = database.integrity_faults


@contextmanager
def open_ledger(workspace: Workspace) -> Iterator[Ledger]:
    """Open a workspace's ledger, creating or migrating its tables if need be.

    Raises:
        StorageError: It is damaged, cannot be written, or is from a newer release.
    """
    with connect(workspace.ledger) as database:
        yield Ledger(database)
