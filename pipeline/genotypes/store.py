"""Genotypes at rest: a VCF Zarr store, which sgkit and vcztools also open."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.arrays import Calls, spans
from pipeline.errors import require_format
from pipeline.genotypes.dataset import CONTIGS, FIELDS, PARENTS, UNPHASED, Genotypes, LazyArray
from pipeline.genotypes.normalise import contig_numbers
from pipeline.genotypes.strings import as_text, string_bytes, swapped_text
from pipeline.genotypes.zarr_arrays import (
    CHUNK_SAMPLES,
    CHUNK_VARIANTS,
    StoreReader,
    StoreWriter,
    reading_store,
)

FORMAT_VERSION = 1

_FLAGS = ("merged", "from_downloads")
# A block of this many people is 77 MB of alleles. It is recoded so many calls at a time, which
# stay in the cache.
_SAMPLES_AT_ONCE = 10 * CHUNK_SAMPLES
_CACHED_CALLS = 2**17
_MOST_TALLER = 24
_GENOTYPE = "call_genotype"
_PHASED = "call_genotype_phased"
# The optional fields that are stored as they are, under VCF Zarr's names where it has them.
OPTIONAL_ARRAYS = {"likelihoods": "call_PL", "quality": "call_GQ", "masked": "call_masked"}


def write_store(genotypes: Genotypes, path: Path) -> None:
    """Write `genotypes`, with every field, as a new store in the folder `path`.

    It goes a block at a time, so lazy calls are never all in memory. `ABSENT` is stored as a
    haploid missing call.
    """
    attributes: dict[str, Any] = {
        "vcf_zarr_version": "0.4",
        "source": "pipeline",
        "format_version": FORMAT_VERSION,
    }
    attributes |= {flag: getattr(genotypes, flag) for flag in _FLAGS}
    attributes |= {"genome_build": genotypes.build, "skipped": dict(genotypes.skipped)}
    # A chunk costs a millisecond however small it is, so few people get tall ones.
    taller = min(CHUNK_SAMPLES // max(1, len(genotypes.samples)), _MOST_TALLER)
    with StoreWriter.of(path, attributes, CHUNK_VARIANTS * max(1, taller)) as store:
        _put_variants(store, genotypes.variants)
        _put_samples(store, genotypes.samples)
        _put_calls(store, genotypes)


def open_store(path: Path) -> Genotypes:
    """Open a store that `write_store` wrote. The calls stay on disk.

    Raises:
        StorageError: The store is from a newer release, or a chunk is missing or damaged. A chunk
            of calls is checked when it is read.
    """
    with reading_store(path):
        store = StoreReader.of(path)
        require_format(path, store.attributes["format_version"], FORMAT_VERSION)
        ref, alt = store.text("variant_allele")
        columns = {
            "id": swapped_text(store.text("variant_id")[0], ".", ""),
            "contig": store.text("contig_id")[0].take(store.numbers("variant_contig")),
            "position": store.numbers("variant_position").astype(np.int64),
            "ref": swapped_text(ref, "N", ""),
            "alt": alt,
        }
        if "variant_END" in store:
            columns["end"] = store.numbers("variant_END").astype(np.int64).clip(0)
        people = {"sample_id": store.text("sample_id")[0], "sex": store.text("sample_sex")[0]}
        people |= {p: store.text(f"sample_{p}")[0] for p in PARENTS if f"sample_{p}" in store}
        if "sample_from_vcf" in store:
            people["from_vcf"] = store.numbers("sample_from_vcf")
        variants, samples = (pa.table(table).to_pandas() for table in (columns, people))
        fields: dict[str, Any] = {flag: store.attributes[flag] for flag in _FLAGS}
        height = store.arrays[_GENOTYPE].chunks[0]
        for name, array in ({"calls": _GENOTYPE, "phase": _PHASED} | OPTIONAL_ARRAYS).items():
            if array in store:
                field = FIELDS[name]
                shape = (len(variants), len(samples), *field.axes)
                read = partial(_read_field, store, name)
                fields[name] = LazyArray(read, shape, field.dtype, height)
        return Genotypes(variants, samples, skipped=store.attributes.get("skipped", {}), **fields)


def _put_variants(store: StoreWriter, variants: pd.DataFrame) -> None:
    store.put_text("contig_id", [CONTIGS], "contigs")
    store.put_text("filter_id", [["PASS"]], "filters")
    store.put_text("filter_description", [["All filters passed"]], "filters")
    store.put_numbers("variant_filter", np.ones((len(variants), 1), bool), "variants", "filters")
    store.put_text("variant_id", [swapped_text(variants["id"], "", ".")], "variants")
    alleles = [swapped_text(variants["ref"], "", "N"), as_text(variants["alt"])]
    store.put_text("variant_allele", alleles, "variants", "alleles")

    contigs, positions = contig_numbers(variants["contig"]), variants["position"].to_numpy(np.int32)
    ends = positions + np.diff(string_bytes(alleles[0])[1]).astype(np.int32) - 1
    if "end" in variants:
        blocks = variants["end"].to_numpy(np.int32)
        store.put_numbers("variant_END", np.where(blocks > 0, blocks, -1), "variants")
        ends = np.maximum(ends, blocks)
    store.put_numbers("variant_contig", contigs, "variants")
    store.put_numbers("variant_position", positions, "variants")
    store.put_numbers("variant_length", ends - positions + 1, "variants")

    index = []  # By this, vcztools finds the chunks of a region.
    for chunk, rows in enumerate(spans(len(variants), store.height)):
        for contig in np.flatnonzero(np.bincount(contigs[rows])):
            own = contigs[rows] == np.int8(contig)
            starts, stops = positions[rows][own], ends[rows][own]
            index.append([chunk, contig, starts.min(), starts.max(), stops.max(), len(starts)])
    axes = "region_index_values", "region_index_fields"
    store.put_numbers("region_index", np.array(index, np.int32).reshape(-1, 6), *axes)


def _put_samples(store: StoreWriter, samples: pd.DataFrame) -> None:
    store.put_text("sample_id", [samples["sample_id"]], "samples")
    store.put_text("sample_sex", [samples["sex"]], "samples")
    # A parent who is not in the store is not named in it, so forgetting someone leaves no trace.
    for role in samples.columns.intersection(PARENTS):
        stored_too = samples[role].isin(samples["sample_id"])
        store.put_text(f"sample_{role}", [samples[role].where(stored_too, "")], "samples")
    if "from_vcf" in samples:
        store.put_numbers("sample_from_vcf", samples["from_vcf"].to_numpy(bool), "samples")


def _put_calls(store: StoreWriter, genotypes: Genotypes) -> None:
    size, stored = genotypes.calls.shape, {}
    for name, empty in _call_arrays({n: FIELDS[n].filled(0, 0) for n in genotypes.fields}).items():
        axes = "variants", "samples", "genotypes" if name == "call_PL" else "ploidy"
        stored[name] = store.create(name, size + empty.shape[2:], empty.dtype, *axes[: empty.ndim])
    for rows in spans(size[0], store.height):
        for columns in spans(size[1], _SAMPLES_AT_ONCE):
            block = {name: array[rows, columns] for name, array in genotypes.fields.items()}
            for name, values in _call_arrays(block).items():
                stored[name][rows, columns] = values


def _call_arrays(block: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """A block of the dataset's fields as the store's arrays."""
    pairs = _allele_pairs(block["calls"])
    arrays: dict[str, NDArray[Any]] = {_GENOTYPE: pairs, "call_genotype_mask": pairs < 0}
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
    for rows in _cached_rows(calls):
        first = calls[rows] >> 1
        pairs[rows] = (calls[rows] - first * (first > 0)).view(np.uint8)
        pairs[rows] <<= 8
        pairs[rows] |= first.view(np.uint8)
    return pairs.view(np.int8).reshape(*calls.shape, 2)


def _add_up(pairs: NDArray[np.int8], calls: Calls) -> None:
    """The reverse, into `calls`: the alleles' sum, which is one too low where negative."""
    both = np.ascontiguousarray(pairs).view("<i2")[..., 0]
    for rows in _cached_rows(calls):
        calls[rows] = both[rows] + (both[rows] >> 8)
        calls[rows] -= calls[rows] >> 7


def _cached_rows(calls: Calls) -> Iterator[slice]:
    return spans(len(calls), _CACHED_CALLS // max(1, calls.shape[1]))


def _read_field(store: StoreReader, name: str, rows: slice, columns: slice) -> NDArray[Any]:
    field = FIELDS[name]
    shape = (rows.stop - rows.start, columns.stop - columns.start, *field.axes)
    values = np.empty(shape, field.dtype)
    with reading_store(store.path):
        for part in spans(shape[1], _SAMPLES_AT_ONCE):
            key = rows, slice(columns.start + part.start, columns.start + part.stop)
            stored = store.numbers(OPTIONAL_ARRAYS.get(name, _GENOTYPE), *key)
            if name == "calls":
                _add_up(stored, values[:, part])
            elif name == "phase":
                values[:, part] = (stored[..., 0] + 1) * store.numbers(_PHASED, *key) - 1
            else:
                values[:, part] = stored
    return values
