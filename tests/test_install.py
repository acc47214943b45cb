"""The wheel works by itself: outside the checkout, and for a user who cannot write to it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.slow


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def installation(program, tmp_path):
    """An environment of the wheel and what it declares, at the locked versions."""
    uv, folder, versions = program("uv"), tmp_path / "installation", tmp_path / "versions.txt"
    run(uv, "build", "--wheel", "--out-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    export = "export", "--frozen", "--no-hashes", "--no-emit-project"
    versions.write_text(run(uv, *export, cwd=ROOT).stdout)
    run(uv, "venv", "--python", sys.executable, folder, cwd=tmp_path)
    run(uv, "pip", "install", "--python", folder, "--constraints", versions, wheel, cwd=tmp_path)
    return folder


def test_the_demo_runs_from_a_read_only_installation(installation, program, tmp_path):
    home, lab = tmp_path / "home", tmp_path / "lab"
    home.mkdir()
    lab.mkdir()
    # A mount binds root too. Permissions would not, and are shared with uv's cache by hard links.
    protect = 'mount --bind -o ro "$0" "$0" && ! test -w "$0" && exec "$@"'
    user = program("unshare"), "--map-root-user", "--mount", "sh", "-c", protect, installation

    environment = {"HOME": str(home), "PATH": os.defpath}
    done = run(*user, installation / "bin/pipeline", "demo", cwd=lab, env=environment)

    assert "Batch simulated: done" in done.stdout
    assert "Warning" not in done.stderr
    results = lab / "demo/workspace/batches/simulated"
    for page in results / "report.html", results / "reports/C00001.html":
        assert "<svg" in page.read_text()
    assert list(home.rglob("*.nbi")), "the compiled kernels are not kept for the next run"
    assert [path.name for path in lab.iterdir()] == ["demo"]
