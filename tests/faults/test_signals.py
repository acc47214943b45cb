"""Each kind of process is killed or interrupted in each stage."""

import os
import signal
import time

import pytest

from pipeline.files import faults
from pipeline.workspace.status import cancel_batch
from tests.processes import StandingCluster, listening, session, until

pytestmark = pytest.mark.slow

STAGES = [
    *("ingest", "sample-qc", "duplicates", "kinship", "shared-segments", "separate-runs"),
    *("phase", "paint", "bootstrap", "components", "authenticity", "report"),
]
# The stage after which each is not run again. A saved phase or painting is still loaded by a task.
SAVED_BY = {name: name for name in ("sample-qc", "duplicates", "kinship", "shared-segments")}
SAVED_BY |= dict.fromkeys(("phase", "paint", "bootstrap"), "bootstrap")


def holder(gate):
    return int(gate.suffix[1:])


def snapshot(folder):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.rglob("*")}


def assert_resumes_from(trial, stage):
    """Nothing partial shows, and resuming gives the right results without repeating work."""
    assert not list(trial.results.parent.iterdir())
    assert not any(faults(plate) for plate in (trial.workspace / "plates").iterdir())
    stored = snapshot(trial.workspace / "plates")
    finished = STAGES[: [*STAGES, "publish"].index(stage)]
    ran = trial.resume()
    assert [name for name in ran if SAVED_BY.get(name) in finished] == []
    assert stored.items() <= snapshot(trial.workspace / "plates").items()
    trial.assert_undisturbed()


def assert_nothing_is_written(trial):
    before = snapshot(trial.workspace) | snapshot(trial.home / "gates")
    time.sleep(0.5)
    assert snapshot(trial.workspace) | snapshot(trial.home / "gates") == before


def let_the_task_end(trial, submitter, gate):
    """A task that cannot be killed is waited for, and the batch stays locked meanwhile."""
    assert any(line.startswith("Waiting for running tasks") for line in submitter.stderr)
    assert trial.state == "running"
    gate.unlink()


def test_a_worker_killed_in_every_stage_costs_nothing(trial):
    with trial.submit("--workers", 2, gates=STAGES) as submitter:
        for stage in STAGES:
            worker = holder(trial.held(stage, submitter))
            assert worker != submitter.pid
            os.kill(worker, signal.SIGKILL)
        assert trial.ending(submitter)[0] == 0
    trial.assert_undisturbed()


@pytest.mark.parametrize("stage", [*STAGES, "publish"])
def test_a_killed_submitter(trial, stage):
    workers = 2 if stage in ("ingest", "bootstrap") else 1
    with trial.submit("--workers", workers, gates=[stage]) as submitter:
        trial.held(stage, submitter)
        assert trial.state == "running"
        assert {address.ip for address in listening(session(submitter))} == {"127.0.0.1"}
        submitter.kill()
        assert trial.ending(submitter)[0] == -signal.SIGKILL
    assert trial.state == "interrupted"
    assert_resumes_from(trial, stage)


@pytest.mark.parametrize("stage", STAGES)
def test_a_killed_scheduler(trial, stage):
    cluster = StandingCluster.at(trial.home)
    with (
        cluster.scheduler() as scheduler,
        cluster.worker() as worker,
        trial.submit(cluster=cluster.settings, gates=[stage]) as submitter,
    ):
        gate = trial.held(stage, submitter)
        scheduler.kill()
        assert trial.ending(submitter) == (
            1,
            "Error: the scheduler was lost; restart it and resume",
        )
        gate.unlink()
        until(lambda: not session(worker), "the worker to close")
    assert trial.state == "failed"
    assert_resumes_from(trial, stage)


def test_a_standing_cluster_outlives_a_worker_and_a_cancelled_batch(trial):
    cluster = StandingCluster.at(trial.home)
    with cluster.scheduler(), cluster.worker(), cluster.worker():
        with trial.submit(cluster=cluster.settings, gates=["sample-qc", "kinship"]) as submitter:
            os.kill(holder(trial.held("sample-qc", submitter)), signal.SIGKILL)
            gate = trial.held("kinship", submitter)
            assert cancel_batch(trial.workspace, "night", patience=0).state == "running"
            let_the_task_end(trial, submitter, gate)
            until(lambda: trial.state == "cancelled", "the cancellation")
            assert_nothing_is_written(trial)
            assert trial.ending(submitter)[0] == 1
        trial.run_here(cluster=cluster.settings)
    trial.assert_undisturbed()


@pytest.mark.parametrize(
    ("stage", "workers", "number"),
    [
        ("ingest", 1, signal.SIGINT),
        ("sample-qc", 2, signal.SIGINT),
        ("report", 1, signal.SIGINT),
        ("bootstrap", 1, signal.SIGTERM),
        ("paint", 2, signal.SIGHUP),
    ],
)
def test_ctrl_c(trial, stage, workers, number):
    with trial.submit("--workers", workers, gates=[stage]) as submitter:
        gate = trial.held(stage, submitter)
        os.killpg(submitter.pid, number)  # As a terminal does it.
        if workers == 1:
            let_the_task_end(trial, submitter, gate)
        assert trial.ending(submitter)[0] == 130
    assert trial.state == "interrupted"
    assert_resumes_from(trial, stage)


def test_a_second_ctrl_c_does_not_wait_for_the_task(trial):
    with trial.submit(gates=["kinship"]) as submitter:
        trial.held("kinship", submitter)
        submitter.send_signal(signal.SIGINT)
        assert any(line.startswith("Waiting for running tasks") for line in submitter.stderr)
        submitter.send_signal(signal.SIGINT)
        assert trial.ending(submitter)[0] == 130
    assert_resumes_from(trial, "kinship")


def test_a_second_submitter_is_turned_away(trial):
    with trial.submit(gates=["paint"]) as first:
        gate = trial.held("paint", first)
        with trial.submit() as second:
            status, line = trial.ending(second)
        assert (status, trial.state) == (2, "running")
        assert "already running" in line
        gate.unlink()
        assert trial.ending(first)[0] == 0
    trial.assert_undisturbed()


def test_two_batches_may_share_their_plates_and_a_new_workspace(trial):
    twin = trial.write(name="twin").rename(trial.home / "twin.yaml")
    with trial.submit() as first, trial.command("submit", twin) as second:
        assert trial.ending(first)[0] == trial.ending(second)[0] == 0
    trial.assert_undisturbed()
    ours, theirs = (trial.results.with_name(name) / "ancestry.tsv" for name in ("night", "twin"))
    assert ours.read_bytes() == theirs.read_bytes()
