import numpy as np
import pandas as pd
import pytest

from pipeline.genotypes.packed import pack
from pipeline.genotypes.read import read_genotypes
from pipeline.qc.snps import count_genotypes
from pipeline.relatedness.sharing import ChanceSharing, count_sharing, plink_ibd
from tests.panels import run_plink


def all_pairs(calls):
    counts, bits = count_genotypes(calls), pack(calls)
    chance = ChanceSharing.of(counts[:, 1] + 2 * counts[:, 2], 2 * counts.sum(axis=1))
    return plink_ibd(count_sharing(bits, bits)[np.triu_indices(len(bits), 1)], chance)


@pytest.mark.parametrize(
    ("name", "region"),
    [("hapmap2_trios", "CEU"), ("hapmap2_trios", "JPT"), ("admixed_families", "ASW")],
)
def test_shares_agree_with_plink_on_real_families(data, program, tmp_path, name, region):
    genotypes = read_genotypes(data / f"families/{name}.bed").load()
    labels = pd.read_csv(data / f"families/{name}_samples.tsv", sep="\t", index_col="sample_id")
    members = labels["region"][genotypes.samples["sample_id"]].to_numpy() == region
    autosomal = genotypes.variants["contig"].str.fullmatch(r"[1-9][0-9]?").to_numpy()
    calls = genotypes.calls[autosomal][:, members]
    run_plink(program("plink1.9"), tmp_path, genotypes.variants[autosomal], calls, "--genome")
    expected = pd.read_csv(tmp_path / "out.genome", sep=r"\s+")
    assert expected["PI_HAT"].max() > 0.45
    np.testing.assert_allclose(np.transpose(all_pairs(calls)), expected[["Z1", "Z2"]], atol=1e-4)


def test_a_pair_with_no_calls_in_common_has_no_shares():
    calls = np.random.default_rng(0).integers(0, 3, (200, 4), np.int8)
    calls[:100, 0] = calls[100:, 1] = -1
    assert np.isnan(all_pairs(calls)[0]).tolist() == [True] + [False] * 5
