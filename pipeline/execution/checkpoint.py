"""A task's result, kept on disk so that a resumed workflow does not compute it again."""

import hashlib
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import pipeline
from pipeline.errors import StorageError
from pipeline.files import atomic, digest, file_digest

_DIGEST_BYTES = 32


def _package_digest() -> str:
    root = Path(pipeline.__file__).parent
    files = {path.relative_to(root).as_posix(): path for path in root.rglob("[!.#]*.*[!~]")}
    ours = (name for name, path in files.items() if path.is_file() and "__pycache__" not in name)
    return digest({name: file_digest(files[name]) for name in ours})


CODE_DIGEST = _package_digest()
"""Of the package's modules, templates and data. The version stays the same between commits."""


@dataclass(frozen=True)
class Checkpoint[T]:
    """A cache entry. It is keyed on our code too, so no upgrade meets an older layout or result."""

    path: Path

    @classmethod
    def of(cls, folder: Path, stage: str, *inputs: object) -> "Checkpoint[T]":
        """The entry for a stage and all that its result depends on, given as plain data."""
        return cls(folder / f"{stage}-{digest(CODE_DIGEST, library_versions(), inputs)[:32]}")

    def exists(self) -> bool:
        return self._payload() is not None

    def load(self) -> T:
        payload = self._payload()
        if payload is None:
            raise StorageError(f"{self.path} is missing or damaged; resume to compute it again")
        return cast("T", pickle.loads(payload))

    def save(self, value: T) -> T:
        payload = pickle.dumps(value)
        with atomic(self.path) as draft:
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
        return value

    def compute(self, function: Callable[..., T], *arguments: Any) -> T:
        return self.save(function(*arguments))

    def _payload(self) -> bytes | None:
        stored = self.path.read_bytes() if self.path.exists() else b""
        expected, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return payload if hashlib.sha256(payload).digest() == expected else None


@cache
def library_versions() -> dict[str, str]:
    """Those that bear on results, or on how they are pickled."""
    names = "dask", "distributed", "numba", "numpy", "pandas", "scipy", "xarray", "zarr"
    return {name: version(name) for name in names}
