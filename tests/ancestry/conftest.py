import numpy as np
import pandas as pd
import pytest

from tests.ancestry.known_people import Labelled, simulated_panel


@pytest.fixture(scope="package")
def small_panel():
    """A world of 6,000 SNPs and 8 regions, its references' calls and regions, and the reference."""
    return simulated_panel(6000, 8, 240, np.random.default_rng(0))


@pytest.fixture(scope="package")
def real_split(data):
    """A 1000 Genomes reference, and the calls and true shares of people who are not in it."""
    folder = data / "accuracy"
    panel = Labelled(data / "1kg/1kg.bed", pd.read_csv(folder / "panel_samples.tsv", sep="\t"))
    truth = pd.read_csv(folder / "truth.tsv", sep="\t", index_col=0)
    sets = {name: panel.known(folder / f"{name}.bed", truth) for name in ("single", "mixed")}
    return panel.reference(slice(None)), sets
