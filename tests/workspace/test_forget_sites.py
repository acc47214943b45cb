"""What is left of a plate must not depend on who was erased from it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.genotypes.dataset import MISSING
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.workspace import plates
from pipeline.workspace.forget_sites import has_traces, without_traces
from tests.ancestry.degraded import one_read
from tests.genotypes.writers import bed, downloads, ped, report, vcf
from tests.panels import thousand_genomes


def carried(people):
    return people.where((people.calls > 0).any(axis=1))


def joint_vcf(people, folder):
    return vcf(carried(people), folder)


def two_joint_vcfs(people, folder):
    for name, some in (("one", slice(5)), ("other", slice(5, None))):
        vcf(carried(people.select(some)), folder, f"{name}.vcf")
    return folder


def with_doubts(people):
    """A tenth of the calls have a low quality, and will be masked."""
    doubted = np.random.default_rng(0).random(people.calls.shape) < 0.1
    phred = (people.calls[..., None] != range(3)) * np.where(doubted, 9, 90)[..., None]
    return replace(people, likelihoods=phred.astype(np.uint8), quality=phred.max(axis=2))


def doubtful_joint_vcf(people, folder):
    write_vcf(carried(with_doubts(people)), path := folder / "plate.vcf")
    return path


def doubtful_all_sites(people, folder):
    variants = people.variants.assign(
        alt=people.variants["alt"].where(people.calls.any(axis=1), "")
    )
    write_vcf(replace(with_doubts(people), variants=variants), path := folder / "plate.vcf")
    return path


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
        two_joint_vcfs,
        doubtful_joint_vcf,
        doubtful_all_sites,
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
    assert not has_traces(one)
    calls = spelled(one)
    assert calls.sort_index().equals(spelled(other).sort_index())
    expected = spelled(before[0].named("BCDEFGHIJ")).loc[calls.index]
    assert calls.equals(expected.mask((calls == "") & (write is two_joint_vcfs), ""))
    assert len(calls) > 0.8 * len(before[0].variants)


def test_a_joint_vcf_keeps_every_site_that_the_others_carry(data, tmp_path):
    people = ten_people(data, 2000)
    left = others(joint_vcf(people, tmp_path))
    np.testing.assert_equal(left.calls, carried(people.select(slice(1, None))).calls)


def own_vcfs(people, folder):
    for person, name in enumerate(people.samples["sample_id"]):
        write_vcf(people.select(slice(person, person + 1)), folder / f"{name}.vcf")
    return folder


def with_an_empty_well(people, folder):
    people.calls[:, 0] = MISSING
    return bed(people.where((people.calls == 1).any(axis=1)), folder)


@pytest.mark.parametrize("write", [bed, vcf, own_vcfs, with_an_empty_well])
def test_a_table_that_came_from_nobody_is_left_alone(data, tmp_path, write):
    path = write(ten_people(data, 0), tmp_path)
    pd.testing.assert_frame_equal(others(path).variants, api.read_genotypes(path).variants)


def test_forget_takes_a_persons_sites_and_letters_from_the_store(lab):
    people = lab.people([0, 1, 2], ["A", "B", "C"])
    write_vcf(carried(lab.people([3], ["Lone"])), lab.home / "lone.vcf")
    files = {"P1": ped(people, lab.home), "P2": lab.home / "lone.vcf"}
    given = [{"name": name, "genotypes": path} for name, path in files.items()]
    before = lab.submit("monday", *given).ancestry["estimate"]
    assert len(api.stored_plate(lab.workspace, "P2").variants) > 1000
    for name in ("A", "Lone"):
        api.forget(lab.workspace, name)
    assert api.stored_plate(lab.workspace, "P2").variants.empty
    left = api.stored_plate(lab.workspace, "P1").load()
    pd.testing.assert_frame_equal(left.variants, others(files["P1"]).variants)
    assert api.verify_workspace(lab.workspace).faults == []
    after = lab.submit("tuesday", given[0]).ancestry["estimate"]
    np.testing.assert_allclose(after, before[1:], atol=0.01)


def test_repair_removes_the_traces_that_an_older_forget_left(lab, monkeypatch):
    people = lab.people([0, 1, 2], ["A", "B", "C"])
    write_vcf(carried(lab.people([3], ["Lone"])), lab.home / "lone.vcf")
    joint = carried(lab.people(range(4, 14), [f"J{n}" for n in range(10)]))
    files = {"P1": ped(people, lab.home), "P2": lab.home / "lone.vcf", "P3": vcf(joint, lab.home)}
    lab.submit("monday", *({"name": name, "genotypes": path} for name, path in files.items()))
    with monkeypatch.context() as older:
        older.setattr(plates, "without_traces", lambda genotypes, gone: genotypes)
        for name in ("A", "Lone", "J0"):
            api.forget(lab.workspace, name)
    faults = api.verify_workspace(lab.workspace).faults
    assert sorted(fault.split(" still has")[0] for fault in faults) == [f"plate {n}" for n in files]
    api.repair_workspace(lab.workspace)
    assert api.verify_workspace(lab.workspace).faults == []
    left = {name: api.stored_plate(lab.workspace, name).load() for name in files}
    pd.testing.assert_frame_equal(left["P1"].variants, others(files["P1"]).variants)
    assert left["P2"].variants.empty
    assert len(left["P3"].variants) == len(carried(joint.select(slice(1, None))).variants)
