"""Names for the array types that cross module boundaries."""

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
