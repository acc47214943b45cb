"""A stored plate's folder: its genotypes, its fingerprints and who was left out."""

from pathlib import Path

from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.store import write_store
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES
from pipeline.workspace.fingerprints import write_fingerprints
from pipeline.workspace.layout import STORE, Workspace

_LEFT_OUT = "left_out.txt"


def write_plate(genotypes: Genotypes, draft: Path, workspace: Workspace, left_out: int) -> None:
    """Make a plate's folder. Its files had `left_out` more samples, under forgotten IDs."""
    if len(genotypes.samples) <= CHUNK_SAMPLES:
        genotypes = genotypes.load()
    draft.mkdir()
    write_store(genotypes, draft / STORE)
    write_fingerprints(genotypes, draft, workspace.arrays)
    if left_out:
        (draft / _LEFT_OUT).write_text(f"{left_out}\n", encoding="ascii")
    workspace.finish(draft)


def count_left_out(folder: Path) -> int:
    """The `left_out` that a plate's folder was written with."""
    path = folder / _LEFT_OUT
    return int(path.read_bytes()) if path.exists() else 0
