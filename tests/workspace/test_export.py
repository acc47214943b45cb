from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.errors import UsageError
from tests.workspace.traces import PERSON


def test_exports_read_back_and_overwrite_nothing(used):
    people = used.people([0, 1, 2])
    for name in ("out.v1.bed", "out.vcf.gz"):
        written = api.export_plate(used.workspace, "P1", used.home / name)
        np.testing.assert_array_equal(api.read_genotypes(written[0]).load().calls, people.calls)
    with pytest.raises(UsageError, match="already exists"):
        api.export_plate(used.workspace, "P1", used.home / "out.v1.bed")


def test_estimates_are_exported_unless_they_have_been_withdrawn(used):
    api.decide(used.workspace, "recollect", "wrong tube", sample=PERSON)
    ancestry = api.batch_results(used.workspace, "monday").ancestry
    shares, rows, columns = api.export_ancestry(used.workspace, "monday", used.home / "monday.Q")
    np.testing.assert_allclose(np.loadtxt(shares), ancestry["estimate"][[0, 2]], atol=1e-6)
    assert pd.read_csv(rows, sep="\t")["sample_id"].tolist() == ["A", "C"]
    assert pd.read_csv(columns, sep="\t")["region"].tolist() == list(ancestry["region"])


def test_a_plate_of_forgotten_people_has_nothing_to_export(used):
    for person in "DE":
        api.forget(used.workspace, person)
    with pytest.raises(UsageError, match="has been forgotten"):
        api.export_plate(used.workspace, "P2", used.home / "out.vcf")


def test_only_samples_that_passed_are_written_and_with_the_sheets_sexes(lab, command):
    people = lab.people(range(4), list("ABCD"))
    people.calls[::2, 1] = -1
    sexes = people.samples["sex"].tolist()
    unsexed = replace(people, samples=people.samples.assign(sex=""))
    lab.submit("night", lab.plate("P1", unsexed, sex=sexes))
    api.decide(lab.workspace, "recollect", "consent is unclear", sample="D")

    def written(*words):
        (path, *_) = command("export", *words, "--json").json["files"]
        return api.read_genotypes(path).samples[["sample_id", "sex"]].to_numpy().tolist()

    passed = [["A", sexes[0]], ["C", sexes[2]]]
    assert written("plate", "P1", lab.home / "a.bed") == passed
    assert written("genotypes", "night", lab.home / "b.bed") == passed
    assert len(written("plate", "P1", lab.home / "c.bed", "--include-failed")) == 4
    _, table = api.export_genotypes(lab.workspace, "night", lab.home / "d.vcf.gz")
    assert pd.read_csv(table, sep="\t").to_numpy().tolist() == passed


@pytest.mark.slow
@pytest.mark.parametrize("difference", ["order of alleles", "strand and SNPs"])
def test_plates_are_merged_on_the_same_alleles(lab, difference):
    everyone = lab.people(range(4), list("ABCD"))
    first, second = everyone.select(slice(2)), everyone.select(slice(1, 4))
    variants = second.variants.rename(columns={"ref": "alt", "alt": "ref"})
    second = replace(second, calls=np.where(second.calls < 0, -1, 2 - second.calls).astype("i1"))
    expected = everyone.calls.copy()
    if difference == "strand and SNPs":
        other = str.maketrans("ACGT", "TGCA")
        ambiguous = variants["ref"] == variants["alt"].str.translate(other)
        variants = variants.assign(**{c: variants[c].str.translate(other) for c in ("ref", "alt")})
        lacking = np.arange(len(variants)) % 50 == 0
        second = replace(second, variants=variants).at(np.flatnonzero(~lacking))
        expected[lacking | ambiguous, 2:] = -1
    else:
        second = replace(second, variants=variants)
    second.calls[:20, 0] = -1  # B is on both plates, and is better on the first, which has no sex.
    first = replace(first, samples=first.samples.assign(sex=""))
    lab.submit("night", lab.plate("P1", first), lab.plate("P2", second))

    bed, *_ = api.export_genotypes(lab.workspace, "night", lab.home / "out.bed")
    merged = api.read_genotypes(bed).load()
    assert merged.samples["sample_id"].tolist() == list("ABCD")
    assert merged.samples["sex"].tolist() == ["", *everyone.samples["sex"][1:]]
    pd.testing.assert_frame_equal(merged.variants, everyone.variants)
    np.testing.assert_array_equal(merged.calls, expected)


@pytest.mark.slow
def test_unrelated_leaves_no_close_pair_and_drops_nobody_needlessly(lab, command):
    results = lab.submit("night", lab.plate("P1", lab.people(slice(26))))
    pairs = results.relatives.query("other_source == 'batch' and kinship >= 0.0442")
    close = [set(pair) for pair in pairs[["sample_id", "other_id"]].to_numpy()]
    assert command("export", "genotypes", "night", lab.home / "u.bed", "--unrelated").status == 0
    kept = set(api.read_genotypes(lab.home / "u.bed").samples["sample_id"])
    dropped = set(results.ancestry["sample_id"].to_numpy()) - kept
    assert dropped
    assert not any(pair <= kept for pair in close)
    assert all(any(pair <= kept | {person} for pair in close) for person in dropped)
