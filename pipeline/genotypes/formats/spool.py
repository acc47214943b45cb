"""Per-call fields that arrive a block at a time, from a file that may be larger than memory."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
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
        held: dict[str, bytearray] = {}
        files: dict[str, IO[bytes]] = {}

        def append(name: str, values: NDArray[Any]) -> None:
            held[name] += np.ascontiguousarray(values, FIELDS[name].dtype).ravel().data
            if name not in files and len(held[name]) > IN_MEMORY_BYTES:
                files[name] = stack.enter_context(TemporaryFile())
            if name in files:
                files[name].write(held[name])
                held[name].clear()

        variants = 0
        for block in blocks:
            for name, values in block.items():
                if name not in held and (name == "calls" or (values != FIELDS[name].fill).any()):
                    held[name] = bytearray()
                    for rows in spans(variants, block_height(samples)):
                        append(name, FIELDS[name].filled(rows.stop - rows.start, samples))
            height = len(block["calls"])
            for name in held:
                append(name, block[name] if name in block else FIELDS[name].filled(height, samples))
            variants += height
            check_size(path, variants=variants, samples=samples, spooled=True)

        def contents(name: str) -> NDArray[Any]:
            shape, dtype = (variants, samples, *FIELDS[name].axes), FIELDS[name].dtype
            if name not in files:
                return np.frombuffer(held[name], dtype).reshape(shape)
            files[name].flush()  # The map stays valid once the file is closed.
            return np.asarray(np.memmap(files[name], dtype, "c", shape=shape))

        return {name: contents(name) for name in held}
