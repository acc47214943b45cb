"""Genotypes that another library has already opened."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from pipeline.arrays import Calls
from pipeline.errors import UsageError
from pipeline.genotypes.dataset import MISSING, Genotypes, LazyArray
from pipeline.genotypes.formats.vcf_zarr import from_dataset
from pipeline.genotypes.normalise import sample_table, variant_table

_PANDAS_PLINK = ("iid", "fid", "snp", "chrom", "pos", "a0", "a1")


def as_genotypes(source: object) -> Genotypes:
    """Take an sgkit Dataset, a DataArray from `pandas_plink.read_plink1_bin`, or `Genotypes`.

    The calls stay lazy. The DataArray must count `a1`, as it does under the default `ref="a1"`.
    """
    if isinstance(source, Genotypes):
        return source
    if isinstance(source, xr.Dataset):
        return from_dataset(source, Path("the sgkit dataset"))
    if isinstance(source, xr.DataArray) and set(_PANDAS_PLINK) <= set(source.coords):
        return _from_pandas_plink(source)
    raise UsageError(
        f"cannot take genotypes from this {type(source).__name__}; pass an sgkit Dataset or the "
        "DataArray of pandas_plink.read_plink1_bin"
    )


def _from_pandas_plink(array: xr.DataArray) -> Genotypes:
    def text(name: str) -> list[str]:
        return list(array[name].to_pandas().fillna("").astype(str))

    # Column 5 is `alt`, as in our own reading of a .bim; pandas-plink calls it a0.
    variants = variant_table(
        text("snp"), text("chrom"), array["pos"].to_numpy(), text("a1"), text("a0")
    )
    sexes = text("gender") if "gender" in array.coords else None
    samples = sample_table(Path("the pandas-plink array"), text("iid"), sexes, text("fid"))
    of_ref = array.transpose("variant", "sample").variable
    return Genotypes(variants, samples, LazyArray(partial(_count_alt, of_ref), of_ref.shape))


def _count_alt(of_ref: "xr.Variable[Any, Any]", rows: slice, columns: slice) -> Calls:
    values = of_ref[rows, columns].to_numpy()
    return np.where(np.isin(values, (0, 1, 2)), 2 - values, MISSING).astype(np.int8)
