import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from pipeline.errors import InputError, UsageError
from pipeline.genotypes.interop import as_genotypes
from pipeline.genotypes.read import read_genotypes


@pytest.fixture
def dataset():
    return xr.Dataset(
        {
            "contig_id": ("contigs", ["chr2", "chrX"]),
            "variant_contig": ("variants", [0, 1]),
            "variant_position": ("variants", [5, 9]),
            "variant_allele": (("variants", "alleles"), [[b"A", b"C", b"G"], [b"T", b"C", b""]]),
            "sample_id": ("samples", ["001", "NA"]),
            "call_genotype": (
                ("variants", "samples", "ploidy"),
                [[[0, 1], [2, 2]], [[1, -2], [0, -1]]],
            ),
        }
    )


@pytest.mark.filterwarnings("ignore:.*Zarr")
@pytest.mark.parametrize("zarr_format", [None, 2, 3])
def test_vcf_zarr_in_memory_or_on_disk(dataset, zarr_format, tmp_path):
    if zarr_format:
        dataset.to_zarr(tmp_path / "a", zarr_format=zarr_format, consolidated=False)
    plate = read_genotypes(tmp_path / "a") if zarr_format else as_genotypes(dataset.chunk(1))
    assert plate.variants.values.tolist() == [
        ["", "2", 5, "A", "C"],
        ["", "2", 5, "A", "G"],
        ["", "X", 9, "T", "C"],
    ]
    assert plate.load().calls.tolist() == [[1, -2], [-2, 2], [2, -1]]


def test_a_pandas_plink_array_counts_column_six():
    of_variant = {"snp": ["rs1"], "chrom": ["23"], "pos": [5], "a0": ["A"], "a1": ["G"]}
    of_sample = {"iid": ["a", "b", "c"], "fid": ["f"] * 3, "gender": ["1", "2", "0"]}
    coordinates = {name: ("variant", values) for name, values in of_variant.items()}
    coordinates |= {name: ("sample", values) for name, values in of_sample.items()}
    plate = as_genotypes(xr.DataArray([[2], [0], [np.nan]], coordinates, ("sample", "variant")))
    assert plate.variants.values.tolist() == [["rs1", "X", 5, "G", "A"]]
    assert plate.samples["sex"].tolist() == ["male", "female", ""]
    assert_array_equal(plate.load().calls, [[0, 2, -1]])


def test_other_objects_are_refused(dataset):
    with pytest.raises(UsageError, match="ndarray"):
        as_genotypes(np.zeros((2, 2)))
    with pytest.raises(InputError, match="no call_genotype"):
        as_genotypes(dataset.drop_vars("call_genotype"))
    with pytest.raises(InputError, match="no contig_id"):
        as_genotypes(dataset.drop_vars("contig_id"))


def test_dimensions_are_taken_by_name(dataset):
    turned = as_genotypes(dataset.transpose("ploidy", "alleles", "samples", ...))
    assert_array_equal(turned.load().calls, as_genotypes(dataset).load().calls)
    for reshaped in dataset.isel(samples=0), dataset.where(dataset["variant_position"] > 5):
        with pytest.raises(InputError, match="has the dimensions"):
            as_genotypes(reshaped)
