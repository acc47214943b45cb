"""A file's bytes, whether plain, compressed, in an archive or in a spreadsheet.

The first bytes tell how a file is compressed, not its name.
"""

import bz2
import io
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa
from isal import igzip, isal_zlib

from pipeline.errors import InputError
from pipeline.genotypes import limits
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.names import finished_name, is_clutter
from pipeline.genotypes.limits import check_size
from pipeline.tables import SPREADSHEET_ENDINGS, sheet_rows

HEAD_BYTES = 2**16

_MAGIC = {
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "zip",
    b"\xfd7zXZ\x00": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
} | {b"BZh%d1AY&SY" % level: "bz2" for level in range(1, 10)}
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_EMPTY_SHEET_BYTES = 2**12
_TAR_MARK = slice(257, 262)
_BGZF_MARK = slice(12, 14)
# zipfile raises RuntimeError for an unknown method, and ValueError for a bad offset.
_DAMAGE: Any = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    zlib.error,
    isal_zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)


def compression(path: Path) -> str | None:
    """`gzip`, `zip`, `bz2`, `xz`, `zstd` or None."""
    with _reading(path), path.open("rb") as file:
        start = file.read(max(map(len, _MAGIC)))
    return next((name for magic, name in _MAGIC.items() if start.startswith(magic)), None)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The decompressed content. Reading raises InputError at damage, or past the limits of size."""
    method = compression(path)
    if path.suffix.lower() in SPREADSHEET_ENDINGS and _is_workbook(path):
        status = path.stat()
        yield io.BytesIO(_sheet_as_text(path, status.st_size, status.st_ctime_ns))
        return
    with ExitStack() as stack:
        with _reading(path):
            stream: Any = stack.enter_context(path.open("rb"))
            if method:
                stream = stack.enter_context(_decompressor(path, method, stream))
                stream = io.BufferedReader(_Guarded(path, stream, _allowance(path)))
        yield stream


def _is_workbook(path: Path) -> bool:
    """Some programs give text the ending .xls."""
    with path.open("rb") as file:
        return file.read(2) in (b"PK", b"\xd0\xcf")


def further_sheets(path: Path) -> int:
    """How many sheets of an .xlsx, beyond the one that is read, are large enough to hold calls."""
    if path.suffix.lower() not in SPREADSHEET_ENDINGS or compression(path) != "zip":
        return 0
    with zipfile.ZipFile(path) as book:
        sheets = [part for part in book.infolist() if part.filename.startswith("xl/worksheets/s")]
    return max(0, sum(sheet.file_size > _EMPTY_SHEET_BYTES for sheet in sheets) - 1)


@lru_cache(1)
def _sheet_as_text(path: Path, *_version: int) -> bytes:
    """The first sheet, with tabs between cells. It is opened several times in a row."""
    return "".join("\t".join(cells) + "\n" for _, cells in sheet_rows(path)).encode()


def head(path: Path) -> bytes:
    """The start of the decompressed content."""
    with open_bytes(path) as stream:
        return stream.read(HEAD_BYTES)


@contextmanager
def plain_file(path: Path, unless: bool = False) -> Iterator[Path]:
    """`path`, or a private and temporary decompressed copy `unless` the caller can do without."""
    if unless or not compression(path):
        yield path
        return
    with tempfile.NamedTemporaryFile() as copy, open_bytes(path) as stream:
        shutil.copyfileobj(stream, copy)
        copy.flush()
        yield Path(copy.name)


def is_bundle(path: Path) -> bool:
    """Whether this is a tar archive, or a zip archive of several files. It stands for a folder."""
    if compression(path) != "zip":
        return head(path)[_TAR_MARK] == b"ustar"
    with _reading(path), zipfile.ZipFile(path) as archive:
        return len(_members(archive)) > 1 and path.suffix.lower() not in SPREADSHEET_ENDINGS


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """A temporary folder of an archive's regular files."""
    with tempfile.TemporaryDirectory() as folder:
        with _reading(path):
            for name, stream in _archived(path):
                parts = PurePosixPath(name.replace("\\", "/")).parts
                target = Path(folder, *(p for p in parts if p.strip("/") not in ("", "..")))
                if target.exists():
                    raise InputError(f"{path}: holds two files named {target.name}; keep one")
                target.parent.mkdir(parents=True, exist_ok=True)
                with stream, target.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
        yield Path(folder)


def _archived(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if compression(path) == "zip":
        with zipfile.ZipFile(path) as archive:
            members = _members(archive)
            if sum(member.file_size for member in members) > _allowance(path):
                raise _too_large(path)
            yield from ((member.filename, archive.open(member)) for member in members)
        return
    with open_bytes(path) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        for entry in tar:
            if entry.isreg() and not entry.issparse() and (content := tar.extractfile(entry)):
                yield entry.name, content
        while stream.read(HEAD_BYTES):  # Only its end shows a compressed file to be whole.
            pass


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    files = {member: Path(member.filename) for member in archive.infolist()}
    if any(member.flag_bits & 1 for member in files):
        raise InputError(f"{archive.filename}: needs a password; unpack it first")
    return [
        member
        for member, path in files.items()
        if not member.is_dir() and (not is_clutter(path.name) or finished_name(path))
    ]


def _decompressor(path: Path, method: str, file: IO[bytes]) -> Any:
    match method:
        case "gzip":
            _check_bgzf_end(path, file)
            return igzip.IGzipFile(fileobj=file)  # type: ignore[no-untyped-call]
        case "bz2":
            return bz2.BZ2File(file)
        case "xz":
            return lzma.LZMAFile(file)
        case "zstd":
            return pa.CompressedInputStream(file, "zstd")
    archive = zipfile.ZipFile(file)
    if len(members := _members(archive)) != 1:
        raise InputError(f"{path}: holds {len(members)} data files where one is needed; unpack it")
    return archive.open(members[0])


def _check_bgzf_end(path: Path, file: IO[bytes]) -> None:
    """bgzip writes a series of whole gzip files, so only its end mark reveals a cut."""
    if file.read(len(_BGZF_END))[_BGZF_MARK] == _BGZF_END[_BGZF_MARK]:
        file.seek(-len(_BGZF_END), os.SEEK_END)
        if file.read() != _BGZF_END:
            raise InputError(f"{path}: is truncated (bgzip's end mark is missing); copy it again")
    file.seek(0)


def _allowance(path: Path) -> int:
    expanded = max(limits.MAX_EXPANSION * path.stat().st_size, limits.FREELY_DECOMPRESSED_BYTES)
    return min(expanded, limits.MAX_DECOMPRESSED_BYTES)


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path}: decompresses to more than {_allowance(path):,} bytes, the limit for a file of "
        "its size; if it is genuine, decompress it first"
    )


class _Guarded(io.RawIOBase):
    """A decompressor that yields at most `allowance` bytes and reports damage as InputError."""

    def __init__(self, path: Path, stream: io.BufferedIOBase, allowance: int) -> None:
        self._path, self._stream, self._allowance = path, stream, allowance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _reading(self._path):
            count = self._stream.readinto(buffer)
        self._allowance -= count
        if self._allowance < 0:
            raise _too_large(self._path)
        return count


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (PermissionError, FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"{path}: {error.strerror}; check the path and its permissions") from error
    except _DAMAGE as error:
        raise InputError(f"{path}: is truncated or damaged ({error}); copy it again") from error


def open_calls(path: Path, open_plain: Callable[[Path], Genotypes]) -> Genotypes:
    """Open a file lazily or, if it is compressed, read all of it from a temporary copy."""
    with plain_file(path) as plain:
        genotypes = open_plain(plain.absolute())
        return genotypes if plain == path else in_memory(path, genotypes)


def in_memory(path: Path, genotypes: Genotypes) -> Genotypes:
    """Load what was read from `path`, unless that is past the limit."""
    variants, samples = genotypes.calls.shape
    check_size(path, variants=variants, samples=samples, in_memory=True)
    return genotypes.load()
