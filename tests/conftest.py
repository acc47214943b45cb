import gc
import logging
import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings

# The tests run side by side, and threads within each would only get in one another's way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(100_000)  # As the command does.
# A background job ignores Ctrl-C or a hang-up, and so would the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def unavailable(reason):
    """Skip, except in CI, where everything is installed and a skip would hide a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def _no_inherited_log_handlers():
    """A command that ran in this process has left its handler behind."""
    logging.getLogger("pipeline").handlers.clear()


@pytest.fixture(scope="session")
def data():
    """The folder of real genotypes."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("PIPELINE_TEST_DATA", default))
    if not folder.is_dir():
        unavailable("no real data: set PIPELINE_TEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def program():
    """Find a system program, such as plink2, by name."""
    return lambda name: shutil.which(name) or unavailable(f"{name} is not installed")


@pytest.fixture(scope="session")
def simulated_lab(tmp_path_factory):
    from tests.lab import Lab

    return Lab.simulate(tmp_path_factory.mktemp("lab"))


@pytest.fixture
def lab(simulated_lab, tmp_path):
    """The simulated lab, with a folder and a workspace of this test's own."""
    return replace(simulated_lab, home=tmp_path)
