import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import yaml

from pipeline import api
from pipeline.batch.submit import resume_batch, submit_batch
from pipeline.execution.progress import unwatched
from pipeline.execution.settings import ClusterSettings
from pipeline.files import file_digest
from pipeline.settings import load_settings
from pipeline.workspace.status import batch_status
from pipeline.workspace.verify import verify_workspace
from tests.processes import PATIENCE, running, session, until


@dataclass(frozen=True)
class Trial:
    """One batch, `night`, in a folder of its own, and the results that it should end with."""

    home: Path
    settings: dict
    expected: dict

    @property
    def workspace(self):
        return self.home / "workspace"

    @property
    def results(self):
        return self.workspace / "batches/night"

    @property
    def state(self):
        return batch_status(self.workspace, "night").state

    def write(self, **changes):
        file = self.home / "batch.yaml"
        file.write_text(yaml.safe_dump(self.settings | changes))
        return file

    @contextmanager
    def command(self, *words, gates=(), prefix=(), **options):
        """The command line in a process of its own, with the named stages' gates shut."""
        (self.home / "gates").mkdir(exist_ok=True)
        for stage in gates:
            (self.home / "gates" / stage).touch()
        with running(
            *prefix,
            *(sys.executable, "-c", "from tests.faults.gates import main; main()", *words),
            env={"GATES": str(self.home / "gates"), "TMPDIR": str(self.home)},
            cwd=self.home,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        ) as process:
            yield process

    def submit(self, *words, cluster=None, **options):
        return self.command("submit", self.write(cluster=cluster or {}), *words, **options)

    def held(self, stage, submitter):
        """Wait for a task to be held at a gate. The file's suffix is its process's ID."""

        def arrived():
            assert submitter.poll() is None, submitter.stderr.read()
            return next((self.home / "gates").glob(f"{stage}.*"), None)

        return until(arrived, f"a task of {stage}")

    def ending(self, process):
        """A command's exit status and its last line, once it has left no process or noise."""
        _, errors = process.communicate(timeout=PATIENCE)
        until(lambda: not session(process), "the command's processes to end")
        lines = errors.splitlines()
        for noise in ("Traceback", "distributed", "Warning", "Exception", "asyncio"):
            assert noise not in errors, errors
        return process.returncode, lines[-1] if lines else ""

    def run_here(self, progress=unwatched, **changes):
        return submit_batch(load_settings(self.write(**changes), api.BatchSettings), progress)

    def resume(self):
        """Resume on a local cluster, and return the stages that had tasks to run."""
        ran = []
        resume_batch(
            self.workspace, "night", lambda stage, *_: ran.append(stage), cluster=ClusterSettings()
        )
        return set(ran)

    def digests(self):
        """Every result but those that tell when they were made."""
        files = (*self.results.glob("*.tsv"), *self.results.glob("*.zarr/**/*"))
        return {str(f.relative_to(self.results)): file_digest(f) for f in files if f.is_file()}

    def assert_undisturbed(self):
        assert self.state == "done"
        assert self.digests() == self.expected
        assert not verify_workspace(self.workspace).faults
        assert not list(self.workspace.glob("work/*/.*"))


@pytest.fixture(scope="session")
def undisturbed(simulated_lab, tmp_path_factory):
    lab = replace(simulated_lab, home=tmp_path_factory.mktemp("undisturbed"))
    plates = [
        {"name": name, "genotypes": str(lab.plate(name, lab.people(rows))["genotypes"])}
        for name, rows in (("A", slice(0, 24)), ("B", slice(24, 48)))
    ]
    shared = {"panel": str(lab.panel), "studies": str(lab.folder / "studies.csv")}
    trial = Trial(
        lab.home, {"name": "night", "workspace": "workspace", "plates": plates} | shared, {}
    )
    assert trial.run_here().samples["estimated"] > 40
    assert {"ancestry.tsv", "relatives.tsv", "authenticity.tsv"} <= trial.digests().keys()
    return replace(trial, expected=trial.digests())


@pytest.fixture
def trial(undisturbed, tmp_path):
    return replace(undisturbed, home=tmp_path)
