"""What users are told of people whom the panel lacks, and of files with made-up or absent calls."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.errors import InputError
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.relatedness.segments import Genome
from tests.ancestry.degraded import one_read
from tests.cli.test_batches import run, write_batch
from tests.lab import Lab, column
from tests.panels import build, source, thousand_genomes
from tests.qc.outsiders import contaminated, filled, gametes, inbred, mosaic, with_errors
from tests.relatedness.libraries import family
from tests.relatedness.pedigrees import gamete, phased_at_random
from tests.reports.reading import of_class, read, rows, text

pytestmark = pytest.mark.slow

REGIONS = ("GBR", "CEU", "FIN", "CHB")
CALIBRATED = {"method": "calibrated"}


@pytest.fixture(scope="module")
def real_lab(data, tmp_path_factory):
    """A panel of 25 people from each of `REGIONS`."""
    folder = tmp_path_factory.mktemp("no-africans")
    everyone, labels = thousand_genomes(data)
    members = labels[labels["region"].isin(REGIONS)].groupby("region").head(25)
    calls = everyone.calls[:, members.index]
    build(folder / "panels/world", source(folder, "references", everyone.variants, calls, members))
    return Lab(folder, folder)


@pytest.fixture
def lab(real_lab, tmp_path, monkeypatch):
    monkeypatch.delenv("PIPELINE_WORKSPACE", raising=False)
    return replace(real_lab, home=tmp_path)


def people(data, **regions):
    """People who are not in the panel, by ID."""
    everyone, labels = thousand_genomes(data)
    chosen = [
        np.flatnonzero(labels["region"] == each)[40 + n] for n, each in enumerate(regions.values())
    ]
    chosen = everyone.select(np.array(chosen)).load()
    return replace(chosen, samples=chosen.samples.assign(sample_id=list(regions)))


def lede(lab, name):
    page = read(api.sample_result(lab.workspace, name).page)
    return text(of_class(page, "lede")[0]), text(page)


def test_review_clear_and_what_is_then_said(data, lab):
    plate = people(data, Briton="GBR", Cousins="FIN", Yoruba="YRI", Bone="LWK", Filled="CHB")
    rng = np.random.default_rng(0)
    plate.calls[:, 1:2], truth = inbred(plate.calls[:, 1:2], plate.variants, 6, rng)
    plate.calls[:, 4] = filled(plate.calls[:, 4], 0.2, rng)
    lab.plate("P1", plate, role=["", "", "", "ancient", ""])
    write_batch(lab, plates=[{"name": "P1", "genotypes": "P1.bed", "samples": "P1.csv"}])
    assert "3 estimated, 2 review" in run(lab, "submit", "batch.yaml", "--workers", 1).stdout
    results = api.batch_results(lab.workspace, "night")
    assert list(results.samples["reasons"]) == ["", "", "outside_panel", "", "filled_calls"]
    assert "fewer heterozygous calls" in column(results, "note")["Yoruba"]
    assert "set to homozygous reference" in column(results, "note")["Filled"]
    assert 0.4 < column(results, "roh_share")["Cousins"] / truth[0] < 1.2
    report = read(lab.workspace / "batches/night/report.html")
    ((name, need),) = rows(report.find(".//section[@id='outside-the-panel']")).items()
    assert (name, need[0], need[-1]) == ("Africa", "1", "Yoruba")
    assert "older than the people it was compared with" in lede(lab, "Bone")[0]

    groups = pd.read_csv(lab.workspace / "batches/night/groups.tsv", sep="\t", index_col=0)
    assert groups["group"]["Briton"] == column(results, "label")["Briton"] == "CEU or GBR"
    assert "cannot be told apart" in lede(lab, "Briton")[0]
    assert "CEU or GBR" in run(lab, "show", "Briton").stdout

    run(lab, "review", "clear", "--sample", "Yoruba", "--reason", "as expected")
    results = api.resume(lab.workspace, "night")
    assert column(results, "label")["Yoruba"] == ""
    folder = lab.workspace / "batches/night"
    assert "Yoruba" not in (folder / "groups.tsv").read_text()
    assert not pd.read_csv(folder / "continents.tsv", sep="\t", index_col=0)["low"]["Yoruba"].any()
    assert "Outside the panel: 2 samples" in (folder / "report.html").read_text()
    opening, page = lede(lab, "Yoruba")
    assert opening.startswith("This DNA is from a population that the reference panel lacks")
    assert "only the closest ones, not a mixture" in page
    assert "Likely range" not in page
    assert "the closest regions, not a mixture" in run(lab, "show", "Yoruba").stdout
    exported = api.current_results(lab.workspace).people.set_index("sample_id")["panel_fit"]
    assert list(exported[["Briton", "Yoruba"]]) == ["inside", "outside"]


@pytest.mark.parametrize("method", ["calibrated", "supervised"])
def test_a_setting_accepts_them_but_not_filled_calls(data, lab, method):
    plate = people(data, Tamil="STU", Filled="CHB")
    plate.calls[:, 1] = filled(plate.calls[:, 1], 0.2, np.random.default_rng(0))
    settings = {"qc": {"accept_outside_panel": True}, "estimate": {"method": method}}
    results = lab.submit("night", lab.plate("P1", plate), **settings)
    assert list(results.samples["status"]) == ["estimated", "review"]
    assert "without the tracts" in column(results, "note")["Tamil"]
    assert "that the reference panel lacks" in lede(lab, "Tamil")[0]


def test_variant_sites_and_turned_snps_give_the_clean_result(data, lab):
    clean = people(data, **{f"S{n}": REGIONS[n % 4] for n in range(8)})
    sites = clean.at(np.flatnonzero((clean.calls > 0).any(axis=1)))
    write_vcf(sites, lab.home / "joint.vcf")
    few = sites.select(slice(3)).load()
    write_vcf(few.at(np.flatnonzero((few.calls > 0).any(axis=1))), lab.home / "few.vcf")
    letters = clean.variants["ref"] + clean.variants["alt"]
    turned = letters.isin(["AT", "CG"]).to_numpy()[:, None] & (clean.calls >= 0)
    repaired = replace(clean, calls=np.where(turned, 2 - clean.calls, clean.calls))

    def continents(genotypes):
        settings = api.EstimateSettings(**CALIBRATED)
        return api.estimate(genotypes, lab.panel, settings).ancestry["continent_estimate"]

    expected = continents(clean)
    assert len(expected) == 8
    for genotypes in (lab.home / "joint.vcf", repaired):
        np.testing.assert_allclose(continents(genotypes), expected, atol=0.03)
    with pytest.raises(InputError, match="only the sites at which one of its few people"):
        continents(lab.home / "few.vcf")


def continents_of(results, name):
    table = api.shares_table(results.ancestry, "continent").set_index(["sample_id", "continent"])
    return table.loc[name]


def test_part_of_a_genome_from_an_absent_continent(data, lab):
    plate, rng = people(data, Part="GBR", Mexican="MXL"), np.random.default_rng(0)
    donor = people(data, Donor="PEL").calls
    plate.calls[:, :1], truth = mosaic(plate.calls[:, :1], donor, plate.variants, 0.12, 6, rng)
    results = lab.submit("night", lab.plate("P1", plate))
    assert list(results.samples["reasons"]) == ["", "outside_panel"]
    assert list(results.samples["panel_fit"]) == ["partly outside"] * 2
    assert list(results.samples["absent_continent"]) == ["Americas"] * 2
    assert results.samples["absent_share"][0] == pytest.approx(truth[0], abs=0.07)
    shares = continents_of(results, "Part")
    assert shares["low"]["EAS"] == 0
    assert 0.7 < shares["low"]["EUR"] < 1 - truth[0]
    assert "closest to those of the Americas" in lede(lab, "Part")[1]
    said = "closest to the Americas"
    assert all(said in run(lab, "show", name).stdout for name in ("Part", "Mexican"))
    report = read(lab.workspace / "batches/night/report.html")
    assert rows(report.find(".//section[@id='outside-the-panel']"))["Americas"][:2] == ["2", "2"]


@pytest.mark.parametrize("method", ["painted", "calibrated"])
def test_only_tracts_make_a_minority_of_single_reads_sure(data, lab, method):
    plate, rng = people(data, Dirty="CHB", Mixed="CHB"), np.random.default_rng(0)
    other, variants = people(data, Excavator="GBR").calls, plate.variants
    dirty = contaminated(plate.calls[:, :1], other, 0.12, rng)
    mixed, _ = mosaic(plate.calls[:, 1:], other, variants, 0.2, 3, rng)
    plate.calls[:] = one_read(np.hstack([dirty, mixed]), variants, rng)
    plate = lab.plate("P1", plate, role=["ancient"] * 2)
    results = lab.submit("night", plate, estimate={"method": method})
    dirty = continents_of(results, "Dirty")
    assert dirty["low"]["EUR"] == 0
    assert dirty["high"]["EAS"] == pytest.approx(1)
    assert continents_of(results, "Mixed")["low"]["EUR"] > 0


def test_even_halves_of_single_reads_may_be_two_people(data, lab):
    plate, rng = people(data, Bone="CHB"), np.random.default_rng(0)
    reads = contaminated(plate.calls, people(data, Excavator="GBR").calls, 0.45, rng)
    plate.calls[:] = one_read(reads, plate.variants, rng, 0.3)
    results = lab.submit("night", lab.plate("P1", plate, role=["ancient"]))
    assert not continents_of(results, "Bone")["low"].any()
    for said in lede(lab, "Bone")[1], " ".join(run(lab, "show", "Bone").stdout.split()):
        assert "cannot be told from the DNA of two people" in said
        assert "Side 1" not in said
    unranged = {"method": "supervised", "bootstrap": 0}
    lab.submit("again", {"name": "P1"}, estimate=unranged)
    assert "cannot be told from the DNA of two people" in lede(lab, "Bone")[1]


def test_strangers_whose_calls_are_mostly_made_up_are_not_one_person(data, lab):
    plate = people(data, A="GBR", B="CHB", C="FIN")
    rng = np.random.default_rng(0)
    plate.calls[:] = filled(one_read(plate.calls, plate.variants, rng), 0.6, rng)
    results = lab.submit("night", lab.plate("P1", plate))
    assert results.samples["reasons"].str.contains("filled_calls").all()
    assert not results.samples["reasons"].str.contains("duplicate").any()
    assert results.relatives.empty


def test_ranges_hold_a_minority_whose_tracts_are_too_short_to_paint(data, lab):
    plate = people(data, **{f"S{n}": "GBR" for n in range(8)})
    donors = people(data, **{f"D{n}": "CHB" for n in range(8)}).calls
    rng = np.random.default_rng(0)
    plate.calls[:], truth = mosaic(plate.calls, donors, plate.variants, 0.06, 200, rng)
    found = api.estimate(plate, lab.panel).ancestry.sel(continent="EAS")
    assert (found["continent_estimate"] < truth / 2).mean() > 0.5
    assert (found["continent_high"] > truth).mean() > 0.7
    assert (found["continent_high"] > truth / 2).all()


def test_many_wrong_calls_hide_neither_a_parent_nor_a_copy(data, lab):
    plate = people(data, Mother="GBR", Child="CEU", Other="GBR", Again="GBR")
    rng = np.random.default_rng(0)
    plate.calls[:, 1] = gametes(plate.calls[:, :2], rng).sum(axis=1)
    plate.calls[:, 3] = plate.calls[:, 2]
    plate.calls[:] = with_errors(plate.calls, 0.03, rng)
    pairs = lab.submit("night", lab.plate("P1", plate), estimate=CALIBRATED).relatives
    found = pairs[["sample_id", "other_id", "relationship"]].to_numpy().tolist()
    assert found == [["Mother", "Child", "parent_child"], ["Other", "Again", "duplicate"]]


def at_varying_sites(plate, reads):
    rarer = np.minimum(*((plate.calls == call).sum(axis=1) for call in (0, 2)))
    return plate.at(np.flatnonzero(rarer >= reads))


def test_sites_chosen_on_a_cohorts_reads_do_not_make_it_a_family(data, lab):
    plate = people(data, **{f"S{n}": REGIONS[n % 2] for n in range(10)})
    rng = np.random.default_rng(0)
    plate.calls[:, 1] = gametes(plate.calls[:, :2], rng).sum(axis=1)
    plate.calls[:] = one_read(plate.calls, plate.variants, rng)
    filtered = lab.plate("P1", at_varying_sites(plate, 2), role=["ancient"] * 10)
    pairs = lab.submit("night", filtered, estimate=CALIBRATED).relatives
    assert pairs[["sample_id", "other_id"]].to_numpy().tolist() == [["S0", "S1"]]
    assert pairs["kinship"].item() == pytest.approx(0.25, abs=0.06)


def couple_with_children(data, children, strangers):
    """Mother, Father, Child0 and so on, then the strangers."""
    kin = ["Mother", "Father", *(f"Child{n}" for n in range(children))]
    plate = people(data, **dict.fromkeys([*kin, *(f"S{n}" for n in range(strangers))], "GBR"))
    rng, genome = np.random.default_rng(0), Genome.of(plate.variants)
    phased = phased_at_random(plate.calls[:, :2], rng)
    for child in range(2, len(kin)):
        plate.calls[:, child] = sum(gamete(parent, genome, rng) for parent in phased)
    return plate, set(combinations(kin, 2)) - {("Mother", "Father")}


def test_relatives_are_found_in_a_joint_vcf(data, lab):
    plate, first_degree = couple_with_children(data, 3, 8)
    write_vcf(plate.where((plate.calls > 0).any(axis=1)), path := lab.home / "joint.vcf")
    results = lab.submit("night", {"name": "P1", "genotypes": path}, estimate=CALIBRATED)
    pairs = results.relatives.set_index(["sample_id", "other_id"])["relationship"]
    assert pairs.to_dict() == {
        pair: "full_siblings" if "Child" in pair[0] else "parent_child" for pair in first_degree
    }


@pytest.mark.parametrize("cause", ["removed", "forgotten", "damaged"])
def test_a_filtered_family_is_not_one_person_whatever_became_of_the_strangers(data, lab, cause):
    plate, first_degree = couple_with_children(data, 5, 9)
    damage = np.repeat([0.02, 0.15 if cause == "damaged" else 0.02], [12, 4])
    plate.calls[:] = one_read(plate.calls, plate.variants, np.random.default_rng(0), 0.2, damage)
    plate = at_varying_sites(plate, 1).select(slice(-3 if cause == "removed" else None))
    burial = lab.plate("P1", plate, role=["ancient"] * len(plate.samples))
    results = lab.submit("night", burial, estimate=CALIBRATED)
    if cause == "forgotten":
        api.forget(lab.workspace, "S0")
        results = lab.submit("again", burial, estimate=CALIBRATED)
        assert results.samples["note"].str.contains("lists only the sites").all()
    pairs = results.relatives.set_index(["sample_id", "other_id"])
    assert set(pairs.index) == first_degree
    assert pairs["kinship"].between(0.177, 0.354).all()


@pytest.mark.parametrize("nights", ["burial find", "find burial", "burial+find"])
def test_sites_chosen_on_a_large_family_do_not_make_it_one_person(data, lab, nights):
    siblings, strangers = [f"Child{n}" for n in range(8)], [f"Stranger{n}" for n in range(4)]
    everyone = people(data, **dict.fromkeys(["Again", *siblings, *strangers], "GBR"))
    rng, parents = np.random.default_rng(0), everyone.calls[:, :2].copy()
    for child in range(1, 9):
        everyone.calls[:, child] = gametes(parents, rng).sum(axis=1)
    everyone.calls[:, 0] = everyone.calls[:, 8]
    everyone.calls[:] = one_read(everyone.calls, everyone.variants, rng)
    plates = {
        "burial": at_varying_sites(everyone.select(slice(2, None)), 1),
        "find": everyone.select(slice(2)),
    }
    found = {}
    for number, night in enumerate(nights.split()):
        own = [
            lab.plate(name, plates[name], role=["ancient"] * len(plates[name].samples))
            for name in night.split("+")
        ]
        pairs = lab.submit(f"night{number}", *own, estimate=CALIBRATED).relatives
        for *pair, kinship in pairs[["sample_id", "other_id", "kinship"]].to_numpy():
            found[tuple(sorted(pair))] = kinship
    assert found.pop(("Again", "Child7")) == pytest.approx(0.5, abs=0.06)
    assert set(found) == set(combinations(["Again", *siblings], 2)) - {("Again", "Child7")}
    assert list(found.values()) == pytest.approx([0.25] * len(found), abs=0.07)


def test_a_lone_family_from_an_absent_continent_is_not_one_person(data, lab):
    plate = people(data, **dict.fromkeys("ABCDEF", "YRI"))
    rng = np.random.default_rng(0)
    bred = family(plate.calls[:, :3], plate.variants, rng)
    plate.calls[:] = one_read(bred, plate.variants, rng, 0.1, 0.02)
    burial = lab.plate("P1", plate, role=["ancient"] * 6)
    pairs = lab.submit("night", burial, estimate=CALIBRATED).relatives
    found = pairs.set_index(["sample_id", "other_id"])["relationship"]
    assert found[found == "duplicate"].index.tolist() == [("A", "F")]
    assert found["A", "C"] in ("parent_child", "first_degree")
