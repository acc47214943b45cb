import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.evaluation.segments import covering_segments, genome_coordinates
from pipeline.simulation.assay import genotype
from pipeline.simulation.people import admixed, children, sharing, true_segments, unmixed
from pipeline.simulation.world import choose_regions, reference_regions, simulate_world

WORLD = simulate_world(20_000)
CONTIG = WORLD.variants["contig"].to_numpy()
AUTOSOMAL = ~np.isin(CONTIG, ["X", "Y"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def calls_of(people, world=WORLD, **assay):
    return genotype(world, people, **assay).calls[:, :]


@pytest.mark.parametrize(
    ("first", "second", "low", "high"),
    [
        ("Great Britain", "Nigeria", 0.08, 0.13),
        ("Great Britain", "East Asia", 0.07, 0.12),
        ("Nigeria", "East Asia", 0.10, 0.16),
        ("Great Britain", "Ireland", 0.001, 0.002),
        ("Finland", "Italy and Greece", 0.008, 0.012),
    ],
)
def test_fst(first, second, low, high):
    names = list(WORLD.regions["region"])
    p, q = WORLD.frequencies[:, [names.index(first), names.index(second)]].T
    assert low < np.sum((p - q) ** 2) / np.sum(p * (1 - q) + q * (1 - p)) < high


def test_snps_are_distinct_and_in_order():
    variants = WORLD.variants
    assert variants["id"].is_unique
    assert (variants.groupby("contig")["position"].diff().dropna() > 0).all()
    assert (variants["ref"] != variants["alt"]).all()
    assert 0.04 < (variants["ref"] + variants["alt"]).isin(["AT", "TA", "CG", "GC"]).mean() < 0.06


def test_regions_are_uneven_and_never_too_small():
    sizes = np.bincount(reference_regions(WORLD.regions, 3000))
    assert sizes.sum() == 3000
    np.testing.assert_allclose(sizes, WORLD.regions["weight"], atol=5)
    many = choose_regions(100)
    assert many["region"].is_unique
    assert many["longitude"].between(-180, 180).all()
    assert set(np.bincount(reference_regions(many, 200))) == {2}


def test_genotypes_are_independent_draws_from_the_frequencies(rng):
    p = WORLD.frequencies[:, 3]
    common = AUTOSOMAL & (p > 0.1) & (p < 0.9)
    calls, p = calls_of(unmixed([3] * 300, rng))[common], p[common, None]
    z = (calls - 2 * p) / np.sqrt(2 * p * (1 - p))
    assert np.std(z.mean(axis=1)) * 300**0.5 == pytest.approx(1, abs=0.03)
    assert np.mean(calls == 1) == pytest.approx(np.mean(2 * p * (1 - p)), abs=0.002)
    between_people = (z.T @ z / len(z))[np.triu_indices(300, 1)]
    assert abs(between_people).max() < 5.5 / len(z) ** 0.5


def test_linkage_decays_with_distance(rng):
    dense = simulate_world(300_000, 2).select(slice(1000))
    calls = calls_of(unmixed([1] * 300, rng), dense)
    r2 = np.corrcoef(calls[calls.std(axis=1) > 0]) ** 2
    near, further, far = (np.diagonal(r2, apart).mean() for apart in (1, 5, 100))
    assert near > 0.12 > further > 0.03 > 0.006 > far


def test_shared_haplotypes_are_long_and_leave_the_frequencies_exact(rng):
    people, longest = unmixed([1] * 400, rng), {}
    for shared in (False, True):
        world = simulate_world(200_000, 2, shared_haplotypes=shared).select(slice(6000))
        calls, p = calls_of(people, world), world.frequencies[:, 1]
        common = (p > 0.1) & (p < 0.9)
        z = (calls.mean(axis=1) / 2 - p)[common] / np.sqrt((p * (1 - p))[common] / 800)
        assert z.std() == pytest.approx(1, abs=0.06)
        # Two people who share a haplotype are almost never opposite homozygotes along it.
        opposite = abs(calls[:, :200] - calls[:, 200:]) == 2
        longest[shared] = np.mean(opposite.reshape(40, 150, -1).sum(axis=1) == 0)
    assert longest[True] > 0.005 > 5 * longest[False]
    some = np.arange(0, 6000, 7)
    np.testing.assert_array_equal(calls_of(people, world.select(some)), calls[some])


@pytest.mark.parametrize("world", [WORLD, simulate_world(1000)])
def test_true_segments_give_every_autosomal_snp_its_region(rng, world):
    people = admixed([[0.3, 0.7, 0], [0, 0, 1]], rng)
    segments = true_segments(world, people, ["mixed", "single"])
    assert (segments["sample_id"] == "single").sum() == 44
    autosomal = world.tract < 1000
    snps = genome_coordinates(world.variants["contig"], world.variants["position"])
    for person, (_, own) in enumerate(segments.groupby("sample_id")):
        rows = covering_segments(own, snps)
        assert ((rows >= 0) == autosomal).all()
        expected = world.regions["region"].to_numpy()[people.region[person][:, world.tract]]
        assert (own["region"].to_numpy()[rows] == expected)[:, autosomal].all()


@given(st.integers(0, 2**32))
def test_chosen_shares_are_exact(seed):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet([0.3] * 5, 3)
    np.testing.assert_allclose(admixed(shares, rng).shares(5), shares, atol=0.0005)


def test_ancestry_comes_in_segments_and_shows_in_the_calls(rng):
    people = admixed([[0.3, 0.7]] * 20, rng)
    switches = (np.diff(people.region[:, :, :1000]) != 0).sum(axis=2).mean()
    assert switches == pytest.approx(6 * 35 * 2 * 0.3 * 0.7, rel=0.15)
    mean = calls_of(people)[AUTOSOMAL].mean(axis=1) / 2
    fitted = np.linalg.lstsq(WORLD.frequencies[AUTOSOMAL, :2], mean)[0]
    np.testing.assert_allclose(fitted, [0.3, 0.7], atol=0.01)


def test_inheritance(rng):
    mothers, fathers = unmixed([0] * 40, rng, male=False), unmixed([1] * 40, rng, male=True)
    sons, daughters = (children(mothers, fathers, rng, male) for male in (True, False))
    mother, father, son, daughter = map(calls_of, (mothers, fathers, sons, daughters))
    x, y = CONTIG == "X", CONTIG == "Y"
    assert (daughter >= mother // 2 + father // 2)[~y].all()
    assert (daughter <= (mother + 1) // 2 + (father + 1) // 2)[~y].all()
    assert (son[y] == father[y]).all()
    assert (daughter[y] < 0).all()
    assert not (son[x | y] == 1).any()
    assert (abs(son - mother)[x] < 2).all()
    assert (sharing(sons, mothers)[0] == 1).all()
    np.testing.assert_allclose(np.mean(sharing(sons, daughters), axis=1), [0.5, 0.25], atol=0.02)
    with pytest.raises(ValueError, match="mothers must be female"):
        children(fathers, mothers, rng)


def test_assay_faults_have_the_rates_asked_for(rng):
    people, others = unmixed([0] * 4, rng), unmixed([1] * 4, rng)
    true, other = calls_of(people)[AUTOSOMAL], calls_of(others)[AUTOSOMAL, 3]
    read = calls_of(
        people,
        missing=[0.2, 0, 0, 0],
        error=[0, 0.3, 0, 0],
        pseudo_haploid=[False, False, True, False],
        contaminants=others,
        contamination=[0, 0, 0, 0.3],
    )[AUTOSOMAL]
    assert np.mean(read[:, 0] < 0) == pytest.approx(0.2, abs=0.01)
    assert np.mean(read[:, 1] != true[:, 1]) == pytest.approx(0.2, abs=0.01)
    assert not (read[:, 2] == 1).any()
    assert read[true[:, 2] == 1, 2].mean() == pytest.approx(1, abs=0.04)
    could_change = (true[:, 3] != other) & (true[:, 3] != 1)
    assert np.mean(read[could_change, 3] == 1) == pytest.approx(0.3, abs=0.02)
    assert (read[~could_change, 3] == true[~could_change, 3]).all()


def test_any_block_and_any_subset_of_the_array_reads_the_same(rng):
    people = unmixed(np.arange(26), rng)
    assay = {"missing": 0.1, "error": 0.1, "contaminants": people[::-1], "contamination": 0.2}
    whole = calls_of(people, **assay)
    block = genotype(WORLD, people, **assay).calls[12_345:19_990, 3:11]
    np.testing.assert_array_equal(block, whole[12_345:19_990, 3:11])
    rows = np.sort(rng.choice(20_000, 500, replace=False))
    np.testing.assert_array_equal(calls_of(people, WORLD.select(rows), **assay), whole[rows])
