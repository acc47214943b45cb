import pytest

from pipeline import api
from pipeline.authenticity.analysis import COUNTS
from tests.lab import column


def test_a_batch_may_hold_studies_alone(lab):
    studies = lab.folder / "studies.csv"
    results = lab.submit("studies", panel=None, studies=studies)
    direct = api.analyse_studies(api.read_studies(studies))
    assert results.authenticity["verdict"].tolist() == direct["verdict"].tolist()
    assert results.samples.empty


@pytest.mark.slow
def test_wells_add_up_over_plates_and_count_once(lab):
    def plate(name, rows, **sheet):
        wells = lab.people(rows, [f"{name}-bone", f"{name}-tooth", "blank"])
        wells.calls[:, 2] = -1
        return lab.plate(name, wells, role=["ancient"] * 2 + ["extraction blank"], **sheet)

    first = plate("P1", [0, 1, 2], study="cave", positive=["", "no", ""])
    results = lab.submit("monday", first)
    assert results.authenticity[list(COUNTS)].to_numpy().tolist() == [[2, 1, 1, 0, 0, 0]]
    assert "call rate of at least 0.05" in results.authenticity["source"][0]
    assert column(results, "status")["blank"] == "blank"

    corrected = lab.home / "corrected.csv"
    corrected.write_text(first["samples"].read_text().replace("cave,no", "lake,no"))
    renamed = first | {"name": "P1 again", "samples": corrected}
    results = lab.submit("tuesday", renamed, plate("P2", [3, 4, 5], study="cave"))
    counts = results.authenticity[list(COUNTS)].to_numpy().tolist()
    assert counts == [[3, 3, 2, 0, 0, 0], [1, 0, 0, 0, 0, 0]]
    assert api.sample_result(lab.workspace, "P2-bone").study["sample_positives"] == 3
