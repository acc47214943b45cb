"""Names for the array types that cross module boundaries, and the way through a long array."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Calls = NDArray[np.int8]
"""Copies of the alternate allele, shaped (variants, samples). Negative means no call."""

type Bits = NDArray[np.uint64]
"""Calls packed two bits each, shaped (samples, 2, words); see `pipeline.genotypes.packed`."""

type Floats = NDArray[np.floating[Any]]
type Integers = NDArray[np.integer[Any]]
type Flags = NDArray[np.bool_]


def spans(length: int, step: int) -> Iterator[slice]:
    """Consecutive slices of at most `step` that cover `length` items."""
    return (slice(start, min(start + step, length)) for start in range(0, length, step))
