import pandas as pd
import pytest

from pipeline import api
from pipeline.results import COMPONENTS
from tests.lab import with_wrong_sex

pytestmark = pytest.mark.slow

FIGURES = [f"{name}.{kind}" for name in ("ancestry", "components") for kind in ("pdf", "svg")]


def test_a_persons_components_depend_on_nobody_else(lab):
    crowd = lab.submit("crowd", lab.plate("P1", with_wrong_sex(lab.people(range(12)), [0])))
    alone = api.estimate(lab.people([5]), lab.panel)
    assert crowd.components["sample_id"].tolist() == list(crowd.ancestry["sample_id"])
    assert crowd.components[COMPONENTS].notna().all(axis=None)
    pd.testing.assert_series_equal(
        crowd.components[COMPONENTS].iloc[4],
        alone.components[COMPONENTS].iloc[0],
        check_names=False,
    )
    assert list(crowd.reference_components) == ["region", "continent", *COMPONENTS]


def test_figures_follow_the_results_and_pages_can_be_turned_off(lab):
    people = lab.people(range(3), list("ABC"))
    results = lab.submit("night", lab.plate("P1", people), reports={"personal_pages": False})
    folder = lab.workspace / "batches/night"
    assert not (folder / "reports").exists()
    assert set(results.samples["page"]) == {""}
    before = {name: (folder / "figures" / name).read_bytes() for name in FIGURES}

    api.forget(lab.workspace, "A")
    assert all((folder / "figures" / name).read_bytes() != old for name, old in before.items())
    assert api.batch_results(lab.workspace, "night").components["sample_id"].tolist() == ["B", "C"]

    lab.submit("corrected", lab.plate("P1", lab.people([1, 2], ["C", "B"]), "again"))
    assert not (folder / "figures").exists()
    assert api.batch_results(lab.workspace, "night").components.empty
    assert api.verify_workspace(lab.workspace).faults == []
