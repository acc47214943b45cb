from dataclasses import replace

import pytest


@pytest.fixture(scope="package")
def night(simulated_lab, tmp_path_factory):
    """A lab whose batch `night` has the simulated family and some strangers. It is only read."""
    lab = replace(simulated_lab, home=tmp_path_factory.mktemp("night"))
    lab.submit("night", lab.plate("P1", lab.people(slice(0, 30))), estimate={"bootstrap": 0})
    return lab
