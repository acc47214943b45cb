"""The real command line, with tasks that can be held at their worst moment.

A file named after a stage, in the folder `$GATES`, holds one task of that stage: when it has
written a draft and is about to rename it or, if it writes nothing, at its end. The task renames
the file to `STAGE.PID` and keeps appending to it until it is deleted. The gate `publish` holds the
submitter as it is about to rename the results.
"""

import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

_task = threading.local()


def main():
    from cli.main import main as command_line
    from pipeline.execution.on_dask import ClusterStages

    gates, submit = Path(os.environ["GATES"]), ClusterStages.submit
    ClusterStages.submit = lambda self, stage, *call: submit(
        self, stage, _gated, gates / stage, *call
    )
    _task.gate = gates / "publish"
    command_line()


def _gated(gate, function, *arguments):
    _task.gate = gate
    try:
        result = function(*arguments)
    finally:
        _task.gate = None
    _hold(gate)
    return result


def _before_rename(event, arguments):
    if event == "os.rename" and (gate := getattr(_task, "gate", None)):
        source, target = map(Path, arguments[:2])
        publishing = target.parent.name == "batches"
        is_result = source.suffix == ".partial" and target.parent.name != "arrays"
        if is_result and publishing == (gate.name == "publish"):
            _hold(gate)


def _hold(gate):
    with suppress(FileNotFoundError):
        held = gate.rename(gate.with_suffix(f".{os.getpid()}"))
        while True:
            with held.open("r+") as file:
                file.seek(0, os.SEEK_END)
                file.write(".")
            time.sleep(0.02)


sys.addaudithook(_before_rename)
