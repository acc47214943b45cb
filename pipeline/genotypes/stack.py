"""Files of the same people, such as one per chromosome, as one dataset."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.arrays import Integers
from pipeline.genotypes.dataset import FIELDS, Genotypes, LazyArray
from pipeline.genotypes.normalise import everyone


def stack(parts: Sequence[Genotypes]) -> Genotypes:
    """The parts' variants in turn, lazily. People are matched by ID, and `ABSENT` where lacking."""
    if len(parts) == 1:
        return parts[0]
    samples = everyone([part.samples for part in parts]).drop_duplicates(
        "sample_id", ignore_index=True
    )
    columns = [
        pd.Index(part.samples["sample_id"]).get_indexer(samples["sample_id"]) for part in parts
    ]
    variants = pd.concat((part.variants for part in parts), ignore_index=True)
    if "end" in variants:
        variants["end"] = variants["end"].fillna(0).astype(np.int64)
    fields: dict[str, Any] = {
        name: LazyArray(
            partial(_read_stacked, name, parts, columns),
            (len(variants), len(samples), *field.axes),
            field.dtype,
        )
        for name, field in FIELDS.items()
        if any(name in part.fields for part in parts)
    }
    return Genotypes(variants, samples, merged=any(part.merged for part in parts), **fields)


def _read_stacked(
    name: str, parts: Sequence[Genotypes], columns: Sequence[Integers], rows: slice, people: slice
) -> NDArray[Any]:
    """`columns` has, for each part, every person's column in it, or -1."""
    values = FIELDS[name].filled(rows.stop - rows.start, people.stop - people.start)
    start = 0
    for part, places in zip(parts, columns, strict=True):
        first, stop = max(rows.start, start), min(rows.stop, start + len(part.variants))
        present = np.flatnonzero(places[people] >= 0)
        if first < stop and len(present) and name in part.fields:
            own = places[people][present]
            block = part.fields[name][first - start : stop - start, own.min() : own.max() + 1]
            block = block.take(own - own.min(), axis=1)
            values[first - rows.start : stop - rows.start, present] = block
        start += len(part.variants)
    return values
