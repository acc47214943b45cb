import json
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from pipeline.errors import StorageError
from pipeline.genotypes import store
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.sources import source_files
from pipeline.genotypes.store import open_store, write_store
from tests.genotypes.people import edited, make_people


@pytest.fixture
def plate():
    people = make_people(90, ["001", "NA", "Zoë", *(f"S{number}" for number in range(100))])
    people.calls[:9, 1] = -2
    people.variants.loc[3, ["id", "ref"]] = ""
    people.variants.loc[4, ["contig", "alt"]] = "0", ""
    people.variants.loc[5, "alt"] = "ATTG"
    return replace(
        people, samples=people.samples.assign(from_vcf=True), merged=True, from_downloads=True
    )


@pytest.fixture
def path(plate, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.genotypes.store.CHUNK_VARIANTS", 50)
    write_store(plate, tmp_path / "plate.zarr")
    return tmp_path / "plate.zarr"


@pytest.mark.parametrize("opener", [open_store, read_genotypes])
def test_round_trip(plate, path, opener):
    stored = opener(path)
    assert_frame_equal(stored.variants, plate.variants)
    assert_frame_equal(stored.samples, plate.samples)
    assert_array_equal(stored.load().calls, plate.calls)
    part = stored.select(slice(96, None)).load()
    assert_array_equal(part.calls, plate.calls[:, 96:])
    assert part.from_downloads
    assert part.merged


def test_blocks_and_selections_of_a_wide_store(plate, path, monkeypatch):
    monkeypatch.setattr("pipeline.genotypes.dataset._BLOCK_CALLS", 2000)
    monkeypatch.setattr(store, "_SAMPLES_AT_ONCE", 40)
    stored, chosen = open_store(path), np.array([102, 0, 50])
    assert max(calls.size for _, calls in stored.blocks()) <= 2000
    assert_array_equal(stored.load().calls, plate.calls)
    assert_array_equal(stored.select(chosen).load().calls, plate.calls[:, chosen])


def test_plain_xarray_reads_vcf_zarr(plate, path):
    dataset = xr.open_zarr(path, chunks=None)
    assert dataset["call_genotype"].dtype == np.int8
    assert dataset["call_genotype"].encoding["chunks"][1] == 96
    pairs = np.array([[0, 0], [0, 1], [1, 1], [-1, -2], [-1, -1]])
    assert_array_equal(dataset["call_genotype"], pairs[plate.calls])
    assert dataset["sample_id"].values.tolist() == plate.samples["sample_id"].tolist()
    assert dataset["variant_id"].values.tolist() == plate.variants["id"].replace("", ".").tolist()
    assert dataset["variant_allele"].values[5].tolist() == [plate.variants["ref"][5], "ATTG"]


@pytest.mark.parametrize("damage", ["remove", "empty", "flip"])
def test_any_bad_chunk_is_an_error(path, damage):
    for_others = ("filter", "mask", "length", "region_index")
    chunks = [file for file in source_files(path) if file.name[0].isdigit()]
    chunks = [file for file in chunks if not any(word in file.parent.name for word in for_others)]
    assert len(chunks) == 19
    for chunk in chunks:
        content = chunk.read_bytes()
        chunk.unlink()
        if damage != "remove":
            chunk.write_bytes(b"" if damage == "empty" else content[:-1] + bytes([content[-1] ^ 1]))
        with pytest.raises(StorageError, match=r"plate\.zarr: the store is damaged"):
            open_store(path).load()
        chunk.write_bytes(content)


def test_a_chunk_of_zeros_is_written(tmp_path):
    people = edited(make_people(5), contig="1")
    people.calls[:] = 0
    write_store(people, tmp_path / "zeros")
    assert not open_store(tmp_path / "zeros").load().calls.any()


def test_a_newer_version_or_no_store_is_an_error(path):
    metadata = json.loads((path / ".zmetadata").read_text())
    metadata["metadata"][".zattrs"]["format_version"] += 1
    for name, content in ((".zmetadata", metadata), (".zattrs", metadata["metadata"][".zattrs"])):
        (path / name).write_text(json.dumps(content))
    with pytest.raises(StorageError, match="upgrade"):
        open_store(path)
    with pytest.raises(StorageError):
        open_store(path / "nowhere")


def test_calls_by_row_and_people_by_name(plate, path):
    stored, rows = open_store(path), np.array([89, 0, 55, 0])
    assert_array_equal(stored.calls_at(rows), plate.calls[rows])
    assert_array_equal(stored.named(["Zoë", "001"]).load().calls, plate.calls[:, [2, 0]])
