"""The one way that kernels are compiled, and what several of them need."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.extending import intrinsic

# Sums may be reordered and fused, so that loops vectorise. NaN and infinity keep their meaning.
_VECTORISING = {"reassoc", "contract", "arcp", "nsz"}


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on first use and cache the machine code on disk.

    Kernels are serial and release the GIL. Dask supplies the parallelism, and numba's own thread
    pool can abort the process when several threads enter it.
    """
    compile_ = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath=_VECTORISING)
    return cast("Callable[P, R]", compile_(function))


def read_only(array: Any) -> Any:
    """Numba compiles again for each memory order and for read-only arrays: give it one kind."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@intrinsic  # type: ignore[untyped-decorator]
def popcount(_context: Any, _word: Any) -> Any:
    """The number of set bits. LLVM picks the widest instruction that the processor has."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), generate
