from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from pipeline.panel.panel import open_panel
from pipeline.reports.person import Atlas
from tests.lab import with_wrong_sex
from tests.reports.firefox import firefox_tab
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


@pytest.fixture(scope="module")
def atlas(simulated_lab):
    """North and South are close; East is its own continent; nothing has a place."""
    panel = open_panel(simulated_lab.panel)
    regions = {"region": ["North", "South", "West", "East"], "continent": [*"CCC", "East"]}
    made = Atlas.of(replace(panel, regions=pd.DataFrame(regions).assign(description="")), [])
    fst = np.full((4, 4), 0.05)
    fst[0, 1] = fst[1, 0] = 0.006
    return replace(made, fst=fst)


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def chromium(browser):
    """A tab, whose pages must log nothing and fetch nothing."""
    tab, noise = browser.new_page(), []
    tab.on("console", lambda message: noise.append(message.text))
    tab.on("pageerror", noise.append)
    tab.on("request", lambda request: request.is_navigation_request() or noise.append(request.url))
    yield tab
    tab.close()
    assert noise == []


@pytest.fixture(scope="module")
def firefox(program, tmp_path_factory):
    with firefox_tab(program("firefox-esr"), tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture(params=["chromium", "firefox"])
def tab(request):
    return request.getfixturevalue(request.param)
