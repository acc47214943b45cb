import numpy as np
import pytest

from pipeline.genotypes.packed import pack
from pipeline.relatedness.estimators import compare_residuals
from tests.reference import relatedness as reference


@pytest.mark.parametrize("variants", [100, 2048, 5001])
def test_sums_agree_with_the_twin(variants):
    rng = np.random.default_rng(variants)
    frequencies = rng.uniform(0.01, 0.99, (variants, 3))
    proportions = rng.dirichlet(np.ones(3), 4)
    own = frequencies @ proportions.T
    calls = rng.binomial(2, own).astype(np.int8)
    calls[: variants // 2, 3] = calls[: variants // 2, 0]
    calls[rng.random(calls.shape) < 0.2] = -1
    pairs = np.array([[0, 1], [0, 3], [3, 2]])
    residuals = compare_residuals(pack(calls), proportions, frequencies, *pairs.T)
    for row, pair in enumerate(pairs):
        expected = reference.residuals(calls[:, pair], own[:, pair], block=2048)
        found = {name: values[row] for name, values in vars(residuals).items()}
        assert found == pytest.approx(expected, rel=1e-4, abs=1e-5)
