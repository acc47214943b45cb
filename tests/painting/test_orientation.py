"""Putting alleles on painted sides, and writing them with their ancestry."""

from itertools import product

import numpy as np
import pandas as pd
import pysam
import pytest

from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.vcf_export import LocalAncestry, write_vcf
from pipeline.painting.orientation import _forward_backward, orient

SNPS = 6000
CHROMOSOMES, CM = np.repeat([0, 1, 2], SNPS // 3), np.tile(np.arange(SNPS // 3) / 30, 3)


@pytest.fixture
def child():
    """The calls, side 1's alleles and the sides' frequencies of a child of two regions."""
    rng = np.random.default_rng(0)
    frequencies = rng.beta(3, 3, (2, SNPS))
    sides = (rng.random((2, SNPS)) < frequencies).astype(np.int8)
    return sides.sum(axis=0, dtype=np.int8), sides[0], frequencies


def with_switches(calls, first, rate):
    switched = np.cumsum(np.random.default_rng(1).random(SNPS) < rate) % 2
    return np.where((calls == 1) & (switched == 1), 1 - first, first).astype(np.int8)


def test_the_recursion_sums_over_every_path():
    rng = np.random.default_rng(0)
    odds, switches = np.exp(rng.normal(size=8)), np.r_[0.5, rng.uniform(0, 0.4, 7)]
    paths = np.array(list(product((0, 1), repeat=8)))
    moves = np.where(np.diff(paths, prepend=0), switches, 1 - switches)
    weights = (moves * np.where(paths, 1, odds)).prod(axis=1)
    log_likelihood, swapped = _forward_backward(odds, switches)
    assert log_likelihood == pytest.approx(np.log(weights.sum()))
    assert swapped.tolist() == (weights @ paths / weights.sum() > 0.5).tolist()


@pytest.mark.parametrize("from_file", [False, True])
def test_switch_errors_are_corrected(child, from_file):
    calls, true, frequencies = child
    given = with_switches(calls, true, 0.01)
    found = orient(calls, given, frequencies, CHROMOSOMES, CM, from_file=from_file)
    assert (found == true)[calls != 1].all()
    assert np.mean((found != true)[calls == 1]) < 0.06 < 0.3 < np.mean((given != true)[calls == 1])


def test_a_true_phase_is_only_turned_by_whole_chromosomes(child):
    calls, true, frequencies = child
    given = np.where(CHROMOSOMES == 1, calls - true, true)
    assert (orient(calls, given, frequencies, CHROMOSOMES, CM, from_file=True) == true).all()


def test_sides_of_one_region_leave_the_phase_alone(child):
    calls, true, frequencies = child
    assert (orient(calls, true, frequencies[[0, 0]], CHROMOSOMES, CM) == true).all()
    assert not orient(0 * calls, 0 * true, frequencies, CHROMOSOMES, CM).any()


def test_htslib_reads_the_ancestry_fields_and_any_names(tmp_path):
    names = ["A, B", "A= B", "1>", "ID", *(f"R{n}" for n in range(8))]
    variants = pd.DataFrame(
        {"id": "", "contig": "1", "position": [5, 6, 7], "ref": "A", "alt": "G"}
    )
    samples = pd.DataFrame({"sample_id": ["x", "y"], "sex": ""})
    calls, first = np.int8([[1, 2], [1, -1], [0, 1]]), np.int8([[0, 1], [1, 0], [0, 1]])
    segments = np.array([(0, 0, 3, 11), (1, 0, 1, 0), (1, 1, 3, 1), (2, 1, 2, 2), (3, 0, 3, 3)])
    ancestry = LocalAncestry(names, *segments.T)
    write_vcf(Genotypes(variants, samples, calls, phase=first), tmp_path / "a.vcf.gz", ancestry)
    with pysam.VariantFile(tmp_path / "a.vcf.gz") as file:
        assert "##ANCESTRY=<A__B=0,A__B.1=1,_1_=2,ID.3=3,R0=4," in str(file.header)
        found = [[tuple(call.values()) for call in row.samples.values()] for row in file]
    assert found == [
        [((0, 1), 11, 0), ((1, 1), None, 3)],
        [((1, 0), 11, 1), ((None, None), 2, 3)],
        [((0, 0), 11, 1), ((1, 0), None, 3)],
    ]
    whole = ancestry.codes(slice(0, 3), 2)
    assert (ancestry.codes(slice(1, 2), 2) == whole[1:2]).all()
