from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pipeline import api
from pipeline.errors import InputError
from pipeline.genotypes.align import align
from pipeline.genotypes.merge import Merger
from pipeline.genotypes.pool import pool


@pytest.fixture(scope="module")
def two_builds(data):
    """Two people on GRCh37, and two others on NCBI36."""
    names = {"1kg_phase1_grch37": ["A", "B"], "hapmap3_ncbi36": ["C", "D"]}
    return [
        replace(two, samples=two.samples.assign(sample_id=ids))
        for name, ids in names.items()
        for two in [api.read_genotypes(data / f"builds/{name}.bed").select(slice(2)).load()]
    ]


@pytest.mark.parametrize("one_folder", [False, True])
def test_two_builds_give_one_row_a_snp_at_the_first_ones_positions(
    two_builds, one_folder, tmp_path
):
    first, second = two_builds
    first = first.at(np.arange(100, len(first.variants)))
    merger = Merger(Path("kits"))
    for part in (first, second):
        merger.add(part)
    pooled = pool([merger.result()] if one_folder else [first, second], tmp_path).load()
    places = ["id", "contig", "position"]
    assert len(pooled.variants.merge(first.variants, on=places)) == len(pooled.variants)
    assert len(pooled.variants) == len(first.variants)
    expected = np.hstack([align(part, pooled.variants).calls for part in (first, second)])
    np.testing.assert_array_equal(pooled.calls, expected)
    assert ((pooled.calls >= 0).mean(axis=0) > 0.85).all()


def test_a_plate_that_matches_nothing_is_refused(two_builds, tmp_path):
    first, second = two_builds
    unnamed = replace(second, variants=second.variants.assign(id=""))
    with pytest.raises(InputError, match="cannot be matched"):
        pool([first, unnamed], tmp_path)
