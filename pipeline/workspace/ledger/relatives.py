"""The ledger's part in finding relatives: who takes part, reported parents, and where pairs are."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass

from pipeline.workspace.ledger.database import Database
from pipeline.workspace.ledger.outcomes import CURRENT


@dataclass(frozen=True)
class Parentage:
    """A reported parent, `other_id`, of an assay."""

    digest: str
    sample_id: str
    other_id: str


@dataclass(frozen=True)
class Relatives:
    """Queries on relatives. A `batch` argument is a batch's ID."""

    db: Database

    def current_customers(self) -> Iterator[tuple[str, list[str]]]:
        """Each stored plate, in order of arrival, with the IDs that have a current estimate.

        Controls are left out, since each would give a pair for every plate that it was ever on.
        """
        query = "SELECT sample_id FROM samples WHERE digest = ? AND role != 'control'"
        for digest in self.db.column("SELECT digest FROM plates ORDER BY arrival, digest"):
            if ids := self.db.column(f"{query} AND {CURRENT}", digest):
                yield digest, ids

    def current_assays(self, sample_id: str, *, controls: bool = True) -> list[str]:
        """The digests of the plates on which an ID has a current estimate."""
        query = "SELECT digest FROM samples WHERE sample_id = ? AND (? OR role != 'control')"
        return self.db.column(f"{query} AND {CURRENT}", sample_id, controls)

    def set_parents(self, digest: str, parents: Mapping[str, Iterable[str]]) -> None:
        """Replace the reported parents of some of a plate's samples."""
        with self.db.revising() if parents else nullcontext():
            for child, own in parents.items():
                self.db.run("DELETE FROM parents WHERE digest = ? AND sample_id = ?", digest, child)
                self.db.put("parents", (vars(Parentage(digest, child, parent)) for parent in own))

    def parentages(self, digests: Iterable[str], sample_ids: Iterable[str]) -> list[Parentage]:
        """Those of children on these plates, and those that name one of these IDs as the parent."""
        query = """
            SELECT * FROM parents WHERE digest IN (SELECT value FROM json_each(?))
            OR other_id IN (SELECT value FROM json_each(?))
        """
        return self.db.records(Parentage, query, *(json.dumps([*v]) for v in (digests, sample_ids)))

    def set_named(self, batch: int, sample_ids: Iterable[str]) -> None:
        """Record which people of other batches a batch has found to be relatives."""
        with self.db.transaction():
            self.db.run("DELETE FROM named_relatives WHERE batch = ?", batch)
            self.db.put("named_relatives", ({"other_id": i, "batch": batch} for i in sample_ids))

    def batches_naming(self, sample_id: str) -> list[str]:
        """The names of the batches that `set_named` has this ID for, oldest first."""
        query = """
            SELECT name FROM named_relatives JOIN batches ON batches.id = batch
            WHERE other_id = ? ORDER BY batch
        """
        return self.db.column(query, sample_id)
