"""A cached kernel is used exactly when nothing that it can reach has changed."""

import os
import subprocess
import sys

import pytest

from pipeline import compiled

HELPERS = """
from typing import NamedTuple
import numpy as np
from pipeline.compiled import kernel

class Pair(NamedTuple):
    first: int
    second: int

@kernel
def helper(x, offset=0):
    return x * FACTOR + TABLE[1] + offset

FACTOR, SHIFT, UNUSED = 2, 100, 0
TABLE = np.array([0, 10])
"""

MAIN = """
import helpers
from helpers import helper
from pipeline.compiled import kernel

@kernel
def outer(pair):
    return helper(pair.first) + helpers.SHIFT

print(outer(helpers.Pair(1, 3)), "loaded" if outer.stats.cache_hits else "compiled")
"""


def run(folder, cache, helpers=HELPERS):
    folder.mkdir(exist_ok=True)
    (folder / "helpers.py").write_text(helpers)
    (folder / "main.py").write_text(MAIN)
    done = subprocess.run(
        [sys.executable, "-B", folder / "main.py"],
        env=os.environ | {"NUMBA_CACHE_DIR": str(cache)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return done.stdout.strip()


def test_a_kernel_is_compiled_again_only_for_a_change_that_it_reaches(tmp_path):
    cache = tmp_path / "cache"
    assert run(tmp_path / "one", cache) == "112 compiled"
    unrelated = "# Every line moves.\n" + HELPERS.replace("100, 0", "100, 1")
    assert run(tmp_path / "two", cache, unrelated) == "112 loaded"
    assert run(tmp_path / "one", cache, HELPERS.replace("= 2,", "= 3,")) == "113 compiled"
    for entry in cache.rglob("*.nbc"):
        entry.write_bytes(b"")
    assert run(tmp_path / "one", cache) == "112 compiled"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x * FACTOR", "x + FACTOR"),
        ("= 2,", "= 2.0,"),
        (" 100,", " 200,"),
        ("[0, 10]", "[0, 20]"),
        ("offset=0", "offset=1"),
        ("first: int\n    second: int", "second: int\n    first: int"),
    ],
)
def test_the_key_covers(old, new, monkeypatch):
    def contents(source):
        helpers, main = type(sys)("helpers"), type(sys)("main")
        monkeypatch.setitem(sys.modules, "helpers", helpers)
        monkeypatch.setitem(sys.modules, "main", main)
        exec(source, vars(helpers))
        exec(MAIN.partition("print")[0], vars(main))
        signature = (compiled.numba.typeof(helpers.Pair(1, 3)),)
        return list(compiled._contents((main.outer, signature), (), set()))

    assert contents(HELPERS) == contents(HELPERS) != contents(HELPERS.replace(old, new))


@pytest.fixture
def places(tmp_path, monkeypatch):
    """The three places for a cache, in the order in which they are tried."""
    folders = [tmp_path / name for name in ("numba", "user", "temporary")]
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(folders[0]))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folders[1]))
    monkeypatch.setattr("tempfile.tempdir", str(folders[2]))
    monkeypatch.setattr(compiled, "cache_folder", compiled.cache_folder.__wrapped__)
    return folders


def test_a_folder_that_others_can_write_to_is_passed_over(places):
    for folder in places[0], places[1] / "pipeline/kernels":
        folder.mkdir(parents=True)
        folder.chmod(0o777)
    assert compiled.cache_folder().parent == places[2]


def test_kernels_run_without_any_writable_cache(places):
    for place in places:
        place.write_text("not a folder")
    assert compiled.cache_folder() is None
    assert compiled.kernel(lambda x: x + 1)(1) == 2
