"""Phase and pedigrees survive reading, selecting, joining, storing, aligning and exporting."""

from dataclasses import replace

import numpy as np
import pgenlib
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from pipeline.genotypes.align import align
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.genotypes.interop import as_genotypes
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.store import open_store, write_store
from tests.genotypes import writers
from tests.genotypes.people import edited

pytestmark = pytest.mark.filterwarnings("ignore:.*Zarr")


@pytest.fixture(scope="module")
def phased(people):
    """One heterozygote in ten has no phase."""
    draws = np.random.default_rng(0).choice([0, 1, -1], people.calls.shape, p=[0.45, 0.45, 0.1])
    phase = np.where(people.calls == 1, draws, people.calls // 2)
    return replace(people, phase=phase.astype(np.int8))


def vcf(genotypes, folder, name="a.vcf.gz"):
    write_vcf(genotypes, folder / name)
    return read_genotypes(folder / name)


def bcf(genotypes, folder):
    return read_genotypes(writers.bcf(genotypes, folder / "a.bcf"))


def pgen(genotypes, folder):
    path, calls = writers.pgen(genotypes, folder), genotypes.calls
    first = np.where(genotypes.phase < 0, calls // 2, genotypes.phase)
    alleles = np.where(calls[..., None] < 0, -9, np.stack([first, calls - first], axis=2))
    with pgenlib.PgenWriter(
        bytes(path), *calls.shape[::-1], False, hardcall_phase_present=True
    ) as file:
        flat = alleles.reshape(len(calls), -1).astype(np.int32)
        file.append_partially_phased_batch(flat, genotypes.phase >= 0)
    return read_genotypes(path)


def store(genotypes, folder):
    write_store(genotypes, folder / "a.vcz")
    return open_store(folder / "a.vcz")


def sgkit(genotypes, folder):
    store(genotypes, folder)
    return as_genotypes(xr.open_zarr(folder / "a.vcz"))


def by_chromosome(genotypes, folder):
    for number, rows in enumerate(np.array_split(np.arange(len(genotypes.variants)), 3)):
        vcf(genotypes.at(rows), folder, f"part{number}.vcf")
    return read_genotypes(folder)


def by_person(genotypes, folder):
    for person in range(len(genotypes.samples)):
        vcf(genotypes.select(np.array([person])), folder, f"{person}.vcf")
    return read_genotypes(folder)


@pytest.mark.parametrize("through", [vcf, bcf, pgen, store, sgkit, by_chromosome, by_person])
def test_phase_survives(phased, through, tmp_path):
    read, who = through(phased, tmp_path), np.array([5, 0, 3])
    assert_array_equal(read.select(who).load().phase, phased.phase[:, who])
    other_order = edited(phased, ref=phased.variants["alt"], alt=phased.variants["ref"])
    aligned = align(read, other_order.variants)
    assert_array_equal(aligned.phase, np.where(phased.phase < 0, -1, 1 - phased.phase))


def test_a_file_without_phase_has_no_such_field(people, tmp_path):
    assert list(store(vcf(people, tmp_path), tmp_path).fields) == ["calls"]


def test_a_store_names_only_the_parents_who_are_in_it(people, tmp_path):
    source = writers.bed(people.select(slice(4)), tmp_path)
    writers.save(
        tmp_path / "plate.fam", ["A 1 2 3 1 0", "A 2 0 0 1 0", "A 3 0 0 2 0", "B 2 0 0 1 0"]
    )
    plate = read_genotypes(source)
    assert plate.samples.loc[0, ["father", "mother"]].tolist() == ["A_2", "3"]
    stored = store(plate.select(slice(2)), tmp_path)
    assert stored.samples.loc[0, ["father", "mother"]].tolist() == ["A_2", ""]
