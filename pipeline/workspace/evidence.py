"""The review queue with the evidence that the operator's report gives for each sample."""

import logging
from pathlib import Path

from pipeline.errors import StorageError
from pipeline.reports.queue import review_queue as reported_queue
from pipeline.results import read_tables
from pipeline.workspace.layout import Workspace

log = logging.getLogger(__name__)


def with_evidence(workspace: Path | str, queue: list[dict[str, str]]) -> list[dict[str, str]]:
    """Return the rows of `review_queue` with each sample's well and evidence as its `note`."""
    opened, found = Workspace.open(workspace), {}
    for batch in {row["batch"] for row in queue if row["sample_id"]}:
        try:
            tables = "samples", "plates", "relatives"
            samples = reported_queue(read_tables(opened.results(batch), tables)).samples
        except StorageError as error:
            log.warning("The evidence of batch %s cannot be shown: %s", batch, error)
            continue
        for sample in samples:
            matches = ", ".join(" on ".join(other) for other in sample["duplicates"][:3])
            cause = ", ".join(sample["likely_cause"])
            sentences = (
                sample["findings"],
                matches and f"Matches {matches}",
                sample["note"][:1].upper() + sample["note"][1:],
                cause and f"The likely cause is plate {cause}, not this sample. Settle that first",
                sample["well"] and f"Well {sample['well']}",
            )
            note = " ".join(f"{each.rstrip('.')}." for each in sentences if each)
            found[batch, sample["sample_id"], sample["plate"]] = {"note": note}
    return [row | found.get((row["batch"], row["sample_id"], row["plate"]), {}) for row in queue]
