"""The `kinship` stage: relatives among a batch's samples, and between them and the panel."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, combinations_with_replacement

import numpy as np
import pandas as pd

from pipeline.arrays import Integers
from pipeline.batch.plan import Batch
from pipeline.batch.sample_qc import Part
from pipeline.panel.panel import PanelHandle
from pipeline.relatedness.kinship import Cohort, find_relatives

_PARTS_PER_TILE = 6


@dataclass(frozen=True)
class _Tile:
    """Some parts against themselves, against other parts or, given none, against the panel."""

    first: tuple[Part, ...]
    second: tuple[Part, ...]
    panel: PanelHandle


def find_kinship(batch: Batch, parts: Sequence[Part]) -> pd.DataFrame:
    """Related pairs, as `find_relatives` gives them, with `first` a row number in the batch.

    So is `second`, unless `reference` holds an ID: then it is that person's row in the panel.
    """
    groups = list(batched(parts, _PARTS_PER_TILE))
    pairs = [*((group, ()) for group in groups), *combinations_with_replacement(groups, 2)]
    tiles = [_Tile(first, second, batch.panel) for first, second in pairs]
    found = batch.stages.map_saved("kinship", _search, tiles, batch.work)
    return pd.concat(found).sort_values(["first", "reference", "second"], ignore_index=True)


def load_cohort(parts: Sequence[Part]) -> tuple[Cohort, Integers]:
    """The parts' people as one cohort, and their row numbers in the batch."""
    together = Cohort.together([part.cohort.load() for part in parts])
    return together, np.concatenate([np.array(part.rows) for part in parts])


def _search(tile: _Tile) -> pd.DataFrame:
    loaded = tile.panel.load()
    panel, frequencies = loaded.panel, loaded.reference.frequencies
    first, rows = load_cohort(tile.first)
    if tile.second:
        second, others = (None, rows) if tile.second == tile.first else load_cohort(tile.second)
        pairs = find_relatives(first, second, frequencies)
        pairs = pairs.assign(second=others[pairs["second"]], reference="")
    else:
        own_region = np.eye(len(panel.regions))[panel.sample_region]
        references = Cohort(panel.bits, own_region, np.zeros(len(own_region), np.bool_))
        pairs = find_relatives(first, references, frequencies)
        pairs["reference"] = panel.samples["sample_id"].to_numpy()[pairs["second"]]
    return pairs.assign(first=rows[pairs["first"]])
