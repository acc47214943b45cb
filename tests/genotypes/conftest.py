import pytest

from pipeline.genotypes.formats import text
from tests.genotypes.people import make_people


@pytest.fixture(scope="session")
def people():
    return make_people()


@pytest.fixture
def small_blocks(monkeypatch):
    """Make small files span many blocks, as real ones do."""
    monkeypatch.setattr(text, "HEAD_BYTES", 50)
    monkeypatch.setattr(text, "BLOCK_BYTES", 20_000)
