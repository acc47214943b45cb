"""Genotypes at rest: a VCF Zarr store, which sgkit and vcztools also open."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import zarr
from numpy.typing import NDArray

from pipeline.arrays import Calls, spans
from pipeline.errors import require_format
from pipeline.genotypes.dataset import CONTIGS, FIELDS, PARENTS, UNPHASED, Genotypes, LazyArray
from pipeline.genotypes.normalise import contig_numbers
from pipeline.genotypes.strings import Text, as_text, string_bytes, swapped_text
from pipeline.genotypes.zarr_arrays import (
    CHUNK_SAMPLES,
    CHUNK_VARIANTS,
    create_array,
    open_dataset,
    put_numbers,
    read_text,
    reading_store,
    write_text,
)

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1

_FLAGS = ("merged", "from_downloads")
# A block of this many people is 77 MB of alleles. It is recoded so many variants at a time, which
# stay in the cache.
_SAMPLES_AT_ONCE = 10 * CHUNK_SAMPLES
_CACHED_VARIANTS = 1_000
_PHASED = "call_genotype_phased"
# The optional fields that are stored as they are, under VCF Zarr's names where it has them.
OPTIONAL_ARRAYS = {"likelihoods": "call_PL", "quality": "call_GQ", "masked": "call_masked"}


def write_store(genotypes: Genotypes, path: Path) -> None:
    """Write `genotypes`, with every field, as a new store in the folder `path`.

    It goes a block at a time, so lazy calls are never all in memory. `ABSENT` is stored as a
    haploid missing call.
    """
    variants, samples = genotypes.variants, genotypes.samples
    attributes: dict[str, Any] = {
        "vcf_zarr_version": "0.4",
        "source": "pipeline",
        "format_version": FORMAT_VERSION,
    }
    attributes |= {flag: getattr(genotypes, flag) for flag in _FLAGS}
    attributes |= {"genome_build": genotypes.build, "skipped": dict(genotypes.skipped)}
    group = zarr.create_group(path, zarr_format=2, attributes=attributes)

    def put_text(name: str, columns: Sequence[Text], *dimensions: str) -> None:
        shape = (len(columns[0]), len(columns))[: len(dimensions)]
        array = create_array(group, name, shape, np.dtype(object), dimensions)
        write_text(path / name, columns, array.chunks)

    put_text("contig_id", [CONTIGS], "contigs")
    put_text("filter_id", [["PASS"]], "filters")
    put_text("filter_description", [["All filters passed"]], "filters")
    put_numbers(group, "variant_filter", np.ones((len(variants), 1), bool), "variants", "filters")
    _put_places(group, variants)
    put_text("variant_id", [swapped_text(variants["id"], "", ".")], "variants")
    alleles = [swapped_text(variants["ref"], "", "N"), variants["alt"]]
    put_text("variant_allele", alleles, "variants", "alleles")
    put_text("sample_id", [samples["sample_id"]], "samples")
    put_text("sample_sex", [samples["sex"]], "samples")
    # A parent who is not in the store is not named in it, so forgetting someone leaves no trace.
    for role in samples.columns.intersection(PARENTS):
        stored_too = samples[role].isin(samples["sample_id"])
        put_text(f"sample_{role}", [samples[role].where(stored_too, "")], "samples")
    if "from_vcf" in samples:
        put_numbers(group, "sample_from_vcf", samples["from_vcf"].to_numpy(bool), "samples")

    stored: dict[str, zarr.Array[Any]] = {}
    for rows in spans(len(variants), CHUNK_VARIANTS):
        for columns in spans(len(samples), _SAMPLES_AT_ONCE):
            block = {name: array[rows, columns] for name, array in genotypes.fields.items()}
            for name, values in _call_arrays(block).items():
                if name not in stored:
                    shape = (len(variants), len(samples), *values.shape[2:])
                    axes = ("variants", "samples", "genotypes" if name == "call_PL" else "ploidy")
                    stored[name] = create_array(
                        group, name, shape, values.dtype, axes[: len(shape)]
                    )
                stored[name][rows, columns] = values
    if not stored:
        shape, axes = (len(variants), len(samples), 2), ("variants", "samples", "ploidy")
        create_array(group, "call_genotype", shape, np.dtype(np.int8), axes)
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
        if "variant_END" in dataset:
            columns["end"] = dataset["variant_END"].to_numpy().astype(np.int64).clip(0)
        variants = pa.table(columns).to_pandas()
        people = {"sample_id": text("sample_id")[0], "sex": text("sample_sex")[0]}
        people |= {p: text(f"sample_{p}")[0] for p in PARENTS if f"sample_{p}" in dataset}
        samples = pa.table(people).to_pandas()
        if "sample_from_vcf" in dataset:
            samples["from_vcf"] = dataset["sample_from_vcf"].to_numpy()
        fields: dict[str, Any] = {flag: dataset.attrs[flag] for flag in _FLAGS}
        for name, array in ({"calls": "call_genotype", "phase": _PHASED} | OPTIONAL_ARRAYS).items():
            if array in dataset:
                field = FIELDS[name]
                shape = (len(variants), len(samples), *field.axes)
                read = partial(_read_field, path, dataset, name)
                fields[name] = LazyArray(read, shape, field.dtype, CHUNK_VARIANTS)
        return Genotypes(variants, samples, skipped=dataset.attrs.get("skipped", {}), **fields)


def _put_places(group: zarr.Group, variants: pd.DataFrame) -> None:
    """Where the variants are, and the index by which vcztools finds the chunks of a region."""
    contigs, positions = contig_numbers(variants["contig"]), variants["position"].to_numpy(np.int32)
    ends = (
        positions + np.diff(string_bytes(as_text(variants["ref"]))[1]).astype(np.int32).clip(1) - 1
    )
    if "end" in variants:
        blocks = variants["end"].to_numpy(np.int32)
        put_numbers(group, "variant_END", np.where(blocks > 0, blocks, -1), "variants")
        ends = np.maximum(ends, blocks)
    put_numbers(group, "variant_contig", contigs, "variants")
    put_numbers(group, "variant_position", positions, "variants")
    put_numbers(group, "variant_length", ends - positions + 1, "variants")
    index = []
    for chunk, rows in enumerate(spans(len(variants), CHUNK_VARIANTS)):
        for contig in np.flatnonzero(np.bincount(contigs[rows])):
            starts, stops = (places[rows][contigs[rows] == contig] for places in (positions, ends))
            index.append([chunk, contig, starts.min(), starts.max(), stops.max(), len(starts)])
    axes = "region_index_values", "region_index_fields"
    put_numbers(group, "region_index", np.array(index, np.int32).reshape(-1, 6), *axes)


def _call_arrays(block: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """A block of the dataset's fields as the store's arrays."""
    pairs = _allele_pairs(block["calls"])
    arrays: dict[str, NDArray[Any]] = {"call_genotype": pairs, "call_genotype_mask": pairs < 0}
    if "phase" in block:
        alt_first = ((block["calls"] == 1) & (block["phase"] == 1)).view(np.int8)
        pairs.view("<i2")[..., 0] -= alt_first * np.int16(255)  # 0/1 becomes 1/0.
        arrays[_PHASED] = (block["phase"] != UNPHASED) & (block["calls"] >= 0)
    if "likelihoods" in block:  # VCF Zarr's integers are signed.
        block = block | {"likelihoods": block["likelihoods"].astype(np.int16)}
    return arrays | {array: block[name] for name, array in OPTIONAL_ARRAYS.items() if name in block}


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


def _read_field(
    path: Path, dataset: "xr.Dataset", name: str, rows: slice, columns: slice
) -> NDArray[Any]:
    field = FIELDS[name]
    shape = (rows.stop - rows.start, columns.stop - columns.start, *field.axes)
    values = np.empty(shape, field.dtype)
    with reading_store(path):
        for part in spans(shape[1], _SAMPLES_AT_ONCE):
            key = rows, slice(columns.start + part.start, columns.start + part.stop)
            stored = dataset[OPTIONAL_ARRAYS.get(name, "call_genotype")].variable[key].to_numpy()
            if name == "calls":
                _add_up(stored, values[:, part])
            elif name == "phase":
                values[:, part] = (stored[..., 0] + 1) * dataset[_PHASED].variable[key].values - 1
            else:
                values[:, part] = stored
    return values
