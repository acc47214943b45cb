"""ADMIXTURE's own files: .pop and .P.in to read; .Q, .P, .Q_se and .Q_bias to write.

None has a header or names its rows, so a line too many or too few would shift everyone silently.
"""

from pathlib import Path

import numpy as np

from pipeline.arrays import Floats, Integers, spans
from pipeline.errors import UsageError

UNKNOWN = -1

_MAX_BYTES_PER_VALUE, _SPARE_BYTES = 200, 2**20
_LABELS_SHOWN = 8
_CACHED_ROWS = 1024


def read_labels(path: Path, samples: int, regions: int) -> tuple[Integers, list[str]]:
    """Each person's region number or `UNKNOWN`, and the labels in order of first appearance."""
    lines = [line.strip().strip('"') for line in _read_lines(path, samples)]
    while len(lines) > samples and not lines[-1]:
        lines.pop()
    if len(lines) != samples:
        raise UsageError(
            f"{path}: has {len(lines):,} lines but the .fam has {samples:,}; give each person one "
            "line, with - for unknown ancestry, and no header"
        )
    labels = [label for label in dict.fromkeys(lines) if label not in ("", "-")]
    if len(labels) != regions:
        shown = ", ".join(label[:30] for label in labels[:_LABELS_SHOWN]) or "none"
        raise UsageError(
            f"{path}: has {len(labels):,} labels ({shown}{', ...' * (len(labels) > _LABELS_SHOWN)})"
            f" but K is {regions}; make them agree, with one label a line and - for unknown"
        )
    number = {label: index for index, label in enumerate(labels)}
    return np.array([number.get(line, UNKNOWN) for line in lines]), labels


def read_frequencies(path: Path, variants: int, regions: int) -> Floats:
    """A .P file's values, (variants, regions). Empty lines do not count."""
    lines = _read_lines(path, variants * regions)
    if (count := sum(1 for line in lines if line.strip())) != variants:
        raise UsageError(
            f"{path}: has {count:,} lines but the .bim has {variants:,}; give each SNP one line, "
            "in the same order, and no header"
        )
    if (values := _frequencies(lines, regions)) is not None:
        return values
    # Halve the way to the first bad line, so that one parser decides what is bad.
    first, stop = 0, len(lines)
    while stop - first > 1:
        middle = (first + stop) // 2
        good = _frequencies(lines[first:middle], regions) is not None
        first, stop = (middle, stop) if good else (first, middle)
    raise UsageError(
        f"{path}, line {first + 1}: {lines[first].strip()[:60]!r} is not K = {regions} frequencies;"
        " write numbers from 0 to 1, with decimal points, separated by spaces"
    )


def write_numbers(values: Floats, path: Path) -> None:
    """Write rows of values from -1 to 1 with six decimals, separated by single spaces."""
    if (values < 0).any():
        np.savetxt(path, values, "%.6f")
        return
    with path.open("wb") as file:
        file.writelines(_unsigned_text(values[rows]) for rows in spans(len(values), _CACHED_ROWS))


def _unsigned_text(values: Floats) -> bytes:
    """Without signs all values have one width, so they can be spelled a digit at a time."""
    text = np.empty((*values.shape, len("0.000000 ")), np.uint8)
    rest = np.rint(np.multiply(values, 1e6, dtype=np.float64, order="C")).astype(np.uint32)
    for place in (7, 6, 5, 4, 3, 2, 0):
        tens = rest // 10
        text[..., place], rest = rest - 10 * tens + ord("0"), tens
    text[..., 1], text[..., -1], text[:, -1, -1] = b". \n"
    return text.tobytes()


def _frequencies(lines: list[str], regions: int) -> Floats | None:
    if not any(map(str.strip, lines)):
        return np.empty((0, regions))
    try:
        values = np.loadtxt(lines, comments=None, ndmin=2)
    except ValueError:
        return None
    return values if values.shape[1] == regions and 0 <= values.min() <= values.max() <= 1 else None


def _read_lines(path: Path, values: int) -> list[str]:
    try:
        if path.stat().st_size > _MAX_BYTES_PER_VALUE * values + _SPARE_BYTES:
            raise UsageError(f"{path}: is far too large for these genotypes; check the file")
        return path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}; this mode needs that file") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: not UTF-8 text; save it as plain UTF-8") from error
