"""The built-in panel's second opinion on real people, some of whose ancestry a panel lacks."""

import numpy as np
import pytest

from pipeline.genotypes.align import shared_snps
from pipeline.panel.panel import built_in_populations
from pipeline.qc.absent_continents import World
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
    assert world_of(data, *CONTINENTS) is None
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
    assert set(judged(data, calls, others, haploid=True)["panel_fit"]) == {"outside"}


def test_people_of_the_panels_continents_have_none(data):
    assert not judged(data, strangers(data, OLD_WORLD), OLD_WORLD)["absent_share"].any()


def test_what_a_region_itself_has_of_an_absent_continent_is_not_absent(data, variants):
    colombians = real_calls(data, "CLM")
    region = (colombians[:, ::2].clip(0).mean(axis=1) / 2).clip(0.003, 0.997)
    frequencies = np.column_stack([panel_of(data, *OLD_WORLD).frequencies, region])
    world = World.beside(variants, frequencies, *built_in_populations())
    assert world.carried[:-1].max() < 0.05
    assert world.carried[-1, 0] == pytest.approx(0.32, abs=0.06)


def test_either_strand_and_order_of_alleles_give_the_same_opinion(data, variants):
    frequencies, half = panel_of(data, *OLD_WORLD).frequencies, np.arange(len(variants)) % 2 == 0
    other = {
        name: variants[name].str.translate(str.maketrans("ACGT", "TGCA")) for name in ("ref", "alt")
    }
    turned = variants.assign(
        ref=other["alt"].where(half, variants["ref"]), alt=other["ref"].where(half, variants["alt"])
    )
    theirs = built_in_populations()
    plain = World.beside(variants, frequencies, *theirs)
    same = World.beside(turned, np.where(half[:, None], 1 - frequencies, frequencies), *theirs)
    assert np.array_equal(plain.snps, shared_snps(turned, theirs[0])[0])
    expected = np.where(
        half[plain.snps, None], 1 - plain.reference.frequencies, plain.reference.frequencies
    )
    np.testing.assert_allclose(same.reference.frequencies, expected, atol=1e-5)


def test_a_panel_whose_letters_are_placeholders_gets_no_opinion(data, variants):
    frequencies, half = panel_of(data, *OLD_WORLD).frequencies, np.arange(len(variants)) % 2 == 0
    arbitrary = np.where(half[:, None], 1 - frequencies, frequencies)
    assert World.beside(variants, arbitrary, *built_in_populations()) is None
