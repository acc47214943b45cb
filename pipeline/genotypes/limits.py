"""Limits of size, far above any real plate, past which an input is refused."""

from pathlib import Path

from pipeline.errors import InputError

MAX_SAMPLES = 1_000_000
MAX_VARIANTS = 30_000_000
MAX_BLANK_BYTES = 2**24
MAX_LINE_BYTES = 2**26
MAX_DECOMPRESSED_BYTES = 2**37

MAX_EXPANSION = 1_000
"""Decompressed over compressed size, once a file is past `FREELY_DECOMPRESSED_BYTES`."""
FREELY_DECOMPRESSED_BYTES = 2**28

MAX_CALLS_IN_MEMORY = 2**32
"""Samples times variants, for the formats that cannot be read a block at a time."""

MAX_CALLS_SPOOLED = 2**35
"""The same, for those whose calls can wait in a temporary file."""


def check_size(
    path: Path,
    *,
    variants: int = 0,
    samples: int = 0,
    in_memory: bool = False,
    spooled: bool = False,
) -> None:
    """Refuse a file with too many variants or samples, or too many calls to hold as it says."""
    if variants > MAX_VARIANTS:
        raise InputError(f"{path}: more than {MAX_VARIANTS:,} variants; keep only array SNPs")
    if samples > MAX_SAMPLES:
        raise InputError(f"{path}: more than {MAX_SAMPLES:,} samples; split the file")
    most = MAX_CALLS_SPOOLED if spooled else MAX_CALLS_IN_MEMORY
    if (in_memory or spooled) and variants * samples > most:
        raise InputError(
            f"{path}: more than {most:,} calls; split the file, or convert it to "
            "an uncompressed PLINK .bed or .pgen"
        )
