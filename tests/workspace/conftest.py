import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

from cli import main
from pipeline import api
from tests.workspace.traces import PERSON


@pytest.fixture
def command(lab, capsys):
    """Run the command line on the lab's workspace: its exit status, output and errors."""

    def run(*words, workspace=lab.workspace):
        with pytest.raises(SystemExit) as ended:
            main.run([*map(str, words), f"--workspace={workspace}"])
        out, err = capsys.readouterr()
        parsed = json.loads(out) if "--json" in words and out else None
        return SimpleNamespace(status=ended.value.code or 0, out=out, err=err, json=parsed)

    return run


@pytest.fixture(scope="session")
def two_nights(simulated_lab, tmp_path_factory):
    """Monday's P1 holds A, PERSON and C, and Tuesday's P2 holds D and E. Keeps Monday's ledger."""
    lab = replace(simulated_lab, home=tmp_path_factory.mktemp("two-nights"))
    lab.submit("monday", lab.plate("P1", lab.people([0, 1, 2], ["A", PERSON, "C"])))
    shutil.copy(lab.workspace / "ledger.sqlite", lab.home / "monday.sqlite")
    lab.submit("tuesday", lab.plate("P2", lab.people([3, 4], ["D", "E"]), well=["A1", "A2"]))
    assert api.verify_workspace(lab.workspace).faults == []
    return lab


@pytest.fixture
def used(lab, two_nights):
    """A lab with its own copy of that workspace."""
    lab.copy_workspace(two_nights)
    return lab
