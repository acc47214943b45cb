"""Compiling kernels with numba, and caching their machine code by content.

Numba's own cache notices changes to a kernel's file, but not to the kernels and constants that it
takes from other files. Ours is keyed on all that a kernel can reach and on nothing else, so no
update runs old code, and installations with the same kernel share one entry.
"""

import hashlib
import inspect
import math
import os
import pickle
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import llvmlite.binding
import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, is_jitted

CACHE_LINE = 64
# Sums may be reordered and fused, so that loops vectorise. NaN and infinity keep their meaning.
_VECTORISING = {"reassoc", "contract", "arcp", "nsz"}

# Their versions are in every key, so their functions need only be named.
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on first use, and cache the machine code if there is a safe place for it.

    Kernels are serial and release the GIL. Dask supplies the parallelism, and numba's own thread
    pool can abort the process when several threads enter it.
    """
    return _compile(function, _VECTORISING)


def exact_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A `kernel` that rounds as written, so that its arithmetic is the same on every processor."""
    return _compile(function, False)


def _compile[**P, R](function: Callable[P, R], fastmath: set[str] | bool) -> Callable[P, R]:
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    if is_jitted(dispatcher):  # It is not under NUMBA_DISABLE_JIT.
        # The key must wait for first use: the names in a kernel may be defined further down.
        dispatcher.compile = partial(_compile_cached, dispatcher, dispatcher.compile)
    return cast("Callable[P, R]", dispatcher)


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.generic]) -> Any:
    """Zeros that begin a cache line, so that no wide load spans two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    space = np.zeros(size + CACHE_LINE, np.uint8)
    return space[-space.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)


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


def _compile_cached(dispatcher: Any, compile_: Callable[[Any], Any], signature: Any) -> Any:
    """Load or compile one signature.

    Each has its own entry: processes that add two to one numba index at once can mix them up.
    """
    with global_compiler_lock:
        if signature in dispatcher.signatures or not (folder := cache_folder()):
            return compile_(signature)
        parts = [_toolchain(), *_contents((dispatcher, signature), (), set())]
        key = hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
        entry = dispatcher.py_func.cache_entry = folder / f"{dispatcher.__name__}-{key}"
        config: Any = numba.config
        others, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, f"{__name__}._Locator"
        try:
            dispatcher.enable_caching()
        finally:
            config.CACHE_LOCATOR_CLASSES = others
        try:
            return compile_(signature)
        except (OSError, EOFError, pickle.UnpicklingError):  # A full disk, or a damaged entry.
            shutil.rmtree(entry, ignore_errors=True)
            return compile_(signature)


@dataclass(frozen=True)
class _Locator:
    """Shows numba a kernel's entry, by the interface of `NUMBA_CACHE_LOCATOR_CLASSES`."""

    entry: Path
    _py_file: str  # Numba names it in warnings.

    @classmethod
    def from_function(cls, function: Any, file: str) -> "_Locator":
        return cls(function.cache_entry, file)

    def ensure_cache_path(self) -> None:
        self.entry.mkdir(parents=True, exist_ok=True)

    def get_cache_path(self) -> str:
        return str(self.entry)

    def get_source_stamp(self) -> str:
        return self.entry.name

    def get_disambiguator(self) -> str:
        return "0"


@cache
def cache_folder() -> Path | None:
    """The first usual place that we can write to and no other user can: it holds code to run."""
    places: list[Callable[[], Path]] = [
        lambda: Path(os.environ["NUMBA_CACHE_DIR"], "pipeline-kernels"),
        lambda: Path(
            os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pipeline/kernels"
        ),
        lambda: Path(tempfile.gettempdir(), f"pipeline-kernels-{os.getuid()}"),
    ]
    for place in places:
        with suppress(KeyError, OSError, RuntimeError):
            if (folder := place()).is_absolute():
                for part in reversed((folder, *folder.parents)):
                    if not part.is_dir():
                        part.mkdir(mode=0o700, exist_ok=True)
                if os.access(folder, os.W_OK) and _is_private(folder := folder.resolve()):
                    return folder
    return None


def _is_private(folder: Path) -> bool:
    """Whether only this user and root can enter a folder, or put another in its place."""
    owners = {os.getuid(), Path("/").stat().st_uid}
    own, *above = (part.stat() for part in (folder, *folder.parents))
    return (
        own.st_uid == os.getuid()
        and not own.st_mode & 0o077
        and all(part.st_uid in owners for part in above)
        and all(part.st_mode & stat.S_ISVTX or not part.st_mode & 0o022 for part in above)
    )


@cache
def _toolchain() -> tuple[object, ...]:
    """What decides the machine code, besides the kernel."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    processor = llvmlite.binding.get_host_cpu_name(), numba.core.codegen.get_host_cpu_features()
    options = [item for item in sorted(os.environ.items()) if item[0].startswith("NUMBA_")]
    return versions, processor, [item for item in options if "CACHE" not in item[0]]


def _contents(value: Any, names: tuple[str, ...], seen: set[object]) -> Iterator[object]:
    """Describe a value and all that it leads to, as plain data without paths or line numbers.

    Args:
        names: Those that the code which uses `value` mentions, and so may take from it.
        seen: The functions, modules and classes that are described already.
    """
    parts: Any = ()
    if isinstance(value, np.ndarray | np.generic):
        yield value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, numba.types.Type):  # A named tuple's type does not show its fields.
        yield str(value), getattr(value, "fields", None)
        parts = getattr(value, "types", ())
    elif isinstance(value, tuple | list | dict):
        yield len(value), getattr(value, "_fields", None)
        parts = value.items() if isinstance(value, dict) else value
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames
        parts = value.co_consts
    elif isinstance(value, ModuleType) or (callable(value) and hasattr(value, "__name__")):
        module = value.__name__ if isinstance(value, ModuleType) else inspect.getmodule(value)
        module = getattr(module, "__name__", module) or "builtins"
        yield module, value.__name__
        visit = value, names if isinstance(value, ModuleType | type) else ()
        if module.partition(".")[0] not in _LIBRARIES and visit not in seen:
            seen.add(visit)
            names, parts = _references(value, names)
    else:
        yield repr(value)
    for part in parts:
        yield from _contents(part, names, seen)


def _references(value: Any, names: tuple[str, ...]) -> tuple[tuple[str, ...], list[Any]]:
    """What a function, a module or a class refers to, and the names that may be taken from that."""
    function = inspect.unwrap(value)
    if not isinstance(function, FunctionType):
        wanted = (*names, "_fields", "_field_defaults", "__version__")
        return names, [(name, getattr(value, name)) for name in wanted if hasattr(value, name)]
    names = _names(function.__code__)
    return names, [
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        [cell.cell_contents for cell in function.__closure__ or ()],
        {name: function.__globals__[name] for name in names if name in function.__globals__},
        getattr(value, "targetoptions", None),
        # A plain function may be a stub, which an `overload` beside it implements.
        inspect.getsource(sys.modules[function.__module__]) if function is value else None,
    ]


def _names(code: CodeType) -> tuple[str, ...]:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return code.co_names + tuple(name for inner in nested for name in _names(inner))
