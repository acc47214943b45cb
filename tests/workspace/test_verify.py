import pytest
import xarray as xr

from pipeline import api
from pipeline.errors import StorageError


def test_damage_is_found_and_the_remedies_work(lab):
    plate = lab.plate("P1", lab.people([0, 1]))
    before = lab.submit("night", plate)
    assert api.verify_workspace(lab.workspace).faults == []
    next(lab.workspace.glob("plates/*/genotypes.zarr/call_genotype/0*")).unlink()
    (lab.workspace / "batches/night/samples.tsv").write_text("sample_id\n")

    plate_fault, result_fault = api.verify_workspace(lab.workspace).faults
    assert "is missing; submit plate P1 again" in plate_fault
    assert "samples.tsv is damaged; `pipeline resume night`" in result_fault
    with pytest.raises(StorageError, match=r"samples\.tsv is damaged"):
        api.batch_results(lab.workspace, "night")
    xr.testing.assert_identical(api.resume(lab.workspace, "night").ancestry, before.ancestry)
    assert api.verify_workspace(lab.workspace).faults == []
