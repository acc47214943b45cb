"""Genotypes at rest: a VCF Zarr store, which sgkit and vcztools also open."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xarray as xr
import zarr
from numpy.typing import NDArray

from pipeline.arrays import Calls, spans
from pipeline.errors import require_format
from pipeline.genotypes.dataset import CONTIGS, Genotypes
from pipeline.genotypes.normalise import contig_numbers
from pipeline.genotypes.strings import Text, swapped_text
from pipeline.genotypes.zarr_arrays import (
    CHUNK_SAMPLES,
    CHUNK_VARIANTS,
    create_array,
    open_dataset,
    put_numbers,
    reading_store,
)
from pipeline.genotypes.zarr_text import read_text, write_text

FORMAT_VERSION = 1

_FLAGS = ("merged", "from_downloads")
_SAMPLES_AT_ONCE = 10 * CHUNK_SAMPLES
_CACHED_VARIANTS = 1_000


def write_store(genotypes: Genotypes, path: Path) -> None:
    """Write a new store, a block at a time. `ABSENT` is stored as a haploid missing call."""
    variants, samples = genotypes.variants, genotypes.samples
    attributes = {"vcf_zarr_version": "0.4", "source": "pipeline", "format_version": FORMAT_VERSION}
    attributes |= {flag: getattr(genotypes, flag) for flag in _FLAGS}
    group = zarr.create_group(path, zarr_format=2, attributes=attributes)

    def put_text(name: str, columns: Sequence[Text], *dimensions: str) -> None:
        shape = (len(columns[0]), len(columns))[: len(dimensions)]
        array = create_array(group, name, shape, np.dtype(object), dimensions)
        write_text(path / name, columns, array.chunks)

    put_text("contig_id", [CONTIGS], "contigs")
    put_numbers(group, "variant_contig", contig_numbers(variants["contig"]), "variants")
    put_numbers(group, "variant_position", variants["position"].to_numpy(np.int32), "variants")
    put_text("variant_id", [swapped_text(variants["id"], "", ".")], "variants")
    alleles = [swapped_text(variants["ref"], "", "N"), variants["alt"]]
    put_text("variant_allele", alleles, "variants", "alleles")
    put_text("sample_id", [samples["sample_id"]], "samples")
    put_text("sample_sex", [samples["sex"]], "samples")
    if "from_vcf" in samples:
        put_numbers(group, "sample_from_vcf", samples["from_vcf"].to_numpy(bool), "samples")

    shape, dimensions = (len(variants), len(samples), 2), ("variants", "samples", "ploidy")
    stored = create_array(group, "call_genotype", shape, np.dtype(np.int8), dimensions)
    for rows in spans(len(variants), CHUNK_VARIANTS):
        for columns in spans(len(samples), _SAMPLES_AT_ONCE):
            stored[rows, columns] = _allele_pairs(genotypes.calls[rows, columns])
    zarr.consolidate_metadata(path, zarr_format=2)


def open_store(path: Path) -> Genotypes:
    """Open a store that `write_store` wrote. The calls stay on disk.

    Raises:
        StorageError: The store is from a newer release, or a chunk is missing or damaged. A chunk
            of calls is checked when it is read.
    """
    with reading_store(path):
        dataset = open_dataset(path)
        require_format(path, dataset.attrs["format_version"], FORMAT_VERSION)

        def text(name: str) -> list[pa.Array]:
            return read_text(path / name, len(dataset[name]), dataset[name].encoding["chunks"])

        ref, alt = text("variant_allele")
        columns = {
            "id": swapped_text(text("variant_id")[0], ".", ""),
            "contig": text("contig_id")[0].take(dataset["variant_contig"].to_numpy()),
            "position": dataset["variant_position"].to_numpy().astype(np.int64),
            "ref": swapped_text(ref, "N", ""),
            "alt": alt,
        }
        variants = pa.table(columns).to_pandas()
        people = {"sample_id": text("sample_id")[0], "sex": text("sample_sex")[0]}
        samples = pa.table(people).to_pandas()
        if "sample_from_vcf" in dataset:
            samples["from_vcf"] = dataset["sample_from_vcf"].to_numpy()
        calls = _StoredCalls(path, dataset["call_genotype"].variable)
        return Genotypes(variants, samples, calls, **{flag: dataset.attrs[flag] for flag in _FLAGS})


def _allele_pairs(calls: Calls) -> NDArray[np.int8]:
    """Calls as VCF Zarr's (variants, samples, 2): 0/0, 0/1, 1/1, -1/-1, and -1/-2 if `ABSENT`."""
    pairs = np.empty(calls.shape, "<u2")
    for rows in spans(len(calls), _CACHED_VARIANTS):
        first = calls[rows] >> 1
        pairs[rows] = (calls[rows] - first * (first > 0)).view(np.uint8)
        pairs[rows] <<= 8
        pairs[rows] |= first.view(np.uint8)
    return pairs.view(np.int8).reshape(*calls.shape, 2)


def _add_up(pairs: NDArray[np.int8], calls: Calls) -> None:
    """The reverse, into `calls`: the alleles' sum, which is one too low where negative."""
    both = np.ascontiguousarray(pairs).view("<i2")[..., 0]
    for rows in spans(len(calls), _CACHED_VARIANTS):
        calls[rows] = both[rows] + (both[rows] >> 8)
        calls[rows] -= calls[rows] >> 7


@dataclass(frozen=True)
class _StoredCalls:
    path: Path
    pairs: "xr.Variable[Any, Any]"
    chunk_height = CHUNK_VARIANTS

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pairs.shape[:2]

    def __getitem__(self, key: tuple[slice, slice], /) -> Calls:
        pairs = self.pairs[key]
        calls = np.empty(pairs.shape[:2], np.int8)
        with reading_store(self.path):
            for columns in spans(calls.shape[1], _SAMPLES_AT_ONCE):
                _add_up(pairs[:, columns].to_numpy(), calls[:, columns])
        return calls
