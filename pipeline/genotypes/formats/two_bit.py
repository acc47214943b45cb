"""Calls packed four to a byte in records of one length, as in a PLINK .bed and in EIGENSTRAT."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Calls, spans
from pipeline.errors import InputError
from pipeline.genotypes.dataset import LazyArray

_CACHED_BYTES = 2**15


def byte_table(calls: Sequence[int], shifts: Sequence[int]) -> NDArray[np.uint32]:
    """Each byte's four calls, given what the four codes mean and where in a byte they lie."""
    fours = np.array(calls, np.int8)[np.arange(256)[:, None] >> np.array(shifts) & 3]
    return np.frombuffer(fours.tobytes(), np.uint32)


@dataclass(frozen=True)
class TwoBitFile:
    """After `header` bytes, a `record` of bytes per variant, or per sample if `transposed`."""

    path: Path
    shape: tuple[int, int]
    table: NDArray[np.uint32]
    header: int
    record: int
    transposed: bool = False

    def calls(self, named: Path) -> LazyArray:
        """The calls, if the file, which the user knows as `named`, is of just their length."""
        expected = self.header + self.record * self.shape[self.transposed]
        if (size := self.path.stat().st_size) != expected:
            raise InputError(
                f"{named}: has {size:,} bytes where {self.shape[1]:,} samples and "
                f"{self.shape[0]:,} SNPs need {expected:,}; it is truncated or from another set, "
                "so copy the set again"
            )
        return LazyArray(self.read, self.shape)

    def read(self, variants: slice, samples: slice) -> Calls:
        if self.transposed:
            return self._unpack(samples, variants).T
        return self._unpack(variants, samples)

    def _unpack(self, records: slice, items: slice) -> Calls:
        first, stop = items.start // 4, -(-items.stop // 4)
        fours = np.empty((records.stop - records.start, stop - first), np.uint32)
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.header + records.start * self.record)
            for part in spans(len(fours), max(1, _CACHED_BYTES // self.record)):
                packed = np.empty((part.stop - part.start, self.record), np.uint8)
                if file.readinto(packed.data) != packed.size:
                    raise InputError(f"{self.path}: changed while it was read; submit it again")
                self.table.take(packed[:, first:stop], out=fours[part], mode="wrap")
        return fours.view(np.int8)[:, items.start - 4 * first : items.stop - 4 * first]
