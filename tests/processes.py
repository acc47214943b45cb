"""Real processes for tests, all on loopback: a standing Dask cluster, and ways to watch one."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
PATIENCE = 180


def until(condition, what="the condition"):
    """The condition's value, once it is true."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


@contextmanager
def running(*command, env=None, **options):
    """A process in a session of its own, all of which is killed afterwards."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
    words = [str(word) for word in command]
    with subprocess.Popen(words, env=environment, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            for member in session(process):
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(signal.SIGKILL)


def session(process):
    """A process from `running` and its living descendants, even those that it has orphaned."""
    members = []
    for pid in psutil.pids():
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            if os.getsid(pid) == process.pid and psutil.Process(pid).status() != "zombie":
                members.append(psutil.Process(pid))
    return members


def listening(processes):
    """The addresses of the processes' listening sockets."""
    sockets = (socket for process in processes for socket in process.net_connections())
    return [socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN]


def make_certificates(folder):
    subprocess.run([ROOT / "deploy/certificates.sh", folder], check=True, capture_output=True)
    return folder


def client_tls(certificates):
    names = {"ca_file": "ca.pem", "cert": "cert.pem", "key": "key.pem"}
    return {key: str(certificates / "client" / name) for key, name in names.items()}


@dataclass(frozen=True)
class StandingCluster:
    """`dask scheduler` and `dask worker`, set up by deploy/dask.yaml."""

    folder: Path
    certificates: Path

    @classmethod
    def at(cls, folder):
        return cls(folder, make_certificates(folder / "tls"))

    @contextmanager
    def scheduler(self, dashboard="--no-dashboard"):
        file = self.folder / "scheduler.json"
        file.unlink(missing_ok=True)
        options = "--protocol", "tls", "--port", 0, "--scheduler-file", file, dashboard
        with self._dask("scheduler", *options) as process:
            until(lambda: file.exists() and file.read_text().endswith("}"), "the scheduler")
            yield process

    def worker(self, *options, prefix=(), env=None):
        options = self.address, "--no-nanny", "--no-dashboard", "--nthreads", 1, *options
        return self._dask("worker", *options, prefix=prefix, env=env)

    @property
    def address(self):
        return json.loads((self.folder / "scheduler.json").read_text())["address"]

    @property
    def settings(self):
        return {"scheduler": self.address, "tls": client_tls(self.certificates)}

    def log(self, role):
        return (self.folder / f"{role}.log").read_text()

    @contextmanager
    def _dask(self, role, *options, prefix=(), env=None):
        text = (ROOT / "deploy/dask.yaml").read_text()
        configuration = self.folder / f"{role}.yaml"
        configuration.write_text(text.replace("/etc/pipeline/tls", str(self.certificates / role)))
        private = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"
        command = *prefix, Path(sys.executable).with_name("dask"), role, *options, *private
        env = {"DASK_CONFIG": str(configuration), "TMPDIR": str(self.folder)} | (env or {})
        with (
            (self.folder / f"{role}.log").open("a") as log,
            running(*command, env=env, stdout=log, stderr=log, cwd=self.folder) as process,
        ):
            yield process
