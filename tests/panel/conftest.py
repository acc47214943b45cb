import pytest


@pytest.fixture(scope="module")
def lean_builds():
    """Builds that draw no report and learn no weights for painting, which other tests cover."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pipeline.panel.build.panel_page", lambda *_: "")
        patch.setattr("pipeline.panel.finish._learn", lambda *_: None)
        yield
