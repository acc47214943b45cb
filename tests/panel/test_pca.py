import numpy as np
import pandas as pd
import pytest

from pipeline.genotypes.packed import pack
from pipeline.panel.outliers import deviations
from pipeline.panel.pca import principal_components
from tests.panels import real_calls, run_plink, thousand_genomes
from tests.reference import panel as twin


def drifted(sizes, fst, snps, seed=0):
    rng = np.random.default_rng(seed)
    frequencies = rng.uniform(0.2, 0.8, (snps, 1)) + rng.normal(
        0, (fst / 4) ** 0.5, (snps, len(sizes))
    )
    return rng.binomial(2, np.repeat(frequencies.clip(0, 1), sizes, axis=1)).astype(np.int8)


@pytest.mark.parametrize("sizes", [(9, 20, 5, 14), (500, 300, 200, 50)], ids=["exact", "iterative"])
def test_components_are_the_relationship_matrix_s_eigenpairs(sizes):
    calls = drifted(sizes, 0.08, 1501)
    calls[np.random.default_rng(1).random(calls.shape) < 0.02] = -1
    calls[7], calls[8] = -1, 2
    matrix = twin.relationship_matrix(calls, 0.05)
    values, vectors = np.linalg.eigh(matrix)
    found = principal_components(pack(calls), 5, 0.05)
    assert found.informative == 3
    assert found.total == pytest.approx(matrix.trace(), rel=1e-4)
    np.testing.assert_allclose(found.eigenvalues, values[:-6:-1], rtol=1e-3)
    expected = vectors[:, :-4:-1] * values[:-4:-1] ** 0.5
    np.testing.assert_allclose(abs(found.scores[:, :3]), abs(expected), atol=1e-3)


@pytest.mark.parametrize("people", [300, pytest.param(1100, marks=pytest.mark.slow)])
def test_components_agree_with_plink(data, program, tmp_path, people):
    genotypes = thousand_genomes(data)[0]
    calls = genotypes.calls[::3, np.linspace(0, 2503, people).astype(int)]
    options = "--maf", 0.0501, "--pca", 4
    run_plink(program("plink2"), tmp_path, genotypes.variants[::3], calls, *options)
    found = principal_components(pack(calls), 4, 0.0501)
    vectors = pd.read_csv(tmp_path / "out.eigenvec", sep="\t").filter(like="PC")
    np.testing.assert_allclose(found.eigenvalues, np.loadtxt(tmp_path / "out.eigenval"), rtol=1e-4)
    np.testing.assert_allclose(abs(found.scores / found.eigenvalues**0.5), abs(vectors), atol=5e-4)


def test_one_population_has_no_informative_component_and_no_outlier():
    components = principal_components(pack(drifted([60], 0, 3000)), 10)
    assert components.informative == 0
    assert not deviations(components, np.zeros(60, int), np.zeros(60, int)).any()


@pytest.mark.parametrize("own_population", [False, True])
def test_only_the_wrong_label_is_far_from_its_region(data, own_population):
    calls = np.hstack([real_calls(data, region)[:, :30] for region in ("FIN", "TSI")])
    region = np.repeat([0, 1], [29, 31])
    population = region.copy()
    population[29] += own_population
    far = deviations(principal_components(pack(calls), 10, 0.05), region, population) > 6
    assert np.flatnonzero(far).tolist() == [29]
