"""Calls that arrive a block at a time, from a file that may be larger than memory."""

from tempfile import SpooledTemporaryFile

import numpy as np

from pipeline.arrays import Calls

IN_MEMORY_BYTES = 2**28


class CallSpool(SpooledTemporaryFile[bytes]):
    """Write each block's bytes to it. A plate's stay in memory; more go to a nameless file."""

    def __init__(self) -> None:
        super().__init__(IN_MEMORY_BYTES)

    def calls(self, variants: int, samples: int) -> Calls:
        """All that was written. It stays valid once the spool is closed."""
        self.seek(0)
        if variants * samples > IN_MEMORY_BYTES:
            return np.asarray(np.memmap(self, np.int8, "c", shape=(variants, samples)))
        calls = np.empty((variants, samples), np.int8)
        self.readinto(calls.data)
        return calls
