import subprocess

import numpy as np
import pandas as pd
import pytest

from pipeline.genotypes.packed import pack
from pipeline.relatedness.sharing import count_sharing
from tests.reference import relatedness as reference
from tests.relatedness.cohorts import People


@pytest.mark.parametrize(("variants", "people"), [(0, 2), (1, 3), (130, 35), (66_000, 2)])
def test_counts_agree_with_the_twin(variants, people):
    rng = np.random.default_rng(variants)
    first, second = (rng.integers(-2, 3, (variants, n), dtype=np.int8) for n in (2, people))
    sharing = count_sharing(pack(first), pack(second))
    for i, j in np.ndindex(2, people):
        expected = reference.sharing(first[:, i], second[:, j])
        assert {name: getattr(sharing[i, j], name) for name in expected} == expected


def test_only_wanted_pairs_are_counted():
    bits = pack(np.ones((100, 3), np.int8))
    wanted = np.triu(np.ones((3, 3), bool), 1)
    np.testing.assert_array_equal(count_sharing(bits, bits, wanted).called, 100 * wanted)


def test_king_is_undefined_without_heterozygous_calls():
    bits = pack(np.array([[0, 1], [2, 1]], np.int8))
    np.testing.assert_array_equal(count_sharing(bits, bits).king, [[np.nan] * 2, [np.nan, 0.5]])


def test_different_snps_are_refused():
    with pytest.raises(ValueError, match="shapes"):
        count_sharing(pack(np.ones((64, 1), np.int8)), pack(np.ones((65, 1), np.int8)))


@pytest.mark.parametrize("name", ["hapmap2_trios", "admixed_families"])
def test_king_agrees_with_plink2(data, program, tmp_path, name):
    prefix = data / "families" / name
    options = ["--bfile", prefix, "--autosome", "--make-king-table", "--threads", "1"]
    subprocess.run([program("plink2"), *options, "--memory", "1000"], cwd=tmp_path, check=True)
    theirs = pd.read_csv(tmp_path / "plink2.kin0", sep="\t")

    people = People.read(prefix.with_suffix(".bed"), f"{prefix}_samples.tsv")
    ids, bits = pd.Index(people.table["sample_id"]), pack(people.calls)
    ours = count_sharing(bits, bits)[ids.get_indexer(theirs.IID1), ids.get_indexer(theirs.IID2)]
    assert len(theirs) == len(ids) * (len(ids) - 1) // 2
    np.testing.assert_allclose(ours.king, theirs.KINSHIP, rtol=0, atol=1e-4)
