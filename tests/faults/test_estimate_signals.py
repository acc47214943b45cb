"""`pipeline estimate`, stopped part-way, leaves nobody's genotypes behind."""

import signal
import sys
import threading

import pytest

from pipeline.batch import transient
from tests.processes import PATIENCE, running, until


@pytest.mark.slow
def test_a_closed_terminal(tmp_path):
    command = sys.executable, "-m", "cli", "estimate", "--example"
    with running(*command, env={"TMPDIR": str(tmp_path)}, cwd=tmp_path) as process:
        until(lambda: any(tmp_path.glob("*/workspace")), "the workspace")
        process.send_signal(signal.SIGHUP)
        assert process.wait(PATIENCE) == 130
    assert not any(tmp_path.iterdir())


def interrupted_while_a_task_writes():
    def write(folder):
        threading.main_thread().join()
        (folder / "work").mkdir(parents=True)
        sys.stdout.write("written")

    with transient._private_folder() as folder:
        threading.Thread(target=write, args=[folder]).start()
        raise SystemExit


@pytest.mark.slow
def test_a_task_that_writes_after_the_second_ctrl_c(tmp_path, capfd):
    script = f"import {__name__} as test; test.interrupted_while_a_task_writes()"
    with running(sys.executable, "-c", script, env={"TMPDIR": str(tmp_path)}) as process:
        assert process.wait(PATIENCE) == 0
    assert capfd.readouterr().out == "written"
    assert not any(tmp_path.iterdir())
