"""Narrowing the pool to some of its SNPs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.arrays import Flags, spans
from pipeline.execution.stages import Stages
from pipeline.genotypes.packed import pack, unpack
from pipeline.genotypes.zarr_arrays import CHUNK_SAMPLES
from pipeline.panel.bits import BitFiles, by_people, save_bits
from pipeline.panel.pool import Pool

_PART_CALLS = 2**27
_CACHED_PEOPLE = 8


def keep_snps(stages: Stages, pool: Pool, wanted: Flags) -> Pool:
    """The pool at the wanted SNPs alone, in new files."""
    if wanted.all():
        return pool
    snps, bits = int(wanted.sum()), pool.bits
    parts = list(spans(len(pool.samples), max(CHUNK_SAMPLES, _PART_CALLS // bits.snps)))
    paths = [bits.paths[0].with_name(f"snps-{snps}-{rows.start}.npy") for rows in parts]
    jobs = [(bits.select(rows), path) for rows, path in zip(parts, paths, strict=True)]
    stages.map("select-snps", _select_snps, jobs, wanted)
    selected = BitFiles.of(paths, [rows.stop - rows.start for rows in parts], snps)
    return replace(pool, variants=pool.variants[wanted].reset_index(drop=True), bits=selected)


def _select_snps(job: tuple[BitFiles, Path], wanted: Flags) -> None:
    bits, path = job
    rows = np.flatnonzero(wanted)
    blocks = (unpack(block, bits.snps).T for _, block in by_people(bits, _CACHED_PEOPLE))
    save_bits(np.concatenate([pack(calls.take(rows, axis=1).T) for calls in blocks]), path)
