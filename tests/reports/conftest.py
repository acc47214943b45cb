from dataclasses import replace

import pytest

from tests.lab import with_wrong_sex
from tests.reports.reading import AWKWARD


@pytest.fixture(scope="session")
def night(simulated_lab, tmp_path_factory):
    """A lab that has run `night`: awkward names, one of each decision, and a study."""
    lab = replace(simulated_lab, home=tmp_path_factory.mktemp("it's $HOME"))
    ids = [AWKWARD, "ab", "AB", "../up", "-x'$(id)", "POOR", "EMPTY", "ORDINARY"]
    good = with_wrong_sex(lab.people(range(8), ids), [4])
    good.calls[::10, 5] = good.calls[:, 6] = -1
    wells = ["A1", "A02", "b1", "H12", "C03", "D04", "E05", "F06"]
    held = with_wrong_sex(lab.people(range(10, 18)), [0, 1, 2, 3])
    old = {"name": "OLD", "genotypes": lab.folder / "plates/ANCIENT.bed"}
    lab.submit(
        "night",
        lab.plate("GOOD", good, well=wells, sex=good.samples["sex"]),
        lab.plate("HELD", held) | {"name": f"-{AWKWARD}"},
        old | {"samples": lab.folder / "plates/ANCIENT.tsv"},
    )
    return lab


@pytest.fixture(scope="session")
def folder(night):
    return night.workspace / "batches/night"
