"""What people decided about flagged samples and held plates."""

from collections.abc import Iterable
from dataclasses import dataclass

from pipeline.workflows.storage.ledger import Ledger


@dataclass(frozen=True)
class Decision:
    action: str
    reasons: str
    user: str

    def clears(self, reasons: Iterable[str]) -> bool:
        """A clearance answers the findings that were before its author, and no later ones."""
        return self.action == "clear" and set(reasons) <= set(self.reasons.split(";"))


def standing_decisions(
    ledger: Ledger, digests: Iterable[str]
) -> dict[tuple[str, str, str], Decision]:
    """The newest decision on each subject of these plates, by digest, kind and subject."""
    return {
        (digest, row["kind"], row["subject"]): Decision(row["action"], row["reasons"], row["user"])
        for digest in digests
        for row in ledger.run("SELECT * FROM decisions WHERE digest = ? ORDER BY id", digest)
    }


def batches_awaiting_decisions(ledger: Ledger) -> list[str]:
    """The batches whose results do not yet reflect a decision on one of their plates."""
    query = """
        SELECT DISTINCT batches.name FROM decisions
        JOIN submissions USING (digest) JOIN batches ON batches.id = batch
        WHERE decisions.id > last_decision ORDER BY batch
    """
    return ledger.column(query)
