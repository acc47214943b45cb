import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.genotypes.packed import pack
from pipeline.painting.haplotypes import as_calls, pack_haplotypes, take_snps, unpack_haplotypes


@given(st.integers(1, 200), st.integers(1, 9), st.integers(0, 99))
def test_packed_haplotypes_agree_with_plain_arrays(snps, people, seed):
    rng = np.random.default_rng(seed)
    alleles = rng.integers(2, size=(snps, 2 * people), dtype=np.int8)
    haplotypes = pack_haplotypes(alleles)
    chosen = rng.integers(snps, size=rng.integers(150))

    assert np.array_equal(unpack_haplotypes(haplotypes, snps), alleles)
    assert np.array_equal(take_snps(haplotypes, chosen), pack_haplotypes(alleles[chosen]))
    assert np.array_equal(as_calls(haplotypes, snps), pack(alleles[:, ::2] + alleles[:, 1::2]))


def test_a_snp_outside_the_haplotypes_is_refused():
    with pytest.raises(IndexError):
        take_snps(pack_haplotypes(np.ones((64, 2), np.int8)), np.array([64]))
