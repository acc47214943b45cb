"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import cast

import numba

# Sums may be reordered and fused, so that loops vectorise. NaN and infinity keep their meaning.
_VECTORISING = {"reassoc", "contract", "arcp", "nsz"}


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on first use and cache the machine code on disk.

    Kernels are serial and release the GIL. Dask supplies the parallelism, and numba's own thread
    pool can abort the process when several threads enter it.
    """
    compile_ = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath=_VECTORISING)
    return cast("Callable[P, R]", compile_(function))
