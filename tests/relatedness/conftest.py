import numpy as np
import pytest

from tests.relatedness.cohorts import People


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def people(data):
    return People.read(data / "1kg/1kg.bed", data / "1kg/samples.tsv")


@pytest.fixture(scope="session")
def world(people):
    """Three continents, from populations other than those that the tests draw on."""
    return people.panel(people.rows("ESN", "GWD", "CHS", "KHV", "GBR", "TSI"))
