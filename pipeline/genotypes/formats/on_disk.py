"""What the binary formats share: calls that stay on disk unless the file is compressed."""

from collections.abc import Callable
from pathlib import Path

from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.compression import plain_file
from pipeline.genotypes.limits import check_size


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
