"""What is left of a plate must not depend on who was erased from it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.workspace.forget_sites import without_traces
from tests.ancestry.degraded import one_read
from tests.genotypes.writers import bed, downloads, ped, report, vcf
from tests.panels import thousand_genomes


def carried(people):
    return people.where((people.calls > 0).any(axis=1))


def joint_vcf(people, folder):
    """As in a real genome, the reference has the rare allele at some sites."""
    calls = people.calls.copy()
    calls[::5] = np.where(calls[::5] < 0, calls[::5], 2 - calls[::5])
    return vcf(carried(replace(people, calls=calls)), folder)


def two_of_each_allele(people, folder):
    return bed(people.where(abs(people.calls.sum(axis=1) - 10) <= 8), folder)


def reads_of_each_allele(people, folder):
    calls = one_read(people.calls, people.variants, np.random.default_rng(0))
    return bed(replace(people, calls=calls).where(calls.min(axis=1) < calls.max(axis=1)), folder)


def own_variants(people, folder):
    for person, name in enumerate(people.samples["sample_id"]):
        write_vcf(carried(people.select(slice(person, person + 1))), folder / f"{name}.vcf")
    return folder


def polymorphic_ped(people, folder):
    return ped(people.where((people.calls[:, 1:] == 1).any(axis=1)), folder)


def others(path):
    genotypes = api.read_genotypes(path)
    gone = (genotypes.samples["sample_id"] == "A").to_numpy()
    return without_traces(genotypes, gone).select(np.flatnonzero(~gone)).load()


def spelled(genotypes):
    """Everyone's calls as letters, by position."""
    ref, alt = (genotypes.variants[[name]].to_numpy() for name in ("ref", "alt"))
    pairs = [ref + ref, np.minimum(ref + alt, alt + ref), alt + alt]
    calls = np.select([genotypes.calls == copies for copies in range(3)], pairs, "")
    return pd.DataFrame(calls, pd.MultiIndex.from_frame(genotypes.variants[["contig", "position"]]))


def ten_people(data, first):
    people = thousand_genomes(data)[0].select(np.array([first, *range(1, 10)])).load()
    people = people.at(np.arange(0, len(people.variants), 3))
    return replace(people, samples=people.samples.assign(sample_id=list("ABCDEFGHIJ")))


@pytest.mark.parametrize(
    "write",
    [
        ped,
        polymorphic_ped,
        report,
        downloads,
        joint_vcf,
        two_of_each_allele,
        reads_of_each_allele,
        own_variants,
    ],
)
def test_the_others_keep_their_calls_and_nothing_shows_who_went(data, tmp_path, write):
    paths = []
    for first in (0, 2000):
        (folder := tmp_path / str(first)).mkdir()
        paths.append(write(ten_people(data, first), folder))
    before = [api.read_genotypes(path).load() for path in paths]
    assert not before[0].variants.equals(before[1].variants)
    one, other = map(others, paths)
    order = ["contig", "position"]
    tables = (left.variants.sort_values(order, ignore_index=True) for left in (one, other))
    pd.testing.assert_frame_equal(*tables)
    calls = spelled(one)
    assert calls.equals(spelled(before[0].named("BCDEFGHIJ")).loc[calls.index])
    assert len(calls) > 0.8 * len(before[0].variants)


@pytest.mark.parametrize("write", [bed, vcf])
def test_a_table_that_came_from_nobody_is_left_alone(data, tmp_path, write):
    path = write(ten_people(data, 0), tmp_path)
    pd.testing.assert_frame_equal(others(path).variants, api.read_genotypes(path).variants)


def test_forget_takes_a_persons_sites_and_letters_from_the_store(lab):
    people = lab.people([0, 1, 2], ["A", "B", "C"])
    write_vcf(carried(lab.people([3], ["Lone"])), lab.home / "lone.vcf")
    files = {"P1": ped(people, lab.home), "P2": lab.home / "lone.vcf"}
    plates = [{"name": name, "genotypes": path} for name, path in files.items()]
    before = lab.submit("monday", *plates).ancestry["estimate"]
    assert len(api.stored_plate(lab.workspace, "P2").variants) > 1000
    for name in ("A", "Lone"):
        api.forget(lab.workspace, name)
    assert api.stored_plate(lab.workspace, "P2").variants.empty
    left = api.stored_plate(lab.workspace, "P1").load()
    pd.testing.assert_frame_equal(left.variants, others(files["P1"]).variants)
    assert api.verify_workspace(lab.workspace).faults == []
    after = lab.submit("tuesday", plates[0]).ancestry["estimate"]
    np.testing.assert_allclose(after, before[1:], atol=0.01)
