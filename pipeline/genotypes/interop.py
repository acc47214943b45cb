"""Genotypes that another library has already opened."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from pipeline.arrays import Calls
from pipeline.errors import UsageError
from pipeline.genotypes.dataset import MISSING, Genotypes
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
    return Genotypes(variants, samples, _Dosages(array.transpose("variant", "sample").variable))


@dataclass(frozen=True)
class _Dosages:
    of_ref: "xr.Variable[Any, Any]"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.of_ref.shape

    def __getitem__(self, key: tuple[slice, slice], /) -> Calls:
        values = self.of_ref[key].to_numpy()
        return np.where(np.isin(values, (0, 1, 2)), 2 - values, MISSING).astype(np.int8)
