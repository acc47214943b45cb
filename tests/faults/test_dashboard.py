"""The dashboard, in a real browser, during a batch."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from pipeline.workspace.status import batch_status
from tests.processes import PATIENCE

# Bokeh paints on a canvas, so the labels are read from the model behind the progress bars.
LABELS = """() => {
    const models = [...(window.Bokeh?.documents[0]?.all_models ?? [])];
    const labels = models.flatMap(model => [...(model.data?.["show-name"] ?? [])]);
    return labels.length ? labels : null;
}"""
STREAM = """() => [...Bokeh.documents[0].all_models]
    .filter(model => model.data?.worker_thread).flatMap(model => [...model.data.name])"""


@pytest.mark.slow
def test_the_dashboard_shows_the_stages_by_name(trial, program):
    with trial.submit(gates=["paint"]) as submitter, sync_playwright() as playwright:
        gate = trial.held("paint", submitter)
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page, hosts = browser.new_page(viewport={"width": 1400, "height": 900}), set()
        page.set_default_timeout(PATIENCE * 1000)
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        assert page.goto(batch_status(trial.workspace, "night").dashboard).ok
        assert {"paint", "bootstrap"} <= set(page.wait_for_function(LABELS).json_value())
        page.wait_for_function(f"() => ({STREAM})().length")
        assert {"ingest", "sample-qc", "duplicates", "kinship"} <= set(page.evaluate(STREAM))
        page.screenshot(path=trial.home / "dashboard.png")
        assert hosts - {None} == {"127.0.0.1"}
        gate.unlink()
        assert trial.ending(submitter)[0] == 0
    trial.assert_undisturbed()
