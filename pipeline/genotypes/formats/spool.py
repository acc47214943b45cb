"""Per-call fields that arrive a block at a time, from a file that may be larger than memory."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import spans
from pipeline.genotypes.dataset import FIELDS, block_height
from pipeline.genotypes.limits import check_size

# A plate's field stays in memory. More goes to a nameless temporary file.
IN_MEMORY_BYTES = 2**28


def spool(path: Path, samples: int, blocks: Iterable[Mapping[str, NDArray[Any]]]) -> dict[str, Any]:
    """Join consecutive blocks of variants, each with its `calls` and any other fields, by name.

    A field that never says anything is left out. `path` names the source in messages.
    """
    with ExitStack() as stack:
        files: dict[str, IO[bytes]] = {}
        variants = 0
        for block in blocks:
            for name, values in block.items():
                if name not in files and (name == "calls" or (values != FIELDS[name].fill).any()):
                    files[name] = stack.enter_context(SpooledTemporaryFile(IN_MEMORY_BYTES))
                    for rows in spans(variants, block_height(samples)):
                        files[name].write(FIELDS[name].filled(rows.stop - rows.start, samples).data)
            height = len(block["calls"])
            for name, file in files.items():
                values = block[name] if name in block else FIELDS[name].filled(height, samples)
                file.write(np.ascontiguousarray(values, FIELDS[name].dtype).ravel().data)
            variants += height
            check_size(path, variants=variants, samples=samples, spooled=True)
        return {name: _contents(file, name, variants, samples) for name, file in files.items()}


def _contents(file: IO[bytes], name: str, variants: int, samples: int) -> NDArray[Any]:
    """All that was written. It stays valid once the file is closed."""
    shape, size = (variants, samples, *FIELDS[name].axes), file.tell()
    file.seek(0)
    if size > IN_MEMORY_BYTES:
        return np.asarray(np.memmap(file, FIELDS[name].dtype, "c", shape=shape))
    values = np.empty(shape, FIELDS[name].dtype)
    file.readinto(values.ravel().data)  # type: ignore[attr-defined]
    return values
