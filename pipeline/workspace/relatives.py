"""One person's relatives, from their own batch and from every batch that found them since."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pipeline.codes import Source
from pipeline.errors import UsageError
from pipeline.results import PAIR, read_result_table
from pipeline.workspace.layout import Workspace
from pipeline.workspace.ledger import Ledger, open_ledger
from pipeline.workspace.redaction import tombstone

_OWN, _OTHER = PAIR[:2], PAIR[2:4]


@dataclass(frozen=True)
class SampleRelatives:
    """A person's rows of relatives.tsv and shared_segments.tsv, with them always as `sample_id`.

    Attributes:
        relatives: Closest first. `batch` is the one that found the pair.
    """

    relatives: pd.DataFrame
    shared_segments: pd.DataFrame


def sample_relatives(workspace: Path | str, sample_id: str) -> SampleRelatives:
    """List a person's relatives in the workspace and the panel, whoever was genotyped first.

    Assays that have no current estimate take no part: those that failed, wait for a decision, or
    were withdrawn or superseded.

    Raises:
        UsageError: The person has no current estimate.
    """
    opened = Workspace.open(workspace)
    with open_ledger(opened) as ledger:
        records, forgotten = ledger.samples.with_id(sample_id), ledger.erasure.tombstones()
        if not records or tombstone(sample_id) in forgotten:
            raise UsageError(f"the workspace has no sample {sample_id!r}; check the ID")
        if not (plates := _current_plates(ledger, sample_id)):
            raise UsageError(f"{sample_id!r} has no current estimate; `pipeline show` says why")
        own = [record.batch for record in records if record.status and record.plate in plates]
        batches = list(dict.fromkeys([*own, *ledger.relatives.batches_naming(sample_id)]))
        pairs, segments = (
            pd.concat(_rows_about(sample_id, plates, opened, batch, name) for batch in batches)
            for name in ("relatives", "shared_segments")
        )
        current = [
            source == Source.PANEL
            or (plate in _current_plates(ledger, other) and tombstone(other) not in forgotten)
            for other, plate, source in pairs[PAIR[2:]].to_numpy()
        ]
    pairs = pairs.loc[current].assign(in_panel=lambda table: table["other_source"] == Source.PANEL)
    pairs = pairs.drop_duplicates(["other_id", "in_panel"], keep="last").drop(columns="in_panel")
    pairs = pairs.sort_values("kinship", ascending=False, kind="stable", ignore_index=True)
    return SampleRelatives(pairs, pairs[[*PAIR, "batch"]].merge(segments))


def _current_plates(ledger: Ledger, sample_id: str) -> set[str]:
    """Every name that the plates of an ID's current assays have had."""
    digests = ledger.relatives.current_assays(sample_id)
    return {
        record.plate for record in ledger.samples.with_id(sample_id) if record.digest in digests
    }


def _rows_about(
    sample_id: str, plates: set[str], workspace: Workspace, batch: str, table: str
) -> pd.DataFrame:
    rows = read_result_table(workspace.results(batch), table).assign(batch=batch)
    turned = rows[rows["other_source"] != Source.PANEL].rename(
        columns=dict(zip(_OWN + _OTHER, _OTHER + _OWN, strict=True))
    )
    turned["other_source"] = turned["other_source"].replace(Source.EARLIER, str(Source.LATER))
    rows = pd.concat([rows, turned])
    return rows[(rows["sample_id"] == sample_id) & rows["plate"].isin(plates)]
