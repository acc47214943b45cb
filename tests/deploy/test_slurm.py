"""A real one-node Slurm, with its own munge, in a network that has nothing but loopback."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import yaml

from pipeline.execution.jobs import cluster_class, job_options
from pipeline.execution.settings import JobSettings
from tests.conftest import unavailable
from tests.processes import PATIENCE, ROOT, running, until

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=65536
PartitionName=normal Nodes=ALL Default=YES State=UP
"""


@dataclass(frozen=True)
class Slurm:
    inside: tuple[str, ...]
    environment: dict[str, str]

    def start(self, *command, **options):
        return running(*self.inside, *command, env=self.environment, text=True, **options)

    def run(self, *command, **options):
        with self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as job:
            output, errors = job.communicate(timeout=PATIENCE)
        return subprocess.CompletedProcess(command, job.returncode, output, errors)

    def jobs(self):
        time.sleep(0.3)  # It is polled, and squeue is a process.
        return self.run("squeue", "--noheader", "--format=%i").stdout.split()


@pytest.fixture(scope="module")
def slurm(program):
    if os.geteuid():
        unavailable("slurmd must run as root")
    for name in ("munged", "slurmctld", "slurmd", "sbatch", "ip", "unshare", "nsenter"):
        program(name)
    with ExitStack() as stack:
        # Not under tmp_path: a socket's path has to be short.
        folder = Path(stack.enter_context(TemporaryDirectory()))
        (folder / "state").mkdir()
        (folder / "munge.key").write_bytes(os.urandom(128))
        names = {"host": socket.gethostname().partition(".")[0], "user": getpass.getuser()}
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, **names))
        # With a host name that resolves to loopback, as the scheduler's default `host` needs.
        (folder / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
        # Slurm resolves nothing (AI_ADDRCONFIG) while 127.0.0.1 is the only address.
        setup = """ip link set lo up && ip address add 127.0.0.2/8 dev lo &&
            mount --bind "$0" /etc/hosts && echo && exec sleep infinity"""
        command = "unshare", "--net", "--mount", "sh", "-c", setup, folder / "hosts"
        network = stack.enter_context(running(*command, stdout=subprocess.PIPE))
        if not network.stdout.readline():
            unavailable("this user may not make a network namespace")
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        slurm = Slurm(
            ("nsenter", f"--target={network.pid}", "--net", "--mount"),
            {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": path},
        )
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
        munge = "munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files
        stack.enter_context(slurm.start(*munge))
        until((folder / "munge.socket").exists, "munge")
        stack.enter_context(slurm.start("slurmctld", "-D"))
        stack.enter_context(slurm.start("slurmd", "-D"))
        until(lambda: slurm.run("sinfo", "-h", "-o", "%t").stdout.strip() == "idle", "the node")
        yield slurm
        slurm.run("scancel", "--me")
        until(lambda: not slurm.jobs(), "the jobs to end")


def write_settings(lab, timeout=PATIENCE, **jobs):
    """The example's settings, made small. Returns the words that run them."""
    example = yaml.safe_load((ROOT / "deploy/slurm/nightly.yaml").read_text())
    example["cluster"] |= {"workers": 2, "timeout": timeout}
    example["cluster"]["jobs"] |= {"workers_per_job": 2, "folder": "jobs"} | jobs
    lab.plate("A", lab.people(range(12)), "inbox")
    (lab.home / "nightly.yaml").write_text(
        yaml.safe_dump(example | {"panel": str(lab.panel), "settle_seconds": 0})
    )
    return "pipeline", "nightly", lab.home / "nightly.yaml"


@pytest.mark.slow
def test_a_night_on_slurm_gives_the_local_results(slurm, lab):
    write_settings(lab)
    shutil.copy(ROOT / "deploy/slurm/nightly.sbatch", lab.home)
    slurm.run("sbatch", f"--chdir={lab.home}", lab.home / "nightly.sbatch").check_returncode()
    until(lambda: not slurm.jobs(), "the night and its workers to end")
    (log,) = (path.read_text() for path in lab.home.glob("nightly-*.log"))
    assert ": done\n" in log
    assert "workers: 1/1" in log
    assert "Traceback" not in log
    assert list((lab.home / "jobs").iterdir()) == []
    (on_slurm,) = lab.workspace.glob("batches/*/ancestry.tsv")
    plate = {"name": "A", "genotypes": lab.home / "inbox/A.bed"}
    lab.submit("local", plate, workspace=lab.home / "local")
    assert on_slurm.read_bytes() == (lab.home / "local/batches/local/ancestry.tsv").read_bytes()


@pytest.mark.slow
def test_jobs_use_tls_and_end_with_a_killed_submitter(slurm, lab):
    words = write_settings(lab, workers_per_job=1)
    with slurm.start(*words, stderr=subprocess.PIPE) as submitter:
        assert "ingest: 0/1\n" in submitter.stderr
        submitter.send_signal(signal.SIGSTOP)
        jobs = slurm.jobs()
        script = slurm.run("scontrol", "write", "batch_script", jobs[0], "-").stdout
        submitter.kill()
    assert len(jobs) == 2
    assert " tls://127.0.0.1:" in script
    assert "--tls-key" in script
    outputs = "".join(path.read_text() for path in lab.home.glob("jobs/*/*.err"))
    assert "Registered to" in outputs
    assert "unreachable" not in outputs  # No worker looked for a route to the outside.
    until(lambda: not slurm.jobs(), "the workers' jobs to end")


@pytest.mark.slow
def test_ctrl_c_cancels_the_jobs(slurm, lab):
    with slurm.start(*write_settings(lab, directives=["--hold"]), stderr=subprocess.PIPE) as night:
        assert "workers: 0/1\n" in night.stderr
        assert slurm.jobs()
        night.send_signal(signal.SIGINT)
        assert (night.wait(PATIENCE), night.stderr.read().strip()) == (130, "")
    assert not slurm.jobs()


LOSING_A_JOB = """
import os, subprocess, sys, time
from pipeline.execution.settings import ClusterSettings
from pipeline.execution.on_dask import open_stages

def cancel_own_job_once(marker):
    if not os.path.exists(marker):
        os.mkdir(marker)
        subprocess.run(["scancel", os.environ["SLURM_JOB_ID"]])
        time.sleep(60)
    return "finished"

jobs = {"system": "slurm", "folder": sys.argv[1], "workers_per_job": 2}
with open_stages(ClusterSettings(jobs=jobs)) as stages:
    print(*stages.map("fit", cancel_own_job_once, [sys.argv[1] + "/cancelled"]))
"""


@pytest.mark.slow
def test_a_job_that_ends_early_is_replaced(slurm, tmp_path):
    promptly = "env", "DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT=1s"
    done = slurm.run(*promptly, sys.executable, "-c", LOSING_A_JOB, tmp_path)
    assert (done.stdout, done.stderr) == ("finished\n", "")
    until(lambda: not slurm.jobs(), "the jobs to end")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("jobs", "cause"),
    [
        ({"queue": "absent"}, "invalid partition"),
        ({"prologue": ["echo no such module; exit 1"], "timeout": 5}, "no such module"),
        ({"directives": ["--hold"], "timeout": 1}, "no worker for 1 s; look at the queue"),
    ],
)
def test_jobs_that_bring_no_worker_say_why(slurm, lab, jobs, cause):
    night = slurm.run(*write_settings(lab, **jobs))
    assert night.returncode == 1
    assert cause in night.stderr.splitlines()[-1]
    assert "Traceback" not in night.stderr
    until(lambda: not slurm.jobs(), "the jobs to be cancelled")


REQUESTS = {
    "slurm": ("--cpus-per-task=4", "--mem=16G", "-t 08:00:00"),
    "pbs": ("-l select=1:ncpus=4:mem=16GB", "-l walltime=08:00:00"),
    "moab": ("-l nodes=1:ppn=4,mem=16384mb", "-l walltime=08:00:00"),
    "sge": ("-pe smp 4", "-l mem_free=4096M", "-l h_rt=08:00:00"),
    "lsf": ("-n 4", '-R "span[hosts=1]"', '-R "rusage[mem=4096MB/task]"', "-W 08:00"),
    "oar": ("-l /nodes=1/core=4,walltime=08:00:00", "-p memcore>=4096"),
}


def job_script(system, folder, **given):
    settings = JobSettings(system=system, workers_per_job=4, **given)
    handler = signal.getsignal(signal.SIGINT)
    job_type = cluster_class(system).job_cls
    assert signal.getsignal(signal.SIGINT) is handler
    extra = {"use_stdin": True} if system == "lsf" else {}  # Otherwise it asks LSF's `lsid`.
    options = job_options(settings, str(folder)) | extra
    return job_type("tls://127.0.0.1:1", name="worker", **options).job_script()


def test_a_sites_own_names_replace_the_default_requests(tmp_path):
    script = job_script("sge", tmp_path, directives=["-pe threads 4"], memory_resource="h_rss")
    requests = [line for line in script.splitlines() if "-pe " in line or "4096M" in line]
    assert requests == ["#$ -l h_rss=4096M", "#$ -pe threads 4"]


@pytest.mark.parametrize("system", REQUESTS)
def test_each_systems_script_asks_for_cores_memory_and_time(system, tmp_path):
    script = job_script(system, tmp_path, queue="night", account="lab7")
    header, _, command = script.partition("export")
    assert all(word in header for word in ("night", "lab7"))
    assert set(REQUESTS[system]) <= {line.partition(" ")[2] for line in header.splitlines()}
    assert "--nthreads 1 --memory-limit 4.00GiB --nworkers 4" in command
    assert "OPENBLAS_NUM_THREADS=1" in command
