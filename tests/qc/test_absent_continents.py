"""The built-in panel's second opinion on real people, some of whose ancestry a panel lacks."""

import numpy as np
import pytest

from pipeline.ancestry.frequencies import AlleleCounts, count_alleles
from pipeline.panel.loaded import built_in_populations
from pipeline.qc.absent_continents import World
from pipeline.qc.shared_alleles import shared_alleles
from tests.ancestry.degraded import one_read
from tests.panels import real_calls, thousand_genomes
from tests.qc.outsiders import CONTINENTS, judge, mosaic, panel_of, strangers, world_of

OLD_WORLD = ("AFR", "EAS", "EUR", "SAS")


@pytest.fixture
def variants(data):
    return thousand_genomes(data)[0].variants


def judged(data, calls, continents, **options):
    variants, world = thousand_genomes(data)[0].variants, world_of(data, *continents)
    return judge(calls, panel_of(data, *continents), variants, world=world, **options)


def test_what_a_panel_lacks_is_found_from_its_frequencies(data):
    assert world_of(data, *CONTINENTS).absent.empty
    assert list(world_of(data, *OLD_WORLD).absent.index) == ["Americas"]
    assert set(world_of(data, "AFR", "EUR").absent.index) == {"Americas", "East Asia", "South Asia"}


def test_latin_americans_are_outside_a_panel_without_the_americas(data):
    found = judged(data, real_calls(data, "MXL", "PUR")[:, 1::12], OLD_WORLD)
    assert set(found["absent_continent"]) == {"Americas"}
    assert set(found["panel_fit"]) == {"outside", "partly outside"}
    assert found["outside_panel"][found["absent_share"] > 0.3].all()


@pytest.mark.parametrize(("absent", "name"), [("AFR", "Africa"), ("EAS", "East Asia")])
def test_the_range_of_a_small_absent_share_holds_it(data, variants, absent, name):
    hosts, donors = strangers(data, ("EUR",), 8), strangers(data, (absent,), 8)
    calls, truth = mosaic(hosts, donors, variants, 0.1, 8, np.random.default_rng(0))
    found = judged(data, calls, [each for each in CONTINENTS if each != absent])
    assert (found["absent_continent"] == name).mean() > 0.8
    assert ((found["absent_low"] < truth) & (truth < found["absent_high"])).mean() > 0.8
    assert not found["outside_panel"].any()


@pytest.mark.parametrize("absent", ["AMR", "SAS"])
def test_a_few_single_reads_show_an_absent_continent(data, variants, absent):
    calls = one_read(strangers(data, (absent,), 8), variants, np.random.default_rng(0), 0.9, 0.05)
    others = [each for each in CONTINENTS if each != absent]
    assert judged(data, calls, others, haploid=True)["outside_panel"].all()


def test_people_of_the_panels_continents_have_none(data):
    assert not judged(data, strangers(data, OLD_WORLD), OLD_WORLD)["absent_share"].any()


def beside(data, regions, size):
    """The world beside a panel of so many people from each of these regions."""
    calls = np.hstack([real_calls(data, region)[:, :size] for region in regions])
    counts = count_alleles(calls, np.arange(len(regions)).repeat(size), len(regions))
    return World.beside(thousand_genomes(data)[0].variants, counts, *built_in_populations())


@pytest.mark.parametrize("size", [2, 5, 20])
def test_a_few_references_are_enough_to_have_a_continent(data, size):
    assert beside(data, ["GBR", "YRI", "CHB", "PEL", "ITU"], size).absent.empty


def test_what_a_region_itself_has_of_an_absent_continent_is_not_absent(data):
    world = beside(data, ["GBR", "YRI", "CHB", "ITU", "CLM"], 40)
    assert world.carried[:-1].max() < 0.03
    assert world.carried[-1, 0] == pytest.approx(0.32, abs=0.06)


def test_a_share_too_weak_to_be_found_is_still_allowed_for(data, variants):
    hosts, donors = strangers(data, ("EUR",), 12), strangers(data, ("SAS",), 12)
    calls, truth = mosaic(hosts, donors, variants, 0.08, 8, np.random.default_rng(0))
    found = judged(data, calls, ["AFR", "AMR", "EAS", "EUR"])
    unseen = found["absent_share"] == 0
    assert unseen.sum() >= 4
    assert found["absent_most"][unseen].mean() > truth[unseen].mean() / 2


def turned(counts, which):
    alternate = np.where(which[:, None], counts.called - counts.alternate, counts.alternate)
    return AlleleCounts(alternate, counts.called)


@pytest.mark.parametrize("letters", ["real", "placeholders"])
def test_alleles_are_matched_by_their_letters_or_else_by_frequency(data, variants, letters):
    counts, world = panel_of(data, "AFR", "EUR").counts, built_in_populations()[:2]
    half, bases = np.arange(len(variants)) % 2 == 0, str.maketrans("ACGT", "TGCA")
    alleles = {
        name: variants[other].str.translate(bases).where(half, variants[name])
        for name, other in (("ref", "alt"), ("alt", "ref"))
    }
    theirs = variants.assign(**alleles if letters == "real" else {"ref": "A", "alt": "G"})
    snps, expected = shared_alleles(variants, counts, *world)
    rows, found = shared_alleles(theirs, turned(counts, half), *world)
    both, ours, others = np.intersect1d(snps, rows, return_indices=True)
    right = turned(expected, half[snps]).alternate[ours] == found.alternate[others]
    assert len(both) >= (1 if letters == "real" else 0.85) * len(snps)
    assert right.all(axis=1).mean() >= (1 if letters == "real" else 0.995)


def test_a_panel_of_other_snps_at_the_same_places_gets_no_opinion(data, variants):
    counts = panel_of(data, *OLD_WORLD).counts
    rows = np.random.default_rng(0).permutation(len(variants))
    shuffled = AlleleCounts(counts.alternate[rows], counts.called[rows])
    assert World.beside(variants, shuffled, *built_in_populations()) is None
