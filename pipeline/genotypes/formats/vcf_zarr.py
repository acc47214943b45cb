"""VCF Zarr as other tools write it, on disk or as an sgkit dataset."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from pipeline.arrays import Floats
from pipeline.errors import InputError, StorageError
from pipeline.genotypes.dataset import FIELDS, Genotypes, LazyArray
from pipeline.genotypes.formats.multiallelic import Split, split_fields, split_variants
from pipeline.genotypes.formats.reader import Options, Piece
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.masking import KEYS, R2_KEYS, Evidence, allele_columns, filter_verdict
from pipeline.genotypes.normalise import sample_table, variant_table
from pipeline.genotypes.store import OPTIONAL_ARRAYS, open_store
from pipeline.genotypes.strings import as_text, joined
from pipeline.genotypes.zarr_arrays import reading_store

# The arrays that a dataset must have, and their dimensions.
_REQUIRED = {
    "call_genotype": ("variants", "samples", "ploidy"),
    "variant_allele": ("variants", "alleles"),
    "variant_contig": ("variants",),
    "variant_position": ("variants",),
    "sample_id": ("samples",),
}


def read_vcf_zarr(piece: Piece, options: Options) -> Genotypes:
    """Open a store. Other tools omit chunks of fill values, so only ours must be complete."""
    (path,) = piece
    try:
        with reading_store(path):
            consolidated = (path / ".zmetadata").exists()
            dataset = xr.open_zarr(path, chunks=None, consolidated=consolidated, decode_cf=False)
            ours = dataset.attrs.get("source") == "pipeline"
            return open_store(path) if ours else from_dataset(dataset, path)
    except StorageError as error:
        raise InputError(str(error)) from error


def from_dataset(dataset: xr.Dataset, path: Path) -> Genotypes:
    """A dataset with VCF Zarr's arrays, whose calls stay lazy. `path` names it in messages."""
    dataset = _in_standard_order(dataset, path)
    count = dataset.sizes["variants"]
    check_size(path, variants=count)
    if not count:
        raise InputError(f"{path}: holds no variants; convert the VCF again")
    contigs = dataset["contig_id"] if "contig_id" in dataset else dataset.attrs["contigs"]
    ref, *alts = (_text(column) for column in dataset["variant_allele"].to_numpy().T)
    sites = variant_table(
        _text(dataset["variant_id"]) if "variant_id" in dataset else [""] * count,
        as_text(_text(contigs)).take(dataset["variant_contig"].to_numpy()),
        dataset["variant_position"].to_numpy(),
        ref,
        joined(alts, ",") if alts else [""] * count,
    )
    variants, split = split_variants(sites)
    samples = _samples(dataset, path)
    alleles, phased = partial(_read, path, dataset["call_genotype"].variable, np.int16), None
    if "call_genotype_phased" in dataset:
        phased = partial(_read, path, dataset["call_genotype_phased"].variable, np.bool_)
    if "variant_END" in dataset:
        ends = dataset["variant_END"].to_numpy()[split.sites]
        if (blocks := (variants["alt"] == "") & (ends >= variants["position"])).any():
            variants["end"] = np.where(blocks, ends, 0).astype(np.int64)
    ours = dataset.attrs.get("source") == "pipeline"
    evidence = None if ours else _evidence(path, dataset, split)
    fields = split_fields(path, split, len(samples), alleles, phased, evidence)
    for name, array in OPTIONAL_ARRAYS.items():
        if ours and array in dataset:  # What it doubted is masked already.
            stored, dtype = dataset[array].variable, FIELDS[name].dtype
            fields[name] = LazyArray(partial(_read, path, stored, dtype), stored.shape, dtype)
    return Genotypes(variants, samples, **fields)


def _in_standard_order(dataset: xr.Dataset, path: Path) -> xr.Dataset:
    """With variants and samples as the first dimensions, once it is known to have all it needs."""
    needed = [*_REQUIRED, *([] if "contigs" in dataset.attrs else ["contig_id"])]
    if lacking := [name for name in needed if name not in dataset]:
        raise InputError(f"{path}: has no {lacking[0]}; convert a VCF with genotypes to VCF Zarr")
    dataset = dataset.transpose("variants", "samples", ..., missing_dims="ignore")
    for name, dimensions in _REQUIRED.items():
        if dataset[name].dims != dimensions:
            raise InputError(
                f"{path}: {name} has the dimensions {dataset[name].dims}, not {dimensions}; "
                "select with a list or a mask, as in isel(samples=[0]), and not with where"
            )
    return dataset


def _evidence(path: Path, dataset: xr.Dataset, split: Split) -> Callable[[slice], Evidence] | None:
    """What bio2zarr keeps of a VCF's FILTER, INFO and FORMAT, if it says anything of the calls."""
    verdicts = np.zeros(dataset.sizes["variants"], np.int8)
    if "variant_filter" in dataset and "filter_id" in dataset:
        names = np.array(_text(dataset["filter_id"]))
        kinds, which = np.unique(dataset["variant_filter"] != 0, axis=0, return_inverse=True)
        verdicts = np.array([filter_verdict(";".join(names[kind])) for kind in kinds])[which]
    stated = (dataset[name] for key in R2_KEYS if (name := f"variant_{key}") in dataset)
    r2 = next((array.to_numpy().reshape(len(verdicts), -1)[:, 0] for array in stated), None)
    arrays = {
        kind: dataset[f"call_{key}"].variable
        for kind, keys in KEYS.items()
        for key in reversed(keys)
        if f"call_{key}" in dataset and dataset[f"call_{key}"].dtype.kind in "iuf"
    }

    def evidence(rows: slice) -> Evidence:
        sites = split.sites[rows]
        covered, own = slice(sites[0], sites[-1] + 1), sites - sites[0]

        def numbers(kind: str) -> Floats | None:
            if kind not in arrays:
                return None
            with reading_store(path):
                stored = np.atleast_3d(arrays[kind][covered].to_numpy()[own])
            known = np.full((*stored.shape[:2], stored.shape[2] + 1), np.nan, np.float32)
            # Negative integers are the format's missing and fill values.
            np.copyto(known[..., :-1], stored, where=(stored >= 0) | (stored.dtype.kind == "f"))
            columns = allele_columns(kind, split.alleles[rows]).clip(max=stored.shape[2])
            values = np.take_along_axis(known, columns[:, None, :], axis=2).transpose(2, 0, 1)
            return np.ascontiguousarray(values if len(values) > 1 else values[0])

        filtered = None
        if "call_FT" in dataset:
            texts, which = np.unique(dataset["call_FT"][covered].values[own], return_inverse=True)
            filtered = np.array([filter_verdict(text) != 0 for text in _text(texts)])[which]
        return Evidence(numbers, verdicts[sites], None if r2 is None else r2[sites], filtered)

    return evidence if arrays or verdicts.any() or r2 is not None or "call_FT" in dataset else None


def _samples(dataset: xr.Dataset, path: Path) -> pd.DataFrame:
    """With the families and sexes that sgkit keeps from a .fam."""
    sexes, families = (
        _text(dataset[name]) if name in dataset else None
        for name in ("sample_sex", "sample_family_id")
    )
    return sample_table(path, _text(dataset["sample_id"]), sexes, families).assign(
        from_vcf=not families
    )


def _text(values: object) -> list[str]:
    items = np.asarray(values).tolist()
    return [
        item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in items
    ]


def _read(
    path: Path, array: "xr.Variable[Any, Any]", dtype: type[Any], sites: slice, samples: slice
) -> NDArray[Any]:
    with reading_store(path):
        values = array[sites, samples].to_numpy()
    # xarray's default decoding turns the fill value into NaN.
    return np.asarray(np.nan_to_num(values, nan=-1), dtype)
