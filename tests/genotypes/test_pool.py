from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pipeline import api
from pipeline.errors import InputError
from pipeline.genotypes.align import align
from pipeline.genotypes.merge import Merger
from pipeline.genotypes.pool import pool
from tests.genotypes import writers
from tests.genotypes.people import ambiguous, at_rows, edited, flipped, letters, make_people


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


@pytest.mark.parametrize("one_folder", [False, True])
@pytest.mark.parametrize("oddity", ["other strand", "miscalled letters", "other build"])
def test_one_odd_download_costs_the_others_no_call(oddity, one_folder, tmp_path):
    """Where it and the file before it are homozygous, their two letters are not the SNP's."""
    people = make_people(2000)
    people = at_rows(people, np.flatnonzero((people.calls[:, 2:] == 1).sum(axis=1) > 1))
    people.calls[:, 0] = people.calls[:, 0].clip(min=0)
    kits, sound = [people.select([n]) for n in range(7)], [0, 2, 3, 4, 5, 6]
    if oddity == "other strand":
        kits[1] = flipped(kits[1])
    elif oddity == "miscalled letters":
        kits[1] = edited(kits[1], ref=np.resize([*"ACGT"], len(people.calls)))
    else:
        kits[1:] = [edited(kit, position=kit.variants["position"] + 7) for kit in kits[1:]]
    (folder := tmp_path / "kits").mkdir()
    files = [writers.download(kit, folder) for kit in kits]

    pooled = pool([*map(api.read_genotypes, [folder] if one_folder else files)], tmp_path)

    expected, found = (np.array(letters(each.select(sound))) for each in (people, pooled))
    plain = ~ambiguous(people.variants)
    np.testing.assert_array_equal(found[plain], expected[plain])
