"""VCF Zarr as other tools write it, on disk or as an sgkit dataset."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pipeline.arrays import Flags, Integers
from pipeline.errors import InputError, StorageError
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.multiallelic import Split, split_fields
from pipeline.genotypes.limits import check_size
from pipeline.genotypes.normalise import sample_table, variant_table
from pipeline.genotypes.store import open_store
from pipeline.genotypes.strings import as_text, joined
from pipeline.genotypes.zarr_arrays import reading_store

_REQUIRED = ("call_genotype", "variant_allele", "variant_contig", "variant_position", "sample_id")


def read_vcf_zarr(path: Path) -> Genotypes:
    """Open a store. Other tools omit chunks of fill values, so only ours must be complete."""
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
    if lacking := [name for name in _REQUIRED if name not in dataset]:
        raise InputError(f"{path}: has no {lacking[0]}; convert a VCF with genotypes to VCF Zarr")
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
    variants, split = Split.of(sites)
    samples = _samples(dataset, path)
    alleles, phased = partial(_read_numbers, path, dataset["call_genotype"].variable), None
    if "call_genotype_phased" in dataset:
        phased = partial(_read_flags, path, dataset["call_genotype_phased"].variable)
    return Genotypes(variants, samples, **split_fields(split, len(samples), alleles, phased))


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


def _read_numbers(
    path: Path, array: "xr.Variable[Any, Any]", sites: slice, samples: slice
) -> Integers:
    with reading_store(path):
        values = array[sites, samples].to_numpy()
    # xarray's default decoding turns the fill value into NaN.
    return np.asarray(np.nan_to_num(values, nan=-1), np.int16)


def _read_flags(path: Path, array: "xr.Variable[Any, Any]", sites: slice, samples: slice) -> Flags:
    return _read_numbers(path, array, sites, samples) > 0
