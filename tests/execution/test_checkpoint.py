import subprocess
import sys
from pathlib import Path
from shutil import copytree, ignore_patterns

import pipeline

ENTRY = """
from pathlib import Path
from pipeline.execution.checkpoint import Checkpoint
print(Checkpoint.of(Path(), "stage", 1).path)
"""


def test_other_code_of_the_same_version_has_other_checkpoints(tmp_path):
    copytree(
        Path(pipeline.__file__).parent, tmp_path / "pipeline", ignore=ignore_patterns("__pyc*")
    )

    def entry():
        return subprocess.check_output([sys.executable, "-c", ENTRY], cwd=tmp_path)

    before = entry()
    assert entry() == before
    (tmp_path / "pipeline/compiled.py").write_text("")
    assert entry() != before
