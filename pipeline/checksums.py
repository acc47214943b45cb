"""Checksums of files, and of the folders that we publish."""

import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

LISTING = "checksums.sha256"


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's bytes, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: object) -> str:
    """The SHA-256 of plain data: JSON's types, and others whose `repr` says all about them."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=repr).encode()).hexdigest()


def seal(folder: Path) -> None:
    """List a finished folder's files as `sha256sum --check` expects, and flush them to disk."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != LISTING)

    def line(path: Path) -> str:
        _flush(path)
        return f"{file_digest(path)}  {path.relative_to(folder).as_posix()}\n"

    with ThreadPoolExecutor(4) as pool:
        (folder / LISTING).write_text("".join(pool.map(line, files)), encoding="utf-8")
    _flush(folder / LISTING)


def _flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def faults(folder: Path, only: str = "") -> list[str]:
    """What has changed in a sealed folder, among the files whose paths start with `only`."""
    if not (folder / LISTING).is_file():
        return [f"{folder / LISTING if folder.is_dir() else folder} is missing"]
    found = []
    listing = (folder / LISTING).read_text(encoding="utf-8", errors="replace")
    for line in listing.splitlines() or [f"  {LISTING}"]:
        expected, _, name = line.partition("  ")
        if not name.startswith(only):
            continue
        if not (folder / name).is_file():
            found.append(f"{folder / name} is missing")
        elif file_digest(folder / name) != expected:
            found.append(f"{folder / name} is damaged")
    return found
