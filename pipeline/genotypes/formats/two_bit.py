"""Calls packed four to a byte in records of one length, as in a PLINK .bed and in EIGENSTRAT."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Calls, spans
from pipeline.errors import InputError

_CACHED_BYTES = 2**15


def byte_table(calls: Sequence[int], shifts: Sequence[int]) -> NDArray[np.uint32]:
    """Each byte's four calls, given what the four codes mean and where in a byte they lie."""
    fours = np.array(calls, np.int8)[np.arange(256)[:, None] >> np.array(shifts) & 3]
    return np.frombuffer(fours.tobytes(), np.uint32)


@dataclass(frozen=True)
class TwoBitCalls:
    """After `header` bytes, a `record` of bytes per variant, or per sample if `transposed`."""

    path: Path
    shape: tuple[int, int]
    table: NDArray[np.uint32]
    header: int
    record: int
    transposed: bool = False

    def check_length(self, named: Path) -> None:
        """Refuse the file, which the user knows as `named`, unless it holds just these calls."""
        expected = self.header + self.record * self.shape[self.transposed]
        if (size := self.path.stat().st_size) != expected:
            raise InputError(
                f"{named}: has {size:,} bytes where {self.shape[1]:,} samples and "
                f"{self.shape[0]:,} SNPs need {expected:,}; it is truncated or from another set, "
                "so copy the set again"
            )

    def __getitem__(self, key: tuple[slice, slice], /) -> Calls:
        if self.transposed:
            return self._unpack(key[1], key[0], *self.shape[::-1]).T
        return self._unpack(*key, *self.shape)

    def _unpack(self, records: slice, items: slice, count: int, width: int) -> Calls:
        rows, columns = range(count)[records], range(width)[items]
        if not rows or not columns:
            return np.empty((len(rows), len(columns)), np.int8)
        first, last = sorted((columns[0] // 4, columns[-1] // 4))
        fours = np.empty((len(rows), last + 1 - first), np.uint32)
        with self.path.open("rb", buffering=0) as file:
            for part in spans(len(rows), max(1, _CACHED_BYTES // self.record)):
                low, high = sorted((rows[part][0], rows[part][-1]))
                file.seek(self.header + low * self.record)
                packed = np.empty((high + 1 - low, self.record), np.uint8)
                if file.readinto(packed.data) != packed.size:
                    raise InputError(f"{self.path}: changed while it was read; submit it again")
                wanted = packed[:: rows.step, first : last + 1]
                self.table.take(wanted, out=fours[part], mode="wrap")
        calls: Calls = fours.view(np.int8)[:, columns[0] - 4 * first :: columns.step]
        return calls[:, : len(columns)]
