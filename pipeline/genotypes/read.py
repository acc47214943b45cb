"""Any genotype source in, one dataset out."""

from pathlib import Path

from pipeline.errors import UsageError
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.plink import read_bed


def source_files(source: Path) -> list[Path]:
    """Every file that a source stands for, in a stable order."""
    endings = (".bed", ".bim", ".fam")
    prefix = source.with_suffix("") if source.suffix in endings else source
    files = [Path(f"{prefix}{ending}") for ending in endings]
    for file in files:
        if not file.is_file():
            raise UsageError(f"{file}: no such file; check the path")
    return files


def read_genotypes(source: Path, manifest: Path | None = None) -> Genotypes:
    """Read a source."""
    return read_bed(*source_files(source))
